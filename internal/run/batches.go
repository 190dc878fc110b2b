package run

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/google/renameio/v2"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
	"fleet.vms/internal/tofu/plain"
)

// A play that runs in batches has one digest: that of a single run for all of its hosts. The first batch makes that
// plan, under the lock that it then applies with, and spends the digest as any run does. It leaves the plan in a file
// that goes with the play. So only this play can go on with the digest, and for as long as it takes.

// joinPlay finds the whole play's plan, or makes it, if this run is a batch that checks or has a digest.
func (r *run) joinPlay(ctx context.Context) error {
	approves := r.goal.Approval.Digest() != ""
	if !approves && !r.goal.Check {
		return nil
	}
	plans, err := readPlayPlans(r.Request.Batches.File)
	if err != nil || len(plans) == 0 && !r.Request.Serial {
		return err
	}
	known := plans[r.playKey()]
	if known != nil && (approves || known.Covers(r.goal)) {
		r.goal.Approval.Play = known
		return nil
	}
	if !r.Request.Serial {
		return nil
	}
	scopes := r.Request.Batches.Scopes
	if known != nil && len(scopes) > 0 {
		scopes = scopes[len(scopes)-1:]
		r.Warn(fault.New(fault.Guard, "The play's digest has changed",
			"This batch has hosts or consents that the earlier ones could not foresee.").
			Then("Approve the digest that is printed last."))
	}
	r.goal.Approval.Play, err = r.planPlay(ctx, scopes)
	if err == nil || approves || ctx.Err() != nil {
		return err
	}
	// A check goes on, since each batch may well be fine by itself.
	why := fault.All(err)[0]
	r.Warn(fault.New(fault.Guard, "The play has no digest", "%s: %s", why.Summary, why.Detail).
		Then("It can't be run with vms_approve until that is mended."))
	return nil
}

// playKey tells apart the plans of a play that uses the role more than once.
func (r *run) playKey() string {
	if digest := r.goal.Approval.Digest(); digest != "" {
		return fmt.Sprintln(r.goal.Check, digest)
	}
	req := r.Request
	return r.fingerprint(r.configuration(), r.variablesHash(), req.State, req.Restart, req.KeepDisks, req.OnFailure,
		req.Target, req.ExtraTargets, req.All)
}

// variablesHash leaves out the ephemeral variables, which may differ in every run.
func (r *run) variablesHash() string {
	values := map[string]any{}
	for name, value := range r.Inputs.Values {
		if !r.Config.Root.Variables[name].Ephemeral {
			bare, _ := value.UnmarkDeep()
			values[name] = plain.Value(bare)
		}
	}
	return r.fingerprint(values)
}

// fingerprint hashes plain data that may hold secrets. Its key is the play's name, which the play's file lacks.
func (r *run) fingerprint(data ...any) string {
	mac := hmac.New(sha256.New, []byte(r.Request.Play))
	_ = json.NewEncoder(mac).Encode(data) //nolint:errchkjson // It is plain data.
	return hex.EncodeToString(mac.Sum(nil))
}

// planPlay returns the plan of the first scope that passes, or else the faults of the first.
func (r *run) planPlay(ctx context.Context, scopes []request.Scope) (*fleet.PlayPlan, error) {
	if len(scopes) == 0 {
		return nil, fault.New(fault.Request, "The play can't be planned as a whole",
			"One digest stands for all of its batches. %s", r.Request.Batches.Fault)
	}
	r.preparing.Wait()
	var first error
	for _, scope := range scopes {
		plan, err := r.planScope(ctx, scope)
		if err == nil || r.goal.Approval.Digest() == "" {
			return plan, err
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

// planScope plans and judges as a check for those hosts would, and shows that plan if it passes.
func (r *run) planScope(ctx context.Context, scope request.Scope) (*fleet.PlayPlan, error) {
	req := r.Request
	req.Hosts, req.Allow, req.Check, req.Batches = scope.Hosts, scope.Allow, true, request.Batches{}
	goal, err := readGoal(req)
	if err != nil {
		return nil, err
	}
	whole := &run{
		Project: r.Project, goal: goal, mode: r.mode, checks: r.checks, entries: r.entries,
		engine: r.engine, ledger: r.ledger, remarks: map[string][]string{},
	}
	if err := r.Gateway.Blocked(whole.plan(ctx)); err != nil {
		return nil, whole.label(err).Err()
	}
	verdict := whole.weigh(ctx)
	if err := verdict.Refusals.Err(); err != nil {
		return nil, whole.label(err).Err()
	}
	r.Log.Warn(verdict.Warnings...)
	if lines := whole.planLines(); len(lines) > 0 {
		r.Say("The plan of the whole play:")
		for _, line := range report.Table(lines) {
			r.Say(line)
		}
		r.Say("This batch's part:")
	}
	return verdict.Parts.PlayPlan(cmp.Or(goal.Approval.Digest(), verdict.Digest), goal.Hosts), nil
}

// handOn leaves the later batches what this one has left of the play's plan.
func (r *run) handOn() error {
	plan := r.goal.Approval.Play
	// A batch that could not spend the digest has done nothing, and the next must begin anew.
	if plan == nil || !r.goal.Check && !r.ledger.Journal().Spent(plan.Digest) {
		return nil
	}
	for _, it := range r.review.Items {
		// What is shared and has failed may be tried again for the next batch.
		if !r.goal.Check && (r.goal.Targets.Has(it.VM) || alters(it, r.outcome(it).status)) {
			plan.Strike(it)
		}
	}
	file := r.Request.Batches.File
	plans, err := readPlayPlans(file)
	if err != nil {
		return err
	}
	plans[r.playKey()] = plan
	text, err := json.Marshal(plans)
	if err == nil {
		err = renameio.WriteFile(file, text, 0o600)
	}
	return playFileFault(err)
}

func readPlayPlans(file string) (map[string]*fleet.PlayPlan, error) {
	plans := map[string]*fleet.PlayPlan{}
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return plans, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &plans)
	}
	return plans, playFileFault(err)
}

func playFileFault(err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.Environment, "The play's plan can't be handed from batch to batch", "%w.", err).
		Then("Mend Ansible's local temporary folder. Then plan again, and approve that digest.")
}
