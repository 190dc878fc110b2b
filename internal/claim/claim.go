// Package claim says which runs on one state may go on side by side. It is plain data and pure rules:
// package fleet makes a run's Wish from its review, and the ledger keeps the claims beside the state.
package claim

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Names maps each key to what a message calls its owner.
type Names map[string]string

// Memory maps each node to a number of bytes.
type Memory map[string]int64

// Claim is what a run has to itself until it ends. Runs of other releases read it, so its JSON keys must not change.
type Claim struct {
	Changes Names `json:"changes,omitempty"` // the addresses that it alone writes
	Uses    Names `json:"uses,omitempty"`    // those that it needs to stay as they are
	Takes   Names `json:"takes,omitempty"`   // what only one guest may have, such as a name or a VMID

	Loads Memory `json:"loads,omitempty"` // what its guests will use, which Proxmox may not count yet

	Downs   Names    `json:"downs,omitempty"`    // each name and IP address of the guests that it takes down
	LivesOn []string `json:"lives_on,omitempty"` // those of the guests that it can't do without
	Last    string   `json:"last,omitempty"`     // a guest that it restarts after all else, other runs included

	Places  int `json:"places,omitempty"`   // how many guests it may have down at once
	MaxDown int `json:"max_down,omitempty"` // how many it allows all runs together
}

// Wish is a claim that is still to be granted.
type Wish struct {
	Claim
	Reads       Names  // the addresses that its plan has looked at, which no other run may be changing
	Room        Memory // what is free on the nodes that it chose for new guests
	LeastPlaces int    // the fewest places that will do; 0 if its guests are down already
}

// Held is another run's claim.
type Held struct {
	Claim
	Who   string    `json:"who"`
	Since time.Time `json:"since"`
}

// Began returns Since for a message.
func (h Held) Began() string { return h.Since.UTC().Format("2006-01-02 15:04:05 UTC") }

// Obstacle is why a wish has to wait.
type Obstacle struct {
	What   string // as in "Waiting for web1"
	Holder Held
}

// IsZero reports whether a claim keeps no other run from anything.
func (c Claim) IsZero() bool {
	return len(c.Changes)+len(c.Uses)+len(c.Takes)+len(c.Downs)+c.Places == 0 && c.Last == ""
}

// Grant returns as much of the wish as may be had beside the other claims, or the first thing in its way.
func (w Wish) Grant(others []Held) (Claim, *Obstacle) {
	for _, other := range others {
		if what := w.clash(other.Claim); what != "" {
			return Claim{}, &Obstacle{what, other}
		}
	}
	if obstacle := w.crowdedOut(others); obstacle != nil {
		return Claim{}, obstacle
	}
	granted := w.Claim
	if w.LeastPlaces == 0 {
		return granted, nil
	}
	holders := slices.DeleteFunc(slices.Clone(others), func(h Held) bool { return h.Places == 0 })
	if len(holders) == 0 {
		return granted, nil
	}
	limit, taken := w.MaxDown, 0
	for _, h := range holders {
		limit = min(limit, h.MaxDown)
		taken += h.Places
	}
	granted.Places = min(w.Places, limit-taken)
	if granted.Places < w.LeastPlaces {
		return Claim{}, &Obstacle{"a place under vms_max_down", holders[0]}
	}
	return granted, nil
}

// crowdedOut finds a node that was chosen for its room, which other runs are about to use up. After the wait,
// the choice is made again. A node that is too small in any case is overcommitted on purpose, or was warned of.
func (w Wish) crowdedOut(others []Held) *Obstacle {
	for _, node := range slices.Sorted(maps.Keys(w.Room)) {
		left := w.Room[node] - w.Loads[node]
		if left < 0 {
			continue
		}
		for _, other := range others {
			if left -= other.Loads[node]; left < 0 {
				return &Obstacle{"memory on node " + node, other}
			}
		}
	}
	return nil
}

// clash names what the wish needs and the other has, or returns "".
func (w Wish) clash(other Claim) string {
	direct := cmp.Or(w.Changes.meets(other.Changes), w.Reads.meets(other.Changes), w.Uses.meets(other.Changes),
		w.Changes.meets(other.Uses))
	if direct != "" || w.IsZero() {
		return direct
	}
	if name := w.Takes.meets(other.Takes); name != "" {
		return "the name, VMID or address of " + name
	}
	if name := cmp.Or(w.Downs.among(other.LivesOn), w.Last); name != "" {
		return name + ", which goes last"
	}
	if name := cmp.Or(other.Downs.among(w.LivesOn), other.Last); name != "" {
		return "the restart of " + name
	}
	return ""
}

func (n Names) meets(other Names) string { return n.among(slices.Sorted(maps.Keys(other))) }

func (n Names) among(keys []string) string {
	for _, key := range keys {
		if name, found := n[key]; found {
			return cmp.Or(name, key)
		}
	}
	return ""
}

// Covers reports whether a run that holds c has had all that the wish needs.
func (c Claim) Covers(w Wish) bool {
	for node := range w.Room {
		if c.Loads[node] < w.Loads[node] {
			return false
		}
	}
	looked := c.Uses.with(c.Changes)
	return c.Changes.includes(w.Changes) && looked.includes(w.Uses) && c.Takes.includes(w.Takes) &&
		c.Downs.includes(w.Downs) && (w.Last == "" || c.Last != "") && c.Places >= w.LeastPlaces
}

// Keeps reports whether no other run may change an address while c is held.
func (c Claim) Keeps(address string) bool { return c.Changes.Has(address) || c.Uses.Has(address) }

// With returns a claim to all that either has. Its places are those of the later one.
func (c Claim) With(later Claim) Claim {
	later.Changes = c.Changes.with(later.Changes)
	later.Uses = c.Uses.with(later.Uses)
	later.Takes = c.Takes.with(later.Takes)
	later.Downs = c.Downs.with(later.Downs)
	later.Loads = c.Loads.with(later.Loads)
	later.Last = cmp.Or(later.Last, c.Last)
	return later
}

// OnlyUsing returns the claim with an address among those that it uses, and no longer among those that it changes.
func (c Claim) OnlyUsing(address string) Claim {
	c.Uses = c.Uses.with(Names{address: c.Changes[address]})
	c.Changes = maps.Clone(c.Changes)
	delete(c.Changes, address)
	return c
}

// Has reports whether a key is among the names.
func (n Names) Has(key string) bool {
	_, found := n[key]
	return found
}

func (n Names) includes(other Names) bool {
	for key := range other {
		if !n.Has(key) {
			return false
		}
	}
	return true
}

func (n Names) with(other Names) Names {
	both := Names{}
	maps.Copy(both, n)
	maps.Copy(both, other)
	return both
}

func (m Memory) with(other Memory) Memory {
	most := Memory{}
	maps.Copy(most, m)
	for node, bytes := range other {
		most[node] = max(most[node], bytes)
	}
	return most
}
