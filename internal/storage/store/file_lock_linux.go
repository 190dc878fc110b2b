package store

import "golang.org/x/sys/unix"

// setLock ties the lock to our descriptor, so that closing another one for the same file can't drop it.
const setLock = unix.F_OFD_SETLK
