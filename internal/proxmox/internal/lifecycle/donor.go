package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/gateway"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/provider"
)

// Some disks only a create can make: a linked clone's, a copy of a template that is on another node or of its snapshot,
// and one that the provider imports by ssh. For those the provider makes a donor, whose volumes are then reassigned.

// makeDonor returns when there is a whole donor, if any disk that is still to be swapped needs one.
func (r *rebuilder) makeDonor(ctx context.Context) error {
	var drives []string
	for _, d := range r.item.Rebuild.Disks {
		if d.Origin == review.Donor && r.op.Disks.Drive(d.Drive).Volume == "" {
			drives = append(drives, d.Drive)
		}
	}
	if len(drives) == 0 {
		return nil
	}
	s, exists, err := r.findHelper(ctx)
	lacks := func(drive string) bool { return !s.config.HasDisk(drive) }
	if err != nil || exists && r.op.Disks.Helper.Whole && !slices.ContainsFunc(drives, lacks) {
		return err
	}
	if err := r.dropHelper(ctx); err != nil {
		return err
	}
	err = r.makeHelper(ctx, r.vm, func(helper *operation.Helper) error {
		r.say(r.vm, "making its new disks in VMID %d", helper.VMID)
		permit := gateway.Permit{VMID: helper.VMID, Name: helperName(r.vm), Create: true}
		if err := r.permitted(permit, func() error { return r.createDonor(ctx, helper, drives) }); err != nil {
			return errors.Join(fault.New(fault.Remote, "New disk was not made",
				"The new disks of %s could not be made in VMID %d.", label(r.vm), helper.VMID).
				Then("Mend the cause and run the same command again. No volume was erased."), err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	r.op.Disks.Helper.Whole = true
	return r.record(ctx)
}

func (r *rebuilder) createDonor(ctx context.Context, helper *operation.Helper, drives []string) error {
	config := r.donorConfig(helper, drives)
	quiet := r.remote.Without(func(*fault.Fault) bool { return true })
	planned, err := quiet.Plan(ctx, r.none(), config)
	if err != nil {
		return err
	}
	var made provider.Object
	err = r.attendHelper(func() (err error) {
		made, err = quiet.Apply(ctx, r.none().Value, planned.Object, config)
		return err
	})
	if err != nil {
		return err
	}
	s, exists, err := r.findHelper(ctx)
	if !exists {
		return cmp.Or(err, notMade(helper.Guest()))
	}
	r.convertClone(ctx, made, config, s)
	return nil
}

// donorConfig returns arguments with only what decides how the guest's new disks are made. A donor has no card,
// no address and no tag, so that nothing takes it for the guest.
func (r *rebuilder) donorConfig(helper *operation.Helper, drives []string) cty.Value {
	config := withFrom(r.remote.Schema.Empty(), r.written, "clone", "pool_id", "bios", "scsi_hardware",
		"timeout_clone", "timeout_create", "timeout_migrate", "timeout_move_disk")
	for _, system := range guest.SystemDrives {
		if slices.Contains(drives, system.Key) {
			config = withFrom(config, r.written, system.Block)
		}
	}
	config = withDisks(withFrom(config, r.written, "disk"), drives)
	return with(config, attributes{
		"vm_id": cty.NumberIntVal(int64(helper.VMID)), "node_name": cty.StringVal(helper.Node),
		"name": cty.StringVal(helperName(r.vm)), "started": cty.False, "on_boot": cty.False,
		"description": cty.StringVal("fleet.vms makes new disks for " + label(r.vm) + " here. " +
			"The next rebuild of that guest removes this VM. " + helper.Mark),
	})
}
