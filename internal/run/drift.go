package run

import (
	"cmp"
	"context"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/state"
)

// drift is what a plan found changed behind our back. No guard has a say in it.
type drift struct {
	objects []review.Drifted
	basis   *state.State // what a check compared them with; nil if there are none, and in an apply
}

// findDrift is called once the plan stands.
func (r *run) findDrift(ctx context.Context) {
	r.drift = &drift{objects: r.proxmox.Drift(ctx, r.work.Plan)}
	if r.goal.Check && len(r.drift.objects) > 0 {
		r.drift.basis = r.ledger.State()
	}
}

// overtaken returns the keys of the objects that other runs have stored anew since a check compared them.
// A check plans only a few times, so its last plan may take their work for drift.
func (r *run) overtaken() map[string]bool {
	if r.drift.basis == nil {
		return nil
	}
	keys, now := map[string]bool{}, r.ledger.State()
	for _, d := range r.drift.objects {
		at := *cmp.Or(d.MovedFrom, &d.Addr)
		keys[d.Key()] = !r.drift.basis.At(at, d.Deposed).Equal(now.At(at, d.Deposed))
	}
	return keys
}

// applyOverDrift applies the plan, and keeps on record whatever drift that leaves.
func (r *run) applyOverDrift(ctx context.Context) error {
	r.proxmox.RememberDrift(ctx, r.drift.objects)
	err := r.supervisor.apply(ctx)
	for _, it := range r.review.Items {
		status := r.outcome(it).status
		if status == report.Applied || status == report.Deferred || !it.Changes() {
			r.proxmox.ForgetDrift(context.WithoutCancel(ctx), it.Change)
		}
	}
	return err
}

// driftResult returns the drift for a result, or nil if the run got no plan.
// busy says, by the key of a change, who else is changing its object.
func (r *run) driftResult(busy map[string]string) *report.Drift {
	if r.drift == nil {
		return nil
	}
	out := &report.Drift{Found: []report.Deviation{}, Ignored: []report.Deviation{}, Unchecked: []report.Unchecked{}}
	overtaken := r.overtaken()
	for _, d := range r.drift.objects {
		unchecked := report.Unchecked{VM: d.VM, Address: d.Key(), Why: report.DriftDoubts[d.Doubt]}
		if who := busy[d.Key()]; who != "" {
			unchecked.Why, d.Deviations = "it is being changed by "+who, nil
		} else if overtaken[d.Key()] {
			unchecked.Why, d.Deviations = "another run changed it meanwhile", nil
		}
		if unchecked.Why != "" {
			out.Unchecked = append(out.Unchecked, unchecked)
		}
		for _, one := range d.Deviations {
			if one.Fate == review.Ignored {
				out.Ignored = append(out.Ignored, r.shownDeviation(d, one))
			} else {
				out.Found = append(out.Found, r.shownDeviation(d, one))
			}
		}
	}
	for _, f := range r.work.Plan.Failures {
		if who := busy[f.Addr.String()]; who != "" {
			out.Unchecked = append(out.Unchecked, report.Unchecked{
				VM: r.goal.Targets.VM(f.Addr.Instance()), Address: f.Addr.String(), Why: "it is being changed by " + who,
			})
			continue
		}
		first := fault.All(f.Err)[0]
		out.Unchecked = append(out.Unchecked, report.Unchecked{
			VM: r.goal.Targets.VM(f.Addr.Instance()), Address: f.Addr.String(), Failed: true,
			Why: strings.TrimSpace(first.Summary + ". " + first.Detail),
		})
	}
	r.Masker.Drift(out)
	return out
}

func (r *run) shownDeviation(d review.Drifted, one review.Deviation) report.Deviation {
	values := []report.Detail{{Attribute: one.Attribute, Before: one.Was, After: one.Now}}
	r.HideSecrets(d.Addr, values)
	shown := report.Deviation{
		VM: d.VM, Address: d.Key(), Name: d.Key(),
		Attribute: one.Attribute, Was: values[0].Before, Now: values[0].After, Fate: one.Fate,
	}
	if d.VM != "" && d.Deposed == "" && proxmox.IsAnyGuest(d.Addr.Resource) {
		shown.Name = d.VM
	}
	return shown
}
