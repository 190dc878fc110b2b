package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"fleet.vms/internal/claim"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/store"
)

// errChangesKey means that the run's first write would leave the runs beside it unable to read the state.
var errChangesKey = errors.New("the state is sealed by a fallback method")

// Open waits for the lock, reads the state, and merges in what a run that died
// had recorded. Cancelling ctx later ends the ledger's waits, but not its writes.
func Open(ctx context.Context, o Options) (*Ledger, error) {
	l, err := openAndLoad(ctx, o)
	if errors.Is(err, errChangesKey) {
		o.Together = false
		l, err = openAndLoad(ctx, o)
	}
	if err != nil {
		return nil, err
	}
	if !l.ReadOnly {
		ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
		l.stopped = make(chan struct{})
		go l.saveLoop(ctx)
	}
	return l, nil
}

// openAndLoad lets go of the lock while it waits for a run that lingers, which needs it once more at its end.
func openAndLoad(ctx context.Context, o Options) (*Ledger, error) {
	w := newWait(o.withDefaults(), 0)
	for waited := time.Duration(0); ; waited = w.spent() {
		l, err := connect(ctx, o, waited)
		if err != nil {
			return nil, err
		}
		lingerer, err := l.findLingerer(ctx)
		if err == nil && lingerer == nil {
			if err = l.load(ctx); err == nil {
				return l, nil
			}
		}
		l.records.close(ctx)
		if err == nil {
			err = w.on(ctx, lingerer)
		}
		if err != nil {
			return nil, err
		}
	}
}

// connect returns a ledger whose store is open, and which has read nothing yet. waited is how much of LockTimeout is spent.
func connect(ctx context.Context, o Options, waited time.Duration) (*Ledger, error) {
	l := &Ledger{
		Options: o.withDefaults(), run: rand.Text(), interrupted: ctx.Done(),
		changed: make(chan struct{}), wake: make(chan struct{}, 1), contested: map[string]bool{},
		told: map[string]bool{},
	}
	l.memos.ledger = l
	l.journal = journal.New(journalLog{l}, l.Who)
	began := time.Now()
	s, err := store.Open(ctx, l.Location, l.access(), max(0, l.LockTimeout-waited).Round(time.Millisecond), l.Progress)
	if err != nil {
		return nil, err
	}
	l.records = newRecordStore(l.Options, s)
	l.lasting, _ = s.(store.Lasting)
	l.sharing = store.AsShared(s) != nil
	l.Together = l.sharing // A run that has claimed nothing must not come back from an outage with a mere share.
	l.waited = waited + time.Since(began)
	return l, nil
}

// findLingerer tells a run that has the whole lock of one that has given up its share, and still has its claim.
func (l *Ledger) findLingerer(ctx context.Context) (*claim.Obstacle, error) {
	if l.sharing || l.ReadOnly || !l.records.hasKeys() {
		return nil, nil
	}
	if err := l.records.relist(ctx); err != nil {
		return nil, err
	}
	seats, err := l.readSeats(ctx)
	if err != nil || len(seats) == 0 {
		return nil, err
	}
	return &claim.Obstacle{What: "the whole state", Holder: seats[0].Held}, nil
}
