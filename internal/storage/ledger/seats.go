package ledger

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"fleet.vms/internal/claim"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/store"
)

// seatPrefix is followed by a key of the store. The record counts only while its run holds that key.
const seatPrefix = "claim-"

// seat is the record of a run's claim.
type seat struct {
	Format int `json:"format"`
	claim.Held
	Run    string `json:"run"`    // as in the journal's batches
	Serial uint64 `json:"serial"` // the state's, when the run first claimed anything

	key      store.Key
	fallback bool // it is sealed by a fallback method of ours, so its run may not have our key
}

func seatName(key store.Key) string { return fmt.Sprint(seatPrefix, key) }

func newKey() store.Key { return store.Key(1 + rand.Int32N(1<<31-1)) } //nolint:gosec // It is no secret.

// otherSeats returns the keys of the other runs' records, living or not.
func (l *Ledger) otherSeats() (keys []store.Key) {
	for _, name := range l.records.list(seatPrefix) {
		number, err := strconv.ParseInt(strings.TrimPrefix(name, seatPrefix), 10, 32)
		if key := store.Key(number); err == nil && key != l.key && key != l.formerKey {
			keys = append(keys, key)
		}
	}
	return keys
}

// readSeats returns the claims of the other runs that live, oldest first, and notes which have died.
func (l *Ledger) readSeats(ctx context.Context) ([]seat, error) {
	keys := l.otherSeats()
	living, err := l.records.heldByOthers(ctx, keys)
	if err != nil {
		return nil, err
	}
	l.deadSeats = slices.DeleteFunc(keys, func(key store.Key) bool { return slices.Contains(living, key) })
	var seats []seat
	for _, key := range living {
		one := seat{key: key}
		if opened, err := l.openRecord(ctx, seatName(key), &one); err == nil {
			one.fallback = opened.Fallback
			one.Who = store.Printable(one.Who)
			seats = append(seats, one)
		} else if !isRemoved(err) { // A run removes its own without a turn.
			return nil, err
		}
	}
	slices.SortFunc(seats, func(a, b seat) int { return a.Since.Compare(b.Since) })
	return seats, nil
}

// sit makes c this run's claim. It is called in a turn.
func (l *Ledger) sit(ctx context.Context, c claim.Claim) error {
	if c.IsZero() {
		return l.rise(ctx)
	}
	for l.key == 0 {
		key := newKey()
		held, err := l.records.hold(ctx, key)
		if err != nil {
			return err
		}
		if held {
			l.key = key
		}
	}
	l.mu.Lock()
	next := l.seat
	if next.IsZero() {
		next = seat{Format: recordFormat, Run: l.journal.Run(), Serial: l.saved.Serial}
		next.Who = l.Who
		next.Since = time.Now().UTC()
	}
	next.Claim = c
	l.mu.Unlock()
	if err := l.putRecord(ctx, seatName(l.key), next); err != nil {
		return err
	}
	l.setSeat(next)
	return l.sweepSeats(ctx)
}

// rise gives up this run's claim. It is called in a turn.
func (l *Ledger) rise(ctx context.Context) error {
	if l.own().IsZero() {
		return nil
	}
	if err := l.putRecord(ctx, seatName(l.key), nil); err != nil {
		return err
	}
	l.setSeat(seat{})
	l.records.free(ctx, l.key) // Who holds a key passes for a holder, and this run may go on to wait.
	l.key = 0
	return nil
}

func (l *Ledger) sweepSeats(ctx context.Context) error {
	for _, key := range l.deadSeats {
		if err := l.putRecord(ctx, seatName(key), nil); err != nil {
			return err
		}
	}
	l.deadSeats = nil
	return nil
}

func (l *Ledger) setSeat(s seat) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seat = s
}

func (l *Ledger) own() claim.Claim {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.seat.Claim
}

// Others returns the claims of the other runs, oldest first, as they were last read.
func (l *Ledger) Others() []claim.Held {
	l.mu.Lock()
	defer l.mu.Unlock()
	return claimsOf(l.others)
}

func claimsOf(seats []seat) []claim.Held {
	claims := make([]claim.Held, len(seats))
	for i, s := range seats {
		claims[i] = s.Held
	}
	return claims
}

// isBusy reports whether another run has claimed an address. It is called with mu held.
func (l *Ledger) isBusy(address string) bool { return isClaimed(l.others, address) }

func isClaimed(seats []seat, address string) bool {
	return slices.ContainsFunc(seats, func(s seat) bool { return s.Changes.Has(address) })
}

// Operations returns the open operations that are not another run's to finish, as far as that was last known.
func (l *Ledger) Operations() []journal.Operation {
	all := l.journal.Operations()
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(all, func(op journal.Operation) bool { return l.isBusy(op.Instance()) })
}

func heldBy(h claim.Held) *store.HeldError {
	return &store.HeldError{Who: h.Who, Since: h.Since}
}
