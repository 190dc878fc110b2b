package store

import "time"

// WithLease gives an s3 location a shorter lease, and all times of the lock with it.
func WithLease(at Location, lease time.Duration) Location {
	at.(*s3Location).lease = lease
	return at
}
