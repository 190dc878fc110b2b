package engine

import (
	"context"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plan"
)

// A roll is the paced changes of a plan, which go one after another, and their companions: the changes that need them.
//
// OpenTofu orders whole blocks. It would destroy the companions of all before it touches the first, and make none
// again until the last is done. Here a change of the roll is ordered by the instances that it really uses.

// roll is what the order knows of that. Its maps have an entry for each change that was asked about.
type roll struct {
	work  *Work
	of    map[*plan.Change]*changeOperations
	paced []*changeOperations
	// heldBlocks are the blocks that a paced replace's old object depends on.
	heldBlocks map[string]bool
	leaders    map[*changeOperations][]*changeOperations
	closures   map[*changeOperations]closure
}

// closure is all that a change uses, however indirectly.
type closure struct {
	changes map[*changeOperations]bool
	blocks  map[string]bool
}

func (w *Work) newRoll(changes []*changeOperations, of map[*plan.Change]*changeOperations) *roll {
	r := &roll{
		work: w, of: of, heldBlocks: map[string]bool{},
		leaders: map[*changeOperations][]*changeOperations{}, closures: map[*changeOperations]closure{},
	}
	for _, h := range changes {
		if h.turn == nil {
			continue
		}
		r.paced = append(r.paced, h)
		if h.destroy != nil && h.item.stored != nil {
			for _, block := range h.item.stored.Dependencies {
				r.heldBlocks[block] = true
			}
		}
	}
	return r
}

// uses returns those of a change's needs that it is written to depend on. A reference names a whole block,
// and so Needs may hold all of that.
func (r *roll) uses(h *changeOperations) (used []*changeOperations) {
	needs := h.item.Needs
	if len(r.paced) > 1 {
		needs = r.work.exactNeeds(h.item)
	}
	for _, c := range needs {
		if other := r.of[c]; other != nil {
			used = append(used, other)
		}
	}
	return used
}

// exactNeeds returns all of an item's needs where it can't be told which of them count.
func (w *Work) exactNeeds(it *item) []*plan.Change {
	if it.traced || len(it.Needs) == 0 {
		return it.exactNeeds
	}
	it.traced, it.exactNeeds = true, it.Needs
	if w.tracer == nil {
		w.tracer = w.survey(w.expected).Tracer()
	}
	i, _ := w.tracer.Root.Instance(it.Addr)
	if i == nil || w.tracer.Use(i).Err != nil {
		return it.exactNeeds
	}
	needed := map[string]bool{}
	for _, other := range w.tracer.Use(i).Needed {
		if other.Addr.Resource.Mode == addr.Ephemeral { // It is in no plan, and what it needs is not in this list.
			return it.exactNeeds
		}
		needed[other.Addr.String()] = true
	}
	it.exactNeeds = slices.DeleteFunc(slices.Clone(it.Needs), func(c *plan.Change) bool { return !needed[c.Key()] })
	return it.exactNeeds
}

// leadersOf returns the paced changes that a change goes with: itself, the one that it is a part of, or those it needs.
func (r *roll) leadersOf(h *changeOperations) []*changeOperations {
	leaders, known := r.leaders[h]
	if known || len(r.paced) == 0 {
		return leaders
	}
	whole := r.of[h.directive.PartOf]
	switch {
	case h.write == nil:
	case h.turn != nil:
		leaders = []*changeOperations{h}
	case whole != nil && whole.turn != nil:
		leaders = []*changeOperations{whole}
	default:
		seen := map[*changeOperations]bool{}
		for _, used := range r.uses(h) {
			for _, leader := range r.leadersOf(used) {
				if !seen[leader] {
					seen[leader] = true
					leaders = append(leaders, leader)
				}
			}
		}
	}
	r.leaders[h] = leaders
	return leaders
}

// has reports whether a change is ordered by instance. With only one paced change, OpenTofu's order does no harm.
func (r *roll) has(h *changeOperations) bool { return len(r.paced) > 1 && len(r.leadersOf(h)) > 0 }

func (r *roll) closureOf(h *changeOperations) closure {
	c, known := r.closures[h]
	if known {
		return c
	}
	c = closure{changes: map[*changeOperations]bool{}, blocks: map[string]bool{}}
	for queue := r.uses(h); len(queue) > 0; queue = queue[1:] {
		if used := queue[0]; !c.changes[used] && !r.isOthersWhole(h, used) {
			c.changes[used] = true
			c.blocks[used.item.Addr.Block()] = true
			queue = append(queue, r.uses(used)...)
		}
	}
	r.closures[h] = c
	return c
}

// followNeeds orders a change of the roll after what it uses. Where it does not wait for the rest of the roll,
// it has to be evaluated apart from that.
func (r *roll) followNeeds(h *changeOperations) {
	uses := map[*changeOperations]bool{}
	for _, used := range r.uses(h) {
		uses[used] = true
	}
	for _, c := range slices.Concat(h.item.Needs, h.item.bystanders) {
		other := r.of[c]
		switch {
		case other == nil:
		case uses[other] && !r.isOthersWhole(h, other):
			h.write.follow(other.write)
		case uses[other] || !r.has(other) && other.destroy == nil:
			h.write.waitFor(other.write)
			h.vet.waitFor(other.write)
			h.write.apart = h.write.apart || uses[other] // If that fails, its old value must not pass for the new.
		default:
			h.write.apart = true
		}
	}
	if h.vet != nil {
		h.vet.apart = h.write.apart
	}
}

// isOthersWhole reports whether h is a part of one paced object, and other is another.
func (r *roll) isOthersWhole(h, other *changeOperations) bool {
	whole := r.of[h.directive.PartOf]
	return whole != nil && whole.turn != nil && other.turn != nil && other != whole
}

// areStrangers reports whether only their blocks tie two changes together.
func (r *roll) areStrangers(user, used *changeOperations) bool {
	rests := used.item.Change == user.directive.PartOf || slices.Contains(user.directive.RestsOn, used.item.Change)
	if !r.has(user) || used.write == nil || rests {
		return false
	}
	c := r.closureOf(user)
	return r.isOthersWhole(user, used) || !c.changes[used] && c.blocks[used.item.Addr.Block()]
}

// outlasts reports whether used is to be deleted, but can't be until the roll has destroyed all that depends on it.
// What the roll makes must then not wait for that.
func (r *roll) outlasts(used, user *changeOperations) bool {
	return r.has(user) && used.write == nil && !used.item.CreateFirst && r.heldBlocks[used.item.Addr.Block()]
}

// comesBefore reports whether used has to change before a destroy that waits for a turn.
func (r *roll) comesBefore(used, user *changeOperations) bool {
	if r.has(user) && !r.has(used) && used.destroy == nil { // Nothing goes that the old object could miss.
		return true
	}
	supplies := func(leader *changeOperations) bool {
		if leader.destroy == nil || leader.item.CreateFirst {
			return r.closureOf(leader).changes[used]
		}
		return leader.vet != nil && slices.Contains(leader.directive.After, used.item.Change)
	}
	return user.turn == nil && slices.ContainsFunc(r.leadersOf(user), supplies)
}

// scopeFor returns what an operation evaluates over. The apply's own scope would keep the first value that it sees of
// each object. So one that goes before its bystanders gets a new scope, which has those as they were planned.
func (a *applier) scopeFor(ctx context.Context, op *operation) *eval.Scope {
	if !op.apart {
		return a.root
	}
	return a.newRoot(func(i *eval.Instance) (cty.Value, error) {
		it := a.item(i.Addr)
		if it != nil && it != op.item && it.Action != plan.Keep && !a.isWritten(it) {
			return a.expected(i)
		}
		return a.applied(ctx, i)
	})
}

func (a *applier) noteWritten(it *item) {
	a.outcomeMu.Lock()
	defer a.outcomeMu.Unlock()
	a.wrote[it] = true
}

func (a *applier) isWritten(it *item) bool {
	a.outcomeMu.Lock()
	defer a.outcomeMu.Unlock()
	return a.wrote[it]
}
