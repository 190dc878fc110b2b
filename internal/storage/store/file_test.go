package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func envelopeOf(letter string, size int) []byte {
	return fmt.Appendf(nil, `{"data":"%s"}`, strings.Repeat(letter, size))
}

// afterKill leaves content in a file whose write of next over old was cut short, and returns what each kind of reader finds.
func afterKill(t *testing.T, old, next, content []byte) (found [][]byte) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "state")
	writer := &fileStore{Folder: Folder(path + ".fleet-vms")}
	if err := errors.Join(writer.saveSpare(old, next), os.WriteFile(path, content, 0o600)); err != nil {
		t.Fatal(err)
	}
	for _, access := range []Access{{NoLock: true}, {ReadOnly: true}, {}} {
		if now, _ := os.ReadFile(path); !bytes.Equal(now, content) {
			t.Fatal("a reader changed the file")
		}
		s, err := File(path).Try(t.Context(), access)
		if err != nil {
			t.Fatal(err)
		}
		data, err := s.Read(t.Context())
		if s.Close(t.Context()); err != nil {
			t.Fatal(err)
		}
		found = append(found, data)
	}
	if _, err := os.Stat(writer.Describe(spareName)); err == nil {
		t.Error("the spare copy was left behind")
	}
	mended, _ := os.ReadFile(path)
	return append(found, mended)
}

func TestATornFileIsMendedAndNoOtherIs(t *testing.T) {
	t.Parallel()
	old, same, longer, shorter := envelopeOf("o", 2000), envelopeOf("n", 2000), envelopeOf("n", 3000), envelopeOf("n", 700)
	cut := func(next []byte, at int) []byte {
		return append(bytes.Clone(padded(next, len(old))[:at]), old[min(at, len(old)):]...)
	}
	for name, c := range map[string]struct{ old, next, content, want []byte }{
		"not begun":                    {old, same, old, old},
		"finished":                     {old, same, same, same},
		"half, yet valid JSON":         {old, same, cut(same, 1024), same},
		"sectors out of order":         {old, same, append(bytes.Clone(old[:1024]), same[1024:]...), same},
		"growing":                      {old, longer, cut(longer, 2560), longer},
		"shrinking, yet valid JSON":    {old, shorter, cut(shorter, 512), shorter},
		"shrinking":                    {old, shorter, cut(shorter, 1024), shorter},
		"not yet cut to length":        {old, shorter, cut(shorter, len(old)), shorter},
		"the first write, not begun":   {nil, same, nil, same},
		"zeroed by a power cut":        {old, same, make([]byte, len(old)), same},
		"since written by another":     {old, same, envelopeOf("t", 2000), envelopeOf("t", 2000)},
		"since changed in one byte":    {old, same, bytes.Replace(old, []byte("o"), []byte("t"), 1), bytes.Replace(old, []byte("o"), []byte("t"), 1)},
		"since made longer by another": {old, shorter, envelopeOf("t", 9000), envelopeOf("t", 9000)},
	} {
		for i, got := range afterKill(t, c.old, c.next, c.content) {
			if !bytes.Equal(got, c.want) {
				t.Errorf("%s: reader %d got %d bytes, %.20q", name, i, len(got), got)
			}
		}
	}
}

func TestAWriteKeepsTheInodeAndTheFilePrivate(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "state")
	s, err := File(path).Try(t.Context(), Access{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close(t.Context())
	before, beforeErr := os.Stat(path)
	writeErr := s.Write(t.Context(), []byte("{}"))
	after, afterErr := os.Stat(path)
	if err := errors.Join(beforeErr, writeErr, afterErr); err != nil || !os.SameFile(before, after) || after.Mode().Perm() != 0o600 {
		t.Errorf("got %v, and mode %v", err, after.Mode())
	}
}

func TestAHalfWrittenEntryIsDropped(t *testing.T) {
	t.Parallel()
	folder := Folder(t.TempDir())
	if err := os.WriteFile(folder.Describe("journal"), []byte("whole\nhalf of a long"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"[whole]", "[whole next]"} {
		entries, err := folder.Load(t.Context(), "journal")
		if got := fmt.Sprintf("%s", entries); errors.Join(err, folder.Append(t.Context(), "journal", []byte("next"))) != nil || got != want {
			t.Errorf("got %s, %v, want %s", got, err, want)
		}
	}
}
