package preflight

import (
	"context"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// waits reports whether c's server can't be asked before the apply.
func waits(c *plan.Change) bool { return c.LateProvider && c.Action == plan.Create }

// nameless reports whether c creates a guest whose name or VMID is only known during the apply.
func nameless(c *plan.Change) bool {
	config := guest.Of(c.Config)
	unknown := func(names ...string) bool { return config.Get(names...).Unknown() }
	return c.Action == plan.Create && (unknown("name") || unknown("vm_id") || unknown("initialization", "hostname"))
}

// unplaced reports whether c updates a guest, and only the apply tells what that asks of a node.
// A create needs no such second look: it fails with nothing to undo.
func unplaced(c *plan.Change) bool {
	placing := []string{
		"node_name", "cpu", "network_device", "network_interface", "disk", "cdrom", "efi_disk", "tpm_state",
	}
	config := guest.Of(c.Config)
	return c.Action == plan.Update && (config.Get("initialization", "datastore_id").Unknown() ||
		slices.ContainsFunc(placing, func(name string) bool { return !config.Get(name).Cty().IsWhollyKnown() }))
}

// IsLate reports whether Check had to put off some of its questions about a change.
func IsLate(c *plan.Change) bool { return waits(c) || nameless(c) || unplaced(c) }

// CheckLate asks those questions just before the change, whose planned value is known by then.
// What it refuses fails that guest alone.
func CheckLate(
	ctx context.Context, it *review.Item, planned cty.Value, clients Servers,
) (warnings fault.List, err error) {
	change := *it.Change
	change.LateProvider = false
	change.After = planned
	late := &review.Item{Change: &change, VM: it.VM, Finishes: it.Finishes, Effect: impact.Assess(&change)}
	r := &review.Review{Items: []*review.Item{late}}
	Check(ctx, r, clients)
	for _, failure := range r.Failures {
		r.Refusals.Add(failure.Err)
	}
	return r.Warnings, r.Refusals.Err()
}
