// Package state holds OpenTofu's state, format 4, in memory. What it does not
// understand in a state it writes back as it was read. It knows nothing of
// encryption, of locks, or of where a state is kept.
package state

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"fleet.vms/internal/tofu/addr"
)

// writtenBy is the version that a new state claims: the oldest OpenTofu that we share states with.
const writtenBy = "1.9.0"

// State is the objects and root outputs of one workspace. Any number of
// goroutines may read it, as long as none changes it.
type State struct {
	Serial  uint64 // 0 until the first save
	Lineage string // "" until the first save

	entries map[slot]*entry
	outputs map[string]storedOutput // replaced whole, never changed
	puts    int                     // how many objects were put since the state was read

	// Kept as read, and never changed.
	version       string
	extra         []member              // of the state itself
	resourceExtra map[resource][]member // of its resources
	unknownMode   [][]byte              // resources of a mode that we do not know
}

// resource identifies one entry of a state's list of resources.
type resource struct {
	module string
	addr.Resource
}

// slot identifies the place of one object.
type slot struct {
	resource
	key     addr.Key
	deposed string
}

func slotOf(a addr.Instance, deposed string) slot {
	return slot{resource{a.Module.String(), a.Resource}, a.Key, deposed}
}

func (s slot) compare(o slot) int {
	if c := cmp.Compare(s.module, o.module); c != 0 {
		return c
	}
	return cmp.Or(cmp.Compare(s.Mode, o.Mode), cmp.Compare(s.Type, o.Type), cmp.Compare(s.Name, o.Name),
		s.key.Compare(o.key), cmp.Compare(s.deposed, o.deposed))
}

// entry is an object with its encoding. Clones share it, so that an object is
// encoded once however often the state is saved.
type entry struct {
	slot
	object   *Object
	provider addr.ProviderConfig // as it is written, which may name the other registry
	put      int                 // 0 if it was read; a later put has a higher number
	encoded  func() ([]byte, error)
}

// Edit puts an object at an address or, if Object is nil, removes what is there.
type Edit struct {
	Addr    addr.Instance
	Deposed string
	Object  *Object
}

// New returns an empty state.
func New() *State {
	return &State{entries: map[slot]*entry{}, version: writtenBy}
}

// Clone returns a state that can be changed without changing s.
func (s *State) Clone() *State {
	clone := *s
	clone.entries = maps.Clone(s.entries)
	return &clone
}

// Get returns the current object of an instance, or nil.
func (s *State) Get(a addr.Instance) *Object { return s.At(a, "") }

// At returns the object of an instance that has the given deposed key, or nil.
func (s *State) At(a addr.Instance, deposed string) *Object {
	if e := s.entries[slotOf(a, deposed)]; e != nil {
		return e.object
	}
	return nil
}

// Objects returns every object in the state's order, deposed ones and data sources too.
func (s *State) Objects() []*Object {
	objects := make([]*Object, 0, len(s.entries))
	for _, e := range s.sorted() {
		objects = append(objects, e.object)
	}
	return objects
}

func (s *State) sorted() []*entry {
	return slices.SortedFunc(maps.Values(s.entries), func(a, b *entry) int { return a.compare(b.slot) })
}

// Apply makes the edits in order. An object takes the address of its edit, so
// that one is moved by removing it and putting it elsewhere.
func (s *State) Apply(edits ...Edit) {
	for _, edit := range edits {
		at, object := slotOf(edit.Addr, edit.Deposed), edit.Placed()
		if object == nil {
			delete(s.entries, at)
			continue
		}
		s.puts++
		s.entries[at] = &entry{
			slot: at, object: object, provider: object.Provider, put: s.puts, encoded: sync.OnceValues(object.encode),
		}
	}
}

// Placed returns the edit's object as it will be once put: with the edit's address.
func (e Edit) Placed() *Object {
	if e.Object == nil || (e.Object.Addr.Equal(e.Addr) && e.Object.Deposed == e.Deposed) {
		return e.Object
	}
	moved := *e.Object
	moved.Addr, moved.Deposed = e.Addr, e.Deposed
	return &moved
}

// Diff returns the edits that turn the objects of s into those of next, in the state's order.
func (s *State) Diff(next *State) []Edit {
	var changed []*entry
	for at, e := range next.entries {
		if old := s.entries[at]; old == nil || !old.object.Equal(e.object) {
			changed = append(changed, e)
		}
	}
	for at, e := range s.entries {
		if next.entries[at] == nil {
			changed = append(changed, e)
		}
	}
	slices.SortFunc(changed, func(a, b *entry) int { return a.compare(b.slot) })
	edits := make([]Edit, len(changed))
	for i, e := range changed {
		edits[i] = Edit{Addr: e.object.Addr, Deposed: e.deposed, Object: next.At(e.object.Addr, e.deposed)}
	}
	return edits
}

// Differs reports whether a managed object or an output differs between the two
// states. Data sources do not count: they are read afresh by every run.
func (s *State) Differs(other *State) bool {
	return !s.SameOutputs(other) ||
		slices.ContainsFunc(s.Diff(other), func(e Edit) bool { return e.Addr.Resource.Mode == addr.Managed })
}
