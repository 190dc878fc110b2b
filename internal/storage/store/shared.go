package store

import "context"

// Key names something of a state that one run at a time may hold. It is positive.
type Key int32

// Shared is a Store whose lock several of our runs hold at once, which keeps out tofu and all who want it alone.
// They take turns at the state and its records: but for Check and Prepare, a Store's methods need the turn.
//
// One that is read-only holds no lock and needs no turn, so what it reads may be changing.
type Shared interface {
	Store
	// TakeTurn waits until no other run has the turn. What was read in an earlier turn may be out of date.
	TakeTurn(ctx context.Context) error
	EndTurn(ctx context.Context)

	// Hold takes a key, unless another run has it. It is ours until Free, or until we or our connection end.
	Hold(ctx context.Context, key Key) (bool, error)
	Free(ctx context.Context, key Key)
	// Held returns those of the keys that other runs hold.
	Held(ctx context.Context, keys []Key) ([]Key, error)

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
