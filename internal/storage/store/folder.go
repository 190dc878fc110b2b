package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/renameio/v2"
)

// Folder keeps records as files, one entry a line, readable by their owner
// alone. It is made at the first write. Names that start with a dot are not records.
type Folder string

// Describe returns the path of a record.
func (f Folder) Describe(name string) string { return filepath.Join(string(f), name) }

// Names returns the records that exist, sorted.
func (f Folder) Names(context.Context) ([]string, error) {
	files, err := os.ReadDir(string(f))
	var names []string
	for _, file := range files {
		if !strings.HasPrefix(file.Name(), ".") {
			names = append(names, file.Name())
		}
	}
	return names, unlessMissing(err)
}

// Load returns a record's entries. A last line with no end was never reported as written, and is left out.
func (f Folder) Load(_ context.Context, name string) ([][]byte, error) {
	data, err := readFile(f.Describe(name))
	lines := bytes.Split(data, []byte("\n"))
	return lines[:len(lines)-1], err
}

// Append adds an entry to a record.
func (f Folder) Append(ctx context.Context, name string, entry []byte) error {
	file, err := os.OpenFile(f.Describe(name), os.O_RDWR, 0)
	if errors.Is(err, os.ErrNotExist) {
		return f.Put(ctx, name, entry)
	}
	if err != nil {
		return err
	}
	end, err := endOfLastLine(file)
	if err == nil {
		_, err = file.WriteAt(line(entry), end)
	}
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// endOfLastLine cuts off what a killed append left, and returns the file's length.
func endOfLastLine(file *os.File) (int64, error) {
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil || end == 0 {
		return 0, err
	}
	last := make([]byte, 1)
	if _, err := file.ReadAt(last, end-1); err != nil || last[0] == '\n' {
		return end, err
	}
	data, err := readAll(file)
	if err != nil {
		return 0, err
	}
	end = int64(bytes.LastIndexByte(data, '\n') + 1)
	return end, file.Truncate(end)
}

// Put makes entry the record's only one or, if it is nil, removes the record.
func (f Folder) Put(_ context.Context, name string, entry []byte) error {
	if entry == nil {
		return f.remove(name)
	}
	return f.replace(name, line(entry))
}

func line(entry []byte) []byte {
	entry = bytes.TrimSuffix(entry, []byte("\n"))
	return append(entry[:len(entry):len(entry)], '\n')
}

// replace gives a file new content, all at once and durably.
func (f Folder) replace(name string, data []byte) error {
	if err := makeFolder(string(f)); err != nil {
		return err
	}
	if err := renameio.WriteFile(f.Describe(name), data, 0o600, renameio.WithTempDir(string(f))); err != nil {
		return err
	}
	return syncFolder(string(f))
}

// removeLeftovers removes the temporary files of a replace that was killed. Only the lock's holder may call it.
func (f Folder) removeLeftovers() {
	files, _ := os.ReadDir(string(f)) // They only take up room, so errors are dropped.
	for _, file := range files {
		if leftover.MatchString(file.Name()) {
			_ = os.Remove(f.Describe(file.Name()))
		}
	}
}

// leftover matches renameio's temporary names: a dot, the file's name and a random number.
var leftover = regexp.MustCompile(`^\..+\d{9}$`)

func (f Folder) remove(name string) error {
	if err := os.Remove(f.Describe(name)); err != nil {
		return unlessMissing(err)
	}
	return syncFolder(string(f))
}

// makeFolder makes a private folder and its parents, durably.
func makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	return syncFolder(filepath.Dir(path))
}

func syncFolder(path string) error {
	folder, err := os.Open(path) //nolint:gosec // The state's own folder.
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// readFile returns nil if the file is missing.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path) //nolint:gosec // The state, or a record beside it.
	if err != nil {
		return nil, unlessMissing(err)
	}
	data, err := readAll(file)
	return data, errors.Join(err, file.Close())
}

func readAll(file *os.File) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > MaxSize {
		return nil, tooLarge(file.Name(), info.Size())
	}
	data := make([]byte, info.Size())
	n, err := file.ReadAt(data, 0)
	if errors.Is(err, io.EOF) {
		err = nil // Without the lock, the file may shrink while it is read.
	}
	return data[:n], err
}

func unlessMissing(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}
