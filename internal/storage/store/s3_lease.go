package store

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"fleet.vms/internal/fault"
)

// The lock is tofu's: an object beside the state, made only if there is none. Ours is also a lease:
//
//  1. Its holder rewrites it every 5 s, each time over the version that it has just read.
//  2. The holder starts a write, here or in Proxmox, only within 10 s of the start of a renewal that succeeded.
//  3. Another run takes it over once it is 60 s old, and only after seeing it unchanged for 12 s itself.
//
// Rules 2 and 3 keep two runs apart, and compare no clock with another. The server's clock may tell that a lock
// is old, which spares a newcomer most of the wait; if it is wrong, a holder that renews still keeps its lock.
const (
	s3Lease = time.Minute

	renewalsPerLease = 12
	freshPerLease    = 6
	watchedPerLease  = 5

	lockCallTimeout = 10 * time.Second
	unlockTimeout   = 5 * time.Second
)

// s3Lock is one run's hold on the lock. It is safe for concurrent use.
type s3Lock struct {
	*s3Location

	turn     *semaphore.Weighted // held through each change of the object, and guards the fields below it
	note     lockNote
	failure  error // of the last renewal that failed
	failedAt time.Time

	renewed atomic.Pointer[time.Time] // the start of the last write that succeeded
	doubted atomic.Bool               // a renewal has failed since

	stopRenewing func(wait context.Context)
	closing      sync.Once
}

func newS3Lock(at *s3Location, access Access) *s3Lock {
	l := &s3Lock{s3Location: at, turn: semaphore.NewWeighted(1)}
	l.note.Lease = new(at.lease.Milliseconds())
	l.note.holder = holder{
		ID: uuid.NewString(), Operation: "OperationTypeApply", Info: ourName,
		Who: access.Who, Created: time.Now().UTC(), Path: at.bucket.name + "/" + at.key,
	}
	if access.ReadOnly {
		l.note.Operation = "OperationTypePlan"
	}
	l.renewed.Store(&time.Time{})
	return l
}

// age returns the time since the last renewal. The monotonic clock stands still while a machine sleeps, and the wall
// clock may be set back, so the longer of the two counts.
func (l *s3Lock) age() time.Duration {
	renewed := *l.renewed.Load()
	return max(time.Since(renewed), time.Since(renewed.Round(0)))
}

func (l *s3Lock) fresh() bool { return !l.doubted.Load() && l.age() < l.lease/freshPerLease }

// doubt makes the next check ask the server.
func (l *s3Lock) doubt() { l.doubted.Store(true) }

// awaitTurn ends with ctx, so that a silent server does not hold up a run that is told to stop.
func (l *s3Lock) awaitTurn(ctx context.Context) error {
	return l.bucket.failure("reach", l.lockKey(), l.turn.Acquire(ctx, 1))
}

// take gets the lock if it is free, still ours, or a lease that has run out.
func (l *s3Lock) take(ctx context.Context) error {
	if err := l.awaitTurn(ctx); err != nil {
		return err
	}
	defer l.turn.Release(1)
	for range 3 {
		found, err := l.findFree(ctx)
		if err != nil {
			return err
		}
		// A write that is cut short may still arrive, and would leave a lock that nobody holds.
		err = l.claim(context.WithoutCancel(ctx), found.etag)
		if errors.Is(err, errChanged) {
			continue
		}
		if err == nil && found.etag != "" && found.ID != l.note.ID && found.lease() > 0 {
			l.warn(fault.New(fault.State, "A lock was taken over",
				"%.200s stopped renewing its lock on %s, and so has died or was cut off.",
				Printable(found.Who), l.s3Location).
				Then("Nothing needs doing: that run can write no more, and its journal is read."))
		}
		return err
	}
	return &HeldError{Who: "another client"}
}

// abandon removes what a take may have written although it failed.
func (l *s3Lock) abandon(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unlockTimeout)
	defer cancel()
	if l.note.Renewal > 0 {
		_ = l.release(ctx) // If it stays, it runs out.
	}
}

// findFree reads the lock, and fails unless we may write over what it finds.
// If the server says that a lease has run out, it stays to see that for itself.
func (l *s3Lock) findFree(ctx context.Context) (foundLock, error) {
	for awaited := ""; ; {
		call, cancel := context.WithTimeout(ctx, lockCallTimeout)
		found, err := l.readLock(call)
		cancel()
		watched := l.watch.unchangedFor(found.etag)
		switch {
		case isDenied(err): // AWS says so of a missing object too, to keys that may not list it.
			return foundLock{}, nil
		case err != nil || found.etag == "" || found.ID == l.note.ID:
			return found, err
		case !found.isLease():
			return found, found.held()
		case watched >= found.lease():
			return found, nil
		case found.age <= found.lease(), awaited != "" && awaited != found.etag:
			return found, found.held()
		case watched >= found.lease()/watchedPerLease:
			return found, nil
		}
		awaited = found.etag
		select {
		case <-time.After(min(found.lease()/watchedPerLease-watched, found.lease()/renewalsPerLease)):
		case <-ctx.Done():
			return found, found.held()
		}
	}
}

func (l *s3Lock) upload() s3Upload {
	l.note.Renewal++
	text, _ := json.Marshal(l.note) // It holds only text, numbers and the present time.
	return s3Upload{l.lockKey(), text, l.lockTags}
}

// claim writes our note over a version of the lock, or where there is none.
func (l *s3Lock) claim(ctx context.Context, etag string) error {
	ctx, cancel := context.WithTimeout(ctx, lockCallTimeout)
	defer cancel()
	start := time.Now()
	if _, err := l.bucket.swap(ctx, l.upload(), etag); err != nil {
		return err
	}
	l.renewed.Store(&start)
	l.doubted.Store(false)
	return nil
}

// check fails with ErrLost unless a write may start now. It asks the server only if the lock is not fresh.
func (l *s3Lock) check(ctx context.Context) error {
	if l.fresh() {
		return nil
	}
	asked := time.Now()
	if err := l.awaitTurn(ctx); err != nil {
		return err
	}
	defer l.turn.Release(1)
	switch {
	case l.fresh():
		return nil
	case l.failedAt.After(asked): // Else each caller in the queue would wait out a silent server in turn.
		return l.failure
	}
	return l.renew(ctx)
}

// renew is called in its turn. It succeeds only if the lock has been ours all along.
func (l *s3Lock) renew(ctx context.Context) error {
	err := l.rewrite(ctx)
	if err == nil {
		return nil
	}
	l.doubt()
	if !errors.Is(err, ErrLost) {
		f := fault.New(fault.State, "The state's lock was lost", "It can't be renewed. %s", fault.All(err)[0].Detail).
			Then("Check the keys and the bucket's policy, and run again.")
		f.Cause = errors.Join(ErrLost, err)
		err = f
	}
	l.failure, l.failedAt = err, time.Now()
	return err
}

func (l *s3Lock) rewrite(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lockCallTimeout)
	defer cancel()
	start := time.Now()
	// The condition alone will not do: MinIO passes over it if the object is gone.
	found, err := l.readLock(ctx)
	switch {
	case err != nil:
		return err
	case found.etag == "":
		return lostLock("The lock on %s was removed.", l.s3Location)
	case found.ID != l.note.ID:
		return lostLock("The lock on %s is now %s.", l.s3Location, found.held())
	}
	_, err = l.bucket.swap(ctx, l.upload(), found.etag)
	switch {
	case errors.Is(err, errChanged):
		return lostLock("The lock on %s changed while it was renewed.", l.s3Location)
	case err != nil:
		return err
	case l.age() >= l.lease: // Another may have come and gone between those two calls.
		return lostLock("The lock on %s was not renewed in time.", l.s3Location)
	}
	l.renewed.Store(&start)
	l.doubted.Store(false)
	return nil
}

func (l *s3Lock) startRenewing(ctx context.Context) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		ticker := time.NewTicker(l.lease / renewalsPerLease)
		defer ticker.Stop()
		for {
			select {
			case <-stop:
				return
			case <-ticker.C:
			}
			if l.awaitTurn(ctx) == nil {
				_ = l.renew(ctx) // The next check tries again, and tells.
				l.turn.Release(1)
			}
		}
	}()
	// A renewal gets time to end: if it arrived after the removal, it could bring the lock back.
	l.stopRenewing = func(wait context.Context) {
		close(stop)
		defer context.AfterFunc(wait, cancel)()
		<-stopped
		cancel()
	}
}

// serverIgnoresConditions tries two writes of the lock that a server must refuse.
func (l *s3Lock) serverIgnoresConditions(ctx context.Context) (bool, error) {
	if err := l.awaitTurn(ctx); err != nil {
		return false, err
	}
	defer l.turn.Release(1)
	if err := l.renew(ctx); err != nil {
		return false, err
	}
	const noSuchVersion = "00000000000000000000000000000000"
	for _, etag := range []string{"", noSuchVersion} {
		_, err := l.bucket.swap(ctx, l.upload(), etag)
		if !errors.Is(err, errChanged) {
			return err == nil, err
		}
	}
	return false, nil
}

func (l *s3Lock) close(ctx context.Context) {
	l.closing.Do(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unlockTimeout)
		defer cancel()
		l.stopRenewing(ctx)
		if err := l.release(ctx); err != nil {
			l.warn(fault.New(fault.State, "The state's lock was not released", "%s", fault.All(err)[0].Detail).
				Then("Our next run takes it over. If tofu is to run first, free it with: fleet-vms state unlock %s",
					l.note.ID))
		}
		l.doubt()
	})
}

// release removes the lock if it is ours. Few servers take a condition on a removal, so the lock must be fresh.
func (l *s3Lock) release(ctx context.Context) error {
	if err := l.awaitTurn(ctx); err != nil {
		return err
	}
	defer l.turn.Release(1)
	found, err := l.readLock(ctx)
	if err != nil || found.ID != l.note.ID {
		return err
	}
	if !l.fresh() {
		found.etag, err = l.bucket.swap(ctx, l.upload(), found.etag)
	}
	if err == nil {
		err = l.bucket.remove(ctx, l.lockKey())
	}
	if isDenied(err) { // Without use_lockfile, tofu has no need to delete, and the keys may not.
		l.note.Lease = new(int64(0))
		if _, freeErr := l.bucket.swap(ctx, l.upload(), found.etag); !l.lockfile {
			err = freeErr
		}
	}
	if errors.Is(err, errChanged) {
		return nil
	}
	return err
}
