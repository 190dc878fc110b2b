package engine

import (
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plan"
)

// move gives the objects of base the addresses that moved blocks, or a count added or removed, call for.
func (w *Work) move() {
	c := w.engine.Program.Config
	destinations := map[*state.Object]addr.Instance{}
	var movers []*state.Object
	for _, o := range w.base.Objects() {
		if to := destination(c, o.Addr); o.Addr.Resource.Mode == addr.Managed && !to.Equal(o.Addr) {
			movers, destinations[o] = append(movers, o), to
		}
	}
	if len(movers) > 0 {
		w.base = w.base.Clone()
	}
	// An address may be free only once its holder has moved on.
	for count := -1; count != len(movers); {
		count = len(movers)
		movers = slices.DeleteFunc(movers, func(o *state.Object) bool {
			to := destinations[o]
			if w.base.At(to, o.Deposed) != nil {
				return false
			}
			w.base.Apply(state.Edit{Addr: o.Addr, Deposed: o.Deposed}, state.Edit{Addr: to, Deposed: o.Deposed, Object: o})
			w.moved[to.String()] = o.Addr
			return true
		})
	}
	for _, o := range movers {
		w.warning(fault.New(fault.State, "Object cannot be moved", "%s can't move to %s, where the state has another object.", o.Addr, destinations[o]).
			Then("Forget or destroy one of the two."))
	}
}

// destination follows the moved blocks from a, each at most once.
func destination(c *config.Config, a addr.Instance) addr.Instance {
	used := map[*config.Move]bool{}
	for again := true; again; {
		again = false
		for _, m := range c.Modules {
			for n := range m.Moves {
				if to, ok := moveOnce(m.Path, m.Moves[n], a); ok && !used[&m.Moves[n]] {
					a, again, used[&m.Moves[n]] = to, true, true
				}
			}
		}
	}
	return impliedMove(c, a)
}

// moveOnce applies one block, written in the module at path. With no key at
// the end of either side, it moves all instances and each keeps its key.
func moveOnce(path addr.Module, m config.Move, a addr.Instance) (addr.Instance, bool) {
	if !(addr.Target{Module: path}).ContainsModule(a.Module) {
		return a, false
	}
	outer, inner := a.Module[:len(path)], a.Module[len(path):]
	if !m.From.IsModule() {
		all := m.From.Key.IsZero() && m.To.Key.IsZero()
		to := addr.Instance{Module: slices.Concat(outer, m.To.Module), Resource: m.To.Resource, Key: m.To.Key}
		if all {
			to.Key = a.Key
		}
		return to, slices.Equal(inner, m.From.Module) && a.Resource == m.From.Resource && (all || a.Key == m.From.Key)
	}
	from, to := slices.Clone(m.From.Module), slices.Clone(m.To.Module)
	if len(inner) < len(from) {
		return a, false
	}
	if last, toLast := &from[len(from)-1], &to[len(to)-1]; last.Key.IsZero() && toLast.Key.IsZero() {
		last.Key = inner[len(from)-1].Key
		toLast.Key = last.Key
	}
	a.Module = slices.Concat(outer, to, inner[len(from):])
	return a, slices.Equal(inner[:len(from)], from)
}

// impliedMove takes the only instance of a block to be its instance 0, and the reverse.
func impliedMove(c *config.Config, a addr.Instance) addr.Instance {
	fit := func(key addr.Key, r config.Repeat) addr.Key {
		switch {
		case r.Count != nil && key.IsZero():
			return addr.IntKey(0)
		case r.Count == nil && r.ForEach == nil && key == addr.IntKey(0):
			return addr.Key{}
		}
		return key
	}
	r := c.Resource(a)
	if r == nil {
		return a
	}
	a.Key, a.Module = fit(a.Key, r.Repeat), slices.Clone(a.Module)
	for n, call := len(a.Module)-1, r.Module.Call; call != nil; n, call = n-1, call.Module.Call {
		a.Module[n].Key = fit(a.Module[n].Key, call.Repeat)
	}
	return a
}

// checkMoves refuses a move from an address that the configuration still has.
func (w *Work) checkMoves(after *eval.Scope) error {
	var faults fault.List
	for _, m := range w.engine.Program.Config.Modules {
		for _, move := range m.Moves {
			found, _ := after.Find(addr.Target{Module: slices.Concat(m.Path, move.From.Module), Resource: move.From.Resource, Key: move.From.Key})
			if slices.ContainsFunc(found, func(i *eval.Instance) bool {
				_, moves := moveOnce(m.Path, move, i.Addr)
				return moves
			}) {
				faults.Add(move.StillDeclared())
			}
		}
	}
	return faults.Err()
}

// addMoves puts every move into the plan if a target is among them, and else
// none. OpenTofu can't finish a move of which only a part was stored.
func (w *Work) addMoves() {
	wanted := false
	for _, it := range w.items {
		if from, ok := w.moved[it.Addr.String()]; ok {
			it.MovedFrom, wanted = &from, true
		}
	}
	if !wanted {
		return
	}
	for _, o := range w.base.Objects() {
		from, ok := w.moved[o.Addr.String()]
		null := cty.NullVal(cty.DynamicPseudoType)
		c := &plan.Change{
			Addr: o.Addr, Deposed: o.Deposed, Action: plan.Keep, MovedFrom: &from, Provider: o.Provider, StoredProvider: o.Provider,
			Stored: null, Before: null, After: null, Config: null,
		}
		// A change of type needs the provider, so it waits until the object is planned.
		if ok && w.items[c.Key()] == nil && from.Resource.Type == o.Addr.Resource.Type {
			w.items[c.Key()] = &item{Change: c, stored: o}
		}
	}
}
