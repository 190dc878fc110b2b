package engine

import (
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plan"
)

// route is the addresses that an object takes on a move, from the stored one to the last.
type route []addr.Instance

func (r route) from() addr.Instance { return r[0] }
func (r route) to() addr.Instance   { return r[len(r)-1] }

// stops returns the resources and module instances that the route leads into. OpenTofu
// moves a whole resource or module only while the state has nothing at its new address,
// and else plans to destroy what is at the old one.
func (r route) stops() []string {
	var stops []string
	for n, a := range r[1:] {
		stops = append(stops, resourceOf(a))
		if !slices.Equal(a.Module, r[n].Module) && len(a.Module) > 0 {
			stops = append(stops, a.Module.String())
		}
	}
	return stops
}

func resourceOf(a addr.Instance) string { return a.Module.Join(a.Resource.String()) }

// move gives the objects of base the addresses that moved blocks, or a count added or removed, call for.
func (w *Work) move() {
	routes := map[*state.Object]route{}
	var movers []*state.Object
	for _, o := range w.base.Objects() {
		if r := routeOf(w.engine.Program.Config, o.Addr); !r.to().Equal(o.Addr) {
			movers = append(movers, o)
			routes[o] = r
		}
	}
	if len(movers) > 0 {
		w.base = w.base.Clone()
	}
	// An address may be free only once its holder has moved on.
	for count := -1; count != len(movers); {
		count = len(movers)
		movers = slices.DeleteFunc(movers, func(o *state.Object) bool {
			to := routes[o].to()
			if w.base.At(to, o.Deposed) != nil {
				return false
			}
			w.base.Apply(
				state.Edit{Addr: o.Addr, Deposed: o.Deposed},
				state.Edit{Addr: to, Deposed: o.Deposed, Object: o},
			)
			w.moved[to.String()] = routes[o]
			return true
		})
	}
	for _, o := range movers {
		if o.Addr.Resource.Mode == addr.Managed {
			w.warning(fault.New(fault.State, "Object cannot be moved",
				"%s can't move to %s, where the state has another object.", o.Addr, routes[o].to()).
				Then("Forget or destroy one of the two."))
		}
	}
}

// routeOf follows the moved blocks from a, each at most once. Of several
// that apply, the one that names a most closely goes first, as in OpenTofu.
func routeOf(c *config.Config, a addr.Instance) route {
	r := route{a}
	used := map[*config.Move]bool{}
	for {
		var best *config.Move
		var next addr.Instance
		closest := 0
		for _, m := range c.Modules {
			for n := range m.Moves {
				move := &m.Moves[n]
				to, applies := moveOnce(m.Path, *move, r.to())
				if applies && !used[move] && closeness(m.Path, move.From) > closest {
					best, next, closest = move, to, closeness(m.Path, move.From)
				}
			}
		}
		if best == nil {
			break
		}
		used[best] = true
		r = append(r, next)
	}
	if last := impliedMove(c, r.to()); !last.Equal(r.to()) {
		r = append(r, last)
	}
	return r
}

// closeness ranks the from of a moved block in the module at path: a longer address, or one with a key, is closer.
func closeness(path addr.Module, from addr.Target) int {
	steps, key := len(path)+len(from.Module)+1, from.Key
	if from.IsModule() {
		steps, key = steps-1, from.Module[len(from.Module)-1].Key
	}
	if key.IsZero() {
		return 2 * steps
	}
	return 2*steps + 1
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
			found, _ := after.Find(addr.Target{
				Module: slices.Concat(m.Path, move.From.Module), Resource: move.From.Resource, Key: move.From.Key,
			})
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

// addMoves puts every move into the plan if a planned object lies where one of them leads,
// and else none. OpenTofu can't finish a move once the state has something in its way.
func (w *Work) addMoves() error {
	if len(w.moved) == 0 || len(w.obstructed(slices.Collect(maps.Values(w.moved)))) == 0 {
		return nil
	}
	var leftOut []route
	var vacated, placed []state.Edit
	for _, o := range w.base.Objects() {
		r, moved := w.moved[o.Addr.String()]
		if !moved {
			continue
		}
		null := cty.NullVal(cty.DynamicPseudoType)
		c := &plan.Change{
			Addr: o.Addr, Deposed: o.Deposed, Action: plan.Keep, MovedFrom: new(r.from()),
			Provider: o.Provider, StoredProvider: o.Provider, Stored: null, Before: null, After: null, Config: null,
		}
		switch it := w.items[c.Key()]; {
		case o.Addr.Resource.Mode == addr.Data:
			// It is no change, but it would keep its old module in the state, in the way of a later move.
			vacated = append(vacated, state.Edit{Addr: r.from()})
			placed = append(placed, state.Edit{Addr: o.Addr, Object: o})
		case it != nil:
			it.MovedFrom = c.MovedFrom
		case r.from().Resource.Type == o.Addr.Resource.Type:
			w.items[c.Key()] = &item{Change: c, stored: o}
		default:
			leftOut = append(leftOut, r) // A change of type needs the provider, and so a plan of that object.
		}
	}
	w.dataEdits = slices.Concat(vacated, placed, w.dataEdits)
	var faults fault.List
	for _, r := range w.obstructed(leftOut) {
		faults.Add(fault.New(fault.Request, "Run leaves out a moved object",
			"%s moves to %s, which is of another type. After a run without it, tofu would plan to destroy it.",
			r.from(), r.to()).
			Then("Run once for its host too, or add %s to vms_extra_targets.", resourceOf(r.to())))
	}
	return faults.Err()
}

// obstructed returns those of the routes on which a planned object lies.
func (w *Work) obstructed(routes []route) []route {
	taken := map[string]bool{}
	for _, it := range w.items {
		taken[resourceOf(it.Addr)] = true
		taken[it.Addr.Module.String()] = true
	}
	return slices.DeleteFunc(routes, func(r route) bool {
		return !slices.ContainsFunc(r.stops(), func(stop string) bool { return taken[stop] })
	})
}
