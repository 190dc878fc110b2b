package ledger

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/seal"
)

// The names of our records, or how they start.
const (
	journalName     = "journal"
	spillPrefix     = "spill-" // a batch of the journal, kept locally while the lock was lost
	rescuePrefix    = "rescue-"
	historyPrefix   = "history-"
	refreshedPrefix = "refreshed-"
	retiredPrefix   = "retired-"
	damagedPrefix   = "damaged-"
)

// stamp names a local file so that files sort by age and no two runs share one.
func (l *Ledger) stamp() string {
	return time.Now().UTC().Format("20060102T150405.000000000Z") + "-" + l.run[:8]
}

// journalLog seals the journal's batches and hands them to the record store. In check mode it drops them.
type journalLog struct{ *Ledger }

func (l journalLog) Append(ctx context.Context, batch []byte) error {
	return l.write(ctx, batch, func(ctx context.Context, data []byte) error {
		err := l.records.add(ctx, journalName, data)
		if err == nil {
			l.journalSum = sumWith(l.journalSum, data)
		}
		return err
	})
}

// Spill makes a file of each batch, as another run on this machine may now
// hold the lock and remove those that it has read.
func (l journalLog) Spill(ctx context.Context, batch []byte) error {
	return l.write(ctx, batch, func(ctx context.Context, data []byte) error {
		l.journalSum = unknownJournal
		_, err := l.records.putLocally(ctx, spillPrefix+l.stamp(), data)
		return err
	})
}

func (l journalLog) Replace(ctx context.Context, batch []byte) error {
	return l.write(ctx, batch, func(ctx context.Context, data []byte) error {
		err := l.records.put(ctx, journalName, data)
		if err == nil {
			l.journalSum = sumWith([sha256.Size]byte{}, data)
		}
		for _, name := range l.records.list(spillPrefix) {
			if err == nil {
				err = l.records.put(ctx, name, nil)
			}
		}
		return err
	})
}

func (l journalLog) write(ctx context.Context, batch []byte, to func(context.Context, []byte) error) (err error) {
	if l.ReadOnly {
		return nil
	}
	if batch != nil {
		if batch, err = l.Seal.Seal(batch, seal.Label{}); err != nil {
			return err
		}
	}
	err = l.use(ctx, func(ctx context.Context) error { return to(ctx, batch) })
	if f := (*fault.Fault)(nil); err == nil || errors.As(err, &f) {
		return err
	}
	return fault.New(fault.State, "The journal can't be written", "%w.", err).
		Then("Check that %s can be written and has room, and run again.", l.Location)
}

// loadJournal reads the journal and what was spilled, and reports whether a run that we had not met wrote any of it.
func (l *Ledger) loadJournal(ctx context.Context) (otherRuns bool, err error) {
	var entries []entry
	otherRuns, err = l.journal.Load(func() (batches [][]byte, err error) {
		// No spill is under way now, so none of ours can be missed.
		if err := l.records.listLocal(ctx); err != nil {
			return nil, err
		}
		spills := l.records.list(spillPrefix)
		for _, name := range slices.Concat([]string{journalName}, spills) {
			more, err := l.records.load(ctx, name)
			if err != nil {
				return nil, err
			}
			entries = append(entries, more...)
		}
		var sum [sha256.Size]byte
		for _, e := range entries {
			sum = sumWith(sum, e.data)
		}
		if l.sharing && sum == l.journalSum {
			return nil, errJournalKnown
		}
		l.staleJournal = len(spills) > 0
		if batches, err = l.openBatches(entries); err == nil {
			l.journalSum = sum
		}
		return batches, err
	})
	if errors.Is(err, errJournalKnown) {
		return false, nil
	}
	if damaged := (*journal.DamagedError)(nil); errors.As(err, &damaged) {
		l.journalSum = unknownJournal // Nothing is being written: a damaged journal ends the run.
		return false, badJournal(fault.New(fault.State, "Unreadable journal",
			"The journal in %s can't be read: %w.", entries[damaged.Batch].where, damaged.Err))
	}
	return otherRuns, err
}

// unknownJournal is the digest of no list of entries.
var unknownJournal = [sha256.Size]byte{1}

// errJournalKnown spares a run that is alone from opening its own entries at each save.
var errJournalKnown = errors.New("the journal holds only what we know")

// sumWith returns the digest of some entries and one more, which may be nil.
func sumWith(earlier [sha256.Size]byte, entry []byte) [sha256.Size]byte {
	if entry == nil {
		return earlier
	}
	return sha256.Sum256(slices.Concat(earlier[:], entry))
}

func (l *Ledger) openBatches(entries []entry) ([][]byte, error) {
	batches := make([][]byte, len(entries))
	for i, e := range entries {
		opened, err := l.Seal.Open(e.data, "The journal in "+e.where)
		if err != nil {
			return nil, badJournal(fault.All(err)[0])
		}
		// tofu seals with a new salt each time. Following it spares later runs a second derivation.
		batches[i], l.staleJournal = opened.Plain, l.staleJournal || (l.stored.current && !opened.Current)
	}
	return batches, nil
}

func badJournal(f *fault.Fault) error {
	return f.Then("It may hold work that a run left unfinished, so nothing was changed. " +
		"If the passphrase was changed, give the old one as a fallback and run fleet-vms state rekey. " +
		"Otherwise check that no VM is half made or owes a restart, and then remove the journal.")
}
