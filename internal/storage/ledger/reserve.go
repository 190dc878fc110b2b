package ledger

import (
	"context"
	"errors"
	"hash/fnv"
	"slices"

	"fleet.vms/internal/claim"
	"fleet.vms/internal/storage/store"
)

// Reserve takes one thing that runs contend for, by name, unless this run or another has it or has claimed it.
// It is the run's until free is called, or the run ends. Where no other run can be going on, it always succeeds.
func (l *Ledger) Reserve(ctx context.Context, name string) (free func(), err error) {
	if !l.sharing {
		return func() {}, nil
	}
	if slices.ContainsFunc(l.Others(), func(other claim.Held) bool { return other.Takes.Has(name) }) {
		return nil, nil
	}
	sum := fnv.New32a()
	_, _ = sum.Write([]byte(name))
	key := store.Key(sum.Sum32()>>1 | 1)
	for {
		held := false
		err := l.use(ctx, func(ctx context.Context) (err error) {
			held, err = l.records.hold(ctx, key)
			return err
		})
		if held {
			return func() { l.records.free(context.WithoutCancel(ctx), key) }, nil
		}
		if !errors.Is(err, store.ErrLost) {
			return nil, err
		}
		if err := l.await(ctx); err != nil {
			return nil, err
		}
	}
}
