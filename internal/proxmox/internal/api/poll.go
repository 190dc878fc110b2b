package api

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	firstPoll = 50 * time.Millisecond
	slowPoll  = time.Second
)

// ErrTimeout ends a wait that reached its bound.
var ErrTimeout = errors.New("the wait has run out")

// Poll asks until done says so or fails, for no longer than bound. It asks at least once.
func Poll(ctx context.Context, bound time.Duration, done func() (bool, error)) error {
	pause := &backoff.ExponentialBackOff{InitialInterval: firstPoll, Multiplier: 2, MaxInterval: slowPoll}
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		ok, err := done()
		if err != nil {
			return struct{}{}, backoff.Permanent(err)
		}
		if !ok {
			return struct{}{}, ErrTimeout
		}
		return struct{}{}, nil
	}, backoff.WithBackOff(pause), backoff.WithMaxElapsedTime(max(bound, time.Nanosecond))) // 0 would mean for ever
	return err
}
