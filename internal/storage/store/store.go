// Package store keeps a state where OpenTofu keeps it, in a file, PostgreSQL,
// S3 or behind HTTP, under a lock that OpenTofu honours, with our own records
// beside it. It handles bytes, and knows nothing of what they mean.
package store

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/cenkalti/backoff/v5"

	"fleet.vms/internal/fault"
)

// MaxSize is the most bytes that a stored state or one record may have.
const MaxSize = 256 << 20

var (
	// ErrLost means that the store must be opened again: it can't be reached, the
	// lock is gone, or the state was written behind the lock.
	ErrLost = errors.New("the state's lock is not held")
	// ErrNoRecords means that our records can't be kept beside this state.
	ErrNoRecords = errors.New("no records can be kept beside the state")
	// ErrNotLocked means that there is no lock to free.
	ErrNotLocked = errors.New("the state is not locked")
)

// Location is where one workspace's state is kept.
type Location interface {
	// String names the location for people. It holds no secret, and differs between locations.
	// A control node finds its local records by it, so its wording must not change.
	String() string
	// Secrets returns the texts that must never be shown.
	Secrets() []string
	// Hosts returns the names or addresses of the server's hosts, if it is reached over the network.
	Hosts() []string
	// Try opens the store without waiting. If another holds the lock, the error is a *HeldError.
	Try(ctx context.Context, access Access) (Store, error)
}

// Unlocker is a Location whose lock outlives its holder.
type Unlocker interface {
	// Unlock frees the lock if it has that ID. If it has another, the error is a *HeldError.
	// If there is none, the error is ErrNotLocked.
	Unlock(ctx context.Context, id string) error
}

// Access says how a store is opened.
type Access struct {
	Who      string // names this run to those who wait for the lock
	ReadOnly bool   // the caller will write nothing, so nothing is created for it
	NoLock   bool   // likewise, and no lock is taken
	Share    bool   // open it as a Shared store, if it can be one
}

// Store is an open location. It is for one goroutine at a time.
type Store interface {
	Records
	// Read returns the state, or nil if there is none.
	Read(ctx context.Context) ([]byte, error)
	// Write replaces the state that was last read or written, and no other. It is durable on return.
	Write(ctx context.Context, data []byte) error
	// Prepare creates what a write needs, and fails if one is sure to be refused.
	Prepare(ctx context.Context) error
	// Check fails with ErrLost unless the lock is still held.
	Check(ctx context.Context) error
	// Close releases the lock.
	Close(ctx context.Context)
}

// Lasting is a Store whose lock outlives a lost connection.
type Lasting interface {
	Store
	// Regain takes the lock again after ErrLost, without letting go of it if it is still ours.
	// The state and the records must then be read again. If another holds it, the error is a *HeldError.
	Regain(ctx context.Context) error
}

// Leased is a Lasting store whose lock passes to another run unless it is renewed.
// Check and Regain may be called from any goroutine.
type Leased interface {
	Lasting
	// Appraise finds out what the lock is worth, and warns if that is less than it seems. It writes only the lock.
	Appraise(ctx context.Context) error
}

// Records are named lists of entries. An entry is one line of text, and is kept
// whole or not at all. Writes are durable on return.
type Records interface {
	// Names returns the records that exist, sorted.
	Names(ctx context.Context) ([]string, error)
	// Load returns a record's entries, oldest first; none if it does not exist.
	Load(ctx context.Context, name string) ([][]byte, error)
	// Append adds an entry to a record.
	Append(ctx context.Context, name string, entry []byte) error
	// Put makes entry the record's only one or, if it is nil, removes the record.
	Put(ctx context.Context, name string, entry []byte) error
	// Describe names a record so that an operator can find it.
	Describe(name string) string
}

// HeldError says who holds the lock, as far as that is known.
type HeldError struct {
	Who      string
	Since    time.Time // zero if unknown
	ID       string    // what Unlock takes; "" if unknown
	Outlives bool      // the lock stays when its holder dies, until someone frees it

	nameless bool // the holder is just coming or going, so one that was seen earlier is the better guess
}

func (e *HeldError) Error() string {
	if e.Since.IsZero() {
		return "held by " + e.Who
	}
	return fmt.Sprintf("held by %s since %s", e.Who, e.Since.UTC().Format("2006-01-02 15:04:05 UTC"))
}

const (
	// leastWait outlasts a client that holds a lock only to look at it.
	leastWait   = 300 * time.Millisecond
	firstPoll   = 40 * time.Millisecond
	longestPoll = 750 * time.Millisecond
	remindEvery = 30 * time.Second
)

// Open opens the store, waiting up to timeout for the lock and telling progress who holds it.
func Open(
	ctx context.Context, at Location, access Access, timeout time.Duration, progress func(string),
) (Store, error) {
	deadline := time.Now().Add(max(timeout, leastWait))
	var held *HeldError
	var told HeldError
	var toldAt time.Time
	try := func() (Store, error) {
		s, err := at.Try(ctx, access)
		if err == nil {
			return s, nil
		}
		// The holder may be restarting the database's own VM, so an outage does not end a wait.
		now, locked := errors.AsType[*HeldError](err)
		if locked && (held == nil || !now.nameless) {
			held = now
		}
		if !locked && (held == nil || !errors.Is(err, ErrLost)) {
			return nil, backoff.Permanent(err)
		}
		left := time.Until(deadline)
		switch {
		case left <= 0 && locked:
			return nil, backoff.Permanent(lockedOut(at, held, fmt.Sprintf("It was not released within %s.", timeout)))
		case left <= 0:
			return nil, backoff.Permanent(err)
		case timeout > 0 && (*held != told || time.Since(toldAt) > remindEvery):
			told, toldAt = *held, time.Now()
			progress(fmt.Sprintf("Waiting up to %s for the state's lock, %s", left.Round(time.Second), held))
		}
		return nil, err
	}
	// The pauses are uneven, so that two waiters do not keep colliding.
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: firstPoll, MaxInterval: longestPoll, Multiplier: 2, RandomizationFactor: 1.0 / 3,
	}
	s, err := backoff.Retry(ctx, try, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	if err != nil && held != nil && ctx.Err() != nil {
		return nil, lockedOut(at, held, "The wait was interrupted.")
	}
	return s, err
}

// plainID matches a lock's ID that is safe to paste into a shell: another program chose it.
var plainID = regexp.MustCompile(`^\w[\w.:-]{0,127}$`)

func lockedOut(at Location, held *HeldError, why string) error {
	f := fault.New(fault.State, "The state is locked", "The lock on %s is %w. %s", at, held, why)
	const wait = "Nothing was changed. Run again when the holder has finished, or raise the lock timeout. "
	if !held.Outlives {
		return f.Then(wait + "The lock ends with its holder; there is nothing to remove.")
	}
	const free = wait + "This lock outlives its holder. If you are sure that the holder has died, free it with: "
	if !plainID.MatchString(held.ID) {
		return f.Then(free + "fleet-vms state unlock ID, with the ID that the state's server shows.")
	}
	return f.Then(free+"fleet-vms state unlock %s", held.ID)
}

func tooLarge(what string, size int64) error {
	return permanent(fault.New(fault.State, "Too large",
		"%s has %d bytes, and the limit is %d MiB.", what, size, MaxSize>>20).
		Then("Check that this is the right place. If it is, split the fleet over several states."))
}
