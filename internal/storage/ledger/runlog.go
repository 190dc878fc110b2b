package ledger

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/seal"
	"fleet.vms/internal/storage/store"
)

// The log has a record for each run that set out to change something, so that no two runs write the same one.
// What an entry says is its writer's matter.
const (
	logPrefix = "log-"
	// latePrefix goes before the name of an entry that waits on this machine for its place beside the state.
	latePrefix = "late-"

	// KeptRuns is how many entries the log holds. With the history, their names fit on one page of S3's list.
	KeptRuns = 500
	// MaxLogEntry is the most bytes that one entry has once it is compressed.
	MaxLogEntry = 64 << 10
	// maxLogText is the most that it has before that.
	maxLogText = 8 << 20

	// lateLockWait is how long a run that has unlocked waits for its turn to complete its entry.
	lateLockWait = time.Second
	// lateLimit bounds all of that, as the run may just have restarted the store's own VM.
	lateLimit = 3 * time.Second
)

// ErrLogTooLarge means that an entry was not written, and that a shorter one may be.
var ErrLogTooLarge = errors.New("the entry is too large for the log")

type logRecord struct {
	Format int    `json:"format"`
	Entry  []byte `json:"entry"` // gzip
}

// LogEntry is one stored entry, or why it can't be read.
type LogEntry struct {
	Name string
	Text []byte
	Err  error
}

// NewLogName returns the name of an entry that begins now.
func (l *Ledger) NewLogName() string { return logPrefix + l.stamp() }

// PutLog stores an entry, in place of any with its name. A new one drops those that are then too many.
func (l *Ledger) PutLog(ctx context.Context, name string, text []byte) error {
	record, err := packLog(text)
	if err != nil || l.ReadOnly {
		return err
	}
	isNew := len(l.records.list(name)) == 0
	if err := l.putRecord(ctx, name, record); err != nil || !isNew {
		return err
	}
	return l.pruneLog(ctx, name)
}

// PutLogLate is PutLog for a ledger that is closed. It takes the lock once more, and touches nothing but the entry.
// If that can't be done at once, the entry stays on this machine until a run from here closes the ledger, and
// keptHere is true. The error then says why, unless the store was only busy or out of reach.
func (l *Ledger) PutLogLate(ctx context.Context, name string, text []byte) (keptHere bool, err error) {
	record, err := packLog(text)
	if err != nil || l.ReadOnly {
		return false, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lateLimit)
	defer cancel()
	cause := putLogAlone(ctx, l.Options, name, record)
	if cause == nil {
		return false, nil
	}
	if err := l.keepLogHere(ctx, name, record); err != nil {
		return false, cause
	}
	_, busy := errors.AsType[*store.HeldError](cause)
	if busy || errors.Is(cause, store.ErrLost) || ctx.Err() != nil {
		return true, nil
	}
	return true, cause
}

// putLogAlone neither opens the state nor replays the journal: a run that could not save must not begin anew.
func putLogAlone(ctx context.Context, o Options, name string, record logRecord) error {
	o.LockTimeout = lateLockWait
	o.Progress, o.Warn = nil, nil
	l, err := connect(ctx, o, 0)
	if err != nil {
		return err
	}
	defer l.records.close(ctx)
	if _, err := l.records.read(ctx); err != nil {
		return err
	}
	// A rekey may have come in between, and what it has sealed must not go back under the old key.
	if len(l.records.list(name)) > 0 {
		if err := l.getRecord(ctx, name, &logRecord{}); err != nil {
			return err
		}
	}
	return l.putRecord(ctx, name, record)
}

func (l *Ledger) keepLogHere(ctx context.Context, name string, record logRecord) error {
	plain, err := json.Marshal(record)
	if err != nil {
		return err
	}
	sealed, err := l.Seal.Seal(plain, seal.Label{})
	if err != nil {
		return err
	}
	_, err = l.records.putLocally(ctx, latePrefix+name, sealed)
	return err
}

// fileLateEntries moves the entries that wait on this machine beside the state.
func (l *Ledger) fileLateEntries(ctx context.Context) error {
	for _, late := range l.records.list(latePrefix + logPrefix) {
		var record logRecord
		if l.getRecord(ctx, late, &record) != nil {
			continue // It leaves the log in time, as any other that no key opens.
		}
		if err := l.putRecord(ctx, strings.TrimPrefix(late, latePrefix), record); err != nil {
			return err
		}
		if err := l.putRecord(ctx, late, nil); err != nil {
			return err
		}
	}
	return nil
}

// pruneLog drops the oldest entries, but never own, which a slow clock may have made look old.
func (l *Ledger) pruneLog(ctx context.Context, own string) error {
	names := l.logNames()
	surplus := max(0, len(names)-KeptRuns)
	names = slices.DeleteFunc(names, func(name string) bool { return name == own })
	for _, name := range names[:surplus] {
		for _, record := range slices.Concat(l.records.list(name), l.records.list(latePrefix+name)) {
			if err := l.putRecord(ctx, record, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// takeLog seals the log of another ledger, or of this one, into this one. It returns the entries that it can't open.
func (l *Ledger) takeLog(ctx context.Context, from *Ledger) (skipped []string, err error) {
	if err := from.fileLateEntries(ctx); err != nil {
		return nil, err
	}
	if skipped, err = l.copyRecords(ctx, from, logPrefix); err != nil {
		return nil, err
	}
	return skipped, l.pruneLog(ctx, "")
}

// logNames returns the names of the entries, oldest first.
func (l *Ledger) logNames() []string {
	names := l.records.list(logPrefix)
	for _, late := range l.records.list(latePrefix + logPrefix) {
		names = append(names, strings.TrimPrefix(late, latePrefix))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Log returns the entries, oldest first.
func (l *Ledger) Log(ctx context.Context) ([]LogEntry, error) {
	var entries []LogEntry
	for _, name := range l.logNames() {
		e := LogEntry{Name: name}
		for _, record := range slices.Concat(l.records.list(latePrefix+name), l.records.list(name)) {
			if e.Text, e.Err = l.readLog(ctx, record); e.Err == nil {
				break
			}
		}
		if errors.Is(e.Err, store.ErrLost) || ctx.Err() != nil {
			return nil, errors.Join(e.Err, ctx.Err())
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func (l *Ledger) readLog(ctx context.Context, name string) (text []byte, err error) {
	var record logRecord
	if err := l.getRecord(ctx, name, &record); err != nil {
		return nil, err
	}
	r, err := gzip.NewReader(bytes.NewReader(record.Entry))
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(r, maxLogText))
	}
	if err != nil {
		return nil, fault.New(fault.State, "Unreadable record", "The record %s can't be read: %w.", name, err)
	}
	return text, nil
}

func packLog(text []byte) (logRecord, error) {
	if len(text) > maxLogText {
		return logRecord{}, ErrLogTooLarge
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(text) // Close repeats any error.
	if err := w.Close(); err != nil {
		return logRecord{}, err
	}
	if packed.Len() > MaxLogEntry {
		return logRecord{}, ErrLogTooLarge
	}
	return logRecord{Format: recordFormat, Entry: packed.Bytes()}, nil
}
