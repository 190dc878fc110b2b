package lifecycle

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
)

const (
	patience = 2 * time.Second  // a wait this long is announced
	reminder = 30 * time.Second // and then repeated this often

	longestLockWait  = 5 * time.Minute
	shortestLockWait = 5 * time.Second
	longestOutage    = 40 * time.Second
)

// await polls until done says so or fails, and says in the log what it waits for.
// A 403 fails it only once that has lasted for a few polls, which takes a fraction of a second.
func (in *instance) await(
	ctx context.Context, g guest.Guest, what string, bound time.Duration, done func() (bool, error),
) error {
	began := time.Now()
	announce := patience
	var denials []error
	err := api.Poll(ctx, bound, func() (bool, error) {
		ok, err := done()
		if !ok && err == nil { // many a wait takes any failure for "not yet"
			err = in.pve.GivenUp(g.Node)
		}
		if api.IsDenied(err) && len(denials)+1 < lastingDenials {
			denials = append(denials, err)
			return false, nil
		}
		denials = nil
		if waited := time.Since(began); !ok && err == nil && waited >= announce {
			in.say(g, "waiting for %s (%s of at most %s)", what, waited.Round(time.Second), bound.Round(time.Second))
			announce = waited + reminder
		}
		return ok, err
	})
	if errors.Is(err, api.ErrTimeout) && len(denials) > 0 {
		return denials[0]
	}
	return err
}

// persist repeats a call while it fails in passing. It is for when giving up would leave a guest off, or half made.
func (in *instance) persist(ctx context.Context, g guest.Guest, call func() error) (err error) {
	waited := in.await(ctx, g, "Proxmox to answer again", longestOutage, func() (bool, error) {
		err = call()
		return !api.IsPassing(err), nil
	})
	if errors.Is(waited, api.ErrTimeout) {
		return err
	}
	return errors.Join(err, waited)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// sighting is what Proxmox has under a VMID.
type sighting struct {
	free      bool
	otherKind bool // it is a container where a VM was sought, or the reverse
	ref       api.Ref
	config    api.Config
}

func (s sighting) name() string { return s.config.Get("name") + s.config.Get("hostname") }

// look finds the guest under g's VMID, on whichever node. Only nextid is
// believed when it comes to absence: lists leave out what a token can't see.
func (in *instance) look(ctx context.Context, g guest.Guest) (sighting, error) {
	s := sighting{ref: g.Ref()}
	var err error
	if s.config, err = in.pve.Config(ctx, s.ref); err == nil {
		return s, nil
	}
	if s.free, err = in.pve.Free(ctx, g.VMID); s.free || err != nil {
		return s, err
	}
	list, err := in.pve.Resources(ctx)
	if err != nil {
		return s, err
	}
	if i := slices.IndexFunc(list, func(l api.Listed) bool { return int(l.VMID) == g.VMID }); i >= 0 {
		s.ref = list[i].Ref()
	}
	s.otherKind = s.ref.Container != g.Container
	if s.otherKind {
		return s, nil
	}
	if s.config, err = in.pve.Config(ctx, s.ref); err != nil {
		// A destroy, or a create that failed, may have ended just now.
		if s.free, _ = in.pve.Free(ctx, g.VMID); s.free {
			return s, nil
		}
	}
	return s, err
}

// busy holds the locks of tasks that a change starts, and that outlive the run that started them.
var busy = []string{"create", "clone", "destroyed", "migrate", "disk"}

// lookWhenIdle is look, after any such task has ended. began is when it may have started.
func (in *instance) lookWhenIdle(ctx context.Context, g guest.Guest, began time.Time) (sighting, error) {
	return in.lookUnless(ctx, g, began, func(sighting) bool { return false })
}

// lookUnless is lookWhenIdle, but does not wait for a guest that is known to be another's.
func (in *instance) lookUnless(
	ctx context.Context, g guest.Guest, began time.Time, foreign func(sighting) bool,
) (sighting, error) {
	bound := in.lockWait(g, began)
	var s sighting
	err := in.await(ctx, g, "Proxmox to unlock "+label(g), bound, func() (done bool, err error) {
		s, err = in.look(ctx, g)
		return !slices.Contains(busy, s.config.Get("lock")) || err == nil && foreign(s), err
	})
	switch {
	case errors.Is(err, api.ErrTimeout):
		return s, stuck(g, s, bound)
	case err != nil:
		return s, unanswered(g, "look for", err)
	}
	return s, nil
}

func (in *instance) lockWait(g guest.Guest, began time.Time) time.Duration {
	if in.opts.Check {
		return shortestLockWait
	}
	return max(shortestLockWait, min(longestLockWait, limit(g, "timeout_create")-time.Since(began)))
}

// unseen matches the tasks that a change starts and that show no lock in the guest's configuration.
var unseen = regexp.MustCompile(`^((qm|vz)(destroy|shutdown|stop|start|reboot|config)|resize)$`)

// awaitTasks waits for such a task, of a run that died or of a call that failed, since what is
// read meanwhile would be out of date. If Proxmox does not list the tasks, the next call finds out why.
func (in *instance) awaitTasks(ctx context.Context, g guest.Guest, began time.Time) error {
	var kinds []string
	wait := func(bound time.Duration) error {
		return in.await(ctx, g, "Proxmox to finish an earlier task on "+label(g), bound, func() (bool, error) {
			kinds, _ = in.pve.Running(ctx, g.Ref())
			return !slices.ContainsFunc(kinds, unseen.MatchString), nil
		})
	}
	bound := in.lockWait(g, began)
	err := wait(bound)
	if errors.Is(err, api.ErrTimeout) && !in.opts.Check && slices.ContainsFunc(kinds, goingDown.MatchString) {
		rest := max(0, shutdownTimeout(g)+stopMargin-bound)
		bound += rest
		err = wait(rest)
	}
	if errors.Is(err, api.ErrTimeout) {
		return fault.New(fault.Remote, "VM is busy",
			"An earlier task on %s still runs on %s after %s.", label(g), g.Node, bound.Round(time.Second)).
			Then("Run again when it has ended. Proxmox's task list shows it.")
	}
	return err
}

func stuck(g guest.Guest, s sighting, waited time.Duration) error {
	tool, then := "qm", ""
	if g.Container {
		tool = "pct"
	}
	if s.name() == "" { // all that a dead create or destroy leaves is the lock
		then = ", and remove what is left of the guest"
	}
	return fault.New(fault.Remote, "VM stays locked", "%s on %s still has Proxmox's %q lock after %s.",
		label(g), s.ref.Node, s.config.Get("lock"), waited.Round(time.Second)).
		Then("If its task still runs, run again when that has ended. If not, run `%s unlock %d` as root on %s%s. "+
			"Then run again.",
			tool, g.VMID, s.ref.Node, then)
}
