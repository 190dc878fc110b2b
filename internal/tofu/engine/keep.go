package engine

import (
	"context"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/provider"
)

// mostTrials bounds the plans that keptBy asks for. Each goes up a level, and blocks nest less deeply than this.
const mostTrials = 5

// keptBy returns an ignore_changes under which the provider would not replace the object, or nil.
// No rule can tell that: a path may be missing on one side, or force nothing by itself. So the provider is asked.
func (w *Work) keptBy(ctx context.Context, it *item, prior provider.Object, config cty.Value) []cty.Path {
	block, trial := *it.block, *it
	trial.block = &block
	quiet := w.remote(it).Without(func(*fault.Fault) bool { return true })
	forcing := it.ForcedBy
	var added []cty.Path
	for range mostTrials {
		added = change.Widen(added, forcing)
		block.Ignore = union(it.block.Ignore, added)
		planned, _, err := trial.propose(ctx, quiet, prior, config)
		if err == nil {
			forcing, err = it.forcing(prior.Value, planned)
		}
		switch {
		case err != nil || block.IgnoreAll:
			return nil
		case len(forcing) == 0:
			return slices.Clip(block.Ignore)
		}
	}
	return nil
}
