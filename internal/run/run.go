// Package run takes one request from checkout to result. Every way in calls
// it, and it is the place to start reading: Run tells the whole story.
package run

import (
	"context"
	"errors"
	"sync"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/project"
	"fleet.vms/internal/proxmox/adapter"
	"fleet.vms/internal/proxmox/api"
	"fleet.vms/internal/proxmox/live"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/throttle"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
)

// run is what one request has come to so far.
type run struct {
	*project.Project
	goal
	entries fleet.Entries

	engine  *engine.Engine
	ledger  *ledger.Ledger
	clients api.Pool
	adapter *adapter.Adapter
	work    *engine.Work
	last    throttle.Last
	gate    *throttle.Gate

	notes   map[string][]string // by VM: what the log said of it, for a caller that has no log
	digest  string
	outputs engine.Outputs
	passed  bool // every guard has let the plan through

	mu       sync.Mutex
	outcomes map[*plan.Change]error
	rebooted map[*plan.Change]bool
}

// Run plans a request and, unless it is refused or only a check, applies it.
// Cancelling ctx starts nothing new, and saves what was done. The result and
// the progress lines hold no secret.
func Run(ctx context.Context, req request.Request, progress func(line string)) *report.Result {
	r := newRun(req, progress)
	defer r.Close()
	err := r.do(ctx)
	if ctx.Err() != nil {
		err = interrupted(err)
	}
	return r.result(err)
}

func newRun(req request.Request, progress func(string)) *run {
	return &run{
		Project: project.New(req, progress), notes: map[string][]string{},
		outcomes: map[*plan.Change]error{}, rebooted: map[*plan.Change]bool{},
	}
}

func (r *run) do(ctx context.Context) (err error) {
	if r.goal, err = readGoal(r.Request); err != nil {
		return err
	}
	if err := r.Open(ctx); err != nil {
		return err
	}
	r.entries = r.Entries()
	if err := r.checkNetwork(r.declaredNetworks()); err != nil {
		return err
	}

	// The providers start while the state is locked and its key is derived.
	r.engine = r.NewEngine()
	var preparing sync.WaitGroup
	early, abandon := context.WithCancel(ctx)
	defer func() {
		abandon()
		preparing.Wait()
		r.engine.Close()
	}()
	if r.mode != engine.Forget {
		preparing.Go(func() { r.engine.Prepare(early, r.aims) })
	}
	r.Log.Doing("opening the state")
	if r.ledger, err = ledger.Open(ctx, r.LedgerOptions(r.Place)); err != nil {
		return err
	}
	if err := errors.Join(r.underLock(ctx), r.ledger.Close(ctx)); err != nil {
		return err
	}
	r.rebootLast(ctx)
	return nil
}

func (r *run) underLock(ctx context.Context) (err error) {
	if err := r.dropStaleIntents(ctx); err != nil {
		return err
	}
	if err := r.plan(ctx); err != nil {
		return err
	}
	if err := r.judge(ctx); err != nil {
		return err
	}
	r.passed = true
	if !r.Request.Check {
		err = r.apply(ctx)
	}
	outputs, outputsErr := r.work.Outputs()
	if r.outputs = outputs; !r.Request.Check {
		r.ledger.SetOutputs(outputs.Store)
	}
	return errors.Join(err, outputsErr)
}

func (r *run) plan(ctx context.Context) error {
	r.Log.Doing("planning")
	r.spareMemory()
	stored := r.ledger.State()
	r.gate = throttle.NewGate(r.Request.MaxDown, r.holds)
	pinned := sync.OnceValue(r.entries.PinnedIDs)
	r.adapter = adapter.New(adapter.Options{
		Journal: r.ledger.Journal(), State: stored, Clients: &r.clients, Adopt: r.mode == engine.Adopt, Check: r.Request.Check,
		Pinned: func(addr.ProviderConfig) []int { return pinned() }, Hold: r.holds, Allocated: r.gate.Allocated, Progress: r.Say,
	})
	work, err := r.engine.Plan(ctx, engine.Goal{
		State: stored, Mode: r.mode, Targets: r.aims, Adapters: live.Guarded(r.adapter.ByType(), &r.clients),
		Foreign: func(i addr.Instance) bool { return r.targets.VM(i) != "" }, Narrow: len(r.Request.Hosts) > 0,
	})
	if err == nil {
		r.work = work
	}
	return err
}

// holds reports whether a change is written with its restart left owed.
func (r *run) holds(c *plan.Change) bool { return r.Request.Restart != "allow" || r.last.Has(c) }

// interrupted puts the signal before what it caused, and leaves out the mere echoes of it.
func interrupted(err error) error {
	faults := fault.List{fault.New(fault.Environment, "Run was interrupted", "Nothing new was started.").Then("Run again to finish.")}
	for _, f := range fault.All(err) {
		if !errors.Is(f, context.Canceled) {
			faults = append(faults, f)
		}
	}
	return faults.Err()
}
