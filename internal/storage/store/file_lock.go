package store

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"
)

// holder is OpenTofu's note beside a locked file. It only informs: a stale one blocks nothing.
type holder struct {
	ID        string
	Operation string
	Info      string
	Who       string
	Version   string
	Created   time.Time
	Path      string
}

const (
	ourName = "fleet-vms"

	// A holder's operation, in OpenTofu's words.
	planning = "OperationTypePlan"
	applying = "OperationTypeApply"
)

func holderPath(path string) string {
	return filepath.Join(filepath.Dir(path), "."+strings.TrimPrefix(filepath.Base(path), ".")+".lock.info")
}

// lock takes a write lock on the whole file, or a share of the lock, with fcntl. OpenTofu would not notice flock.
func (s *fileStore) lock(access Access) error {
	flags, operation := os.O_RDWR, planning
	if !access.ReadOnly {
		flags, operation = os.O_RDWR|os.O_CREATE, applying
		if err := makeFolder(filepath.Dir(s.path)); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(s.path, flags, 0o600)
	if err != nil && access.ReadOnly {
		return unlessMissing(err)
	}
	if err != nil {
		return err
	}
	s.note = holder{
		ID: uuid.NewString(), Operation: operation, Info: ourName,
		Who: access.Who, Created: time.Now().UTC(), Path: s.path,
	}
	var locked bool
	if s.shared {
		locked, err = s.share(file)
	} else {
		locked, err = lockBytes(file, unix.F_WRLCK, 0, 0)
	}
	// The last holder may have removed the file between our open and our lock.
	if err == nil && (!locked || !isAt(file, s.path)) {
		err = readHolder(s.path)
	}
	if err != nil {
		_ = file.Close()
		return err
	}
	s.file = file
	if s.shared {
		s.keepNote()
	} else {
		s.writeNote()
	}
	return nil
}

func (s *fileStore) writeNote() {
	note, _ := json.Marshal(s.note)
	_ = os.WriteFile(holderPath(s.path), note, 0o600) // Without it, a waiter only lacks our name.
}

// readNote returns an empty note if there is none that can be read.
func readNote(path string) (h holder) {
	if text, err := readFile(holderPath(path)); err != nil || json.Unmarshal(text, &h) != nil {
		return holder{}
	}
	return h
}

func readHolder(path string) *HeldError {
	h := readNote(path)
	if h.Who == "" {
		return &HeldError{Who: "another process", nameless: true}
	}
	program := "tofu"
	if h.Info == ourName {
		program = ourName
	}
	return &HeldError{Who: Printable(h.Who) + " (" + program + ")", Since: h.Created.UTC()}
}

// Printable makes another's words safe for a log.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, text)
}

func isAt(file *os.File, path string) bool {
	open, openErr := file.Stat()
	named, namedErr := os.Stat(path)
	return openErr == nil && namedErr == nil && os.SameFile(open, named)
}
