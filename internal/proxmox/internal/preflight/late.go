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
	config := guest.Read(c.Addr.Resource.Type, c.Config).Value
	unknown := func(names ...string) bool { return config.Get(names...).Unknown() }
	return c.Action == plan.Create && (unknown("name") || unknown("vm_id") || unknown("initialization", "hostname"))
}

// unplaced reports whether only the apply tells what a change asks of a node.
func unplaced(c *plan.Change) bool {
	placing := []string{
		"node_name", "cpu", "network_device", "network_interface", "disk", "cdrom", "efi_disk", "tpm_state", "clone",
		"vm_id", "initialization", "operating_system", "mount_point", "pool_id", "memory", "tags",
		"hook_script_file_id", "network", "hotplug", "hostpci", "usb", "serial_device", "kvm_arguments", "features",
	}
	config := guest.Of(c.Config)
	return slices.ContainsFunc(placing, func(name string) bool { return !config.Get(name).Cty().IsWhollyKnown() })
}

// isPutOff reports whether some of what a change needs can only be checked during the apply.
func isPutOff(it *review.Item) bool { return it.AwaitsSupply || unplaced(it.Change) }

// IsLate reports whether Check had to put off some of its questions about a change.
// A create that is only unplaced needs no second look: if it fails, it has harmed no guest.
// But a clone may succeed, and lack a disk of its source.
func IsLate(it *review.Item) bool {
	mayLoseDisk := it.Action == plan.Update || it.Action == plan.Create && coversSlots(it.Change)
	return waits(it.Change) || nameless(it.Change) || mayLoseDisk && isPutOff(it)
}

// coversSlots reports whether c makes a clone with drives of its own, which may land on those that it inherits.
func coversSlots(c *plan.Change) bool {
	has := func(name string) bool { return len(guest.Of(c.After).Get(name).List()) > 0 }
	drives := []string{"cdrom", "initialization", "mount_point"}
	return has("clone") && (slices.ContainsFunc(drives, has) || guest.IsKeyed(c.Addr.Resource.Type))
}

// unannounced returns the slots that the late look finds lost, and for which the review asked no consent.
func unannounced(it, late *review.Item) []string {
	return slices.DeleteFunc(late.Detaches, func(slot string) bool {
		byName := it.Action != plan.Update && slices.Contains(guest.Of(late.After).Get("delete", "disk").Texts(), slot)
		return byName || slices.Contains(it.Detaches, slot)
	})
}

// CheckLate asks those questions just before the change, or before the destroy of a replace.
// The values are all known by then.
// What it refuses fails that guest alone.
func CheckLate(
	ctx context.Context, it *review.Item, planned, config cty.Value, clients Servers,
) (warnings fault.List, err error) {
	change := *it.Change
	change.LateProvider = false
	change.After, change.Config, change.Needs = planned, config, nil
	late := &review.Item{
		Change: &change, VM: it.VM, Release: it.Release, Finishes: it.Finishes, Effect: impact.Assess(&change),
		Namesakes: it.Namesakes, FormerDisks: it.FormerDisks,
	}
	r := &review.Review{Items: []*review.Item{late}}
	checkItems(ctx, r, clients, applying)
	for _, failure := range r.Failures {
		r.Refusals.Add(failure.Err)
	}
	if lost := unannounced(it, late); len(lost) > 0 {
		r.Refusals.Add(fault.New(fault.Guard, "Disk would be detached",
			"With the values that are known now, %s would lose %s.", it.Name(), some(lost)).
			Then("Run again: the plan will then show that, and ask for consent."))
	}
	return r.Warnings, r.Refusals.Err()
}
