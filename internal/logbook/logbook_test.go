package logbook_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/logbook"
	"fleet.vms/internal/report"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/store"
)

func TestAGuestIsFollowedThroughItsNames(t *testing.T) {
	step := func(vm, action, address, from string) logbook.Entry {
		c := logbook.Change{VM: vm, Action: action, Address: address, From: from, Status: report.Applied}
		return logbook.Entry{Changes: []logbook.Change{c}}
	}
	entries := []logbook.Entry{
		step("a", "create", `module.vm["a"].t.x`, ""),
		step("b", "move", `module.vm["b"].t.x`, `module.vm["a"].t.x`),
		step("a", "create", `module.vm["a"].t.x`, ""), // another guest, under the old name
		step("b", "update", `module.vm["b"].t.x`, ""),
		step("web", "create", "t.flat", ""),
		step("www", "update", "t.flat", ""), // renamed at its address
		step("www", "delete", "t.flat", ""),
		step("db", "create", "t.flat", ""),
	}
	for i := range entries {
		entries[i].Msg = fmt.Sprint(i)
	}
	for name, want := range map[string]string{
		"b": "013", "A": "0123", "web": "456", "www": "456", "db": "7", "t.flat": "4567",
		`module.vm["b"]`: "013", "module.vm": "0123", "c": "", "t.fla": "", `"[`: "",
	} {
		got := ""
		for _, e := range logbook.About(entries, name) {
			got += e.Msg
		}
		if got != want {
			t.Errorf("%s is in the entries %q, want %q", name, got, want)
		}
	}
}

func open(t *testing.T, at store.Location, warn func(*fault.Fault)) *ledger.Ledger {
	t.Helper()
	l, err := ledger.Open(t.Context(), ledger.Options{Location: at, Warn: warn})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close(context.Background()) })
	return l
}

func TestALargeEntrySaysWhatItLacks(t *testing.T) {
	for _, c := range []struct {
		changes, valueLength int
		action, wantCut      string
	}{
		{200, 4, "update", ""},
		{2, 4000, "update", "the ends of long values"},
		{1000, 10, "create", "the ends of long values, and the attributes of what was created"},
		{1000, 10, "update", "all attributes"},
		{4000, 1, "update", "all attributes, and 1000 of 4000 changes"},
	} {
		var e logbook.Entry
		for range c.changes {
			var value strings.Builder
			for range c.valueLength {
				value.WriteString(rand.Text())
			}
			details := []report.Detail{{Attribute: "description", After: value.String()}}
			e.Changes = append(e.Changes, logbook.Change{Address: rand.Text(), Action: c.action, Details: details})
		}
		l := open(t, store.File(filepath.Join(t.TempDir(), "state")), nil)
		logbook.Begin(t.Context(), l, e)
		entries, err := logbook.Read(t.Context(), l)
		if err != nil || len(entries) != 1 {
			t.Fatalf("%+v: got %d entries, and %v", c, len(entries), err)
		}
		if entries[0].Cut != c.wantCut || len(e.Changes[0].Details) != 1 {
			t.Errorf("%+v: it lacks %q", c, entries[0].Cut)
		}
	}
}

// full is a place whose records have no room.
type full struct{ store.Location }

type fullStore struct{ store.Store }

func (f full) Try(ctx context.Context, access store.Access) (store.Store, error) {
	s, err := f.Location.Try(ctx, access)
	return fullStore{s}, err
}

func (fullStore) Put(context.Context, string, []byte) error { return errors.New("no space left") }

func TestAFaultInWritingWarnsOnce(t *testing.T) {
	var warnings []string
	at := full{store.File(filepath.Join(t.TempDir(), "state"))}
	l := open(t, at, func(f *fault.Fault) { warnings = append(warnings, f.Error()) })
	w := logbook.Begin(t.Context(), l, logbook.Entry{})
	w.Update(t.Context(), logbook.Entry{Outcome: logbook.Succeeded})
	if err := l.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	w.EndUnlocked(t.Context(), logbook.Entry{Outcome: logbook.Succeeded})
	if len(warnings) != 1 || !strings.Contains(warnings[0], "no space left") {
		t.Errorf("got %q", warnings)
	}
}
