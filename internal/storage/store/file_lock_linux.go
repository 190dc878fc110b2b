package store

import "golang.org/x/sys/unix"

// These tie a lock to our descriptor, so that closing another one for the same file can't drop it.
const (
	setLock = unix.F_OFD_SETLK
	getLock = unix.F_OFD_GETLK
)
