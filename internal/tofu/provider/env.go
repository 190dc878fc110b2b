package provider

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

var (
	// ourSecrets are the starts of the variables that hold the secrets of the state and of the run.
	ourSecrets = []string{"TF_ENCRYPTION", "TF_VAR_", "TF_HTTP_", "PG", "FLEET_VMS_"}
	// steering are the starts of those that would turn a provider's trace on, or steer its handshake.
	steering = []string{"TF_LOG", "PLUGIN_"}
	// essential variables pass a closed environment unasked. A provider's TMPDIR is its own in any case.
	essential = []string{"PATH", "HOME"}
)

// Environment returns the entries of ours, as from os.Environ, that a provider sees. If allowed is not nil, those are
// only the essential ones and the ones that it names or matches as a glob. A secret of ours passes only if it is named.
func Environment(ours, allowed []string) []string {
	return slices.DeleteFunc(slices.Clone(ours), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !isVisible(name, allowed)
	})
}

func isVisible(name string, allowed []string) bool {
	starts := func(start string) bool { return strings.HasPrefix(name, start) }
	matches := func(pattern string) bool {
		matched, _ := filepath.Match(pattern, name) // A bad pattern matches nothing.
		return matched
	}
	switch {
	case slices.ContainsFunc(steering, starts):
		return false
	case slices.Contains(essential, name) || slices.Contains(allowed, name):
		return true
	case slices.ContainsFunc(ourSecrets, starts):
		return false
	}
	return allowed == nil || slices.ContainsFunc(allowed, matches)
}

// childEnvironment adds to what the executable of that name may see the settings that make it quick and quiet.
func childEnvironment(visible []string, executable string) []string {
	// Of two entries the later wins, so the user's GOGC does. A provider makes
	// much short-lived garbage on a small heap, and is quicker if it collects less often.
	// One with a large heap is held back by the limit, which is soft.
	env := append([]string{"GOGC=800", "GOMEMLIMIT=1GiB"}, visible...)
	typ := strings.TrimPrefix(executable, "terraform-provider-")
	if end := strings.IndexAny(typ, "_."); end >= 0 {
		typ = typ[:end]
	}
	return append(env, "TF_LOG_SDK=off", "TF_LOG_PROVIDER_"+strings.ToUpper(strings.ReplaceAll(typ, "-", "_"))+"=off")
}

const (
	scratchPrefix = "fleet-vms-provider-"
	longestParent = 48 // leaves room for a socket's name in the 104 bytes that macOS allows
)

// tempDir is a process's private TMPDIR. It is locked while in use, so that a
// later run can tell it from what a killed run left behind.
type tempDir struct {
	path string
	lock *flock.Flock
}

func newTempDir() (*tempDir, error) {
	parent := os.TempDir()
	if len(parent) > longestParent || !filepath.IsAbs(parent) {
		parent = "/tmp"
	}
	path, err := os.MkdirTemp(parent, scratchPrefix)
	if err != nil {
		return nil, fmt.Errorf("it needs a temporary folder: %w", err)
	}
	lock, _ := lockFolder(path) // Where locks do not work, no other run can take this one either.
	return &tempDir{path: path, lock: lock}, nil
}

// lockFolder reports false if the folder is locked already, or cannot be.
func lockFolder(path string) (*flock.Flock, bool) {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW))
	locked, _ := lock.TryLock()
	return lock, locked
}

// remove also removes what killed runs of this user left. What resists is left for the next run.
func (s *tempDir) remove() {
	_ = os.RemoveAll(s.path)
	_ = s.lock.Close()
	others, _ := filepath.Glob(filepath.Join(filepath.Dir(s.path), scratchPrefix+"*"))
	for _, path := range others {
		// A new folder may not be locked yet.
		info, err := os.Lstat(path)
		if err != nil || time.Since(info.ModTime()) < time.Minute ||
			int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
			continue
		}
		if lock, locked := lockFolder(path); locked {
			_ = os.RemoveAll(path)
			_ = lock.Close()
		}
	}
}

const (
	keptLines  = 12
	keptLength = 400
)

// stderrTail keeps the telling part of a process's stderr: the start of a panic,
// or else the last lines that are not its log, which may hold secrets.
type stderrTail struct {
	mu       sync.Mutex
	partial  []byte
	lines    []string
	panicked bool
}

func (w *stderrTail) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for piece := range bytes.Lines(p) {
		w.partial = append(w.partial, piece[:min(len(piece), keptLength+1-len(w.partial))]...)
		if piece[len(piece)-1] == '\n' {
			w.endLine()
		}
	}
	return len(p), nil
}

func (w *stderrTail) endLine() {
	line := strings.TrimSpace(string(w.partial))
	if len(w.partial) > keptLength {
		// Cut between words: half of a secret would not be recognised and masked.
		line = line[:strings.LastIndexByte(line, ' ')+1] + "..."
	}
	w.partial = w.partial[:0]
	if !w.panicked && (strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")) {
		w.panicked, w.lines = true, nil
	}
	switch {
	case line == "" || line == "..." || isLog(line):
	case len(w.lines) < keptLines:
		w.lines = append(w.lines, line)
	case !w.panicked:
		w.lines = append(w.lines[1:], line)
	}
}

func isLog(line string) bool {
	return strings.HasPrefix(line, `{"@`) || strings.Contains(line, "[DEBUG]") || strings.Contains(line, "[TRACE]")
}

// quote returns the kept lines as the end of a message, or "" if there were none.
func (w *stderrTail) quote() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.endLine()
	if len(w.lines) == 0 {
		return ""
	}
	return " Its last words:\n  " + strings.ToValidUTF8(strings.Join(w.lines, "\n  "), "?")
}
