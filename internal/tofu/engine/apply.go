package engine

import (
	"context"
	"errors"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plan"
)

// Recorder keeps what an apply does.
type Recorder interface {
	Record(context.Context, ...state.Edit) error // lasts once it returns, even if cancelled
	Stage(...state.Edit)                         // can be learnt again, and so may wait
	Ready(context.Context) error                 // fails if nothing new may start
}

// Directive asks for one change of the plan to be applied.
type Directive struct {
	Change *plan.Change
	// Resume has the adapter called even if nothing differs, to finish what an earlier run began.
	Resume bool
	// Last has it wait for all others, go alone, and be skipped if anything failed.
	Last bool
	// Vet has a replace's destroy wait for the changes in After, and then for the adapter to pass its create.
	// After must hold all that the change needs. OpenTofu would destroy first, and before any of those.
	Vet   bool
	After []*plan.Change
	// Paced has it admitted once more, before anything is done for it, and so before its companions are destroyed.
	// The paced changes get their turns in the order of the directives, as far as what they need allows.
	Paced bool
	First bool // its turn goes before the others'
	// Confirm has a paced change end with the supervisor's Confirm, which an old object that goes last waits for.
	Confirm bool
	// PartOf and RestsOn are what its present object is known to depend on, whatever the configuration says by now.
	PartOf  *plan.Change
	RestsOn []*plan.Change
}

// Supervisor decides when each step of an apply may start, and hears how each change ends.
type Supervisor interface {
	// Admit waits until a step of the change may start. An error skips the change.
	Admit(context.Context, *plan.Change) error
	// Begin is called when the provider is about to be asked for an admitted step. An error skips the change.
	Begin(context.Context, *plan.Change) error
	// Made is called when an object has been created and stored, and only its commands are left to run.
	// From then on no Adapter may take it for the work of a create that is to be finished.
	Made(context.Context, *plan.Change) error
	// Output is given each line that there is to show of a change's commands.
	Output(c *plan.Change, line string)
	// Confirm is called, if the directive says so, once the change is written. An error fails it.
	Confirm(context.Context, *plan.Change) error
	// Release is called after each step that was admitted.
	Release(*plan.Change)
	// Done is called once for each directive. A Skipped error means that the change was never started.
	Done(context.Context, *plan.Change, error)
	Warn(*fault.Fault)
}

// applier is one apply of a Work.
type applier struct {
	*Work
	Supervisor
	Recorder   Recorder
	root       *eval.Scope // evaluates over what has been applied so far
	directives map[*plan.Change]Directive

	outcomeMu sync.Mutex
	left      map[*item]int
	outcomes  map[*item]error
	losses    map[*item]error // told along with the outcome of a replace that failed
	wrote     map[*item]bool
	failed    bool
}

// Apply makes the directed changes, as many at once as may be. A change of the plan that has no directive
// counts as failed. A failure stops only what depends on it. The error is of the apply as a whole.
func (w *Work) Apply(ctx context.Context, directives []Directive, r Recorder, s Supervisor) error {
	operations, err := w.operations(directives)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, w.engine.end)()
	w.warn = s.Warn
	a := &applier{
		Work: w, Supervisor: s, Recorder: r,
		directives: map[*plan.Change]Directive{}, left: map[*item]int{}, outcomes: map[*item]error{},
		losses: map[*item]error{}, wrote: map[*item]bool{},
		failed: len(w.Plan.Failures) > 0 || len(directives) < len(w.Plan.Changes),
	}
	a.root = a.newRoot(func(i *eval.Instance) (cty.Value, error) { return a.applied(ctx, i) })
	for _, d := range directives {
		a.directives[d.Change] = d
	}
	for _, op := range operations {
		a.left[op.item]++
	}
	if err := a.storePrior(ctx); err != nil {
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
		if op.late && op.err == nil { // else it was called off
			a.run(ctx, op)
		}
	}
	return errors.Join(a.checkAgain(ctx), a.root.Validate())
}

func (a *applier) newRoot(world eval.World) *eval.Scope {
	return a.engine.root(eval.Options{World: world, Applying: true, Bystanders: a.goal.Bystanders}, false)
}

// applied is the World of an apply: what has been applied so far.
func (a *applier) applied(ctx context.Context, i *eval.Instance) (cty.Value, error) {
	switch {
	case i.Addr.Resource.Mode == addr.Ephemeral && !a.foreign(i.Addr):
		return a.ephemeral(ctx, i)
	case i.Block.Check != nil:
		return a.readScoped(ctx, i)
	}
	return a.required(i)
}

func (a *applier) run(ctx context.Context, op *operation) {
	a.runOnly(ctx, op)
	// The next turn waits for the end of this change, which therefore can't wait until all others are done.
	if op.err != nil && op.spares != nil && op.spares.late {
		a.runOnly(ctx, op.spares)
	}
}

func (a *applier) runOnly(ctx context.Context, op *operation) {
	defer close(op.done)
	if why := a.await(op); why != nil && (op.item.Changes() || a.resumes(op.item)) {
		op.err = Skipped{why}
	} else if why != nil {
		// Nothing of its own was left undone, but what depends on it must not go on.
		op.err = why
		a.finish(ctx, op.item, nil)
		return
	} else {
		op.err = a.perform(ctx, op)
	}
	if op.destroys && op.err != nil && op.item.Action == plan.Replace && !op.item.CreateFirst {
		a.noteLoss(op.item, leftWithout(op))
	}
	a.finish(ctx, op.item, op.err)
}

func (a *applier) noteLoss(it *item, loss error) {
	a.outcomeMu.Lock()
	defer a.outcomeMu.Unlock()
	if loss != nil {
		a.losses[it] = loss
	}
}

// await waits for all that op follows, and returns why op must not run, if so.
func (a *applier) await(op *operation) error {
	skip := func(format string, args ...any) error {
		return op.item.origin().place(fault.New(fault.Remote, "Change skipped", format, args...).
			Then("Mend that fault, and run again."))
	}
	for _, earlier := range op.behind {
		<-earlier.done
	}
	for _, earlier := range op.after {
		<-earlier.done
		if earlier.err != nil {
			return skip("It has to follow %s, which did not succeed.", earlier.item.Key())
		}
	}
	for _, needed := range op.item.Needs {
		if _, directed := a.directives[needed]; !directed && needed.Changes() {
			return skip("It has to follow %s, which did not succeed.", needed.Key())
		}
	}
	a.outcomeMu.Lock()
	defer a.outcomeMu.Unlock()
	if a.failed && a.directives[op.item.Change].Last {
		return skip("It goes last, since this run depends on that machine, and something before it failed.")
	}
	return nil
}

// finish tells of a change once its last operation has ended.
func (a *applier) finish(ctx context.Context, it *item, err error) {
	a.outcomeMu.Lock()
	first := a.outcomes[it]
	if first == nil || (err != nil && errors.As(first, &Skipped{}) && !errors.As(err, &Skipped{})) {
		a.outcomes[it] = err
	}
	a.failed = a.failed || err != nil
	a.left[it]--
	last, outcome := a.left[it] == 0, a.outcomes[it]
	if loss := a.losses[it]; loss != nil {
		outcome = errors.Join(outcome, loss)
	}
	a.outcomeMu.Unlock()
	if last {
		a.Done(ctx, it.Change, outcome)
	}
}

func (a *applier) perform(ctx context.Context, op *operation) error {
	it := op.item
	switch {
	case op.admits:
		if err := a.Admit(ctx, it.Change); err != nil {
			return Skipped{err}
		}
		a.Release(it.Change)
		return nil
	case op.confirms:
		return it.origin().place(a.Confirm(ctx, it.Change))
	}
	it.scope = a.scopeFor(ctx, op)
	if it.Action == plan.Keep && !a.resumes(it) && len(it.Commands) == 0 {
		return a.recheck(it)
	}
	if op.vets { // it only reads, and so needs no admission
		err := it.origin().place(a.engine.inSlot(ctx, func() error { return a.vet(ctx, it) }))
		if err != nil && ctx.Err() != nil {
			return Skipped{err}
		}
		return err
	}
	if err := a.Admit(ctx, it.Change); err != nil {
		return Skipped{err}
	}
	defer a.Release(it.Change)
	started := false
	err := a.engine.inSlot(ctx, func() error {
		if err := a.Recorder.Ready(ctx); err != nil {
			return err
		}
		if err := a.Begin(ctx, it.Change); err != nil {
			return err
		}
		started = true
		return a.step(ctx, op)
	})
	if err != nil && !started {
		return Skipped{it.origin().place(err)}
	}
	if err == nil && !op.destroys {
		a.noteWritten(it)
	}
	return it.origin().place(err)
}

func (a *applier) resumes(it *item) bool { return a.directives[it.Change].Resume }
