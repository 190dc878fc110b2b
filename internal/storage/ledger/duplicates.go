package ledger

import (
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/state"
)

// duplicate is an object that would be added although the state holds the same thing at another address.
type duplicate struct{ added, holder *state.Object }

// duplicates returns what next adds to before at a second address. Another run
// may have stored and renamed an object while an outcome of ours was out of its sight.
func (l *Ledger) duplicates(before, next *state.State) []duplicate {
	added := slices.DeleteFunc(before.Diff(next), func(e state.Edit) bool {
		return e.Object == nil || identify(e.Object) == identify(before.At(e.Addr, e.Deposed))
	})
	if l.Same == nil || len(added) == 0 {
		return nil
	}
	key := func(o *state.Object) [2]string { return [2]string{o.Addr.Resource.Type, o.ID()} }
	kept := map[[2]string][]*state.Object{}
	for _, o := range next.Objects() {
		if identify(o) == identify(before.At(o.Addr, o.Deposed)) {
			kept[key(o)] = append(kept[key(o)], o)
		}
	}
	var found []duplicate
	for _, edit := range added {
		o := edit.Placed()
		candidates := kept[key(o)]
		if i := slices.IndexFunc(candidates, func(other *state.Object) bool { return l.Same(o, other) }); i >= 0 {
			found = append(found, duplicate{added: o, holder: candidates[i]})
		}
	}
	return found
}

// holderOf returns the object of s that is the very one which an edit stores, at whichever address, or nil.
func (l *Ledger) holderOf(edit state.Edit, s *state.State) *state.Object {
	if l.Same == nil || edit.Object == nil {
		return nil
	}
	added := edit.Placed()
	for _, o := range s.Objects() {
		if l.Same(added, o) {
			return o
		}
	}
	return nil
}

// dropDuplicates takes back, in s, each object that a replay has put at a second address.
func (l *Ledger) dropDuplicates(before, s *state.State) {
	for _, d := range l.duplicates(before, s) {
		at, deposed := d.added.Addr, d.added.Deposed
		s.Apply(state.Edit{Addr: at, Deposed: deposed, Object: before.At(at, deposed)})
		if !l.NoLock {
			l.Warn(d.fault())
		}
	}
}

func (d duplicate) fault() *fault.Fault {
	f := fault.New(fault.State, "A result was not stored, as the state is newer",
		"A run that lost the lock or died left %s at %s. "+
			"The state has since been written with that very object at %s, and keeps it there alone.",
		identify(d.added), d.added.Addr, d.holder.Addr).
		Then("Nothing is lost. Use the new name from now on.")
	f.Address = d.added.Addr.String()
	return f
}
