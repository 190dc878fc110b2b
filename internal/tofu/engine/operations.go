package engine

import (
	"cmp"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// operation is one part of a change: its destroy, the check before that, its turn, its confirmation, or all the rest.
type operation struct {
	item     *item
	destroys bool
	vets     bool
	admits   bool // it is the turn of a paced change
	confirms bool
	apart    bool           // it goes before some of its bystanders
	group    []*plan.Change // on the turn of the first of a group: all of that
	spares   *operation     // on a confirmation: the destroy that is called off if it fails
	after    []*operation
	behind   []*operation // it waits for these too, but runs however they end
	late     bool         // it goes last, or follows something that does

	done chan struct{}
	err  error
}

// changeOperations is the operations of one change. Any may be nil.
type changeOperations struct {
	item                *item
	directive           Directive
	write, destroy, vet *operation
	turn, confirm       *operation
	held                bool // its destroy waits for the vet of something that it needs
}

func (op *operation) follow(other *operation) {
	if op != nil && other != nil {
		op.after = append(op.after, other)
	}
}

func (op *operation) waitFor(other *operation) {
	if op != nil && other != nil {
		op.behind = append(op.behind, other)
	}
}

// operations orders the plan, so that each operation comes after those that it must follow.
func (w *Work) operations(directives []Directive) ([]*operation, error) {
	order, cycle := w.order(directives, true)
	if cycle != nil {
		order, cycle = w.order(directives, false)
	}
	if cycle != nil {
		return nil, cycleFault(cycle)
	}
	return order, nil
}

// order returns the operations, or else some that form a cycle. hold has what depends on a replace wait for its vet.
func (w *Work) order(directives []Directive, hold bool) (order, cycle []*operation) {
	var all []*operation
	var changes []*changeOperations
	of := map[*plan.Change]*changeOperations{}
	for _, d := range directives {
		c := d.Change
		h := &changeOperations{item: w.items[c.Key()], directive: d}
		add := func(destroys bool) *operation {
			all = append(all, &operation{item: h.item, destroys: destroys, late: d.Last, done: make(chan struct{})})
			return all[len(all)-1]
		}
		if c.Action != plan.Delete {
			h.write = add(false)
		}
		if c.Destroys() {
			h.destroy = add(true)
		}
		if d.Vet {
			h.vet = add(false)
			h.vet.vets = true
			h.destroy.follow(h.vet)
		}
		if d.Paced {
			h.turn = add(false)
			h.turn.admits = true
			h.turn.follow(h.vet)
			h.write.follow(h.turn)
		}
		if d.Confirm {
			h.confirm = add(false)
			h.confirm.confirms = true
			h.confirm.follow(h.write)
		}
		if h.item.CreateFirst { // This goes first, so that a failure ends the change without any other wait.
			h.destroy.follow(h.confirm)
		}
		if h.item.CreateFirst && h.confirm != nil {
			h.confirm.spares = h.destroy
		}
		h.destroy.follow(h.turn)
		h.orderAround(h.write)
		of[c] = h
		changes = append(changes, h)
	}
	r := w.newRoll(changes, of)
	for _, h := range changes {
		if old := h.item.supersedes; old != nil && of[old.Change] != nil {
			h.write.follow(of[old.Change].write)
		}
		if r.has(h) {
			r.followNeeds(h)
			continue
		}
		own := cmp.Or(h.write, h.destroy)
		for _, needed := range h.item.Needs {
			if other := of[needed]; other != nil {
				own.follow(other.write)
			}
		}
		for _, bystander := range h.item.bystanders {
			// A value is evaluated once, so whatever pulls it must come after its change.
			if other := of[bystander]; other != nil {
				own.waitFor(other.write)
				h.vet.waitFor(other.write)
			}
		}
	}
	for _, d := range directives {
		for _, earlier := range d.After {
			if other := of[earlier]; other != nil {
				of[d.Change].vet.follow(other.write)
			}
		}
	}
	if hold {
		holdDependents(changes, r)
	}
	orderDestroys(changes, r)
	if order, cycle = sorted(all); cycle != nil || len(r.paced) == 0 {
		return order, cycle
	}
	r.holdDeposed(changes)
	r.holdCompanions(changes)
	r.keepForLast(changes)
	r.awaitSupplies()
	order, _ = sorted(all)
	r.takeTurns(order)
	return sorted(all)
}

// checkOrder refuses a plan whose changes can't be put in any order.
func (w *Work) checkOrder() error {
	all := make([]Directive, len(w.Plan.Changes))
	for i, c := range w.Plan.Changes {
		all[i].Change = c
	}
	_, err := w.operations(all)
	return err
}

// deleteLate has what leaves the configuration inherit create_before_destroy
// from a replaced object that used it. OpenTofu may not have stored that yet.
func (w *Work) deleteLate() {
	used := map[string]bool{}
	for _, it := range w.items {
		if it.Action == plan.Replace && it.CreateFirst && it.stored != nil {
			for _, block := range it.stored.Dependencies {
				used[block] = true
			}
		}
	}
	for _, it := range w.items {
		it.CreateFirst = it.CreateFirst || (it.Action == plan.Delete && used[it.Addr.Block()])
	}
}

// orderAround puts h's destroy before a write, or after it for create_before_destroy.
func (h *changeOperations) orderAround(write *operation) {
	if h.item.CreateFirst {
		h.destroy.follow(write)
	} else {
		write.follow(h.destroy)
	}
}

// orderDestroys orders the destroys in the reverse of the order in which their objects were created.
func orderDestroys(changes []*changeOperations, r *roll) {
	byBlock, destroyed := map[string][]*changeOperations{}, map[string][]*changeOperations{}
	for _, h := range changes {
		block := h.item.Addr.Block()
		if h.changesObject() {
			byBlock[block] = append(byBlock[block], h)
			if h.destroy != nil {
				destroyed[block] = append(destroyed[block], h)
			}
		}
	}
	for _, user := range changes {
		if len(destroyed) == 0 || !user.changesObject() {
			continue
		}
		candidates := destroyed
		if user.destroy != nil {
			candidates = byBlock
		}
		for _, block := range user.item.dependencies() {
			for _, used := range candidates[block] {
				apart := inDifferentInstances(user.item.Addr.Module, used.item.Addr.Module)
				if used == user || apart || r.areStrangers(user, used) {
					continue
				}
				if !r.outlasts(used, user) {
					used.orderAround(user.write)
				}
				if user.item.stored != nil && slices.Contains(user.item.stored.Dependencies, block) {
					user.leave(used, r)
				}
			}
		}
	}
}

// leave puts h's destroy before the changes of something that its object depends on, unless a vet needs those first.
func (h *changeOperations) leave(used *changeOperations, r *roll) {
	forVet := h.vet != nil || h.held && !h.item.needsBlockOf(used.item)
	goesFirst := used.write != nil && (forVet || r.comesBefore(used, h))
	if !goesFirst || used.item.CreateFirst {
		used.destroy.follow(h.destroy)
	}
	if !goesFirst {
		h.orderAround(used.write)
	}
}

func (h *changeOperations) changesObject() bool {
	return h.item.Action != plan.Keep && h.item.Action != plan.Read
}

// inDifferentInstances reports whether two module paths lead into different instances of one call.
func inDifferentInstances(a, b addr.Module) bool {
	for n := 0; n < min(len(a), len(b)) && a[n].Name == b[n].Name; n++ {
		if a[n].Key != b[n].Key {
			return true
		}
	}
	return false
}

// sorted returns the operations with each after all that it follows, or else a cycle.
func sorted(all []*operation) (order, cycle []*operation) {
	finished := map[*operation]bool{}
	var visit func(op *operation, path []*operation) (cycle []*operation)
	visit = func(op *operation, path []*operation) []*operation {
		if done, seen := finished[op]; done {
			return nil
		} else if seen {
			return path[slices.Index(path, op):]
		}
		finished[op] = false
		for _, earlier := range slices.Concat(op.after, op.behind) {
			if cycle := visit(earlier, append(path, op)); cycle != nil {
				return cycle
			}
			op.late = op.late || earlier.late
		}
		finished[op] = true
		order = append(order, op)
		return nil
	}
	for _, op := range all {
		if cycle := visit(op, nil); cycle != nil {
			return nil, cycle
		}
	}
	return order, nil
}

func cycleFault(cycle []*operation) error {
	var names []string
	for _, op := range cycle {
		names = append(names, op.item.Key())
		if op.destroys {
			names[len(names)-1] += " (its destroy)"
		}
	}
	return fault.New(fault.Configuration, "Changes cannot be ordered",
		"Each of these must wait for the next: %s.", strings.Join(names, ", ")).
		Then("Apply these changes in two runs.")
}
