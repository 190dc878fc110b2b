package lifecycle

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// Proxmox does not keep where an unused volume was attached, so a memo does. It is written before the detach,
// and a volume leaves it once it is seen attached or gone, either of which comes before its name goes to another.
// Attaching it again is part of the provider's one write, and so needs no record beyond that of the update.

// formerDisks is the memo of one VM's detached volumes.
type formerDisks struct {
	guest.Identity
	Disks []review.FormerDisk `json:"disks"` // oldest first

	key string
}

func formerDisksKey(endpoint string, vmid int) string {
	return "detached " + endpoint + " " + strconv.Itoa(vmid)
}

func (f *formerDisks) drop(id string) {
	f.Disks = slices.DeleteFunc(f.Disks, func(d review.FormerDisk) bool { return d.ID == id })
}

func (f *formerDisks) add(d review.FormerDisk) {
	f.drop(d.ID)
	f.Disks = append(f.Disks, d)
}

// addFrom adds the disk that a VM with these options has at a drive, if any.
func (f *formerDisks) addFrom(config api.Config, drive string) {
	if config.HasDisk(drive) {
		f.add(review.FormerDisk{
			Drive: drive, ID: config.Volume(drive), SizeGB: int(api.Bytes(config.Part(drive, "size")) >> 30),
			Kind: guest.MadeAs(drive, config),
		})
	}
}

// RecallDetached tells each VM which volumes it has lost: to earlier runs, or by hand since the state was saved.
func (a *Adapter) RecallDetached(ctx context.Context, items []*review.Item) {
	for _, it := range items {
		if !guest.IsVM(it.Addr.Resource) || it.Server == review.OtherServer || it.Action == plan.Forget {
			continue
		}
		stored, before := guest.Read(guest.VMType, it.Stored), guest.Read(guest.VMType, it.Before)
		if !before.Exists || stored.Identity().Compare(before.Identity()) == guest.Disproven {
			continue
		}
		former := a.recallDisks(a.opts.Servers.Endpoints(ctx).Endpoint(it.Provider), before)
		for _, d := range stored.Disks {
			disk := review.FormerDisk{Drive: d.Interface, ID: d.ID(), SizeGB: d.SizeGB}
			if _, attached := before.Disk(d.Interface); d.Volume != "" && !attached {
				disk.ByHand = !slices.Contains(former.Disks, disk)
				former.add(disk)
			}
		}
		for _, d := range before.Disks {
			former.drop(d.ID())
		}
		it.FormerDisks = slices.Clone(former.Disks)
		a.recordsOf(it.Key()).former = former
	}
}

// recallDisks returns none if the memo can't be read, or is of an earlier guest with this VMID.
func (a *Adapter) recallDisks(endpoint string, g guest.Guest) *formerDisks {
	former := &formerDisks{Identity: g.Identity(), key: formerDisksKey(endpoint, g.VMID)}
	if a.opts.Memos == nil {
		return former
	}
	var kept formerDisks
	if json.Unmarshal(a.opts.Memos.Get(former.key), &kept) == nil && kept.Compare(g.Identity()) != guest.Disproven {
		former.Disks = kept.Disks
	}
	return former
}

// rememberDisks stores the memo, if it has changed. Without it an undo is refused, so a failure only warns.
func (a *Adapter) rememberDisks(ctx context.Context, former *formerDisks) {
	if a.opts.Memos == nil || former == nil {
		return
	}
	var text json.RawMessage
	var err error
	if len(former.Disks) > 0 {
		text, err = json.Marshal(former)
	}
	if err == nil {
		err = a.opts.Memos.Set(ctx, former.key, text)
	}
	if err != nil {
		a.opts.Log.Warn(fault.New(fault.State, "Where a detached disk was is not kept", "%w", err).
			Then("No data is lost, but to undo that detach you may have to attach the volume in Proxmox."))
	}
}

// prepareDisks makes sure that no volume which is to be attached again has gone elsewhere since the plan,
// and remembers those that the update is about to detach.
func (r *updater) prepareDisks(ctx context.Context) error {
	if r.former == nil || len(r.former.Disks)+len(r.item.Detaches)+len(r.item.Reattaches) == 0 {
		return nil
	}
	free, err := r.freeVolumes(ctx)
	if err != nil {
		return err
	}
	for _, v := range r.item.Reattaches {
		taken := r.config.HasDisk(v.Drive) && !slices.Contains(r.item.Detaches, v.Drive)
		if taken || !slices.Contains(free, v.ID) {
			return fault.New(fault.Guard, "Disks have changed since the plan",
				"%s was to get %s back at %s, but that volume or that place is no longer free. "+
					"Nothing was written to it.", label(r.before), v.ID, v.Drive).
				Then("Run again, which plans with the disks that it has now.")
		}
	}
	r.former.Disks = slices.DeleteFunc(r.former.Disks, func(d review.FormerDisk) bool {
		return !slices.Contains(free, d.ID)
	})
	for _, drive := range r.item.Detaches {
		r.former.addFrom(r.config, drive)
	}
	r.rememberDisks(ctx, r.former)
	return nil
}

// rememberAside remembers the new disks that a revert is about to detach, given as their options.
func (r *updater) rememberAside(ctx context.Context, aside map[string]string) {
	if r.former == nil {
		return
	}
	for _, drive := range slices.Sorted(maps.Keys(aside)) {
		r.former.addFrom(api.Config{drive: api.Text(aside[drive])}, drive)
	}
	r.rememberDisks(ctx, r.former)
}

// freeVolumes lists the VM's volumes that are unused, or whose removal is pending.
func (r *updater) freeVolumes(ctx context.Context) (free []string, err error) {
	pending, err := r.pve.Pending(ctx, r.before.Ref())
	if err != nil {
		return nil, unanswered(r.before, "read what is pending on", err)
	}
	for key := range r.config {
		if guest.Family(key) == "unused" {
			free = append(free, r.config.Volume(key))
		}
	}
	for _, w := range pending {
		if w.Delete != 0 {
			free = append(free, api.Config{w.Key: w.Value}.Volume(w.Key))
		}
	}
	return free, nil
}

// reattach amends the provider's write, so that it names the old volume wherever it asks for a new one in its place.
// The disk thus gets all of its options at once, of which a second write would leave some pending.
func (r *updater) reattach(options url.Values) {
	for _, v := range r.item.Reattaches {
		if !options.Has(v.Drive) {
			continue
		}
		parts := guest.DriveOptions(api.Config{v.Drive: api.Text(options.Get(v.Drive))}, v.Drive)
		parts = slices.DeleteFunc(parts, func(part string) bool { return strings.HasPrefix(part, "import-from=") })
		options.Set(v.Drive, strings.Join(slices.Insert(parts, 0, "file="+v.ID), ","))
	}
}

// confirmReattached fails an update whose write got past reattach, as one of another release of the provider might.
func (r *updater) confirmReattached(ctx context.Context) error {
	if len(r.item.Reattaches) == 0 {
		return nil
	}
	config, err := r.pve.Config(ctx, r.before.Ref())
	if err != nil {
		return unanswered(r.before, "read", err)
	}
	for _, v := range r.item.Reattaches {
		if has := config.Volume(v.Drive); has != v.ID {
			return fault.New(fault.Remote, "Old disk was not attached",
				"%s was to get %s back at %s, but has %q there.", label(r.before), v.ID, v.Drive, has).
				Then("Attach it with `qm set %d --%s %s` on node %s.", r.before.VMID, v.Drive, v.ID, r.before.Node)
		}
	}
	return nil
}
