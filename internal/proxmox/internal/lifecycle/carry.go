package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/provider"
)

// Proxmox erases a volume with the VMID that it is named for, and a replace destroys before it creates, often under
// the same VMID. So kept disks go from the old guest to a holder, and from there to the new guest before its first
// start. The record has each volume's present name, and that tells who owns it. They go to whichever guest has the
// address in the end: the old one again, if the edit is taken back.

// park takes the kept volumes off a guest that is about to be destroyed. It returns nil only if that
// owns none, and then has the sighting show it as it is now.
func (in *instance) park(ctx context.Context, it *review.Item, g guest.Guest, s *sighting) error {
	if len(it.Keeps) == 0 {
		return nil
	}
	g.Node = s.ref.Node
	if err := in.openCarry(it, g, *s); err != nil || in.carrying == nil {
		return err
	}
	x := exchange{in, in.carrying}
	wentDown, failure := x.parkAll(ctx, g)
	if failure == nil {
		s.config, failure = x.options(ctx, g)
	}
	if failure == nil || ctx.Err() != nil {
		return failure
	}
	// The guest stays, so it gets back what it has given. It is no successor, and none of its disks is erased.
	if err := x.deliver(ctx, g); err != nil {
		return errors.Join(failure, err)
	}
	if wentDown {
		return x.bringBack(ctx, g, failure)
	}
	in.stillUp = g.Started
	return failure
}

// openCarry adds the guest's own kept volumes to the carry, which it makes if there is none.
func (in *instance) openCarry(it *review.Item, g guest.Guest, s sighting) error {
	for _, v := range it.Keeps {
		if in.carrying != nil && in.carrying.Disks.Drive(v.Drive) != nil || guest.Owner(v.ID) != g.VMID {
			continue
		}
		if s.config.Volume(v.Drive) != v.ID {
			in.stillUp = g.Started
			return changedSincePlan(g, v.Drive)
		}
		if in.carrying == nil {
			in.carrying = &operation.Operation{
				Record: journal.Operation{Kind: operation.Carry}, Detail: in.detail(g, s.identity()),
			}
			in.carrying.Disks = &operation.Disks{Boot: s.config.Get("boot")}
		}
		in.carrying.Disks.Kept = append(in.carrying.Disks.Kept, operation.Drive{
			Name: v.Drive, Volume: v.ID, Size: v.Size,
			Options: strings.Join(guest.DriveOptions(s.config, v.Drive), ","),
		})
	}
	return nil
}

func (x exchange) parkAll(ctx context.Context, g guest.Guest) (wentDown bool, err error) {
	// What was to be erased goes with this guest, and its successor's volumes may get those names.
	x.op.Disks.Erases, x.op.Disks.Successor = nil, ""
	if _, err := x.settleMove(ctx); err != nil {
		return false, err
	}
	for i := range x.op.Disks.Kept {
		drive := &x.op.Disks.Kept[i]
		if guest.Owner(drive.Volume) != g.VMID {
			continue
		}
		holder, err := x.holder(ctx, g)
		if err != nil {
			return wentDown, err
		}
		stopped, err := x.switchOff(ctx, g, "shutting down for its replace")
		if wentDown = wentDown || stopped; err != nil {
			return wentDown, err
		}
		if err := x.hand(ctx, drive, g, holder); err != nil {
			return wentDown, err
		}
	}
	return wentDown, x.record(ctx)
}

// hand reassigns a kept volume, which must be where the record has it.
func (x exchange) hand(ctx context.Context, drive *operation.Drive, from, to guest.Guest) error {
	config, err := x.options(ctx, from)
	if err != nil {
		return err
	}
	if config.Volume(drive.Name) != drive.Volume {
		return notWhereLeft(from, drive)
	}
	return x.reassign(ctx, drive, from, to)
}

func notWhereLeft(g guest.Guest, drive *operation.Drive) error {
	return fault.New(fault.Guard, "Kept disk is not where it was left",
		"%s was to have the kept volume %s at %s, and has not.", label(g), drive.Volume, drive.Name).
		Then("Put it back there in Proxmox, and run again. To go on without it, forget the guest and adopt it.")
}

// deliver gives a guest all the kept volumes, and ends the carry.
// A disk that it has in the place of one stays as an unused one, unless that is on record to be erased.
func (x exchange) deliver(ctx context.Context, g guest.Guest) error {
	config, err := x.options(ctx, g)
	if err != nil {
		return err
	}
	if _, err := x.settleMove(ctx); err != nil {
		return err
	}
	record, id := x.op.Disks, guest.Identify(g.Ref(), config)
	for i := range record.Kept {
		if err := x.receive(ctx, g, &record.Kept[i]); err != nil {
			return err
		}
	}
	if x.op.Compare(id) == guest.Proven && record.Successor == "" {
		err = x.restoreBootOrder(ctx, g)
	}
	if err == nil {
		err = x.erasePlaceholders(ctx, g, config.Get("protection") == "1")
	}
	if err == nil {
		err = x.dropHelper(ctx)
	}
	if err != nil {
		return err
	}
	x.carrying = nil
	return x.close(ctx, x.op)
}

// receive gives a guest one kept volume. It takes that from the holder alone, whose VMID may have gone to another VM.
func (x exchange) receive(ctx context.Context, g guest.Guest, drive *operation.Drive) error {
	config, err := x.options(ctx, g)
	if err != nil || config.Volume(drive.Name) == drive.Volume {
		return err
	}
	_, exists, err := x.findHelper(ctx)
	if err != nil {
		return err
	}
	holder := guest.Guest{VMID: guest.Owner(drive.Volume), Node: x.op.Node}
	if !exists || !x.isHelper(holder) {
		return notWhereLeft(holder, drive)
	}
	return x.hand(ctx, drive, holder, g)
}

// erasePlaceholders lifts a new guest's protection meanwhile, under which Proxmox erases nothing.
// If the run dies with that off, the next plan turns it on.
func (x exchange) erasePlaceholders(ctx context.Context, g guest.Guest, protected bool) error {
	if !protected || len(x.op.Disks.Erases) == 0 {
		return x.eraseUnused(ctx, g)
	}
	protect := func(value string) error {
		if err := x.pve.SetConfig(ctx, g.Ref(), url.Values{"protection": {value}}); err != nil {
			return unanswered(g, "set the protection of", err)
		}
		return nil
	}
	err := protect("0")
	if err == nil {
		err = x.eraseUnused(ctx, g)
	}
	return errors.Join(err, protect("1"))
}

func (x exchange) restoreBootOrder(ctx context.Context, g guest.Guest) error {
	config, err := x.options(ctx, g)
	if err != nil || x.op.Disks.Boot == "" || config.Get("boot") == x.op.Disks.Boot {
		return err
	}
	if err := x.pve.SetConfig(ctx, g.Ref(), url.Values{"boot": {x.op.Disks.Boot}}); err != nil {
		return unanswered(g, "put back the boot order of", err)
	}
	return nil
}

func (x exchange) keptDrives() (names []string) {
	for _, drive := range x.op.Disks.Kept {
		names = append(names, drive.Name)
	}
	return names
}

// withPlaceholders returns a create whose kept disks are as small as can be, since each is erased at once.
// They are not left out, or the guest would lack their options and their places in its boot order.
func (in *instance) withPlaceholders(ctx context.Context, step engine.Step) engine.Step {
	g := in.guest(step.Planned.Value)
	if in.carrying == nil || len(g.Disks) == 0 {
		return step
	}
	var inherited api.Config
	if isClone(g) {
		var err error
		inherited, err = in.pve.Config(ctx, sourceOf(g))
		if err != nil || g.Value.Get("clone", "snapshot_name").Text() != "" {
			return step // Its source may have that disk, which can't shrink.
		}
	}
	disks := blocks(step.Planned.Value, "disk")
	for i, name := range interfaces(step.Planned.Value) {
		block := guest.Of(disks[i])
		filled := block.Get("import_from").Text()+block.Get("file_id").Text()+inherited.Get(name) != ""
		if in.carrying.Disks.Drive(name) != nil && !filled {
			disks[i] = with(disks[i], attributes{"size": cty.NumberIntVal(1)})
		}
	}
	step.Planned.Value = withBlocks(step.Planned.Value, "disk", disks...)
	return step
}

// inherit gives a guest that was just made the kept disks, at the sizes that are planned.
func (in *instance) inherit(ctx context.Context, made provider.Object, planned cty.Value) (provider.Object, error) {
	if in.carrying == nil {
		return made, nil
	}
	x, g := exchange{in, in.carrying}, in.guest(made.Value)
	drives := x.keptDrives()
	config, err := x.options(ctx, g)
	if err != nil {
		return made, errors.Join(err, in.stillHeld(g))
	}
	record := x.op.Disks
	record.Successor, record.Erases = config.Part("smbios1", "uuid"), nil
	for _, drive := range drives {
		if config.HasDisk(drive) {
			record.Erases = append(record.Erases, config.Volume(drive))
		}
	}
	if err := x.deliverGrown(ctx, g, in.guest(planned)); err != nil {
		return made, err
	}
	now, err := in.reread(ctx, made)
	made.Value = withVolumes(made.Value, now.Value, drives)
	return made, err
}

// recoverCarry finishes a carry on a guest that exists, and then has it updated as if it had always had those disks.
func (in *instance) recoverCarry(ctx context.Context, step engine.Step) (provider.Object, error) {
	x, it := exchange{in, in.carrying}, in.items[step.Change]
	drives := x.keptDrives()
	x.op.Disks.Successor, x.op.Disks.Erases = it.Carry.Successor, idsOf(it.Erases)
	if err := x.deliverGrown(ctx, in.guest(step.Prior), in.guest(step.Planned.Value)); err != nil {
		return unchanged(step), err
	}
	rebased, err := x.rebased(ctx, step, drives)
	if err != nil {
		return unchanged(step), err
	}
	return in.update(ctx, rebased, it)
}

func (x exchange) deliverGrown(ctx context.Context, g, want guest.Guest) error {
	drives := x.keptDrives()
	if err := x.deliver(ctx, g); err != nil {
		return errors.Join(err, x.stillHeld(g))
	}
	for _, name := range drives {
		disk, _ := want.Disk(name)
		if err := x.growTo(ctx, g, name, disk.SizeGB); err != nil {
			return err
		}
	}
	return nil
}

// stillHeld tells where the kept disks are, after a failure that leaves the carry open. It is nil if there is none.
func (in *instance) stillHeld(g guest.Guest) error {
	if in.carrying == nil {
		return nil
	}
	return fault.New(fault.Remote, "Replace is not finished", "The kept disks of %s are safe: %s.",
		cmp.Or(g.Name, in.address), keptPlaces(in.carrying)).
		Then("Run again, which gives them to it. Until then it may be off: " +
			"do not start it, do not run tofu, and remove no VM in Proxmox.")
}

func changedSincePlan(g guest.Guest, drive string) error {
	return fault.New(fault.Guard, "Disk has changed since the plan",
		"%s of %s no longer has the volume that the plan named. Nothing was done to it.", drive, label(g)).
		Then("Run again, and read the new plan.")
}
