package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sys/unix"
)

// OpenTofu locks the whole file, so a lock on any byte of it keeps tofu out. Runs that share the state
// lock single bytes, whatever the file's length. Keys outlast that, and so are bytes of another file.
const (
	shareByte = 0 // read-locked by each run
	turnByte  = 1
	// Each run also locks one of the bytes from here on, and gives its place as the ID of its holder's note.
	firstOwnByte = 2

	keysName = ".keys"
)

// lockBytes sets the lock on a range, which with length 0 has no end. It reports false if another is in the way.
func lockBytes(file *os.File, kind int16, start, length int64) (bool, error) {
	err := unix.FcntlFlock(file.Fd(), setLock, &unix.Flock_t{Type: kind, Start: start, Len: length})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return false, nil
	}
	return err == nil, err
}

// isWriteLocked reports whether another has a write lock on a byte.
func isWriteLocked(file *os.File, at int64) (bool, error) {
	probe := unix.Flock_t{Type: unix.F_RDLCK, Start: at, Len: 1}
	err := unix.FcntlFlock(file.Fd(), getLock, &probe)
	return err == nil && probe.Type != unix.F_UNLCK, err
}

func (s *fileStore) shares() bool { return s.shared }

// share takes our part of the lock on a file.
func (s *fileStore) share(file *os.File) (bool, error) {
	locked, err := lockBytes(file, unix.F_RDLCK, shareByte, 1)
	if !locked {
		return false, err
	}
	own := firstOwnByte + rand.Int64N(1<<31-firstOwnByte) //nolint:gosec // It is no secret.
	s.note.ID = strconv.FormatInt(own, 10)
	return lockBytes(file, unix.F_WRLCK, own, 1)
}

// keepNote puts our name beside the state, unless another run's is there and that run still holds the lock.
// One that holds a key goes before one that does not, which may only be waiting for it.
func (s *fileStore) keepNote() {
	s.note.Operation = planning
	if s.keysHeld > 0 {
		s.note.Operation = applying
	}
	there := readNote(s.path)
	if there.ID == s.note.ID && there.Operation == s.note.Operation {
		return
	}
	goesFirst := there.ID == s.note.ID || s.note.Operation == applying && there.Operation != applying
	if at, err := strconv.ParseInt(there.ID, 10, 32); err == nil && !goesFirst {
		if lives, _ := isWriteLocked(s.file, at); lives { // In doubt, our own name is as good.
			return
		}
	}
	s.writeNote()
}

func (s *fileStore) TakeTurn(ctx context.Context) error {
	if err := s.checkFile(); err != nil {
		return err
	}
	try := func() (bool, error) {
		locked, err := lockBytes(s.file, unix.F_WRLCK, turnByte, 1)
		switch {
		case err != nil:
			return false, backoff.Permanent(fmt.Errorf("%w: taking a turn at %s: %w", ErrLost, s.path, err))
		case !locked:
			return false, anotherRun()
		}
		return true, nil
	}
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: time.Millisecond, MaxInterval: 20 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.5,
	}
	_, err := backoff.Retry(ctx, try, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(turnPatience))
	if err != nil && ctx.Err() != nil {
		return anotherRun()
	}
	if err != nil {
		return err
	}
	s.tidied.Do(s.removeLeftovers)
	return nil
}

func (s *fileStore) EndTurn(context.Context) {
	if s.file != nil {
		_, _ = lockBytes(s.file, unix.F_UNLCK, turnByte, 1) // Unlocking all of a lock can't fail.
	}
}

// openKeys leaves s.keys nil if there is no such file, and none is to be made.
func (s *fileStore) openKeys(create bool) (err error) {
	if s.keys != nil {
		return nil
	}
	flags := os.O_RDWR
	if s.readOnly {
		flags = os.O_RDONLY
	} else if create {
		flags |= os.O_CREATE
		if err := s.makeRecordsFolder(); err != nil {
			return s.failed("written", err)
		}
	}
	if s.keys, err = os.OpenFile(s.Describe(keysName), flags, 0o600); unlessMissing(err) != nil || create && err != nil {
		return s.failed("shared", err)
	}
	return nil
}

func (s *fileStore) Hold(_ context.Context, key Key) (bool, error) {
	if err := s.openKeys(true); err != nil {
		return false, err
	}
	locked, err := lockBytes(s.keys, unix.F_WRLCK, int64(key), 1)
	if err != nil {
		return false, s.failed("shared", err)
	}
	if locked {
		s.keysHeld++
	}
	return locked, nil
}

func (s *fileStore) Free(_ context.Context, key Key) {
	if s.keys != nil {
		_, _ = lockBytes(s.keys, unix.F_UNLCK, int64(key), 1) // If it stays, it ends with us.
		s.keysHeld--
	}
}

func (s *fileStore) Held(_ context.Context, keys []Key) (held []Key, err error) {
	if err := s.openKeys(false); err != nil || s.keys == nil {
		return nil, err
	}
	for _, key := range keys {
		locked, err := isWriteLocked(s.keys, int64(key))
		if err != nil {
			return nil, s.failed("shared", err)
		}
		if locked {
			held = append(held, key)
		}
	}
	return held, nil
}

func (s *fileStore) SoleHolder(context.Context) *HeldError {
	if s.file != nil {
		return nil
	}
	file, err := os.Open(s.path)
	if err != nil { // Read tells of that.
		return nil
	}
	defer func() { _ = file.Close() }()
	if locked, _ := isWriteLocked(file, shareByte); locked {
		return readHolder(s.path)
	}
	return nil
}

// leaveShared reports whether the file is now ours alone. That is only asked of one that may have to be removed.
func (s *fileStore) leaveShared(empty bool) bool {
	if readNote(s.path).ID == s.note.ID {
		_ = os.Remove(holderPath(s.path))
	}
	if !empty {
		return false
	}
	_, _ = lockBytes(s.file, unix.F_UNLCK, 0, 0) // Else two that leave together would each keep the other from it.
	alone, _ := lockBytes(s.file, unix.F_WRLCK, 0, 0)
	return alone
}
