package engine

import (
	"context"
	"errors"
	"sync"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plan"
)

// Recorder keeps what an apply does.
type Recorder interface {
	Record(context.Context, ...state.Edit) error // lasts once it returns, even if cancelled
	Stage(...state.Edit)                         // can be learnt again, and so may wait
	Ready(context.Context) error                 // fails if nothing new may start
}

// Hooks is how the caller takes part in an apply. Every field must be set.
type Hooks struct {
	Recorder Recorder
	// Enter is called before each call to a provider that changes something, and
	// leave after it. An error skips the change.
	Enter func(context.Context, *plan.Change) (leave func(error), err error)
	// Last picks the changes that wait for all others, go one by one, and are skipped if anything failed.
	Last func(*plan.Change) bool
	// Begin is called when such a call is about to be made. An error skips the change.
	Begin func(context.Context, *plan.Change) error
	// Done is called once for each change. A Skipped error means that it was never started.
	Done func(*plan.Change, error)
	Warn func(*fault.Fault)
}

// applier is one apply of a Work.
type applier struct {
	*Work
	Hooks
	root    *eval.Scope // evaluates over what has been applied so far
	planned map[*plan.Change]bool

	outcomeMu sync.Mutex
	left      map[*item]int
	outcomes  map[*item]error
	failed    bool
}

// Apply makes the plan's changes, as many at once as may be. A failure stops
// only what depends on it. The error is of the apply as a whole.
func (w *Work) Apply(ctx context.Context, h Hooks) error {
	operations, err := w.operations(h.Last)
	if err != nil {
		return err
	}
	w.warn = h.Warn
	a := &applier{
		Work: w, Hooks: h, root: w.engine.root(w.required, false, false), failed: len(w.Plan.Failures) > 0,
		planned: map[*plan.Change]bool{}, left: map[*item]int{}, outcomes: map[*item]error{},
	}
	for _, op := range operations {
		a.left[op.item]++
		a.planned[op.item.Change] = true
	}
	if err := a.storeFindings(ctx); err != nil {
		return err
	}
	var early sync.WaitGroup
	for _, op := range operations {
		if !op.late {
			early.Go(func() { a.run(ctx, op) })
		}
	}
	early.Wait()
	for _, op := range operations {
		if op.late {
			a.run(ctx, op)
		}
	}
	return a.root.Validate()
}

func (a *applier) run(ctx context.Context, op *operation) {
	defer close(op.done)
	if why := a.await(op); why != nil && op.item.Changes() {
		op.err = Skipped{why}
	} else if why != nil {
		// Nothing of its own was left undone, but what depends on it must not go on.
		op.err = why
		a.finish(op.item, nil)
		return
	} else {
		op.err = a.perform(ctx, op)
	}
	a.finish(op.item, op.err)
}

// await waits for all that op follows, and returns why op must not run, if so.
func (a *applier) await(op *operation) error {
	skip := func(format string, args ...any) error {
		return op.item.origin().place(fault.New(fault.Remote, "Change skipped", format, args...).Then("Mend that fault, and run again."))
	}
	for _, earlier := range op.after {
		if <-earlier.done; earlier.err != nil {
			return skip("It has to follow %s, which did not succeed.", earlier.item.Key())
		}
	}
	for _, needed := range op.item.Needs {
		if !a.planned[needed] && needed.Changes() {
			return skip("It has to follow %s, which did not succeed.", needed.Key())
		}
	}
	a.outcomeMu.Lock()
	defer a.outcomeMu.Unlock()
	if a.failed && a.Last(op.item.Change) {
		return skip("It goes last, since this run depends on that machine, and something before it failed.")
	}
	return nil
}

// finish tells of a change once its last operation has ended.
func (a *applier) finish(it *item, err error) {
	a.outcomeMu.Lock()
	if first := a.outcomes[it]; first == nil || (err != nil && errors.As(first, &Skipped{}) && !errors.As(err, &Skipped{})) {
		a.outcomes[it] = err
	}
	a.failed = a.failed || err != nil
	a.left[it]--
	last, outcome := a.left[it] == 0, a.outcomes[it]
	a.outcomeMu.Unlock()
	if last {
		a.Done(it.Change, outcome)
	}
}

func (a *applier) perform(ctx context.Context, op *operation) error {
	it := op.item
	if it.Action == plan.Keep && !it.Owed {
		return a.recheck(it)
	}
	leave, err := a.Enter(ctx, it.Change)
	if err != nil {
		return Skipped{err}
	}
	started := false
	err = a.engine.busy(ctx, func() error {
		if err := a.Recorder.Ready(ctx); err != nil {
			return err
		}
		if err := a.Begin(ctx, it.Change); err != nil {
			return err
		}
		started = true
		return a.step(ctx, op)
	})
	if leave(err); err != nil && !started {
		return Skipped{it.origin().place(err)}
	}
	return it.origin().place(err)
}
