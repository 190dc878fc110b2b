// Package stateops works on the state itself: it lists, shows, moves, migrates, restores
// and reseals it. It plans nothing, and never asks Proxmox.
package stateops

import (
	"context"
	"errors"
	"fmt"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/logbook"
	"fleet.vms/internal/project"
	"fleet.vms/internal/request"
	"fleet.vms/internal/storage/ledger"
)

// Result is what work on the state itself returns, with its secrets masked.
// Its JSON names are public. None of that work asks Proxmox anything.
type Result struct {
	Changed bool     `json:"changed"` // the state changed, or would in check mode
	Failed  bool     `json:"failed"`
	Msg     string   `json:"msg"`     // the errors as text if Failed, else one line that sums it up
	Details []string `json:"details"` // a line for each object or record concerned

	Versions  []ledger.Version `json:"versions,omitzero"`  // from History
	Runs      []logbook.Entry  `json:"runs,omitzero"`      // from Log
	Resources []Resource       `json:"resources,omitzero"` // from List and Show
	Outputs   map[string]any   `json:"outputs,omitzero"`   // from Output

	Errors   fault.List `json:"errors"`
	Warnings []string   `json:"warnings"`
}

// command is one piece of work on the state.
type command struct {
	*project.Project
	*Result
}

// perform opens the project for work, and masks what comes of it.
func perform(ctx context.Context, req request.Request, progress func(string), work func(command) error) *Result {
	p := project.New(req, progress)
	res := &Result{Details: []string{}}
	defer p.Close()
	err := p.Open(ctx)
	if err == nil {
		err = work(command{p, res})
	}
	common := p.NewResult()
	common.Msg, common.Table = res.Msg, res.Details
	common = p.Finish(common, fault.All(err))
	res.Failed = common.Failed
	res.Msg = common.Msg
	res.Details = common.Table
	res.Errors = common.Errors
	res.Warnings = common.Warnings
	return res
}

// withLedger holds a ledger open for use.
func withLedger(ctx context.Context, options ledger.Options, use func(*ledger.Ledger) error) error {
	l, err := ledger.Open(ctx, options)
	if err != nil {
		return err
	}
	return errors.Join(use(l), l.Close(ctx))
}

// readOnly returns how to open the state without locking it.
func (c command) readOnly() ledger.Options {
	options := c.LedgerOptions(c.Location)
	options.NoLock = true
	return options
}

// change makes a change, unless this is a check, and says so. done and planned are the verb's two forms.
func (c command) change(done, planned, rest string, do func() error) error {
	verb := "Would " + planned
	if !c.Request.Check {
		if err := do(); err != nil {
			return err
		}
		verb = done
	}
	c.Changed = true
	c.Msg = verb + " " + rest
	return nil
}

func (c command) detail(format string, args ...any) {
	c.Details = append(c.Details, fmt.Sprintf(format, args...))
}

func (c command) noState(l *ledger.Ledger) error {
	return fault.New(fault.State, "There is no state", "%s holds none.", l.Location).
		Then("Check the backend, the environment's name and the workspace.")
}

// counted returns "1 resource" or "2 resources".
func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
