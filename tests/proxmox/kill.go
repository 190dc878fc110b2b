package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"fleet.vms/tests/kit/impactrows"
)

// killPause is short, since each step of a tiny VM is.
const killPause = 10 * time.Millisecond

// kill is a change whose run gets SIGKILL halfway.
type kill struct {
	row impactrows.Row
	// prepare brings about what the change starts from.
	prepare func(c *check, ctx context.Context, f fleet, batch []*trial)
	// halfway reports whether Proxmox shows that the change has begun. After a failed read it has not.
	halfway func(c *check, ctx context.Context, t *trial) bool
}

var kills = []kill{
	{
		impactrows.Row{Name: "kill-create", Want: "create", Needs: impactrows.Nothing},
		(*check).noteTasks, (*check).isTaken,
	},
	{
		impactrows.Row{Name: "kill-restart", After: `cpu = {cores = 2}`, Want: "restart", Needs: impactrows.Nothing},
		(*check).makeVMs, (*check).wentDown,
	},
}

// noteTasks keeps the tasks of a VMID's earlier guests from counting.
func (c *check) noteTasks(ctx context.Context, _ fleet, batch []*trial) {
	var err error
	batch[0].before.tasks, err = c.pve.tasks(ctx, c.node, batch[0].VMID, "all")
	if err != nil {
		failAll(batch, err)
	}
}

func (c *check) isTaken(ctx context.Context, t *trial) bool {
	free, err := c.pve.free(ctx, t.VMID)
	return err == nil && !free
}

func (c *check) wentDown(ctx context.Context, t *trial) bool {
	now, err := c.pve.power(ctx, c.node, t.VMID)
	return err == nil && now.PID != t.before.PID
}

// tryKill kills the run of a batch's one trial, and judges it after one rerun.
func (c *check) tryKill(ctx context.Context, f fleet, batch []*trial) {
	t := batch[0]
	t.kill.prepare(c, ctx, f, batch)
	planChange(ctx, f, batch)
	if len(t.faults) > 0 {
		return
	}
	switch err := c.applyHalfway(ctx, f, t); {
	case err == nil:
		t.skipped = "the run ended before it could be killed"
		return
	case !errors.Is(err, errHalfway):
		t.fail("before the kill: %v", err)
		return
	}
	f.attempt(ctx, "apply", batch)
	c.judge(ctx, f, batch)
}

var errHalfway = errors.New("the change is under way")

// applyHalfway returns errHalfway if it killed the run, and nil if that succeeded first.
func (c *check) applyHalfway(ctx context.Context, f fleet, t *trial) error {
	ctx, stop := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop(nil)
	watcher.Go(func() {
		stop(recovered(func() error {
			for ctx.Err() == nil && !t.kill.halfway(c, ctx, t) {
				pause(ctx, killPause)
			}
			return errHalfway
		}))
	})
	result, err := f.run(ctx, "apply", []*trial{t})
	if err == nil && result.Failed {
		return errors.New(result.Msg)
	}
	return err
}
