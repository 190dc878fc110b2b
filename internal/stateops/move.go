package stateops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/logbook"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
)

// Move gives objects in the state another address, all at once. from and to are
// each a VM's name or an address. A move that was already made changes nothing.
func Move(ctx context.Context, req request.Request, from, to string, progress func(string)) *Result {
	return perform(ctx, req, progress, func(c command) error {
		return withLedger(ctx, c.LedgerOptions(c.Location), func(l *ledger.Ledger) error {
			stored := l.State()
			targets, err := c.Targets(stored, nil)
			if err != nil {
				return err
			}
			m, err := c.readMove(targets, stored, from, to)
			if err != nil {
				return err
			}
			var along []move
			if isName(from) && isName(to) {
				along = c.along(m, stored)
			}
			return c.move(ctx, l, targets, m, along)
		})
	})
}

func (c command) readMove(targets *fleet.Targets, stored *state.State, from, to string) (move, error) {
	source, sourceErr := target(targets, from)
	destination, destinationErr := target(targets, to)
	m := move{source, destination}
	if err := errors.Join(sourceErr, destinationErr); err != nil {
		return m, err
	}
	// A name that was not found stands for module.vm, which most configurations lack.
	nowhere := func(text string, t addr.Target) bool {
		return targets.Auto() && isName(text) && t.IsModule() && c.Config.Root.Calls[t.Module[0].Name] == nil
	}
	switch {
	case nowhere(from, source) && !holds(stored, source):
		return m, nil // There is nothing to move, whatever the other side is.
	case nowhere(to, destination) && targets.Keyed(source.Instance()) == "":
		return m, fault.New(fault.Request, "No such guest",
			"The configuration has no guest, or several, named %q.%s", to, fault.Hint(to, targets.Placed())).
			Then("Rename it in the configuration first, or give its new address.")
	case isName(from) && isName(to):
		m = m.withModule(stored)
	}
	return m, m.check()
}

func isName(text string) bool {
	return strings.TrimSpace(text) != "" && !strings.ContainsAny(text, `.[]"`)
}

func holds(s *state.State, t addr.Target) bool {
	return slices.ContainsFunc(s.Objects(), func(o *state.Object) bool { return t.Contains(o.Addr) })
}

// target reads a VM's name or an address.
func target(targets *fleet.Targets, text string) (addr.Target, error) {
	text = strings.TrimSpace(text)
	if isName(text) {
		return targets.Of(strings.ToLower(text)), nil
	}
	t, err := addr.ParseTarget(text)
	if err != nil {
		return t, fault.New(fault.Request, "Invalid address", "%w.", err).
			Then("Give a VM's name, or an address in single quotes so that the shell keeps its double ones.")
	}
	return t, nil
}

// move is from one module instance, resource or resource instance to another.
type move struct{ from, to addr.Target }

func (m move) check() error {
	const next = "Give two names, two modules, or two resources of one type."
	switch {
	case m.from.String() == m.to.String():
		return fault.New(fault.Request, "Invalid move", "Both sides name %s.", m.from).
			Then("Give the old name first, and then the new one.")
	case m.from.Resource.Mode != m.to.Resource.Mode || m.from.Resource.Type != m.to.Resource.Type:
		return fault.New(fault.Request, "Invalid move", "%s and %s are not of the same kind.", m.from, m.to).Then(next)
	}
	return nil
}

// withModule widens the move of a guest that has a module to itself, so that the rest of that module follows.
func (m move) withModule(stored *state.State) move {
	whole := move{addr.Target{Module: m.from.Module}, addr.Target{Module: m.to.Module}}
	alike := m.from.Resource == m.to.Resource && m.from.Key == m.to.Key
	if !alike || len(m.from.Module) == 0 || len(m.to.Module) == 0 {
		return m
	}
	shared := slices.ContainsFunc(stored.Objects(), func(o *state.Object) bool {
		return proxmox.IsAnyGuest(o.Addr.Resource) && whole.from.Contains(o.Addr) && !m.from.Contains(o.Addr)
	})
	if shared {
		return m
	}
	return whole
}

// apply returns where an instance goes, if it is among those that move.
func (m move) apply(i addr.Instance) (addr.Instance, bool) {
	depth := len(m.from.Module)
	if len(i.Module) < depth || !slices.Equal(i.Module[:depth], m.from.Module) {
		return i, false
	}
	if m.from.IsModule() {
		i.Module = slices.Concat(m.to.Module, i.Module[depth:])
		return i, true
	}
	moved := m.to.Instance()
	whole := m.from.Key.IsZero() && m.to.Key.IsZero()
	if whole {
		moved.Key = i.Key
	}
	return moved, len(i.Module) == depth && i.Resource == m.from.Resource && (whole || i.Key == m.from.Key)
}

func (m move) reversed() move { return move{m.to, m.from} }

// edits also returns the addresses that are taken where the objects would go.
func (m move) edits(stored *state.State) (removals, puts []state.Edit, inTheWay []string) {
	for _, o := range stored.Objects() {
		if to, moves := m.apply(o.Addr); moves {
			removals = append(removals, state.Edit{Addr: o.Addr, Deposed: o.Deposed})
			puts = append(puts, state.Edit{Addr: to, Deposed: o.Deposed, Object: o})
		} else if _, there := m.reversed().apply(o.Addr); there && o.Addr.Resource.Mode == addr.Managed {
			inTheWay = append(inTheWay, o.Addr.String())
		}
	}
	return removals, puts, inTheWay
}

func (c command) move(ctx context.Context, l *ledger.Ledger, targets *fleet.Targets, m move, along []move) error {
	stored := l.State()
	open := proxmox.Operations(l.Journal(), stored)
	for _, each := range append([]move{m}, along...) {
		if err := each.refuseUnsettled(open, stored); err != nil {
			return err
		}
	}
	removals, puts, inTheWay := m.edits(stored)
	switch {
	case len(puts) == 0 && (len(inTheWay) > 0 || m.check() != nil && holds(stored, m.to)):
		c.Msg = "Nothing to move: " +
			"the state has nothing at " + m.from.String() + ", and already has " + m.to.String() + "."
		if m.check() != nil { // The name that was not found stands for an address of no meaning here.
			c.Msg = "Nothing to move: the state already has " + m.to.String() + "."
		}
		return m.readdress(ctx, l.Journal(), open)
	case len(puts) == 0:
		return notInState(targets, m.from, stored)
	case len(inTheWay) > 0:
		return fault.New(fault.Guard, "The new address is taken", "The state already holds %s.", report.Few(inTheWay)).
			Then("Nothing was changed. Choose another name, or first forget or move what is there.")
	}
	for _, companion := range along {
		leaving, arriving, _ := companion.edits(stored)
		removals, puts = append(removals, leaving...), append(puts, arriving...)
	}
	entry := logbook.Entry{Command: "state mv"}
	for i, put := range puts {
		c.detail("%s -> %s", removals[i].Addr, put.Addr)
		if put.Addr.Resource.Mode == addr.Managed {
			entry.Changes = append(entry.Changes, movedChange(targets.VM(put.Addr), removals[i].Addr, put.Addr))
		}
	}
	c.warnUndeclared(puts)
	return c.change("Moved", "move", counted(len(puts), "object")+".", c.logged(ctx, l, entry, func() error {
		return m.record(ctx, l, slices.Concat(removals, puts))
	}))
}

// refuseUnsettled keeps an unsettled change from being parted from its object.
func (m move) refuseUnsettled(open []proxmox.Pending, stored *state.State) error {
	for _, op := range open {
		i, err := addr.ParseInstance(op.Where())
		_, leaves := m.apply(i)
		_, arrives := m.reversed().apply(i)
		// Moving a twin away is how the guest of an unsettled create gets its address back.
		supplanted := op.Holder == nil && op.VMID != 0 && stored.Get(i) != nil
		if err == nil && !op.FollowsItsGuest() && (leaves && !supplanted || arrives) {
			return fault.New(fault.Guard, "A change is unsettled",
				"The %s of %s by %s never finished.", op.Kind, op.Where(), op.Who).
				Then("Nothing was changed. Run for it once under that name, and then move it.")
		}
	}
	return nil
}

func (c command) warnUndeclared(puts []state.Edit) {
	for _, put := range puts {
		if declared, _ := c.Static.Instance(put.Addr); declared == nil && put.Addr.Resource.Mode == addr.Managed {
			c.Warn(fault.New(fault.Configuration, "The new address is not declared",
				"The configuration and its variables have no %s.", put.Addr).
				Then("Rename the entry too, before the next run."))
		}
	}
}

func (m move) record(ctx context.Context, l *ledger.Ledger, edits []state.Edit) error {
	if err := l.Ready(ctx); err != nil {
		return err
	}
	if err := l.Record(ctx, edits...); err != nil {
		return err
	}
	return m.readdress(ctx, l.Journal(), proxmox.Operations(l.Journal(), l.State()))
}

// readdress files the restarts and rebuilds of the moved guests under their new addresses, which frees the
// old ones. Each finds its guest wherever it is filed, so a crash before or during this loses nothing.
func (m move) readdress(ctx context.Context, j *journal.Journal, open []proxmox.Pending) error {
	for _, op := range open {
		i, err := addr.ParseInstance(op.Address)
		if to, moves := m.apply(i); err != nil || !moves || !op.FollowsItsGuest() || op.Where() != to.String() {
			continue
		}
		copied := func(other proxmox.Pending) bool {
			return other.Kind == op.Kind && other.Holder == op.Holder && other.Address == op.Where()
		}
		if !slices.ContainsFunc(open, copied) {
			if _, err := j.Write(ctx, op.At(op.Where())); err != nil {
				return err
			}
		}
		if err := j.Close(ctx, op.Operation); err != nil {
			return err
		}
	}
	return nil
}

func notInState(targets *fleet.Targets, t addr.Target, stored *state.State) error {
	var vms, addresses []string
	for _, o := range stored.Objects() {
		if vm := targets.VM(o.Addr); vm != "" {
			vms = append(vms, vm)
		}
		addresses = append(addresses, o.Addr.String(), o.Addr.Module.String())
	}
	f := fault.New(fault.Request, "Not in the state", "The state has nothing at %s.", t)
	// The addresses of any two VMs are alike, so only their names tell a slip.
	if vm := targets.VM(t.Instance()); vm != "" && !slices.Contains(vms, vm) {
		if targets.Auto() && len(targets.Placed()) > 0 && t.String() == targets.Of(vm).String() {
			f.Detail = fmt.Sprintf("The state has no guest, or several, named %q.", vm)
		}
		f.Detail += fault.Hint(vm, vms)
	} else if nearest := fault.Nearest(t.String(), addresses); nearest != "" {
		f.Detail += " Did you mean " + nearest + "?"
	}
	return f.Then("fleet-vms list shows what it has.")
}
