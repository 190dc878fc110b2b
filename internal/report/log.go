package report

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"fleet.vms/internal/fault"
)

// heartbeat is how long the log may be silent before it says what the run is waiting for.
const heartbeat = 10 * time.Second

// Log is a run's progress lines and warnings. It is safe for concurrent use.
type Log struct {
	masker *Masker
	out    func(string)

	mu       sync.Mutex
	timer    *time.Timer // nil once closed
	phase    string
	since    time.Time
	busy     map[string]time.Time
	warnings fault.List
}

// NewLog returns a log that masks each line and gives it to out, which may be nil.
func NewLog(masker *Masker, out func(string)) *Log {
	if out == nil {
		out = func(string) {}
	}
	l := &Log{masker: masker, out: out, busy: map[string]time.Time{}}
	l.timer = time.AfterFunc(heartbeat, l.beat)
	return l
}

// Close ends the heartbeat. Later lines are dropped.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
}

// Say shows a line of progress.
func (l *Log) Say(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer != nil {
		l.out(l.masker.Text(line))
		l.timer.Reset(heartbeat)
	}
}

// Warn adds warnings.
func (l *Log) Warn(faults ...*fault.Fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.warnings = append(l.warnings, faults...)
}

// Warnings returns the warnings so far, not yet masked.
func (l *Log) Warnings() fault.List {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.warnings.Distinct()
}

// Doing names the phase that a heartbeat tells of.
func (l *Log) Doing(phase string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.phase, l.since = phase, time.Now()
}

// Begin notes that work on something has started, and reports whether that is news.
func (l *Log) Begin(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, known := l.busy[name]
	if !known {
		l.busy[name] = time.Now()
	}
	return !known
}

// End returns how long the work took, or 0 if it never began.
func (l *Log) End(name string) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	began, known := l.busy[name]
	delete(l.busy, name)
	if !known {
		return 0
	}
	return time.Since(began)
}

func (l *Log) beat() {
	l.mu.Lock()
	phase, since := l.phase, l.since
	var items []string
	for _, name := range slices.Sorted(maps.Keys(l.busy)) {
		items = append(items, fmt.Sprintf("%s (%s)", name, time.Since(l.busy[name]).Round(time.Second)))
	}
	l.mu.Unlock()
	switch {
	case len(items) > 0:
		l.Say("Still waiting for " + Few(items))
	case phase != "":
		l.Say(fmt.Sprintf("Still %s (%s)", phase, time.Since(since).Round(time.Second)))
	}
}

// Few lists the first of many names.
func Few(names []string) string { return listNames(names, 10) }
