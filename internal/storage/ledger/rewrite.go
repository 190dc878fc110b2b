package ledger

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/google/uuid"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/storage/store"
)

// Damage returns why the stored state can't be read and was taken as empty, or nil.
func (l *Ledger) Damage() error {
	l.saving.Lock()
	defer l.saving.Unlock()
	return l.stored.damage
}

// Restore saves the content of s as the next version of the stored state. A
// state that can't be read is kept as a record first.
func (l *Ledger) Restore(ctx context.Context, s *state.State) error {
	if err := l.Ready(ctx); err != nil {
		return err
	}
	next := s.Clone()
	if l.Damage() != nil {
		record := struct {
			recordHead
			Data []byte `json:"data"`
		}{recordHead{recordFormat}, l.stored.damaged}
		if err := l.putRecord(ctx, damagedPrefix+l.stamp(), record); err != nil {
			return err
		}
		l.replay(next, l.journal.Outcomes())
	} else if err := l.Save(ctx); err != nil { // What was recovered goes into the history, not over s.
		return err
	}
	if err := l.assignSerial(ctx, next); err != nil {
		return err
	}
	return l.replace(ctx, next)
}

// assignSerial gives next the stored state's lineage and the serial after its own.
// With no stored state, the history has the last serial.
func (l *Ledger) assignSerial(ctx context.Context, next *state.State) error {
	if now := l.State(); now.Lineage != "" {
		next.Lineage, next.Serial = now.Lineage, now.Serial+1
		return l.keepVersion(ctx, now, "")
	}
	versions, err := l.History(ctx)
	for _, v := range versions {
		if v.Lineage == next.Lineage {
			next.Serial = max(next.Serial, v.Serial)
		}
	}
	next.Serial++
	return err
}

// replace saves s whole, with its own lineage, and its own serial if that is higher than the stored one.
func (l *Ledger) replace(ctx context.Context, s *state.State) error {
	l.mu.Lock()
	l.current, l.rewrite = s, true
	l.mu.Unlock()
	if err := l.Save(ctx); err != nil {
		return err
	}
	return l.Err()
}

// Rekey seals the state and all its records anew, with the first method and a
// new salt. It returns the records that no method opens, which stay as they are.
func (l *Ledger) Rekey(ctx context.Context) (unreadable []string, err error) {
	if err := errors.Join(l.Ready(ctx), l.Seal.Renew()); err != nil {
		return nil, err
	}
	// The state comes last: while it needs the fallback, every run says that the work is not done.
	if err := l.journal.Rewrite(ctx); err != nil {
		return nil, err
	}
	if unreadable, err = l.takeLog(ctx, l); err != nil {
		return nil, err
	}
	for _, prefix := range []string{historyPrefix, damagedPrefix, memosName} {
		skipped, err := l.copyRecords(ctx, l, prefix)
		if err != nil {
			return nil, err
		}
		unreadable = append(unreadable, skipped...)
	}
	return unreadable, l.replace(ctx, l.State())
}

// copyRecords seals the records of another ledger, or of this one, into this one. It returns those that it can't open.
func (l *Ledger) copyRecords(ctx context.Context, from *Ledger, prefix string) (skipped []string, err error) {
	for _, name := range from.records.list(prefix) {
		var record json.RawMessage
		switch err := from.getRecord(ctx, name, &record); {
		case errors.Is(err, store.ErrLost):
			return nil, err
		case err != nil:
			skipped = append(skipped, name)
		default:
			if err := l.putRecord(ctx, name, record); err != nil {
				return nil, err
			}
		}
	}
	return skipped, nil
}

// Export returns the state with what the journal adds to it, and that sealed as a file that tofu opens.
func (l *Ledger) Export() (s *state.State, sealed []byte, err error) {
	l.mu.Lock()
	s = l.current.Clone()
	if l.unsaved() { // One serial never stands for two contents.
		s.Serial = max(s.Serial, l.saved.Serial+1)
	}
	l.mu.Unlock()
	if s.Lineage == "" {
		s.Lineage = uuid.NewString()
	}
	sealed, err = l.sealState(s)
	return s, sealed, err
}

// Accepts fails if this ledger holds a state that s may not replace.
func (l *Ledger) Accepts(s *state.State) error {
	here := l.State()
	refuse := func(format string, args ...any) error {
		return fault.New(fault.Guard, "The destination holds another state",
			"%s "+format, append([]any{l.Location}, args...)...).
			Then("Nothing was changed. Check the direction and both places; compare them with fleet-vms list. " +
				"If the destination's state is of no use, back it up and remove it.")
	}
	switch {
	case here.Lineage == "" && CountResources(here) == 0:
		return nil
	case here.Lineage != s.Lineage:
		return refuse("has lineage %s, and the source has %s: they are different states.", here.Lineage, s.Lineage)
	case here.Serial > s.Serial:
		return refuse("has serial %d, which is newer than the source's %d.", here.Serial, s.Serial)
	case here.Serial == s.Serial && here.Differs(s):
		return refuse("has the same serial as the source, %d, but other content.", s.Serial)
	}
	return nil
}

// Migrate moves the state with its journal and history to another ledger, reads
// it back from there, and only then retires it here. It can be run again after a crash.
func (l *Ledger) Migrate(ctx context.Context, to *Ledger) error {
	if err := errors.Join(to.Accepts(l.State()), l.Ready(ctx)); err != nil {
		return err
	}
	if err := errors.Join(to.Ready(ctx), l.Save(ctx)); err != nil {
		return err
	}
	if err := to.journal.Take(ctx, l.journal); err != nil {
		return err
	}
	if err := to.takeHistory(ctx, l); err != nil {
		return err
	}
	if _, err := to.copyRecords(ctx, l, memosName); err != nil {
		return err
	}
	if _, err := to.takeLog(ctx, l); err != nil {
		return err
	}
	moved := l.State()
	if here := to.State(); here.Lineage == "" || here.Serial < moved.Serial {
		if err := to.replace(ctx, moved.Clone()); err != nil {
			return err
		}
	}
	if err := to.verify(ctx, moved); err != nil {
		return err
	}
	if err := to.retire(ctx, ""); err != nil {
		return err
	}
	if err := l.retire(ctx, to.Location.String()); err != nil {
		return err
	}
	return l.journal.Clear(ctx)
}

// takeHistory adds the other ledger's versions, oldest first, under numbers of its
// own. One that it has is written again, as the key may have changed since.
func (l *Ledger) takeHistory(ctx context.Context, from *Ledger) error {
	for _, name := range from.records.list(historyPrefix) {
		var record versionRecord
		err := from.getRecord(ctx, name, &record)
		switch own := l.versionTagged(tagOf(name)); {
		case errors.Is(err, store.ErrLost):
		case err != nil:
			continue // It stays at the source, as unreadable as it was.
		case own == "":
			err = l.addVersion(ctx, record)
		default:
			record.Number = versionNumber(own)
			err = l.putRecord(ctx, own, record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// verify reads the stored state back, and fails unless it is want.
func (l *Ledger) verify(ctx context.Context, want *state.State) error {
	l.saving.Lock()
	defer l.saving.Unlock()
	data, err := l.records.read(ctx)
	if err != nil {
		return err
	}
	got, err := l.Unseal(data, "The state in "+l.Location.String())
	if err == nil && (got.Lineage != want.Lineage || got.Serial != want.Serial || got.Differs(want)) {
		err = fault.New(fault.State, "The copy differs",
			"What was read back from %s is not what was written.", l.Location).
			Then("The source is still in use. Check the destination, and run again.")
	}
	return err
}
