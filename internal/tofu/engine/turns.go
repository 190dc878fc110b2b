package engine

import (
	"cmp"
	"slices"

	"fleet.vms/internal/tofu/plan"
)

// A paced change holds something scarce from its turn to its end. It must therefore never wait, in that time,
// for a change whose turn is still to come. The turns are put in an order in which none does. Changes that wait
// for each other have no such order, and form a group that the supervisor has to admit as one.

// Groups returns each set of paced changes of which none can end until all have begun.
func (w *Work) Groups(directives []Directive) (groups [][]*plan.Change) {
	if !slices.ContainsFunc(directives, func(d Directive) bool { return d.Paced }) {
		return nil
	}
	order, _ := w.operations(directives) // Apply tells of a cycle.
	for _, op := range order {
		if len(op.group) > 1 {
			groups = append(groups, op.group)
		}
	}
	return groups
}

// end returns the operation with which a paced change lets the next one begin.
func (h *changeOperations) end() *operation { return cmp.Or(h.confirm, h.write) }

// holdDeposed keeps an old object that an earlier run left behind until its successor is confirmed.
func (r *roll) holdDeposed(changes []*changeOperations) {
	for _, h := range changes {
		current := r.work.items[h.item.Addr.String()]
		if h.item.Deposed != "" && current != nil && r.of[current.Change] != nil {
			h.destroy.followIfPossible(r.of[current.Change].confirm)
		}
	}
}

// keepForLast deletes what outlasts the roll only once the last of its users is made anew, which may still name it.
func (r *roll) keepForLast(changes []*changeOperations) {
	for _, used := range changes {
		for _, user := range r.paced {
			if r.outlasts(used, user) && slices.Contains(used.destroy.after, user.destroy) {
				used.destroy.followIfPossible(user.write)
			}
		}
	}
}

// awaitSupplies has each turn wait for all that its change needs and can have by then. So none begins in vain.
func (r *roll) awaitSupplies() {
	for _, h := range r.paced {
		for _, used := range r.uses(h) {
			h.turn.followIfPossible(used.write)
		}
	}
}

// holdCompanions keeps what is replaced along with one paced change until that one's turn.
func (r *roll) holdCompanions(changes []*changeOperations) {
	for _, h := range changes {
		if leaders := r.leadersOf(h); len(leaders) == 1 && h.turn == nil {
			h.destroy.followIfPossible(leaders[0].turn)
		}
	}
}

// takeTurns orders the turns. order is all operations, as they are sorted without that.
func (r *roll) takeTurns(order []*operation) {
	position := map[*operation]int{}
	for i, op := range order {
		position[op] = i
	}
	var previous []*changeOperations
	late, held := false, map[*operation]bool{}
	for _, group := range r.groups() {
		slices.SortFunc(group, func(a, b *changeOperations) int { return position[a.turn] - position[b.turn] })
		first := group[0].turn
		for i, h := range group {
			first.group = append(first.group, h.item.Change)
			late = late || h.end().late
			r.holdShared(h, held)
			if i > 0 { // None begins unless all can.
				h.turn.follow(group[i-1].turn)
				first.followIfPossible(h.vet)
			}
		}
		first.late = late
		for _, h := range previous {
			first.waitFor(h.turn)
			if late { // What is late runs one at a time, so the group before must have ended.
				first.waitFor(h.end())
			}
		}
		previous = group
	}
}

// holdShared keeps what is replaced along with several paced changes until the first of these needs it gone.
func (r *roll) holdShared(h *changeOperations, held map[*operation]bool) {
	for op := range h.end().ancestors() {
		if op.destroys && !held[op] && len(r.leadersOf(r.of[op.item.Change])) > 1 {
			held[op] = true
			op.followIfPossible(h.turn)
		}
	}
}

// groups returns the paced changes in their order: each after those that its end waits for, and else as directed.
// The groups are the strongly connected components of that relation, as Tarjan's algorithm finds them.
func (r *roll) groups() (groups [][]*changeOperations) {
	paced := slices.Clone(r.paced)
	slices.SortStableFunc(paced, func(a, b *changeOperations) int { return a.rank() - b.rank() })
	var stack []*changeOperations
	depth, grouped := map[*changeOperations]int{}, map[*changeOperations]bool{}
	var visit func(h *changeOperations) (lowest int)
	visit = func(h *changeOperations) int {
		if at, seen := depth[h]; seen {
			return at
		}
		own := len(stack)
		lowest := own
		depth[h] = own
		stack = append(stack, h)
		earlier := h.end().ancestors()
		for _, other := range paced {
			if earlier[other.turn] && !grouped[other] {
				lowest = min(lowest, visit(other))
			}
		}
		if lowest == own {
			groups = append(groups, slices.Clone(stack[own:]))
			for _, member := range stack[own:] {
				grouped[member] = true
			}
			stack = stack[:own]
		}
		return lowest
	}
	for _, h := range paced {
		visit(h)
	}
	return groups
}

func (h *changeOperations) rank() int {
	switch {
	case h.end().late:
		return 2
	case h.directive.First:
		return 0
	}
	return 1
}

// ancestors returns all that op waits for, however indirectly.
func (op *operation) ancestors() map[*operation]bool {
	seen := map[*operation]bool{}
	for queue := []*operation{op}; len(queue) > 0; queue = queue[1:] {
		for _, earlier := range slices.Concat(queue[0].after, queue[0].behind) {
			if !seen[earlier] {
				seen[earlier] = true
				queue = append(queue, earlier)
			}
		}
	}
	return seen
}

// followIfPossible is follow, unless other has to wait for op.
func (op *operation) followIfPossible(other *operation) {
	if op != nil && other != nil && !other.ancestors()[op] {
		op.follow(other)
	}
}
