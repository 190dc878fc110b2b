package stateops

import (
	"context"
	"fmt"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/logbook"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/request"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/storage/store"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// History returns the versions that can be restored, oldest first. It takes no
// lock, and works even if the state itself can't be read.
func History(ctx context.Context, req request.Request, progress func(string)) *Result {
	return perform(ctx, req, progress, func(c command) error {
		options := c.readOnly()
		options.AllowDamaged, options.AllowRetired = true, true
		return withLedger(ctx, options, func(l *ledger.Ledger) (err error) {
			c.Versions, err = l.History(ctx)
			c.Msg = fmt.Sprintf("%s. The state is at serial %d.", counted(len(c.Versions), "version"), l.State().Serial)
			if damage := l.Damage(); damage != nil {
				c.Msg = counted(len(c.Versions), "version") + ". The state itself can't be read."
				c.Warn(fault.All(damage)[0])
			}
			return err
		})
	})
}

// Restore makes an earlier state the current one: a version from the history or,
// if version is 0, the state in file. What it replaces goes into the history.
// Each object that would leave the state needs NAME:forget in req.Allow.
func Restore(ctx context.Context, req request.Request, version int, file string, progress func(string)) *Result {
	return perform(ctx, req, progress, func(c command) error {
		if (version > 0) == (file != "") || version < 0 {
			return fault.New(fault.Request, "Nothing to restore", "Exactly one of a version and a file is needed.").
				Then("fleet-vms state history lists the versions.")
		}
		options := c.LedgerOptions(c.Location)
		options.AllowDamaged = true
		return withLedger(ctx, options, func(l *ledger.Ledger) error {
			name := fmt.Sprint("version ", version)
			read := func() (*state.State, error) { return l.Version(ctx, version) }
			if file != "" {
				name = file
				read = func() (*state.State, error) { return readStateFile(ctx, l, file) }
			}
			earlier, err := read()
			if err != nil {
				return err
			}
			return c.restore(ctx, l, earlier, name)
		})
	})
}

func readStateFile(ctx context.Context, l *ledger.Ledger, file string) (*state.State, error) {
	if err := request.Absolute(&file); err != nil {
		return nil, err
	}
	if file == l.Location.String() {
		return nil, fault.New(fault.Request, "Nothing to restore", "%s is the state itself.", file).
			Then("Name a copy of it.")
	}
	s, err := store.File(file).Try(ctx, store.Access{NoLock: true})
	if err != nil {
		return nil, err
	}
	defer s.Close(ctx)
	data, err := s.Read(ctx)
	if err != nil {
		return nil, err
	}
	if data == nil {
		return nil, fault.New(fault.Request, "Nothing to restore", "%s is missing or empty.", file).
			Then("Correct the path.")
	}
	copied, err := l.Unseal(data, file)
	if now := l.State(); err == nil && now.Lineage != "" && now.Lineage != copied.Lineage {
		return nil, fault.New(fault.Guard, "The file holds another state",
			"It has lineage %s, and the state has %s.", copied.Lineage, now.Lineage).
			Then("Nothing was changed. To take its VMs into this state, adopt them.")
	}
	return copied, err
}

func (c command) restore(ctx context.Context, l *ledger.Ledger, earlier *state.State, name string) error {
	now := l.State()
	if now.Lineage != "" && !now.Differs(earlier) {
		c.Msg = "Nothing to restore: the state already holds what " + name + " does."
		return nil
	}
	targets, err := c.Targets(now, nil)
	if err != nil {
		return err
	}
	entry := logbook.Entry{Command: "state restore", Msg: "From " + name + ". No VM is changed by that."}
	note := func(edit state.Edit, fate string) {
		c.detail("%-12s %s", fate, edit.Addr)
		change := stateChange(targets.VM(edit.Addr), edit.Addr, "restore")
		change.Notes = []string{"it " + fate}
		entry.Changes = append(entry.Changes, change)
	}
	var leaving []*state.Object
	for _, edit := range now.Diff(earlier) {
		switch old := now.At(edit.Addr, edit.Deposed); {
		case edit.Addr.Resource.Mode != addr.Managed:
		case old == nil:
			note(edit, "comes back")
		case edit.Object == nil:
			note(edit, "is forgotten")
			leaving = append(leaving, old)
		case edit.Object.ID() != old.ID():
			note(edit, "is exchanged")
			leaving = append(leaving, old)
		default:
			note(edit, "is set back")
		}
	}
	if err := c.consentToForget(targets, leaving); err != nil {
		return err
	}
	if damage := l.Damage(); damage != nil {
		c.Warn(fault.New(fault.State, "The state that is replaced can't be read",
			"%s It is kept beside the state, as a record named damaged-TIME.", fault.All(damage)[0].Detail).
			Then("Check the next plan, and adopt any VM that it would create."))
	}
	return c.change("Restored", "restore", name+". No VM is changed by that.", c.logged(ctx, l, entry, func() error {
		var forgotten []journal.Operation
		for _, op := range proxmox.Operations(l.Journal(), now) {
			if slices.Contains(leaving, op.Holder) {
				forgotten = append(forgotten, op.Operation)
			}
		}
		if err := l.Restore(ctx, earlier); err != nil {
			return err
		}
		return l.Journal().Close(ctx, forgotten...)
	}))
}

// consentToForget asks the same guard as a run that forgets.
func (c command) consentToForget(targets *fleet.Targets, objects []*state.Object) error {
	consent, err := fleet.ParseConsent(c.Request.Allow)
	if err != nil {
		return err
	}
	forgetting := &review.Review{}
	for _, o := range objects {
		forgetting.Items = append(forgetting.Items, &review.Item{
			Change: &plan.Change{Addr: o.Addr, Deposed: o.Deposed, Action: plan.Forget},
			VM:     targets.VM(o.Addr), Effect: review.Effect{Guest: proxmox.IsGuest(o.Addr.Resource)},
		})
	}
	verdict := fleet.Guards{Targets: targets, Consent: consent}.Check(forgetting)
	c.Log.Warn(verdict.Warnings...)
	return verdict.Refusals.Err()
}
