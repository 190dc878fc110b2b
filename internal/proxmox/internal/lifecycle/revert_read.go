package lifecycle

import (
	"context"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/tofu/provider"
)

// The provider's read finds only the disks that it is given, and leaves some attributes as they were. Given a
// guest on its new settings, it would miss that those went back, and no later plan would have the change.

// seldomRead are those attributes, by their option. Some are not read if Proxmox lacks the option,
// and none is of a clone that has the provider's default.
var seldomRead = map[string]string{
	"hotplug": "hotplug", "scsihw": "scsi_hardware", "bios": "bios", "machine": "machine", "args": "kvm_arguments",
	"hookscript": "hook_script_file_id", "keyboard": "keyboard_layout", "description": "description",
}

// withTakenBack returns a VM whose read will find all that has gone back of our writes.
func withTakenBack(vm cty.Value, undo *operation.Undo, now api.Config) cty.Value {
	for option, attribute := range seldomRead {
		if !undo.WentBack(option, now) || !undo.Wrote(option, guest.Of(vm).Get(attribute).Text()) {
			continue
		}
		old := cty.NullVal(cty.String)
		if text := now.Get(option); text != "" {
			old = cty.StringVal(text)
		}
		vm = with(vm, attributes{attribute: old})
	}
	_, unknown, _ := compare(interfaces(vm), attached(now))
	for _, name := range unknown {
		if undo.WentBack(name, now) {
			disk := newBlock(vm, "disk", attributes{"interface": cty.StringVal(name)})
			vm = withBlocks(vm, "disk", append(blocks(vm, "disk"), disk)...)
		}
	}
	return vm
}

// hidesFromRead reports whether a way back has anything that withTakenBack is for. undo may be nil.
func hidesFromRead(undo *operation.Undo) bool {
	return !undo.Empty() && slices.ContainsFunc(slices.Collect(maps.Keys(undo.Edits)), func(key string) bool {
		return seldomRead[key] != "" || undo.Edits[key].Swaps
	})
}

// isTakenBackUnseen reports whether any of that has gone back, so that the guest's own run must still find the record.
func isTakenBackUnseen(undo *operation.Undo, now api.Config) bool {
	return hidesFromRead(undo) && slices.ContainsFunc(slices.Collect(maps.Keys(undo.Edits)), func(key string) bool {
		return undo.WentBack(key, now)
	})
}

// catchUpOnRevert readies a stored VM for its refresh, if a revert may not have stored it. None does after the unlock.
func (in *instance) catchUpOnRevert(ctx context.Context, stored cty.Value) (cty.Value, error) {
	g := in.guest(stored)
	for _, op := range in.byHolder[in.address] {
		if op.VMID != g.VMID || !guest.IsVM(in.remote.Addr.Resource) || !hidesFromRead(op.Undo) {
			continue
		}
		s, err := in.look(ctx, g)
		if err != nil {
			return stored, unanswered(g, "read", err)
		}
		if !s.lacks(op.Undo.Widen(op.Identity)) {
			stored = withTakenBack(stored, op.Undo, s.config)
		}
	}
	return stored, nil
}

// readReverted returns the guest as it is after a revert, with the added disks that stay attached.
func (r *updater) readReverted(ctx context.Context, v *revert) (provider.Object, error) {
	seed := unchanged(r.step)
	seed.Value = with(seed.Value, attributes{"node_name": cty.StringVal(v.guest.Node)})
	if !guest.IsVM(r.remote.Addr.Resource) {
		return r.reread(ctx, seed)
	}
	seed.Value = withTakenBack(seed.Value, v.op.Undo, v.config)
	there, _, unknown := compare(attached(v.config), interfaces(seed.Value))
	disks := blocks(withDisks(seed.Value, there), "disk")
	planned := cty.UnknownAsNull(r.step.Planned.Value)
	for _, name := range unknown {
		if _, written := v.op.Undo.Edits[name]; !written {
			continue
		}
		disk := newBlock(seed.Value, "disk", attributes{"interface": cty.StringVal(name)})
		if i := slices.Index(interfaces(planned), name); i >= 0 {
			disk = blocks(planned, "disk")[i]
		}
		disks = append(disks, disk)
	}
	seed.Value = withBlocks(seed.Value, "disk", disks...)
	return r.reread(ctx, seed)
}
