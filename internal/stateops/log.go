package stateops

import (
	"context"
	"fmt"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/logbook"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/tofu/addr"
)

// Log returns the log, oldest first: all of it, or what concerns the VM or the address in name.
// It takes no lock, and works even if the state itself can't be read.
func Log(ctx context.Context, req request.Request, name string, progress func(string)) *Result {
	return perform(ctx, req, progress, func(c command) error {
		name = strings.TrimSpace(name)
		options := c.readOnly()
		options.AllowDamaged, options.AllowRetired = true, true
		return withLedger(ctx, options, func(l *ledger.Ledger) error {
			all, err := logbook.Read(ctx, l)
			if err != nil {
				return err
			}
			if l.Retired() {
				c.Warn(fault.New(fault.State, "The state is retired", "The log of %s ends with its migration.", l.Location).
					Then("Choose the other backend to see what was done since."))
			}
			c.Runs, c.Msg = all, counted(len(all), "run")+"."
			if name != "" {
				c.Runs = logbook.About(all, name)
				c.Msg = fmt.Sprintf("%d of %s changed %q.", len(c.Runs), counted(len(all), "run"), name)
			}
			if len(c.Runs) == 0 && name != "" {
				c.Msg += fault.Hint(name, logbook.Names(all))
			}
			return nil
		})
	})
}

// logged returns do, with an entry in the log around it. msg says what it sets out to do. If it moves the
// log, also is the ledger that gets it.
func (c command) logged(
	ctx context.Context, l *ledger.Ledger, e logbook.Entry, do func() error, also ...*ledger.Ledger,
) func() error {
	return func() error {
		head := c.NewLogEntry(e.Command)
		e.Configuration, e.VarFile, e.Msg = head.Configuration, head.VarFile, c.Masker.Text(e.Msg)
		w := logbook.Begin(ctx, l, e)
		err := do()
		e = e.EndedBy(err, c.Masker)
		w.End(ctx, e)
		for _, other := range also {
			if err == nil {
				w.In(other).End(ctx, e)
			}
		}
		return err
	}
}

// stateChange returns the log's line for an object that a command changes in the state alone.
func stateChange(vm string, at addr.Instance, action string) logbook.Change {
	return logbook.Change{VM: vm, Address: at.String(), Action: action, Impact: review.ImpactNone, Status: report.Planned}
}

func movedChange(vm string, from, to addr.Instance) logbook.Change {
	c := stateChange(vm, to, "move")
	c.From = from.String()
	c.Details = []report.Detail{
		{Attribute: "address", Before: c.From, After: c.Address, Impact: review.ImpactNone, Source: review.Edit},
	}
	return c
}
