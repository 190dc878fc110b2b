package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"fleet.vms/internal/fault"
)

// An advisory lock belongs to a process of the server. A pool in transaction or statement mode lends
// that process to others between our statements, and each of them is then granted our lock too.
// All here only reads, so nothing of ours stays behind in such a pool.

const (
	// poolRounds makes it unlikely that a busy pool hands two clients their own processes by chance.
	poolRounds = 8
	// poolWait is how long a client must go unanswered to count as waiting in the pool's queue.
	poolWait = 500 * time.Millisecond

	processQuery = `SELECT pg_backend_pid()`
)

// claimSession fails unless the connection has a server process to itself, and notes which.
func (s *pgStore) claimSession(ctx context.Context) error {
	var standby bool
	if err := s.row(ctx, processQuery+`, pg_is_in_recovery()`, nil, &s.process, &standby); err != nil {
		return err
	}
	if !standby {
		s.metPrimary.Store(true)
	} else if s.metPrimary.Load() { // A failover is under way, and the next connection may find it done.
		return s.lost(ctx, errors.New("a standby answers in the primary server's place"))
	}
	// The server tells its process at login. A TCP proxy passes that on, and a pool makes one up.
	if s.process == s.conn.PgConn().PID() {
		return nil
	}
	return s.probePool(ctx)
}

// probePool asks in turn on our connection and on a second one. An idle pool that shares its
// processes lends ours to the second, and a busy one gives either another than it had before.
func (s *pgStore) probePool(ctx context.Context) error {
	second, err := pgx.ConnectConfig(ctx, s.conn.Config())
	if err != nil {
		f := fault.New(fault.State, "The pool's mode can't be checked",
			"%s is behind a pool, and the check needs a second connection for a moment. That failed: %s.",
			s, kindOf(err)).Then("Let the pool take one more client, or connect to the server directly.")
		f.Cause = errors.Join(ErrLost, err)
		return f
	}
	asking, cancel := context.WithCancel(ctx)
	var asked sync.WaitGroup
	defer func() {
		cancel()
		asked.Wait()
		_ = second.Close(ctx)
	}()

	var theirs uint32
	for range poolRounds {
		answer := make(chan uint32, 1)
		asked.Go(func() {
			var process uint32
			_ = second.QueryRow(asking, processQuery).Scan(&process) // It stays 0 if the pool has none to give.
			answer <- process
		})
		process, err := s.awaitSecond(ctx, answer)
		switch {
		case err != nil:
			return err
		case process == 0:
			return nil // The second client got no process while ours lay idle, so ours is reserved.
		case process == s.process || theirs != 0 && process != theirs:
			return s.sharedSession()
		}
		theirs = process
	}
	return nil
}

// awaitSecond returns the process that answered the second client, or 0 if none did. A pool
// serves its queue in order, so if it shares, the second client is answered before we are.
func (s *pgStore) awaitSecond(ctx context.Context, answer <-chan uint32) (process uint32, err error) {
	answered := false
	// Asking twice also shows up a pool that deals out two processes in turn.
	for range 2 {
		if !answered {
			select {
			case process = <-answer:
				answered = true
			case <-time.After(poolWait):
			}
		}
		if err := s.checkProcess(ctx); err != nil {
			return 0, err
		}
	}
	return process, nil
}

// checkProcess fails unless the process that first answered still does.
func (s *pgStore) checkProcess(ctx context.Context) error {
	var process uint32
	if err := s.row(ctx, processQuery, nil, &process); err != nil {
		return err
	}
	if process != s.process {
		return s.sharedSession()
	}
	return nil
}

func (s *pgStore) sharedSession() error {
	return permanent(fault.New(fault.State, "The pool can't hold the state's lock",
		"%s is behind a pool in transaction or statement mode, where two runs would both get the lock.", s).
		Then("Connect to the server directly, or set pool_mode = session for this database."))
}
