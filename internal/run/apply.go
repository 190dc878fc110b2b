package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/guest"
	"fleet.vms/internal/report"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

func (r *run) apply(ctx context.Context) error {
	r.Log.Doing("applying")
	if digest := r.approval.Digest(); digest != "" {
		if err := r.ledger.Journal().Spend(ctx, digest); err != nil {
			return err
		}
	}
	r.gate.Expect(r.work.Plan)
	var leaving sync.Map // a restart leaves the gate only once the log has its end, or two would seem to be down at once
	err := r.work.Apply(ctx, engine.Hooks{
		Recorder: r.ledger, Last: r.last.Has, Begin: r.begin, Warn: r.Warn,
		Enter: func(ctx context.Context, c *plan.Change) (func(error), error) {
			leave, err := r.gate.Enter(ctx, c)
			if err != nil || !c.Restarts {
				return leave, err
			}
			return func(err error) { leaving.Store(c, func() { leave(err) }) }, nil
		},
		Done: func(c *plan.Change, err error) {
			r.done(ctx, c, err)
			if leave, ok := leaving.Load(c); ok {
				leave.(func())()
			}
		},
	})
	if err == nil && r.mode == engine.Forget {
		err = r.forgetIntents(ctx)
	}
	r.Log.Doing("saving the state")
	return err
}

// begin records the intent of a change, unless the adapter records a fuller one.
func (r *run) begin(ctx context.Context, c *plan.Change) error {
	if stillOwed := c.Action == plan.Keep && c.Restarts && r.holds(c); !stillOwed && r.Log.Begin(nameOf(c)) {
		r.Say(fmt.Sprintf("%s: %s begun", nameOf(c), r.describe(c, report.Planned).Action))
	}
	if guest.Is(c.Addr.Resource) || c.Action == plan.Read || c.Action == plan.Forget {
		return nil
	}
	return r.ledger.Journal().Begin(ctx, journal.Intent{Address: c.Key(), Action: string(c.Action), Provider: c.Provider.String()})
}

func (r *run) done(ctx context.Context, c *plan.Change, err error) {
	// Another resource's provider has given its verdict; a guest's is not trusted to know.
	answered := !guest.Is(c.Addr.Resource) && ctx.Err() == nil && !errors.As(err, &engine.Skipped{}) && !errors.Is(err, provider.ErrCrashed)
	if err == nil || answered {
		err = errors.Join(err, r.ledger.Journal().Settle(ctx, c.Key()))
	}
	if err == nil && (c.Action == plan.Delete || c.Action == plan.Forget) {
		err = r.ledger.Journal().Pay(ctx, c.Key())
	}
	r.mu.Lock()
	r.outcomes[c] = err
	r.mu.Unlock()
	if took := r.Log.End(nameOf(c)); took > 0 {
		r.Say(fmt.Sprintf("%s: %s after %s", nameOf(c), r.status(c), took.Round(time.Second/10)))
	} else if err != nil {
		r.Say(fmt.Sprintf("%s: %s", nameOf(c), r.status(c)))
	}
}

// nameOf returns what the log calls a change's object.
func nameOf(c *plan.Change) string {
	if c.VM != "" && c.Guest && c.Deposed == "" {
		return c.VM
	}
	return c.Key()
}

// forgetIntents gives up on the targets' unfinished creates, of which the state has nothing.
func (r *run) forgetIntents(ctx context.Context) error {
	var faults fault.List
	for _, intent := range r.ledger.Journal().Unsettled() {
		if r.aimsAt(intent.Address) {
			r.Say(fmt.Sprintf("The unsettled %s of %s is forgotten. What it made stays as it is.", intent.Action, intent.Address))
			faults.Add(r.ledger.Journal().Settle(ctx, intent.Address))
		}
	}
	return faults.Err()
}

func (r *run) aimsAt(address string) bool {
	i, err := addr.ParseInstance(address)
	return err == nil && slices.ContainsFunc(r.aims, func(t addr.Target) bool { return t.Contains(i) })
}

// rebootLast restarts the VMs that the run itself lives on. By now all is saved and unlocked.
func (r *run) rebootLast(ctx context.Context) {
	if r.Request.Check || r.Request.Restart != "allow" {
		return
	}
	for _, c := range r.work.Plan.Changes {
		if !r.last.Has(c) || r.outcomes[c] != nil || !r.adapter.Deferred(c) || ctx.Err() != nil {
			continue
		}
		r.Say(nameOf(c) + ": all is saved and unlocked. Rebooting it now: the run may end here, and Proxmox finishes the reboot by itself.")
		r.outcomes[c] = r.adapter.Reboot(ctx, c)
		r.rebooted[c] = r.outcomes[c] == nil
	}
}
