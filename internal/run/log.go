package run

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
)

// heartbeat is how long the log may be silent before it says what the run is waiting for.
const heartbeat = 10 * time.Second

// log is a run's progress lines and warnings. It is safe for concurrent use.
type log struct {
	masker *report.Masker
	out    func(string)

	mu       sync.Mutex
	timer    *time.Timer // nil once closed
	phase    string
	since    time.Time
	busy     map[string]time.Time
	warnings fault.List
}

func newLog(masker *report.Masker, out func(string)) *log {
	if out == nil {
		out = func(string) {}
	}
	l := &log{masker: masker, out: out, busy: map[string]time.Time{}}
	l.timer = time.AfterFunc(heartbeat, l.beat)
	return l
}

func (l *log) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
}

func (l *log) say(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer != nil {
		l.out(l.masker.Text(line))
		l.timer.Reset(heartbeat)
	}
}

func (l *log) warn(faults ...*fault.Fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.warnings = append(l.warnings, faults...)
}

func (l *log) allWarnings() fault.List {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.warnings.Distinct()
}

// doing names the phase that a heartbeat tells of.
func (l *log) doing(phase string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.phase, l.since = phase, time.Now()
}

// begin notes that work on something has started, and reports whether that is news.
func (l *log) begin(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, known := l.busy[name]
	if !known {
		l.busy[name] = time.Now()
	}
	return !known
}

// end returns how long the work took, or 0 if it never began.
func (l *log) end(name string) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	began, known := l.busy[name]
	if delete(l.busy, name); !known {
		return 0
	}
	return time.Since(began)
}

func (l *log) beat() {
	l.mu.Lock()
	phase, since := l.phase, l.since
	var items []string
	for _, name := range slices.Sorted(maps.Keys(l.busy)) {
		items = append(items, fmt.Sprintf("%s (%s)", name, time.Since(l.busy[name]).Round(time.Second)))
	}
	l.mu.Unlock()
	switch {
	case len(items) > 0:
		l.say("Still waiting for " + few(items))
	case phase != "":
		l.say(fmt.Sprintf("Still %s (%s)", phase, time.Since(since).Round(time.Second)))
	}
}

// few lists the first of many names.
func few(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
