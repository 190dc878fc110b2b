package stateops

import (
	"context"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/project"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
	"fleet.vms/internal/storage/ledger"
)

// Info returns the facts of every VM from the tfvars and the state alone. It
// takes no lock, writes nothing and does not ask Proxmox.
func Info(ctx context.Context, req request.Request, progress func(line string)) *report.Result {
	p := project.New(req, progress)
	defer p.Close()
	err := p.Open(ctx)
	res := p.NewResult()
	if err == nil {
		err = inform(ctx, p, res)
	}
	return p.Finish(res, fault.All(err))
}

func inform(ctx context.Context, p *project.Project, res *report.Result) error {
	options := p.LedgerOptions(p.Location)
	options.NoLock = true
	l, err := ledger.Open(ctx, options)
	if err != nil {
		return err
	}
	stored := l.State()
	if err := l.Close(ctx); err != nil {
		return err
	}
	targets, err := p.Targets(stored, p.Request.Hosts)
	if err != nil {
		return err
	}
	work := p.NewEngine().Inspect(stored)
	outputs, err := work.Outputs()
	p.AddOutputs(res, outputs)
	p.AddKnownGuests(res, stored, targets)
	return err
}
