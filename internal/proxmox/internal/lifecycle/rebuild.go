package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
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

// rebuilder gives one guest new disks in place. It shuts the guest down as for a restart, swaps each drive's
// volume, hands the guest to an ordinary update, which starts it, and only then erases the old volumes.
type rebuilder struct {
	exchange
	step     engine.Step
	item     *review.Item
	vm       guest.Guest
	written  cty.Value // its arguments, as a create would get them
	wentDown bool
}

func (in *instance) rebuild(ctx context.Context, step engine.Step) (provider.Object, error) {
	r := &rebuilder{exchange: exchange{in, in.rebuilding}, step: step, item: in.items[step.Change]}
	r.vm = in.guest(step.Prior)
	if err := r.prepare(ctx); err != nil {
		in.stillUp = r.vm.Started
		return unchanged(step), err
	}
	result, err := r.renew(ctx)
	if err != nil {
		return result, err
	}
	in.stillUp = in.guest(result.Value).Started // whatever becomes of its old volumes
	if err := errors.Join(r.dropHelper(ctx), r.eraseUnused(ctx, in.guest(result.Value))); err != nil {
		return result, err
	}
	r.op.Step, r.op.Disks.Swaps = operation.Finished, nil
	return result, r.record(ctx)
}

// prepare checks that the guest is as the plan saw it, and records what is to be swapped.
func (r *rebuilder) prepare(ctx context.Context) (err error) {
	if r.written, err = r.step.Written(); err != nil {
		return err
	}
	config, err := r.options(ctx, r.vm)
	if err != nil {
		return err
	}
	id := guest.Identify(r.vm.Ref(), config)
	if r.vm.Identity().Compare(id) == guest.Disproven {
		return exchanged(r.vm)
	}
	for _, v := range r.item.Keeps {
		if config.Volume(v.Drive) != v.ID {
			return changedSincePlan(r.vm, v.Drive)
		}
	}
	var swaps []operation.Drive
	for _, d := range r.item.Rebuild.Disks {
		if config.Volume(d.Drive) != cmp.Or(d.Made, d.Replaces) {
			return changedSincePlan(r.vm, d.Drive)
		}
		swaps = append(swaps, operation.Drive{Name: d.Drive, Old: d.Replaces, Volume: d.Made})
	}
	record := r.op.Disks
	moved := func(d operation.Drive) bool { return d.Name == record.Moving.Drive }
	if record.Moving != nil && !slices.ContainsFunc(swaps, moved) { // This run keeps that drive as it is.
		record.Moving = nil
	}
	// A donor of another source is of no use. One whose volume is on its way is seen to first.
	if record.Helper != nil && record.Moving == nil && outdates(r.item.Rebuild.Source, record.Source) {
		record.Helper.Whole = false
	}
	if record.Moving == nil {
		record.Source = cmp.Or(sourceOfDisks(r.written), record.Source)
	}
	record.Swaps, record.Erases, record.Keep = swaps, idsOf(r.item.Erases), r.item.KeepDisks
	r.op.Identity, r.op.Node = id, r.vm.Node
	if !r.item.Rebuild.Swapped {
		r.op.Step = operation.Swap
	}
	return r.record(ctx)
}

// renew returns when the guest has all its new disks and settings, and is back.
func (r *rebuilder) renew(ctx context.Context) (provider.Object, error) {
	if r.item.Rebuild.Swapped {
		return r.update(ctx, r.step, r.item)
	}
	if err := r.swapAll(ctx); err != nil {
		return unchanged(r.step), r.breakOff(ctx, err)
	}
	return r.resume(ctx)
}

func (r *rebuilder) swapAll(ctx context.Context) error {
	if r.op.Disks.Moving != nil { // Its end swaps a drive, and someone may have started the guest since.
		if err := r.goDown(ctx); err != nil {
			return err
		}
	}
	if _, err := r.settleMove(ctx); err != nil {
		return err
	}
	if err := r.makeDonor(ctx); err != nil { // The guest stays up for that.
		return err
	}
	for _, d := range r.item.Rebuild.Disks {
		if r.op.Disks.Drive(d.Drive).Volume == "" {
			if err := r.swap(ctx, d); err != nil {
				return err
			}
		}
		if err := r.growTo(ctx, r.vm, d.Drive, d.SizeGB); err != nil {
			return err
		}
	}
	// Someone may have started it before its disks were grown.
	if err := r.goDown(ctx); err != nil {
		return err
	}
	r.op.Step = operation.Swapped
	return r.record(ctx)
}

// goDown shuts the guest down if it runs. That is on record as a restart, so that it counts as down until it is back.
func (r *rebuilder) goDown(ctx context.Context) error {
	if r.vm.Started && !r.wentDown {
		if r.owed == nil {
			r.owed = &operation.Operation{Record: journal.Operation{Kind: operation.Restart}}
		}
		op := r.owed
		op.Identity, op.Name, op.Digest = r.op.Identity, r.vm.Name, ""
		op.NotBack, op.OnlyLeft, op.Record.Reasons = r.item.Down, false, []string{"its rebuild"}
		g := r.vm
		// A blank disk has no agent. Nor need an image have one, and then only vms_ready can tell that it is back.
		if r.item.Rebuild.Blank || r.opts.ReadyTimeout > 0 {
			g = guest.Guest{VMID: g.VMID, Node: g.Node, Name: g.Name}
			op.Agent = operation.Silent
		}
		if err := (restart{r.instance, op, g}).record(ctx, operation.Down); err != nil {
			return err
		}
	}
	stopped, err := r.switchOff(ctx, r.vm, "shutting down for its rebuild")
	r.wentDown = r.wentDown || stopped
	return err
}

// swap gives one drive its new volume.
func (r *rebuilder) swap(ctx context.Context, d review.NewDisk) error {
	if err := r.goDown(ctx); err != nil { // before each drive, since HA or a person may have started it
		return err
	}
	drive := r.op.Disks.Drive(d.Drive)
	config, err := r.options(ctx, r.vm)
	if err != nil {
		return err
	}
	if config.Volume(d.Drive) != d.Replaces {
		return changedSincePlan(r.vm, d.Drive)
	}
	r.say(r.vm, "making a new %s", d.Drive)
	if d.Origin == review.Donor {
		return r.reassign(ctx, drive, r.op.Disks.Helper.Guest(), r.vm)
	}
	failure := r.put(ctx, r.vm, config, d.Drive, r.newLine(d, config))
	if failure != nil && ctx.Err() == nil { // A call that failed may have worked, or may still be working.
		err = r.awaitTasks(ctx, r.vm, r.op.Record.Time)
	}
	if err == nil {
		config, err = r.options(ctx, r.vm)
	}
	displaced := d.Replaces == "" || guest.UnusedKey(config, d.Replaces) != ""
	if err != nil || config.Volume(d.Drive) == d.Replaces || !displaced {
		return errors.Join(fault.New(fault.Remote, "New disk was not made", "%s did not get a new %s: %w.",
			label(r.vm), d.Drive, cmp.Or(failure, err, errors.New("the old one is still there"))).
			Then("Mend the cause and run the same command again. No volume was erased."), ctx.Err())
	}
	drive.Volume = config.Volume(d.Drive)
	return r.record(ctx)
}

// newLine returns the line that has Proxmox make a drive's volume, with the old one's options. The update mends those.
func (r *rebuilder) newLine(d review.NewDisk, config api.Config) []string {
	line := []string{d.Store + ":" + strconv.Itoa(max(d.SizeGB, 1))}
	switch d.Origin {
	case review.Image:
		line = []string{d.Store + ":0", "import-from=" + guest.DiskBlock(r.written, d.Drive).Get("import_from").Text()}
	case review.Template:
		line = []string{d.Store + ":0", "import-from=" + d.From}
	}
	if d.Format != "" {
		line = append(line, "format="+d.Format)
	}
	return append(line, guest.DriveOptions(config, d.Drive)...)
}

// breakOff ends a rebuild that has failed among its swaps. A guest that still has all its old disks is started again.
func (r *rebuilder) breakOff(ctx context.Context, failure error) error {
	record := r.op.Disks
	if ctx.Err() == nil && record.Moving == nil && r.isUntouched(ctx) && r.dropHelper(ctx) == nil {
		r.op.Step, record.Swaps = operation.Due, nil
		failure = errors.Join(failure, r.record(ctx))
		if !r.wentDown && !r.item.Down {
			r.stillUp = r.vm.Started
			return failure
		}
		if r.vm.Started || r.item.Owed {
			return r.bringBack(ctx, r.vm, failure)
		}
		return failure
	}
	if !r.wentDown && r.vm.Started {
		return failure
	}
	return errors.Join(failure, fault.New(fault.Remote, "VM is half rebuilt",
		"%s may be off, with some new disks and some old ones.", label(r.vm)).
		Then("Run the same command again, which finishes it."))
}

func (r *rebuilder) isUntouched(ctx context.Context) bool {
	config, err := r.options(ctx, r.vm)
	busy, unlisted := r.pve.Running(ctx, r.vm.Ref())
	swapped := func(d operation.Drive) bool { return config.Volume(d.Name) != d.Old }
	displaced := func(volume string) bool { return guest.UnusedKey(config, volume) != "" } // by an earlier run too
	return err == nil && unlisted == nil && len(busy) == 0 &&
		!slices.ContainsFunc(r.op.Disks.Swaps, swapped) && !slices.ContainsFunc(r.op.Disks.Erases, displaced)
}

// resume has the rest of the plan written, and the guest started. From here on it
// is like one that an earlier run took down for a restart, and left off.
func (r *rebuilder) resume(ctx context.Context) (provider.Object, error) {
	var drives []string
	for _, d := range r.item.Rebuild.Disks {
		drives = append(drives, d.Drive)
	}
	step, err := r.rebased(ctx, r.step, drives)
	if err != nil {
		return unchanged(r.step), err
	}
	off := *r.item
	off.Restart, off.NeedsOff = review.Never, false
	off.Down = off.Down || r.wentDown
	off.Owed = off.Owed || r.wentDown && r.guest(step.Planned.Value).Started
	return r.update(ctx, step, &off)
}

// switchOff returns when a guest is off, and reports whether it had to be shut down for that.
func (in *instance) switchOff(ctx context.Context, g guest.Guest, why string) (bool, error) {
	var status api.Status
	err := in.persist(ctx, g, func() (err error) {
		status, err = in.pve.Status(ctx, g.Ref())
		return err
	})
	if err != nil {
		return false, unanswered(g, "read", err)
	}
	if !status.Running() {
		return false, nil
	}
	in.say(g, "%s", why)
	if err := in.powerOff(ctx, g); err != nil {
		return true, fault.New(fault.Remote, "VM did not shut down", "%s must be off: %w.", label(g), err).
			Then("Mend the cause and run again.")
	}
	return true, nil
}

// sourceOfDisks names the template and the images that a create with these arguments
// makes its disks from, or returns "" if any of them is not known yet.
func sourceOfDisks(written cty.Value) string {
	v := guest.Of(written)
	parts := []guest.Value{v.Get("clone", "vm_id"), v.Get("clone", "snapshot_name")}
	for _, disk := range v.Get("disk").List() {
		parts = append(parts, disk.Get("import_from"), disk.Get("file_id"))
	}
	names := []string{"from"}
	for _, part := range parts {
		if part.Unknown() {
			return ""
		}
		if name := partText(part); name != "" {
			names = append(names, name)
		}
	}
	return strings.Join(names, " ")
}

// outdates reports whether a rebuild asks for other disks than an earlier one did. In doubt it does not.
func outdates(source, earlier string) bool { return source != "" && earlier != "" && source != earlier }
