package validate

import (
	"context"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/schema"
)

// checkRuleAttributes warns of a rule that reads what no resource of the configuration has.
// Inside try, such a slip would let every change pass.
// It is no fault, since one rule may serve several configurations.
func (v *validation) checkRuleAttributes(ctx context.Context, e *engine.Engine) {
	var blocks []*schema.Block
	types := map[string]bool{}
	for _, m := range v.Config.Modules {
		for _, r := range m.SortedResources() {
			provider, err := e.Schema(ctx, r.Binding.Provider.Source)
			if err != nil {
				return
			}
			if s := provider.Resource(r.Addr.Mode, r.Addr.Type); s != nil {
				blocks, types[r.Addr.Type] = append(blocks, s.Block), true
			}
		}
	}
	v.Log.Warn(v.rules.Misread(config.Names(types), func(path cty.Path) bool {
		return slices.ContainsFunc(blocks, func(b *schema.Block) bool { return b.Follow(path) == "" })
	})...)
}
