// Package validate finds what is wrong with a configuration, its variables and the rules, from their text alone.
//
// It must be fit for a stranger's pull request and for a pre-commit hook. So it needs no secret, opens no state,
// configures no provider, and writes to nothing but the cache. What it can't know it never takes for a fault,
// and it says what it has left unchecked. It is no sandbox: it starts the providers, for their schemas.
package validate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/project"
	"fleet.vms/internal/ready"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
	"fleet.vms/internal/rules"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/engine"
)

// Result is what came of a validation. It holds no secret.
type Result struct {
	Failed    bool       `json:"failed"`
	Msg       string     `json:"msg"` // the errors as text, or else what was checked
	Errors    fault.List `json:"errors"`
	Warnings  []string   `json:"warnings"`
	Unchecked []string   `json:"unchecked"`
}

type validation struct {
	*project.Project
	faults    fault.List
	unchecked []string
	rules     rules.Set
	guests    int
}

// Run validates what a request points at.
func Run(ctx context.Context, req request.Request, progress func(string)) *Result {
	v := &validation{Project: project.New(req, progress)}
	defer v.Close()
	v.checkSettings()
	v.faults.Add(v.OpenOffline(ctx))
	if v.Static == nil {
		v.skip("the variables and the blocks' arguments, until the configuration can be read")
	} else {
		v.checkVariables()
		v.checkConfiguration(ctx)
	}
	if ctx.Err() != nil {
		v.faults = fault.All(fault.New(fault.Environment, "Run was interrupted", "Not all was checked.").
			Then("Run it again."))
	}
	return v.result()
}

func (v *validation) skip(format string, args ...any) {
	v.unchecked = append(v.unchecked, fmt.Sprintf(format, args...))
}

// checkSettings parses the settings that only a run would.
func (v *validation) checkSettings() {
	var err error
	v.rules, err = rules.Parse(v.Request.Rules)
	v.faults.Add(err)
	_, err = ready.Parse(v.Request.Ready)
	v.faults.Add(err)
	_, err = fleet.NewTargets(v.Request.Target, nil)
	v.faults.Add(err)
}

func (v *validation) checkVariables() {
	for _, field := range v.Inputs.Undeclared {
		v.faults.Add(fleet.Field(field).Fault())
	}
	var unknown []string
	for _, name := range config.Names(v.Inputs.Values) {
		if !v.Inputs.Values[name].IsKnown() {
			unknown = append(unknown, "var."+name)
		}
	}
	if len(unknown) > 0 {
		v.skip("what depends on a secret, unset or faulty variable: %s", report.Few(unknown))
	}
}

func (v *validation) checkConfiguration(ctx context.Context) {
	e := v.NewOfflineEngine()
	found := e.Validate(ctx, v.Static)
	for _, f := range found.Faults {
		v.faults.Add(v.withEntry(*f))
	}
	v.Log.Warn(found.Warnings...)
	v.noteMissing(found)
	if untold := slices.Compact(slices.Sorted(slices.Values(found.Untold))); len(untold) > 0 {
		v.skip("the values in these blocks, whose instances only a plan can tell: %s", report.Few(untold))
	}
	v.checkGuests(found.Instances)
	if len(found.Missing) == 0 {
		v.checkRuleAttributes(ctx, e)
	}
}

// noteMissing tells of the providers and modules that could not be had. That is a fault only if the files are to blame.
func (v *validation) noteMissing(found *engine.Validation) {
	byName := func(a, b addr.Provider) int { return cmp.Compare(a.String(), b.String()) }
	for _, source := range slices.SortedFunc(maps.Keys(found.Missing), byName) {
		v.skip("the arguments of the blocks of %s, since that provider could not be had", source.Short())
		for _, f := range fault.All(found.Missing[source]) {
			if f.Blame == fault.Environment || f.Blame == fault.Remote {
				v.Warn(f)
			} else {
				v.faults.Add(f)
			}
		}
	}
	for _, m := range v.Config.Modules {
		for _, name := range config.Names(m.Calls) {
			why := fault.All(m.Calls[name].Unsupported)
			if len(why) == 0 {
				continue
			}
			v.skip("%s, which could not be loaded", m.Path.Join("module."+name))
			v.faults = append(v.faults, slices.DeleteFunc(why, func(f *fault.Fault) bool {
				return f.Blame != fault.Configuration
			})...)
		}
	}
}

func (v *validation) result() *Result {
	faults := v.faults.Distinct()
	slices.SortStableFunc(faults, func(a, b *fault.Fault) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	masked := v.Finish(v.NewResult(), faults)
	res := &Result{
		Failed: masked.Failed, Msg: masked.Msg, Errors: masked.Errors, Warnings: masked.Warnings,
		Unchecked: append([]string{}, v.unchecked...),
	}
	if !res.Failed {
		res.Msg = fmt.Sprintf("No fault was found. Guests: %d. Rules: %d.", v.guests, len(v.rules))
	}
	return res
}
