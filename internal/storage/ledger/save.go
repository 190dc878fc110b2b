package ledger

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/seal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/storage/store"
)

const (
	heartbeat   = time.Second
	retryPause  = 500 * time.Millisecond
	remindEvery = 30 * time.Second
	// permanentWait is how long a save is tried that the store refuses for good. It
	// outlasts the moment for which a switchover or a change of grants refuses too.
	permanentWait = 5 * time.Second
	// grace is how long one call to the store may go on once the run is told to stop.
	grace = 4 * time.Second
)

// pauseAfter paces saves, so that they take a fixed share of the run's time and
// of the store's bandwidth however large the state grows.
func pauseAfter(took time.Duration, size int) time.Duration {
	const least, most, bytesPerSecond = 100 * time.Millisecond, 20 * time.Second, 4 << 20
	return min(most, max(least, 10*took, time.Duration(size)*time.Second/bytesPerSecond))
}

// saveLoop saves after each Record, watches the lock, and takes it again when it is lost.
func (l *Ledger) saveLoop(ctx context.Context) {
	defer close(l.stopped)
	var toldAt time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		case <-time.After(heartbeat):
			if l.use(ctx, l.records.check) == nil && l.lastSaveErr() == nil {
				continue
			}
		}
		l.remind(&toldAt)
		pause, err := l.catchUp(ctx)
		if err != nil {
			pause = retryPause
			l.wakeSaver()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (l *Ledger) wakeSaver() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// remind says, now and then, what an outage is waiting for.
func (l *Ledger) remind(toldAt *time.Time) {
	l.mu.Lock()
	saveErr, left := l.saveErr, time.Until(l.deadline())
	l.mu.Unlock()
	if saveErr == nil {
		*toldAt = time.Time{}
	} else if left > 0 && time.Since(*toldAt) > remindEvery {
		*toldAt = time.Now()
		l.Progress(fmt.Sprintf("Waiting up to %s to save the state; nothing new starts meanwhile. %s",
			left.Round(time.Second), describe(saveErr)))
	}
}

// catchUp reconnects if need be, and saves what differs. It returns how long the next save should wait.
func (l *Ledger) catchUp(ctx context.Context) (pause time.Duration, err error) {
	l.saving.Lock()
	defer l.saving.Unlock()
	start, before, size := time.Now(), l.lastSaveErr(), 0
	if errors.Is(before, store.ErrLost) {
		err = l.reconnect(ctx)
	}
	if err == nil && (!l.sharing || l.hasNews()) {
		err = l.inTurn(ctx, func(ctx context.Context) (err error) {
			start = time.Now()
			size, err = l.save(ctx)
			return err
		})
	}
	if err == nil && before != nil {
		l.Progress("The state can be saved again")
	}
	l.setSaveErr(before, err)
	return pauseAfter(time.Since(start), size), err
}

func (l *Ledger) lastSaveErr() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.saveErr
}

// setSaveErr replaces the error that the caller saw. A lost lock that was noticed since then is never cleared.
func (l *Ledger) setSaveErr(seen, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.saveErr != seen && errors.Is(l.saveErr, store.ErrLost) { //nolint:errorlint // The very same value is meant.
		return
	}
	if l.saveErr == nil {
		l.failingSince = time.Now()
	}
	if !errors.Is(err, store.ErrPermanent) {
		l.permanentSince = time.Time{}
	} else if l.permanentSince.IsZero() {
		l.permanentSince = time.Now()
	}
	l.saveErr = err
	close(l.changed)
	l.changed = make(chan struct{})
}

// use makes calls to the store. Cutting one short would cost the connection and
// the lock, so they outlive ctx, and end only some time after the run is told to stop.
func (l *Ledger) use(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	go func() {
		select {
		case <-l.interrupted:
			time.AfterFunc(grace, cancel)
		case <-ctx.Done():
		}
	}()
	err := call(ctx)
	if errors.Is(err, store.ErrLost) && l.records.isLost() {
		l.setSaveErr(nil, err)
		l.wakeSaver()
	}
	return err
}

// unsaved reports whether the state must be written. It is called with mu held.
func (l *Ledger) unsaved() bool {
	// A data source that waited for a change is read after that change may have been saved.
	return l.rewrite || l.current.Differs(l.saved) || (l.recorded && len(l.saved.Diff(l.current)) > 0)
}

// hasNews reports whether a save would write anything.
func (l *Ledger) hasNews() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unsaved() || len(l.heldOutcomes()) > 0 || len(l.narrowings) > 0 || l.outputsDue && l.outputsOf != nil
}

// renewOutputs works the outputs out over what other runs have written.
func (l *Ledger) renewOutputs() {
	l.mu.Lock()
	over := l.outputsOf
	due := l.outputsDue && over != nil
	l.outputsDue = l.outputsDue && !due
	due = due && (l.conflictErr == nil || l.workStands())
	l.mu.Unlock()
	if !due {
		return
	}
	outputs := over(l.State())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current.SetOutputs(outputs)
}

// workStands reports whether this run has made changes, and nobody has written over them. It is called with mu held.
func (l *Ledger) workStands() bool {
	for address := range l.seat.Changes {
		if l.contested[address] {
			return false
		}
	}
	return l.recorded
}

// save writes the state if a resource or an output differs, and returns its size.
func (l *Ledger) save(ctx context.Context) (int, error) {
	l.renewOutputs()
	l.mu.Lock()
	if l.stored.damage != nil && !l.rewrite { // Only a restore writes over it, or uses up the outcomes.
		l.mu.Unlock()
		return 0, nil
	}
	outcomes, narrowings := l.heldOutcomes(), l.narrowings
	changes := len(outcomes) > 0 || l.rewrite || l.sharing && l.recorded // Another run may have saved our outcomes.
	var next *state.State
	if l.unsaved() {
		if l.current.Lineage == "" {
			l.current.Lineage = uuid.NewString()
		}
		next = l.current.Clone()
		next.Serial = max(next.Serial, l.saved.Serial+1)
		l.sending = next
	}
	l.mu.Unlock()

	size := 0
	if next != nil {
		data, err := l.sealState(next)
		if err != nil {
			return 0, err
		}
		if changes {
			l.keepPrevious(ctx)
			l.changedState = true
		}
		l.stored.sent, size = sha256.Sum256(data), len(data)
		if err := l.use(ctx, func(ctx context.Context) error { return l.records.write(ctx, data) }); err != nil {
			return 0, err
		}
		l.markSaved()
	}
	if err := l.journal.Saved(ctx, outcomes); err != nil {
		return size, err
	}
	return size, l.narrow(ctx, narrowings)
}

// markSaved notes that the store holds what was being sent.
func (l *Ledger) markSaved() {
	l.stored = stored{sum: l.stored.sent, current: true}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.saved, l.sending, l.rewrite = l.sending, nil, false
	l.current.Serial = l.saved.Serial
}

func (l *Ledger) sealState(s *state.State) ([]byte, error) {
	plain, err := s.Encode()
	if err != nil {
		return nil, fault.New(fault.State, "The state can't be encoded", "%w.", err)
	}
	return l.Seal.Seal(plain, seal.Label{Serial: s.Serial, Lineage: s.Lineage})
}
