package run

import (
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/request"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
)

// goal is what a request asks of a plan, parsed.
type goal struct {
	mode     engine.Mode
	targets  *fleet.Targets // the hosts'
	extra    []addr.Target
	aims     []addr.Target // all targets
	consent  fleet.Consent
	approval fleet.Gate
}

var modes = map[string]engine.Mode{"present": engine.Converge, "adopted": engine.Adopt, "absent": engine.Destroy, "forgotten": engine.Forget}

func readGoal(req request.Request) (w goal, err error) {
	var faults fault.List
	faults.Add(request.OneOf("vms_state", req.State, "present", "adopted", "absent", "forgotten"))
	faults.Add(request.OneOf("vms_restart", req.Restart, "allow", "refuse", "defer"))
	faults.Add(atLeastOne("vms_max_down", req.MaxDown))
	faults.Add(atLeastOne("vms_parallelism", req.Parallelism))
	w.mode = modes[req.State]
	w.consent, err = fleet.ParseConsent(req.Allow)
	faults.Add(err)
	w.approval = fleet.Gate{Approve: req.Approve, Require: req.RequireApproval, MaxAge: req.PlanMaxAge, Serial: req.Serial, Check: req.Check}
	faults.Add(w.approval.Validate())
	for _, text := range req.ExtraTargets {
		t, err := addr.ParseTarget(strings.TrimSpace(text))
		if w.extra = append(w.extra, t); err != nil {
			faults.Add(fault.New(fault.Request, "Invalid vms_extra_targets", "%w.", err).Then("Correct the address."))
		}
	}
	if w.targets, err = fleet.NewTargets(req.Target, req.Hosts); err != nil {
		return w, append(faults, fault.All(err)...).Err()
	}
	switch w.aims = slices.Concat(w.targets.List(), w.extra); {
	case req.All:
		w.aims = []addr.Target{{}}
	case len(w.aims) == 0:
		faults.Add(fault.New(fault.Request, "No target", "There is no host and no extra target, and that never means everything.").
			Then("Name the hosts, or give vms_extra_targets."))
	}
	return w, faults.Err()
}

func atLeastOne(option string, n int) error {
	if n >= 1 {
		return nil
	}
	return fault.New(fault.Request, "Invalid "+option, "It is %d.", n).Then("Use 1 or more.")
}
