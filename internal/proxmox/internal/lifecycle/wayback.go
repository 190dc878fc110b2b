package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/proxmox/internal/operation"
)

// The way back is kept with a guest's restart, and lasts as long. It has the options that were sent to
// Proxmox, each on record before it is sent, and so nothing that someone else changed.

// ranBefore reports whether the guest ran when we came, in this run or in one that took it down, and is to run on.
func (r *updater) ranBefore() bool { return (r.item.Running || r.item.Down) && r.after.Started }

// beginWayBack readies the restart's record for the update's writes. It does not write it.
func (r *updater) beginWayBack() {
	op := r.owed
	if op == nil || !r.ranBefore() {
		return
	}
	// Settings that the guest has been started on are the old ones from here on, unless they are still on trial.
	if op.Undo == nil || r.before.Started && !r.item.Owed && !r.staysOwed && !op.OnTrial {
		op.Undo = operation.NewUndo(r.before.Node, r.config)
	}
	for _, lasting := range []struct {
		what string
		path []string
	}{
		{"its password, which Proxmox never shows", []string{"initialization", "user_account", "password"}},
		{"its pool", []string{"pool_id"}},
		{"its idmap", []string{"idmap"}},
	} {
		was, want := r.before.Value.Get(lasting.path...), r.after.Value.Get(lasting.path...)
		if !want.Unknown() && impact.Canonical(was.Cty()) != impact.Canonical(want.Cty()) {
			op.Undo.Note(lasting.what)
		}
	}
	if r.item.Rebuild != nil {
		op.Undo.Note("the new disks of its rebuild")
	}
	op.OnTrial = r.onTrial()
}

// recoverWayBack gives a restart that an older release left owed as much of a way back as Proxmox still has.
// Of what is pending, only that is known to be ours which the restart's reasons tell of, as in "cores 2 -> 4".
func (r *updater) recoverWayBack(ctx context.Context) error {
	if r.owed == nil || r.owed.Undo != nil || !r.owed.Pending && len(r.owed.Keys) == 0 || !r.before.Started {
		return nil
	}
	pending, err := r.pve.Pending(ctx, r.before.Ref())
	if err != nil {
		return unanswered(r.before, "read what is pending on", err)
	}
	ours := slices.Clone(r.owed.Keys)
	for _, w := range pending {
		tells := func(reason string) bool {
			return w.Pending != nil && strings.HasSuffix(reason, fmt.Sprintf(" %s -> %s", w.Value, *w.Pending))
		}
		if slices.ContainsFunc(r.owed.Record.Reasons, tells) {
			ours = append(ours, w.Key)
		}
	}
	if r.owed.Undo = r.owed.Undo.WithPending(ours, pending); r.owed.Undo != nil {
		r.owed.Undo.Note("anything else that an earlier release wrote, as it kept no old values")
	}
	return nil
}

// onTrial reports whether the guest is to go back if this run does not see it ready.
func (r *updater) onTrial() bool {
	return r.policy.Reverts && r.opts.ReadyTimeout > 0 && r.ranBefore() && !r.item.KeepUp
}

// recordWrites adds each write of the guest's options to its way back, until end is called.
func (r *updater) recordWrites() (end func()) {
	if r.owed == nil || r.owed.Undo == nil {
		return func() {}
	}
	// The provider's calls come on the gateway's goroutines, and one that is abandoned may outlast the update.
	var mu sync.Mutex
	ended := false
	observe := func(ctx context.Context, ref api.Ref, options url.Values) (func(), error) {
		mu.Lock()
		defer mu.Unlock()
		if ended {
			return nil, errors.New("its update has ended")
		}
		before, err := r.pve.Config(ctx, ref)
		if err == nil && r.owed.Undo.Expect(before, options) {
			err = r.write(ctx, r.owed, r.address)
		}
		return func() {
			mu.Lock()
			defer mu.Unlock()
			// Without this, or after a kill, the values are known as they were sent, which nearly always does.
			if after, err := r.pve.Config(ctx, ref); err == nil && !ended {
				r.owed.Undo.Confirm(before, after, options)
			}
		}, err
	}
	r.opts.Gateway.Observe(r.pve.Endpoint(), r.before.VMID, observe)
	return func() {
		r.opts.Gateway.Observe(r.pve.Endpoint(), r.before.VMID, nil)
		mu.Lock()
		defer mu.Unlock()
		ended = true
	}
}
