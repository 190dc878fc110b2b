package store

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"
)

// lockNote is the lock's content. tofu passes over the fields that it does not know.
type lockNote struct {
	holder
	Lease   *int64 `json:"LeaseMillis,omitempty"` // absent from tofu's; 0 in one that is free, but can't be removed
	Renewal int    // makes each version's ETag a new one
}

// foundLock is the lock as it was read. Its etag is "" if there is none.
type foundLock struct {
	s3Object
	lockNote
}

func (at *s3Location) lockKey() string { return at.key + ".tflock" }

func (at *s3Location) readLock(ctx context.Context) (found foundLock, err error) {
	found.s3Object, err = at.bucket.get(ctx, at.lockKey())
	if err == nil && (json.Unmarshal(found.data, &found.lockNote) != nil || found.ID == "") {
		found.lockNote = lockNote{holder: holder{ID: found.etag}} // so that even this one can be freed
	}
	return found, err
}

func (f foundLock) isLease() bool { return f.Info == ourName && f.Lease != nil }

func (f foundLock) lease() time.Duration { return time.Duration(*f.Lease) * time.Millisecond }

func (f foundLock) held() *HeldError {
	held := &HeldError{Who: "another client", Since: f.Created.UTC(), ID: Printable(f.ID), Outlives: !f.isLease()}
	switch {
	case f.isLease():
		held.Who = fmt.Sprintf("%.200s (%s, until %g s after its last renewal)",
			Printable(f.Who), ourName, f.lease().Seconds())
	case f.Who != "":
		held.Who = fmt.Sprintf("%.200s (tofu)", Printable(f.Who))
	}
	return held
}

// Unlock frees the lock if it has that ID. A run of ours that still holds it finds out at its next renewal.
func (at *s3Location) Unlock(ctx context.Context, id string) error {
	if at.noLock != nil {
		return at.noLock
	}
	found, err := at.readLock(ctx)
	switch {
	case err != nil:
		return err
	case found.etag == "":
		return ErrNotLocked
	case found.ID != id:
		return found.held()
	}
	return at.bucket.remove(ctx, at.lockKey())
}

// lockWatch is what a waiter remembers from one try to the next.
type lockWatch struct {
	mu    sync.Mutex
	etag  string
	since time.Time
}

// unchangedFor returns how long each look has found this version. An outage starts it anew, since it kept the holder
// from renewing too.
func (w *lockWatch) unchangedFor(etag string) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.etag != etag {
		w.etag, w.since = etag, time.Now()
	}
	return time.Since(w.since)
}
