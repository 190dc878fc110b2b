package project

import (
	"errors"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
)

// NewResult returns a result in which nothing has happened to any host.
func (p *Project) NewResult() *report.Result {
	res := &report.Result{
		Commit: p.Commit, Outputs: map[string]any{}, VMs: map[string]map[string]any{}, Hosts: map[string]report.Host{},
		Changes: []report.Change{}, Table: []string{}, Errors: fault.List{}, Guests: map[string]*report.Guest{},
	}
	for _, h := range p.Request.Hosts {
		res.Hosts[h.Name] = report.Host{VM: h.VM}
	}
	return res
}

// Finish adds the faults of the run as a whole, and masks the result.
func (p *Project) Finish(res *report.Result, faults fault.List) *report.Result {
	if nothing, idle := errors.AsType[request.NothingToDo](faults.Err()); idle {
		p.Say(nothing.Why)
		res.Msg = nothing.Why
	} else if len(faults) > 0 {
		res.Errors = append(faults, res.Errors...).Distinct()
		res.Failed, res.Msg = true, report.Errors(res.Errors)
	}
	res.Warnings = report.Warnings(p.Warnings())
	p.Masker.Result(res)
	return res
}
