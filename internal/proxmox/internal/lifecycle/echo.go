package lifecycle

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/provider"
)

// An echo is a change that was applied, and that the provider plans again: it reads back something other than it
// wrote. Package impact mends the kinds that are known. Any other is found here, and is then left out of later plans.
//
//  1. An echo is only ever seen, right after a write that succeeded. A run that dies before that writes once more.
//  2. It holds only while the part is both read and configured as it was then, on the same guest.
//  3. The provider is told that the guest has what was written. So it restarts nothing
//     for that part, and writes the configured value wherever it rewrites a whole block.
//  4. The state keeps what the provider reads, so tofu still plans the change.
//
// A value that the provider does not read at all can drift unseen while it has an echo.

// Plan plans a change, without what Proxmox would not keep and what is known to be an echo.
func (a *Adapter) Plan(
	ctx context.Context, r *engine.Remote, prior provider.Object, config cty.Value,
) (provider.Planned, error) {
	if prior.Value.IsNull() {
		return r.Plan(ctx, prior, a.besideKeptDisks(r.Addr, config))
	}
	in, err := a.instance(ctx, r)
	if err != nil {
		return provider.Planned{}, err
	}
	firstPlan := a.supervisor == nil
	if firstPlan && !config.IsWhollyKnown() {
		in.firstConfig = &config
	}
	first := config
	if in.firstConfig != nil {
		first = *in.firstConfig
	}
	config = impact.Attainable(r.Addr.Resource.Type, prior.Value, config, first)
	planned, err := planPaired(ctx, r, prior, config)
	if err != nil {
		return planned, err
	}
	if firstPlan {
		in.findEchoes(prior.Value, planned.Value, config)
	}
	if len(in.echoing) == 0 {
		return planned, nil
	}
	read := in.echoing.From(prior.Value)
	prior.Value = in.echoing.Into(prior.Value)
	planned, err = planPaired(ctx, r, prior, config)
	if err == nil {
		planned.Value = read.Into(planned.Value)
	}
	return planned, err
}

// findEchoes picks the parts of a plan that are known to be echoes, and says so.
func (in *instance) findEchoes(prior, planned, config cty.Value) {
	g := in.guest(prior)
	known := in.recall(g)
	if len(known.Parts) == 0 {
		return
	}
	read := impact.PartsOf(prior)
	changed := impact.Differing(prior, planned)
	in.echoing = impact.Parts{}
	for path, wanted := range changed {
		settled := wanted.IsWhollyKnown() || config.IsWhollyKnown() // else the apply may bring another value
		if settled && known.Holds(path, impact.Canonical(read[path])) && known.Wrote(path, impact.Canonical(wanted)) {
			in.echoing[path] = cty.UnknownAsNull(wanted)
			delete(changed, path)
		}
	}
	// Once a part is read otherwise, a return to the old reading is drift. And once it is
	// written anew, the old reading proves nothing, so that is recorded before the write.
	in.outdated = known.Keep(func(path string) bool {
		part, ok := read[path]
		return ok && known.Holds(path, impact.Canonical(part)) && !changed.Overlap(path)
	})
	in.memo = &memo{key: in.memoKey(g), Echoes: known}
	if len(in.echoing) > 0 {
		in.remote.Warn(inVain(g, in.echoing))
	}
}

func inVain(g guest.Guest, parts impact.Parts) *fault.Fault {
	paths := slices.Sorted(maps.Keys(parts))
	return fault.New(fault.Configuration, "Change would be in vain",
		"The configuration of %s was applied, yet the provider reads back something else for %s. "+
			"That change is not repeated, and nothing is restarted for it.", label(g), strings.Join(paths, ", ")).
		Then("Compare the value in Proxmox with the configuration, and correct one of them. " +
			"Or add the attribute to ignore_changes.")
}

// applyAsWritten has the provider apply an update, of which the echoes are no part.
func (r *updater) applyAsWritten(
	ctx context.Context, remote *engine.Remote, prior cty.Value, planned provider.Object,
) (provider.Object, error) {
	planned.Value = r.echoing.Into(planned.Value)
	return remote.Apply(ctx, r.echoing.Into(prior), planned, r.step.Config)
}
