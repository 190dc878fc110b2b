package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"fleet.vms/internal/fault"
)

const recordsSuffix = ".fleet-vms"

// File is the path of a state in a file. Its records are in the folder PATH.fleet-vms.
type File string

func (f File) String() string { return string(f) }

// Secrets returns none.
func (File) Secrets() []string { return nil }

// Hosts returns none.
func (File) Hosts() []string { return nil }

// HasRecords reports whether a run of ours has written to this state.
func (f File) HasRecords() bool {
	_, err := os.Stat(f.resolved() + recordsSuffix)
	return err == nil
}

// resolved follows links, so that all the names of one file share its records.
func (f File) resolved() string {
	if path, err := filepath.EvalSymlinks(string(f)); err == nil {
		return path
	}
	return string(f)
}

// Try opens the file and locks it. To read a file that is missing takes no lock, since that would create it.
func (f File) Try(_ context.Context, access Access) (Store, error) {
	path := f.resolved()
	s := &fileStore{Folder: Folder(path + recordsSuffix), path: path, readOnly: access.ReadOnly || access.NoLock}
	s.shared = access.Share
	if access.NoLock || s.shared && s.readOnly {
		return s, nil
	}
	if err := s.lock(access); err != nil {
		if held := (*HeldError)(nil); errors.As(err, &held) {
			return nil, err
		}
		return nil, s.failed("opened", err)
	}
	if !s.readOnly && !s.shared {
		s.removeLeftovers()
	}
	return s, nil
}

// fileStore reads and writes through the locked descriptor alone. OpenTofu locks
// the inode and keeps it open while it waits, so the file is never renamed over.
type fileStore struct {
	Folder
	path     string
	readOnly bool
	file     *os.File // nil if no lock is held
	stored   []byte   // what was last read or written
	halfway  bool     // a write of ours failed after it had begun
	note     holder

	shared   bool
	keys     *os.File // nil until it is needed
	keysHeld int
	tidied   sync.Once
}

func (s *fileStore) failed(verb string, err error) error {
	if f := (*fault.Fault)(nil); errors.As(err, &f) {
		return err
	}
	f := fault.New(fault.State, "The state file can't be "+verb, "%w.", err).
		Then("Check that this user may read and write %s and its folder, and that the disk has room.", s.path)
	f.Cause = markPermanent(err)
	return f
}

func (s *fileStore) Read(context.Context) ([]byte, error) {
	read := s.readLocked
	if s.file == nil {
		read = s.readUnlocked
	}
	data, err := read()
	if err != nil {
		return nil, s.failed("read", err)
	}
	s.stored, s.halfway = data, false
	if len(data) == 0 {
		return nil, nil
	}
	return data, nil
}

// readLocked finishes a write that was cut short, unless the store is read-only.
func (s *fileStore) readLocked() ([]byte, error) {
	data, err := readAll(s.file)
	if err != nil {
		return nil, err
	}
	spare, err := s.loadSpare()
	if err != nil || spare == nil {
		return data, err
	}
	torn := spare.tore(data)
	switch {
	case torn && s.readOnly:
		return spare.data, nil
	case torn:
		return spare.data, s.overwrite(spare.data, len(data))
	case s.readOnly:
		return data, nil
	}
	if err := s.file.Sync(); err != nil {
		return nil, err
	}
	return data, s.remove(spareName)
}

// readUnlocked reads until the file holds still, or the spare copy shows what it is becoming.
func (s *fileStore) readUnlocked() ([]byte, error) {
	const tries = 20
	data, err := readFile(s.path)
	if err != nil || data == nil {
		return nil, err
	}
	for range tries {
		spare, err := s.loadSpare()
		if err != nil && !errors.Is(err, os.ErrPermission) { // The state may be shared, and its folder not.
			return nil, err
		}
		if spare != nil && spare.tore(data) {
			return spare.data, nil
		}
		again, err := readFile(s.path)
		if err != nil || bytes.Equal(again, data) {
			return data, err
		}
		data = again
	}
	return nil, errors.New("it keeps changing while it is read")
}

func (s *fileStore) Write(ctx context.Context, data []byte) error {
	if len(data) > MaxSize {
		return tooLarge("The new state", int64(len(data)))
	}
	if err := s.Check(ctx); err != nil {
		return err
	}
	old, err := readAll(s.file)
	if err != nil {
		return s.failed("read", err)
	}
	if !s.halfway && !bytes.Equal(old, s.stored) {
		return fmt.Errorf("%w: %s was changed by a program that ignores the lock", ErrLost, s.path)
	}
	if err := s.saveSpare(old, data); err != nil {
		return s.failed("written", err)
	}
	s.halfway = true
	if err := s.overwrite(data, len(old)); err != nil {
		return s.failed("written", err)
	}
	s.stored, s.halfway = data, false
	return nil
}

// overwrite needs the spare copy to be in place, and removes it. Spaces cover the
// old content's tail, so that the file is valid before it is cut to length.
func (s *fileStore) overwrite(data []byte, oldSize int) error {
	if _, err := s.file.WriteAt(padded(data, oldSize), 0); err != nil {
		return err
	}
	if err := s.file.Truncate(int64(len(data))); err != nil {
		return err
	}
	if err := s.file.Sync(); err != nil {
		return err
	}
	return s.remove(spareName)
}

func (s *fileStore) Prepare(ctx context.Context) error {
	if err := s.makeRecordsFolder(); err != nil {
		return s.failed("written", err)
	}
	return s.Check(ctx)
}

// makeRecordsFolder keeps the folder out of git if the state has tofu's own name, and so lies in
// a configuration. Its history holds the state's secrets.
func (s *fileStore) makeRecordsFolder() error {
	const name = ".gitignore"
	if filepath.Base(s.path) != usualFile {
		return makeFolder(string(s.Folder))
	}
	if _, err := os.Lstat(s.Describe(name)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return s.replace(name, []byte("*\n"))
}

func (s *fileStore) Append(ctx context.Context, name string, entry []byte) error {
	if err := s.makeRecordsFolder(); err != nil {
		return err
	}
	return s.Folder.Append(ctx, name, entry)
}

func (s *fileStore) Put(ctx context.Context, name string, entry []byte) error {
	if entry != nil {
		if err := s.makeRecordsFolder(); err != nil {
			return err
		}
	}
	return s.Folder.Put(ctx, name, entry)
}

func (s *fileStore) Check(context.Context) error {
	err := s.checkFile()
	if err == nil && s.shared {
		s.keepNote()
	}
	return err
}

func (s *fileStore) checkFile() error {
	if s.file == nil || !isAt(s.file, s.path) {
		return fmt.Errorf("%w: %s was removed or replaced", ErrLost, s.path)
	}
	return nil
}

func (s *fileStore) Close(ctx context.Context) {
	s.Unlock(ctx)
	if s.keys != nil {
		_ = s.keys.Close() // Nothing is written to it.
		s.keys, s.keysHeld = nil, 0
	}
}

// Unlock removes a file that only the lock created, as OpenTofu does. Its errors
// are dropped: all that matters was synced, and the lock ends with the descriptor.
func (s *fileStore) Unlock(context.Context) {
	if s.file == nil {
		return
	}
	if isAt(s.file, s.path) {
		alone := !s.shared
		if alone {
			_ = os.Remove(holderPath(s.path))
		} else {
			alone = s.leaveShared(s.isUnused())
		}
		if alone && s.isUnused() && isAt(s.file, s.path) {
			_ = os.Remove(s.path)
		}
	}
	_ = s.file.Close()
	s.file = nil
}

// isUnused reports whether the file is empty, and no write to it was cut short.
func (s *fileStore) isUnused() bool {
	info, err := s.file.Stat()
	if err != nil || info.Size() > 0 || s.readOnly {
		return false
	}
	_, err = os.Lstat(s.Describe(spareName))
	return errors.Is(err, os.ErrNotExist)
}
