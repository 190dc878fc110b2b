package lifecycle

import (
	"context"
	"regexp"
	"slices"
	"time"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
)

// restart is an open restart, with the way to its guest.
type restart struct {
	in    *instance
	op    *operation.Operation
	guest guest.Guest
}

// standing is how far a restart has got, as Proxmox shows it. With no field set, it has ended.
type standing struct {
	owed   bool // the guest runs, and still needs the restart
	off    bool
	down   bool // we took it down, and it is not back: it is off, going off, or its agent says less than before
	anew   bool // it runs, and has been started since
	going  bool // a task is taking it down
	uptime time.Duration
	denial error // it counts as down only because the token may not ask its agent
	unseen bool  // its settings have gone back in a way that a refresh finds only with this record
}

func (s standing) ended() bool { return !s.owed && !s.off && !s.down }

var goingDown = regexp.MustCompile(`^(qm|vz)(shutdown|stop|reboot)$`)

// standing looks at the guest, on whichever node it is.
func (r restart) standing(ctx context.Context) (standing, error) {
	in, op := r.in, r.op
	if op.Step == operation.Away {
		return r.standingAway(ctx)
	}
	s, err := in.look(ctx, r.guest)
	if err != nil || s.free || s.otherKind {
		return standing{}, err
	}
	var tasks []string
	if op.MayBeDown() { // before its status, or a shutdown that ends between the two would be in neither
		tasks, _ = in.pve.Running(ctx, s.ref) // with no list, a guest that runs is taken to stay up
	}
	status, err := in.pve.Status(ctx, s.ref)
	if err != nil {
		return standing{}, err
	}
	anew := op.StartedAnew(status)
	switch {
	case (anew || !status.Running()) && s.lacks(op.Identity):
		return standing{}, nil
	case !status.Running():
		return standing{off: true, down: op.MayBeDown()}, nil
	}
	now := standing{anew: anew, uptime: uptimeOf(status), unseen: isTakenBackUnseen(op.Undo, s.config)}
	if now.owed, err = r.stillOwed(ctx, s, status); err != nil || !op.MayBeDown() {
		return now, err
	}
	now.going = !anew && slices.ContainsFunc(tasks, goingDown.MatchString)
	now.down = now.going
	if !now.going && (anew || op.NotBack) {
		g := r.guest
		g.Node = s.ref.Node
		a, silence := in.probe(ctx, g, fullProbe)
		now.down = a.level < op.Agent
		now.denial = denialBefore(op.Agent, silence)
	}
	return now, nil
}

func uptimeOf(status api.Status) time.Duration { return time.Duration(status.Uptime) * time.Second }

// stillOwed reports whether a running guest needs the restart. It does unless the
// write is known never to have happened, or the guest to have been started anew since.
func (r restart) stillOwed(ctx context.Context, s sighting, status api.Status) (bool, error) {
	op := r.op
	if op.OnlyLeft {
		return r.stillLeft(ctx, s, status)
	}
	if op.Step == operation.Up || op.Digest != "" && op.Digest == s.config.Get("digest") {
		return false, nil
	}
	pending, err := r.in.pve.Pending(ctx, s.ref)
	if err != nil || !op.DoneBy(s.ref.Node, status, len(pending) > 0) {
		return true, err
	}
	if op.Pending || op.Container {
		return false, nil
	}
	// A change of cloud-init is never pending, so a migration there and back looks like a start.
	// Its uptime begins anew too, and only the node's tasks tell the two apart.
	migrated, err := r.in.pve.LeftSince(ctx, s.ref, op.ProcessNoted())
	return migrated || err != nil, err
}

// stillLeft reports whether a running guest has any of the leftover that its restart is for.
func (r restart) stillLeft(ctx context.Context, s sighting, status api.Status) (bool, error) {
	pending, err := r.in.pve.Pending(ctx, s.ref)
	if err != nil {
		return true, err
	}
	rest := r.op.Remaining(pending, s.config)
	started := r.op.StartedAnew(status) && s.ref.Node == r.op.Node
	return len(rest.Keys) > 0 || len(rest.Cards) > 0 && !started, nil
}

// leftToBoot returns how long a guest that has been up for this long may still take to come back.
func (r restart) leftToBoot(uptime time.Duration) time.Duration {
	return agentTimeout(r.guest) - uptime
}

// record writes the restart's next step, with the guest as it runs now, by which a later start can be told.
func (r restart) record(ctx context.Context, step operation.Step) error {
	in, op, g := r.in, r.op, r.guest
	status, err := in.pve.Status(ctx, g.Ref())
	if err != nil {
		return unanswered(g, "read", err)
	}
	level, err := in.agentLevel(ctx, g)
	if err != nil {
		return err
	}
	if op.NotBack { // it is back only when its agent says as much as before the first restart
		level = max(level, op.Agent)
	}
	op.Cluster = in.pve.Endpoint()
	op.Provider = in.provider.String()
	op.Step = step
	op.NoteProcess(g.Node, status)
	op.Agent = level
	return in.write(ctx, op, in.address)
}

// follow returns g on the node where it is now, since HA may move a guest at any time.
func (in *instance) follow(ctx context.Context, g guest.Guest) guest.Guest {
	if s, err := in.look(ctx, g); err == nil {
		g.Node = s.ref.Node
	}
	return g
}
