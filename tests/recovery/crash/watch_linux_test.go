package crash_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// watchFiles calls saved for each write to a state file or its records, until
// stop is called. The writer is not held meanwhile, but syncs after nearly every write.
func watchFiles(t *testing.T, stateFile string, saved func(what string)) (stop func()) {
	t.Helper()
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	for _, dir := range []string{filepath.Dir(stateFile), stateFile + ".fleet-vms"} {
		if err == nil {
			err = os.MkdirAll(dir, 0o700)
		}
		if err == nil {
			_, err = unix.InotifyAddWatch(fd, dir, unix.IN_MODIFY|unix.IN_MOVED_TO|unix.IN_DELETE)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	events, done := os.NewFile(uintptr(fd), "inotify"), make(chan struct{})
	go func() {
		defer close(done)
		for buffer := make([]byte, 1<<16); ; {
			n, err := events.Read(buffer)
			if err != nil {
				return
			}
			for rest := buffer[:n]; len(rest) > 0; {
				end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[unix.SizeofInotifyEvent-4:])
				saved("the file " + string(bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")))
				rest = rest[end:]
			}
		}
	}()
	return func() {
		_ = events.Close()
		<-done
	}
}
