package stateops

import (
	"context"
	"errors"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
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
		source, sourceErr := c.target(from)
		destination, destinationErr := c.target(to)
		if err := errors.Join(sourceErr, destinationErr); err != nil {
			return err
		}
		m := move{source, destination}
		if err := m.check(); err != nil {
			return err
		}
		return withLedger(ctx, c.LedgerOptions(c.Location), func(l *ledger.Ledger) error { return c.move(ctx, l, m) })
	})
}

// target reads an address or, if the text is none, a VM's name.
func (c command) target(text string) (addr.Target, error) {
	text = strings.TrimSpace(text)
	t, err := addr.ParseTarget(text)
	if err == nil {
		return t, nil
	}
	if text == "" || strings.ContainsAny(text, `.[]"`) {
		return t, fault.New(fault.Request, "Invalid address", "%w.", err).
			Then("Give a VM's name, or an address in single quotes so that the shell keeps its double ones.")
	}
	targets, err := fleet.NewTargets(c.Request.Target, nil)
	if err != nil {
		return t, err
	}
	return targets.Of(strings.ToLower(text)), nil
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

func (c command) move(ctx context.Context, l *ledger.Ledger, m move) error {
	stored := l.State()
	open := proxmox.Operations(l.Journal(), stored)
	if err := m.refuseUnsettled(open, stored); err != nil {
		return err
	}
	var removals, puts []state.Edit
	var inTheWay []string
	for _, o := range stored.Objects() {
		if to, moves := m.apply(o.Addr); moves {
			removals = append(removals, state.Edit{Addr: o.Addr, Deposed: o.Deposed})
			puts = append(puts, state.Edit{Addr: to, Deposed: o.Deposed, Object: o})
		} else if _, there := m.reversed().apply(o.Addr); there && o.Addr.Resource.Mode == addr.Managed {
			inTheWay = append(inTheWay, o.Addr.String())
		}
	}
	switch {
	case len(puts) == 0 && len(inTheWay) > 0:
		c.Msg = "Nothing to move: " +
			"the state has nothing at " + m.from.String() + ", and already has " + m.to.String() + "."
		return m.readdress(ctx, l.Journal(), open)
	case len(puts) == 0:
		return c.notInState(m.from, stored)
	case len(inTheWay) > 0:
		return fault.New(fault.Guard, "The new address is taken", "The state already holds %s.", report.Few(inTheWay)).
			Then("Nothing was changed. Choose another name, or first forget or move what is there.")
	}
	for i, put := range puts {
		c.detail("%s -> %s", removals[i].Addr, put.Addr)
	}
	c.warnUndeclared(puts)
	return c.change("Moved", "move", counted(len(puts), "object")+".", func() error {
		return m.record(ctx, l, slices.Concat(removals, puts))
	})
}

// refuseUnsettled keeps an unsettled change from being parted from its object.
func (m move) refuseUnsettled(open []proxmox.Pending, stored *state.State) error {
	for _, op := range open {
		i, err := addr.ParseInstance(op.Where())
		_, leaves := m.apply(i)
		_, arrives := m.reversed().apply(i)
		// Moving a twin away is how the guest of an unsettled create gets its address back.
		supplanted := op.Holder == nil && op.VMID != 0 && stored.Get(i) != nil
		if err == nil && op.Kind != journal.Restart && (leaves && !supplanted || arrives) {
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

// readdress files the restarts of the moved guests under their new addresses, which frees the old ones. A
// restart finds its guest wherever it is filed, so a crash before or during this loses nothing.
func (m move) readdress(ctx context.Context, j *journal.Journal, open []proxmox.Pending) error {
	for _, op := range open {
		i, err := addr.ParseInstance(op.Address)
		if to, moves := m.apply(i); err != nil || !moves || op.Kind != journal.Restart || op.Where() != to.String() {
			continue
		}
		copied := func(other proxmox.Pending) bool { return other.Holder == op.Holder && other.Address == op.Where() }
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

func (c command) notInState(t addr.Target, stored *state.State) error {
	targets, err := fleet.NewTargets(c.Request.Target, nil)
	if err != nil {
		return err
	}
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
		f.Detail += fault.Hint(vm, vms)
	} else if nearest := fault.Nearest(t.String(), addresses); nearest != "" {
		f.Detail += " Did you mean " + nearest + "?"
	}
	return f.Then("fleet-vms list shows what it has.")
}
