package lifecycle

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
)

// Proxmox reassigns a volume in three writes: it renames it, takes it out of the source's options, and puts it into
// the target's. A crash in between leaves a volume that no guest names, under a name that nobody was told. So what
// the target had in that store is on record before, and the one volume that it has more is the one that was moved.

// reassign gives a drive's volume to another VM on the same node, at the same interface.
// A volume that the target has there becomes an unused one, and the drive keeps that one's options.
func (x exchange) reassign(ctx context.Context, drive *operation.Drive, from, to guest.Guest) error {
	source, err := x.options(ctx, from)
	if err != nil {
		return err
	}
	target, err := x.options(ctx, to)
	if err != nil {
		return err
	}
	volume := source.Volume(drive.Name)
	own, err := x.volumesOf(ctx, from, volume)
	if err != nil {
		return err
	}
	// Proxmox leaves out of its lists what a token may not see, and then the volume could not be found again.
	if !slices.Contains(own, volume) {
		return fault.New(fault.Remote, "Disk was not reassigned",
			"%s of %s is %s, which its store does not list.", drive.Name, label(from), volume).
			Then("Check that the volume exists, and that the token has Datastore.Audit on its store. Then run again.")
	}
	move := &operation.Move{Drive: drive.Name, Volume: volume, From: from.VMID, To: to.VMID}
	if move.Known, err = x.volumesOf(ctx, to, volume); err != nil {
		return err
	}
	x.op.Disks.Moving, x.op.Node = move, from.Node
	if err := x.record(ctx); err != nil {
		return err
	}
	params := url.Values{
		"disk": {drive.Name}, "target-vmid": {strconv.Itoa(to.VMID)}, "target-disk": {freeSlot(target, drive.Name)},
		"digest": {source.Get("digest")}, "target-digest": {target.Get("digest")},
	}
	failure := x.losing(from, drive.Name, func() error {
		return x.task(ctx, from, http.MethodPost, "/move_disk", params, limit(from, "timeout_move_disk"))
	})
	moved, err := x.settleMove(ctx)
	if moved || failure == nil && err != nil {
		return err
	}
	if failure == nil {
		failure = errors.New("Proxmox reported it as done") //nolint:staticcheck // It is a name.
	}
	return errors.Join(fault.New(fault.Remote, "Disk was not reassigned",
		"%s of %s could not be given to %s: %w.", drive.Name, label(from), label(to), failure).
		Then("Mend the cause and run again. No volume was lost."), err)
}

// freeSlot returns a drive's own interface if that is free, and else the first unused slot that is.
func freeSlot(config api.Config, drive string) string {
	for i := 0; config.Get(drive) != ""; i++ {
		drive = "unused" + strconv.Itoa(i)
	}
	return drive
}

// volumesOf lists a VMID's volumes in the store that has another volume.
func (x exchange) volumesOf(ctx context.Context, g guest.Guest, beside string) ([]string, error) {
	store, _, _ := strings.Cut(beside, ":")
	var listed []api.Volume
	err := x.persist(ctx, g, func() (err error) {
		listed, err = x.pve.Volumes(ctx, g.Node, store, g.VMID)
		return err
	})
	if err != nil {
		return nil, unanswered(g, "list in the store "+store+" the volumes of", err)
	}
	var ids []string
	for _, v := range listed {
		ids = append(ids, v.ID)
	}
	return ids, nil
}

// awaitMove waits for the task of a reassign that may still run.
func (in *instance) awaitMove(ctx context.Context, op *operation.Operation) error {
	move := op.Disks.Moving
	if move == nil {
		return nil
	}
	g := guest.Guest{Name: op.Name, VMID: move.From, Node: op.Node}
	err := in.await(ctx, g, "Proxmox to reassign "+move.Drive, in.lockWait(g, time.Now()), func() (bool, error) {
		running, err := in.pve.Reassigns(ctx, g.Ref())
		if api.IsPassing(err) {
			return false, nil
		}
		return !running, err
	})
	if err != nil {
		return unanswered(g, "see the end of a reassign from", err)
	}
	return nil
}

// settleMove finds out what became of the reassign that is on record, if any, and completes it if it had begun.
func (x exchange) settleMove(ctx context.Context) (moved bool, err error) {
	move := x.op.Disks.Moving
	if move == nil {
		return false, nil
	}
	if err := x.awaitMove(ctx, x.op); err != nil {
		return false, err
	}
	from, to := guest.Guest{VMID: move.From, Node: x.op.Node}, guest.Guest{VMID: move.To, Node: x.op.Node}
	stayed, err := x.volumesOf(ctx, from, move.Volume)
	if err != nil {
		return false, err
	}
	gained, err := x.volumesOf(ctx, to, move.Volume)
	if err != nil {
		return false, err
	}
	// A store also lists a VMID's backups and saved memory, but Proxmox names a reassigned volume vm-VMID-disk-N.
	gained = slices.DeleteFunc(gained, func(id string) bool {
		return slices.Contains(move.Known, id) || !strings.Contains(id, "vm-"+strconv.Itoa(move.To)+"-disk-")
	})
	switch {
	case len(gained) == 0 && slices.Contains(stayed, move.Volume):
	case len(gained) == 1 && !slices.Contains(stayed, move.Volume):
		moved = true
		if err := x.arrive(ctx, from, to, gained[0]); err != nil {
			return moved, err
		}
	default:
		return false, lostTrack(move, gained)
	}
	x.op.Disks.Moving = nil
	return moved, x.record(ctx)
}

// arrive has the target name a volume that was renamed for it, and the source no longer.
func (x exchange) arrive(ctx context.Context, from, to guest.Guest, volume string) error {
	move := x.op.Disks.Moving
	drive := x.op.Disks.Drive(move.Drive)
	if err := x.awaitTasks(ctx, to, time.Now()); err != nil { // A run that died may still be attaching it.
		return err
	}
	target, err := x.options(ctx, to)
	if err != nil {
		return err
	}
	if target.Volume(drive.Name) != volume {
		options := strings.FieldsFunc(drive.Options, func(r rune) bool { return r == ',' })
		if target.Get(drive.Name) != "" {
			options = guest.DriveOptions(target, drive.Name)
		}
		if err := x.put(ctx, to, target, drive.Name, append([]string{volume}, options...)); err != nil {
			return unanswered(to, "attach "+volume+" to", err)
		}
	}
	source, err := x.options(ctx, from)
	if err != nil {
		return err
	}
	// If Proxmox died right after the rename, the source still has the old name. That does a helper no harm.
	if source.Volume(drive.Name) == move.Volume && !x.isHelper(from) {
		detach := func() error { return x.pve.SetConfig(ctx, from.Ref(), url.Values{"delete": {drive.Name}}) }
		if err := x.losing(from, drive.Name, detach); err != nil {
			return unanswered(from, "take the missing volume "+move.Volume+" from", err)
		}
	}
	drive.Volume = volume
	return nil
}

func lostTrack(move *operation.Move, gained []string) error {
	return fault.New(fault.State, "Volume can't be told from others",
		"%s of VMID %d, then %s, was being reassigned to VMID %d. The volumes that this has gained since are [%s]. "+
			"Nothing is destroyed or erased while that is in doubt.",
		move.Drive, move.From, move.Volume, move.To, strings.Join(gained, ", ")).
		Then("Look at both VMIDs' volumes in Proxmox. Take away what else was added there, and run again. " +
			"Or put things right by hand, and then forget the guest and adopt it.")
}
