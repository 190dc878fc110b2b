package store

import (
	"context"
	"time"
)

// turnPatience is how long one call waits for a turn.
const turnPatience = 2 * time.Second

// Key names something of a state that one run at a time may hold. It is positive.
type Key int32

// Keyed is a Store in which runs may hold keys. Those outlast a run's share of the lock.
type Keyed interface {
	Store
	// Held returns those of the keys that other runs hold.
	Held(ctx context.Context, keys []Key) ([]Key, error)
}

// Shared is a Store whose lock several of our runs hold at once, which keeps out tofu and all who want it alone.
// They take turns at the state and its records: but for Check and Prepare, a Store's methods need the turn.
//
// One that is read-only holds no lock and needs no turn, so what it reads may be changing.
type Shared interface {
	Keyed
	// TakeTurn waits a moment for the turn. If another run keeps it, the error is a *HeldError.
	// What was read in an earlier turn may be out of date.
	TakeTurn(ctx context.Context) error
	EndTurn(ctx context.Context)

	// Hold takes a key, unless another run has it. It is ours until Free, or until we or our connection end.
	Hold(ctx context.Context, key Key) (bool, error)
	Free(ctx context.Context, key Key)

	// Unlock gives up our share of the lock, and keeps the keys.
	Unlock(ctx context.Context)
	// SoleHolder returns who holds the lock and does not share it, or nil.
	SoleHolder(ctx context.Context) *HeldError

	shares() bool
}

// AsShared returns s if it was opened with Access.Share, and can be shared. Otherwise it returns nil.
func AsShared(s Store) Shared {
	if shared, ok := s.(Shared); ok && shared.shares() {
		return shared
	}
	return nil
}

// anotherRun is the holder of a turn, where the store has no name for it.
func anotherRun() *HeldError { return &HeldError{Who: "another run"} }
