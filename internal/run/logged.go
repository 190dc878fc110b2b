package run

import (
	"context"
	"errors"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/logbook"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// logged is a run's entry in the log.
type logged struct {
	head   logbook.Entry
	writer *logbook.Writer // nil for a run that changes nothing, which has no entry
}

// noteCommits is for the moment that the files are read. By the first change, a clone may have moved on:
// Semaphore's tasks of one template share theirs.
func (r *run) noteCommits() {
	if !r.goal.Check {
		r.logged.head = r.NewLogEntry("apply")
	}
}

// beginLog puts what the run is about to do on record. It is for after the guards, and before the first change.
func (r *run) beginLog(ctx context.Context) {
	changes := r.loggedChanges(false, nil)
	if len(changes) == 0 {
		return
	}
	e := r.logged.head
	e.Changes = changes
	r.logged.writer = logbook.Begin(ctx, r.ledger, e)
}

// updateLog adds the outcomes, while the lock is still held. For most runs that is all there is to say.
func (r *run) updateLog(ctx context.Context, err error) {
	if r.logged.writer == nil {
		return
	}
	e := r.logEntry(ctx, err)
	if e.Outcome == logbook.Succeeded && r.goesOnUnlocked() {
		e.Outcome = logbook.Waiting
	}
	r.logged.writer.Update(ctx, e)
}

// endLog adds what came after the unlock: a failed save, guests that were not ready, and the last reboots.
func (r *run) endLog(ctx context.Context, err error) {
	if r.logged.writer != nil {
		r.logged.writer.EndUnlocked(ctx, r.logEntry(ctx, err))
	}
}

// goesOnUnlocked reports whether the run may still fail once it has saved the state.
func (r *run) goesOnUnlocked() bool {
	s := r.supervisor
	return len(s.takenOver) > 0 || slices.ContainsFunc(r.review.Items, func(it *review.Item) bool {
		awaited := len(r.checks) > 0 && isGuest(it) && (starts(it) || r.awaited.wasEarlier(it.Addr))
		return it.Restart == review.AfterUnlock || awaited && !s.arrivals.isOver(it.Addr)
	})
}

func (r *run) logEntry(ctx context.Context, err error) logbook.Entry {
	a := r.supervisor.arrivals
	a.mu.Lock()
	others := slices.Concat(fault.All(err), a.faults.Sorted())
	a.mu.Unlock()
	for _, f := range r.review.Failures {
		others.Add(f.Err)
	}

	e := r.logged.head
	e.Changes = r.loggedChanges(true, others)
	e.Errors = r.logSentences(slices.DeleteFunc(slices.Clone(others), func(f *fault.Fault) bool {
		return slices.ContainsFunc(e.Changes, func(c logbook.Change) bool { return c.Address == f.Address })
	}))
	switch {
	case ctx.Err() != nil && !r.supervisor.endedByReboot():
		e.Outcome = logbook.Interrupted
		e.Errors = r.logSentences(fault.All(interrupted(err))[1:])
	case len(others) > 0 || r.supervisor.failed():
		e.Outcome = logbook.Failed
	default:
		e.Outcome = logbook.Succeeded
	}
	return e
}

// loggedChanges returns what the run is to do or, once it is applied, what came of that.
// Each change gets those of the faults that have its address.
func (r *run) loggedChanges(applied bool, faults fault.List) (changes []logbook.Change) {
	faultsAt := func(address string) fault.List {
		return slices.DeleteFunc(slices.Clone(faults), func(f *fault.Fault) bool { return f.Address != address })
	}
	for _, it := range r.review.Items {
		o := outcome{status: report.Planned}
		if applied {
			o = r.outcome(it)
		}
		if !it.Changes() || it.Action == plan.Read || (it.Aside || onlyStaysOwed(it)) && o.err == nil {
			continue
		}
		if o.status == report.Skipped && errors.Is(o.err, context.Canceled) {
			o.err = nil // The entry itself says that the run was interrupted.
		}
		c := r.loggedChange(it, o.status)
		c.Errors = r.logSentences(append(fault.All(o.err), faultsAt(c.Address)...))
		changes = append(changes, c)
	}
	for _, u := range r.goal.Forgets(r.review) {
		c := logbook.Change{VM: u.VM, Address: u.Key, Action: string(plan.Forget), Impact: review.ImpactNone}
		c.Status = statusOf(applied, len(faults) == 0)
		c.Notes = []string{"its unsettled " + string(u.Action) + " is given up"}
		changes = append(changes, c)
	}
	for _, o := range r.review.Outsiders {
		if o.GoesLast {
			c := logbook.Change{VM: o.VM, Address: o.Addr.String(), Action: "restart", Impact: review.ImpactRestart}
			c.Status = statusOf(applied, slices.Contains(r.supervisor.rebootedOutsiders, o))
			c.Unready = r.supervisor.arrivals.failed(o.Addr)
			c.Errors = r.logSentences(faultsAt(c.Address))
			changes = append(changes, c)
		}
	}
	return changes
}

// onlyStaysOwed reports whether all there is to an item is a restart that this run does not make either.
func onlyStaysOwed(it *review.Item) bool {
	putOff := it.KeepUp && it.Restarts() && it.Restart != review.AfterUnlock
	return putOff && !it.Change.Changes() && !it.SwapsDisks()
}

// statusOf returns the status of what has no item, and so no outcome of its own.
func statusOf(applied, done bool) report.Status {
	switch {
	case !applied:
		return report.Planned
	case done:
		return report.Applied
	}
	return report.Skipped
}

// loggedChange hides what the result hides.
func (r *run) loggedChange(it *review.Item, status report.Status) logbook.Change {
	shown := report.Result{Changes: []report.Change{r.describe(it, status)}}
	r.Masker.Result(&shown)
	line := shown.Changes[0]
	c := logbook.Change{
		VM: line.VM, Address: line.Address, Action: line.Action, Impact: line.Impact, Status: status,
		Unready: line.Unready, Details: line.Details, Notes: line.Notes,
	}
	if it.MovedFrom != nil {
		c.From = it.MovedFrom.String()
	}
	return c
}

func (r *run) logSentences(faults fault.List) []string {
	texts := logbook.Sentences(faults)
	for i := range texts {
		texts[i] = r.Masker.Text(texts[i])
	}
	return texts
}
