// Package run takes one request from checkout to result: plan, review, judge, apply.
// Every way in calls it, and it is the place to start reading. It connects the
// other packages, and leaves every decision about a guest to them.
package run

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"fleet.vms/internal/claim"
	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/owner"
	"fleet.vms/internal/project"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/ready"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/tofu/engine"
)

// run is what one request has come to so far. Its fields are set in this order, anew for each plan.
type run struct {
	*project.Project
	goal    fleet.Goal
	mode    engine.Mode
	checks  ready.Checks
	entries fleet.Entries

	engine    *engine.Engine
	preparing sync.WaitGroup // the start of the providers
	ledger    *ledger.Ledger
	placed    proxmox.Placed
	proxmox   *proxmox.Session
	fired     *fired
	work      *engine.Work
	drift     *drift
	review    *review.Review
	awaited   *awaited
	wish      claim.Wish
	busy      map[string]string // by address: who is changing it, if the run is a check
	digest    string
	missing   []string // consents
	// supervisor is nil until every guard has let the plan through.
	supervisor *supervisor
	logged     logged
	outputs    engine.Outputs

	remarks map[string][]string // by VM: what the log said of it, for a caller that has no log
}

// Run plans a request and, unless it is refused or only a check, applies it.
// Cancelling ctx starts nothing new, and saves what was done. The result and
// the progress lines hold no secret.
func Run(ctx context.Context, req request.Request, progress func(line string)) *report.Result {
	r := newRun(req, progress)
	defer r.Close()
	err := r.do(ctx)
	r.endLog(ctx, err)
	if ctx.Err() != nil && !r.supervisor.endedByReboot() {
		err = interrupted(err)
	}
	return r.result(err)
}

func newRun(req request.Request, progress func(string)) *run {
	return &run{Project: project.New(req, progress), mode: modes[req.State], remarks: map[string][]string{}}
}

func (r *run) do(ctx context.Context) (err error) {
	var goalErr, checksErr error
	r.goal, goalErr = readGoal(r.Request)
	r.checks, checksErr = readChecks(r.Request)
	if err := errors.Join(goalErr, checksErr); err != nil {
		return err
	}
	if err := r.Open(ctx); err != nil {
		return err
	}
	r.noteCommits()
	r.entries = r.Entries()
	if err := r.reportVerdict(r.compareDoubted()); err != nil {
		return err
	}

	// The providers start while the state is locked and its key is derived.
	r.engine = r.NewEngine()
	early, abandon := context.WithCancel(ctx)
	defer func() {
		abandon()
		r.preparing.Wait()
		r.engine.Close()
	}()
	if r.mode != engine.Forget {
		aims := owner.Guess(r.engine, r.goal)
		r.preparing.Go(func() { r.engine.Prepare(early, aims) })
	}
	r.Log.Doing("opening the state")
	options := r.LedgerOptions(r.Location)
	options.Together = true
	if r.ledger, err = ledger.Open(ctx, options); err != nil {
		return err
	}
	defer r.ledger.Leave(ctx)
	defer func() { r.supervisor.abandonWaits() }()
	err = r.underLock(ctx)
	r.updateLog(ctx, err)
	if err := errors.Join(err, r.ledger.Close(ctx)); err != nil {
		return err
	}
	r.supervisor.arrivals.finish(ctx)
	r.proxmox.FindAddresses(ctx, slices.Collect(maps.Values(r.guests())), r.work.Value)
	if r.goal.Check {
		return nil
	}
	return r.supervisor.rebootLast(ctx)
}

func (r *run) underLock(ctx context.Context) (err error) {
	if err := r.RefuseFork(ctx, r.ledger); err != nil {
		return err
	}
	if err := r.judge(ctx); err != nil {
		return err
	}
	r.supervisor = newSupervisor(r)
	if !r.goal.Check {
		r.beginLog(ctx)
		err = r.Gateway.Blocked(r.applyOverDrift(ctx))
		r.supervisor.beginWaits(ctx, err == nil)
	}
	outputs, outputsErr := r.work.Outputs()
	r.outputs = outputs
	if !r.goal.Check {
		r.ledger.SetOutputs(outputs.Store)
		r.ledger.KeepOutputs(r.work.OutputsOver)
		// A guest that is not ready yet, or that is rebooted after the unlock, still counts as down for other runs.
		if granted := r.ledger.Granted(); granted.Last != "" || granted.Places > 0 && len(r.checks) > 0 {
			r.ledger.Linger()
		}
	}
	if err = errors.Join(err, outputsErr, r.handOn()); err == nil && !r.goal.Check {
		r.closeRoll(ctx)
	}
	return err
}

// interrupted puts the signal before what it caused, and leaves out the mere echoes of it.
func interrupted(err error) error {
	faults := fault.List{fault.New(fault.Environment, "Run was interrupted", "Nothing new was started.").
		Then("Run again to finish.")}
	for _, f := range fault.All(err) {
		if !errors.Is(f, context.Canceled) {
			faults = append(faults, f)
		}
	}
	return faults.Err()
}
