package throttle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"fleet.vms/internal/review"
)

// Reserve takes something that the runs of one state contend for, by name. free is nil if it is taken.
type Reserve func(ctx context.Context, name string) (free func(), err error)

// quietWait is how long a create waits for those of other runs before it says so. Most take less.
const quietWait = 2 * time.Second

// Share has CreatesPerPool hold for all runs together. Call it before the first Admit.
func (t *Throttle) Share(reserve Reserve, say func(line string)) { t.reserve, t.say = reserve, say }

// reserveStores waits for room in each of the item's pools. All runs take them in one order, so none waits in a circle.
func (t *Throttle) reserveStores(ctx context.Context, it *review.Item) error {
	if t.reserve == nil || len(it.Pools) == 0 {
		return nil
	}
	telling := time.AfterFunc(quietWait, func() {
		t.say(it.Name() + ": waiting for its store, where other runs are making guests")
	})
	defer telling.Stop()
	for _, pool := range slices.Sorted(slices.Values(it.Pools)) {
		free, err := t.reserveRoom(ctx, pool)
		if err != nil {
			return err
		}
		t.mu.Lock()
		t.reserved[it] = append(t.reserved[it], free)
		t.mu.Unlock()
	}
	return nil
}

// reserveRoom first gets to the head of the pool's line. Else a large run would take back all room as it frees it.
func (t *Throttle) reserveRoom(ctx context.Context, pool string) (free func(), err error) {
	leaveLine, err := t.awaitAny(ctx, "line for "+pool)
	if err != nil {
		return nil, err
	}
	defer leaveLine()
	rooms := make([]string, CreatesPerPool)
	for i := range rooms {
		rooms[i] = fmt.Sprintf("room %d in %s", i, pool)
	}
	return t.awaitAny(ctx, rooms...)
}

func (t *Throttle) awaitAny(ctx context.Context, names ...string) (free func(), err error) {
	errTaken := errors.New("all are taken")
	try := func() (func(), error) {
		for _, name := range names {
			if free, err := t.reserve(ctx, name); free != nil || err != nil {
				return free, backoff.Permanent(err)
			}
		}
		return nil, errTaken
	}
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: 10 * time.Millisecond, MaxInterval: 100 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.5,
	}
	return backoff.Retry(ctx, try, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
}

func (t *Throttle) freeStores(it *review.Item) {
	t.mu.Lock()
	reserved := t.reserved[it]
	delete(t.reserved, it)
	t.mu.Unlock()
	for _, free := range reserved {
		free()
	}
}
