package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	claims "fleet.vms/internal/claim"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// Records is what earlier runs have left beside the state, by address.
type Records struct {
	Open    map[string]bool // an operation is open there
	Unready map[string]bool // the guest has not answered since it was restarted
}

// Wish returns what a run must have to itself, to apply a review beside other runs.
func (g Goal) Wish(r *review.Review, e Evidence, records Records) claims.Wish {
	w := claims.Wish{Reads: claims.Names{}}
	w.Changes, w.Uses, w.Takes, w.Downs = claims.Names{}, claims.Names{}, claims.Names{}, claims.Names{}
	w.Loads, w.Room = claims.Memory{}, claims.Memory{}
	w.LivesOn = e.Policy.Homes()
	for _, f := range r.Failures {
		w.Reads[f.Addr.String()] = g.Targets.VM(f.Addr.Instance())
	}
	for _, it := range r.Items {
		if it.Addr.Resource.Mode != addr.Managed {
			continue
		}
		address := it.Addr.String()
		w.Reads[address] = it.Handle()
		if it.Changes() || it.Down || records.Open[address] {
			addChange(&w.Claim, it)
			addLoad(&w, it)
		}
	}
	for _, u := range g.Forgets(r) {
		w.Changes[u.Addr.String()] = u.VM
	}
	for _, o := range r.Outsiders {
		if o.Excused || o.OfPlay {
			w.Changes[o.Addr.String()] = o.Name()
		}
		if o.GoesLast {
			w.Last = o.Name()
		}
	}
	for _, m := range e.Roster {
		if m.Item != nil && m.Item.Changes() {
			addTakings(w.Takes, m)
		}
	}
	maps.DeleteFunc(w.Uses, func(address, _ string) bool { return w.Changes.Has(address) })
	w.MaxDown = max(e.Policy.MaxDown, 1)
	w.Places, w.LeastPlaces = places(r, w.Claim, records.Unready)
	return w
}

func addChange(c *claims.Claim, it *review.Item) {
	c.Changes[it.Addr.String()] = it.Handle()
	if it.MovedFrom != nil {
		c.Changes[it.MovedFrom.String()] = it.Handle()
	}
	addNeeds(c.Uses, it.Change, map[*plan.Change]bool{})
	if it.Restart == review.AfterUnlock {
		c.Last = it.Handle()
	}
	if it.Stops || it.NeedsPlace() || it.Down && it.Changes() {
		for _, name := range it.KnownAs() {
			c.Downs[name] = it.Handle()
		}
	}
}

func addLoad(w *claims.Wish, it *review.Item) {
	if it.Load.Bytes == 0 {
		return
	}
	w.Loads[it.Load.Node] += it.Load.Bytes
	if it.Placed {
		w.Room[it.Load.Node] = it.Load.Free
	}
}

// addNeeds adds all that a change needs, also by way of a data source.
func addNeeds(uses claims.Names, c *plan.Change, seen map[*plan.Change]bool) {
	for _, needed := range c.Needs {
		if seen[needed] || uses.Has(needed.Addr.String()) {
			continue
		}
		seen[needed] = true
		if needed.Addr.Resource.Mode == addr.Managed {
			uses[needed.Addr.String()] = ""
		}
		addNeeds(uses, needed, seen)
	}
}

// addTakings adds what a guest is to get, and what it still has: that is free only once the run has ended.
func addTakings(takes claims.Names, m *review.Member) {
	for _, held := range []*review.Claims{m.Wants, m.Has} {
		for _, c := range claimsIn(held) {
			key := fmt.Sprintf("%s %s %s %s %d", m.Server, c.kind, c.value, c.Bridge, c.VLAN)
			if c.kind == vmidClaim {
				key = review.VMIDOn(m.Server, held.VMID)
			}
			takes[key] = m.Name()
		}
		if held != nil && held.Name != "" {
			takes[m.Server+" name "+strings.ToLower(held.Name)] = m.Name()
		}
	}
}

// places returns how many guests the run could have down at once, and the fewest with which it gets anywhere.
// Those that earlier runs left down count, as they do in its throttle.
func places(r *review.Review, c claims.Claim, unready map[string]bool) (most, least int) {
	var ours, going, group int
	for _, it := range r.Items {
		if it.Down {
			ours++
		}
		if it.NeedsPlace() {
			going++
			group = max(group, 1, len(it.Together))
		}
	}
	down := ours + len(unready)
	for address := range unready {
		isDown := func(it *review.Item) bool { return it.Down && it.Addr.String() == address }
		if c.Changes.Has(address) && !slices.ContainsFunc(r.Items, isDown) {
			ours++
		}
	}
	for _, o := range r.Outsiders {
		if o.Down {
			down++
		}
	}
	if slices.ContainsFunc(r.Outsiders, func(o *review.Outsider) bool { return o.GoesLast }) {
		going++
		group = max(group, 1)
	}
	if going == 0 { // Other runs no longer see these guests in the records, and so must see them here.
		return ours, 0
	}
	return max(ours, min(c.MaxDown, down+going)), min(c.MaxDown, down+group)
}
