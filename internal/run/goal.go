package run

import (
	"errors"
	"strings"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/ready"
	"fleet.vms/internal/request"
	"fleet.vms/internal/rules"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
)

var modes = map[string]engine.Mode{
	"present":   engine.Converge,
	"rebuilt":   engine.Converge,
	"adopted":   engine.Adopt,
	"absent":    engine.Destroy,
	"forgotten": engine.Forget,
}

// readChecks parses what must answer before a guest counts as up.
func readChecks(req request.Request) (ready.Checks, error) {
	checks, err := ready.Parse(req.Ready)
	if len(req.Ready) > 0 && req.ReadyTimeout <= 0 {
		err = errors.Join(err, fault.New(fault.Request, "Invalid vms_ready_timeout", "It is %s.", req.ReadyTimeout).
			Then("Give the time that a guest may take, as in 5m."))
	}
	return checks, err
}

// readyTimeout returns how long each guest that the run starts is waited for; 0 if none is.
func (r *run) readyTimeout() time.Duration {
	if len(r.checks) == 0 {
		return 0
	}
	return r.Request.ReadyTimeout
}

// readGoal checks and parses what a request asks of a plan.
func readGoal(req request.Request) (fleet.Goal, error) {
	var faults fault.List
	g := fleet.Goal{
		State: req.State, Check: req.Check, All: req.All, Strict: req.Strict, Template: req.Target,
		Hosts: req.Hosts, PlayHosts: req.Batches.Hosts, NoInventory: req.NoInventory, Typed: req.CommandLine,
		Approval: fleet.Approval{
			Approve: req.Approve, Require: req.RequireApproval, MaxAge: req.PlanMaxAge, Check: req.Check,
		},
	}
	var err error
	g.Consent, err = fleet.ParseConsent(req.Allow)
	faults.Add(err)
	g.KeepDisks, err = fleet.ParseKeepDisks(req.KeepDisks)
	faults.Add(err)
	g.Rules, err = rules.Parse(req.Rules)
	faults.Add(err)
	faults.Add(g.Approval.Validate())
	for _, text := range req.ExtraTargets {
		t, err := addr.ParseTarget(strings.TrimSpace(text))
		if err != nil {
			faults.Add(fault.New(fault.Request, "Invalid vms_extra_targets", "%w.", err).Then("Correct the address."))
		}
		g.Extra = append(g.Extra, t)
	}
	g.Targets, err = fleet.NewTargets(req.Target, req.Hosts)
	faults.Add(err)
	if err == nil && len(g.Aims()) == 0 {
		faults.Add(fault.New(fault.Request, "No target",
			"There is no host and no extra target, and that never means everything.").
			Then("Name the hosts, or give vms_extra_targets."))
	}
	return g, faults.Err()
}
