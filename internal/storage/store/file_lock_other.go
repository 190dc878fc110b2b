//go:build !linux

package store

import "golang.org/x/sys/unix"

// These tie a lock to the process. Closing any descriptor of the file drops
// it, so nothing else in the process may open a locked state.
const (
	setLock = unix.F_SETLK
	getLock = unix.F_GETLK
)
