package logbook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// Read returns the entries, oldest first. It warns of those that can't be read.
func Read(ctx context.Context, l *ledger.Ledger) ([]Entry, error) {
	stored, err := l.Log(ctx)
	entries := []Entry{}
	var unreadable []error
	for _, s := range stored {
		var e Entry
		if s.Err == nil {
			decoder := json.NewDecoder(bytes.NewReader(s.Text))
			decoder.UseNumber() // A large number would come back as 1e+06.
			s.Err = decoder.Decode(&e)
		}
		if s.Err == nil {
			entries = append(entries, e)
		} else {
			unreadable = append(unreadable, s.Err)
		}
	}
	if len(unreadable) > 0 {
		l.Warn(fault.New(fault.State, "Some of the log can't be read",
			"It lacks %d of its %d entries. The first: %s",
			len(unreadable), len(stored), Sentences(fault.All(unreadable[0]))[0]).
			Then("If the passphrase was changed, give the old one as a fallback and run fleet-vms state rekey."))
	}
	return entries, err
}

// About returns the entries that concern a VM or an address, each with only those changes.
// It follows an object through renames and moves, to before and to after it had that name.
func About(entries []Entry, name string) []Entry {
	target, err := addr.ParseTarget(name)
	within := func(address string) bool {
		i, parseErr := addr.ParseInstance(address)
		return err == nil && parseErr == nil && target.Contains(i)
	}
	named := func(c Change) bool { return strings.EqualFold(c.VM, name) || within(c.Address) || within(c.From) }

	found := map[*Change]bool{}
	past, future := trail{}, trail{}
	for _, e := range slices.Backward(entries) {
		past = past.follow(e.Changes, named, found, func(c Change) (string, string) { return c.after(), c.before() })
	}
	for _, e := range entries {
		future = future.follow(e.Changes, named, found, func(c Change) (string, string) { return c.before(), c.after() })
	}

	about := []Entry{}
	for _, e := range entries {
		all := e.Changes
		e.Changes = nil
		for i := range all {
			if found[&all[i]] {
				e.Changes = append(e.Changes, all[i])
			}
		}
		if len(e.Changes) > 0 {
			about = append(about, e)
		}
	}
	return about
}

// trail has the addresses at which the objects that are sought lie, between two entries.
type trail map[string]bool

// follow notes the changes of one entry that are sought, and returns the trail on its other side.
// ends returns a change's address on this side of it, and that on the other.
func (t trail) follow(
	changes []Change, named func(Change) bool, found map[*Change]bool, ends func(Change) (near, far string),
) trail {
	next := maps.Clone(t)
	var reached []string
	for i, c := range changes {
		near, far := ends(c)
		if !named(c) && !t[near] {
			continue
		}
		found[&changes[i]] = true
		reached = append(reached, far)
		if c.Status == report.Applied { // Any other may not have happened.
			delete(next, near)
		}
	}
	for _, address := range reached {
		next[address] = address != ""
	}
	return next
}

// before returns where a change's object was, or "" if it did not exist.
func (c Change) before() string {
	if c.Action == string(plan.Create) {
		return ""
	}
	return cmp.Or(c.From, c.Address)
}

// after returns where it is afterwards, or "" if it has left the state.
func (c Change) after() string {
	if c.Action == string(plan.Delete) || c.Action == string(plan.Forget) {
		return ""
	}
	return c.Address
}

// Names returns the VMs that the entries know, sorted.
func Names(entries []Entry) []string {
	var names []string
	for _, e := range entries {
		for _, c := range e.Changes {
			names = append(names, c.VM)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}
