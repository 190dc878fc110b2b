package live

import (
	"context"
	"maps"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/api"
	"fleet.vms/internal/proxmox/guest"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// waits reports whether c's server can't be asked before the apply.
func waits(c *plan.Change) bool { return c.LateProvider && c.Action == plan.Create }

// nameless reports whether c creates a guest whose name or VMID is only known during the apply.
func nameless(c *plan.Change) bool {
	config := guest.Of(c.Config)
	return c.Action == plan.Create &&
		(config.Get("name").Unknown() || config.Get("vm_id").Unknown() || config.Get("initialization", "hostname").Unknown())
}

// Guarded returns the adapters with the checks that Check has to put off, which
// then come just before the create. What they refuse fails that guest alone.
func Guarded(adapters map[string]engine.Adapter, clients *api.Pool) map[string]engine.Adapter {
	guarded := maps.Clone(adapters)
	for typ, adapter := range adapters {
		guarded[typ] = late{adapter, clients}
	}
	return guarded
}

type late struct {
	engine.Adapter
	clients *api.Pool
}

func (l late) Apply(ctx context.Context, r *engine.Remote, step engine.Step) (provider.Object, error) {
	if waits(step.Change) || nameless(step.Change) {
		settled := *step.Change
		settled.LateProvider, settled.After, settled.Notes = false, step.Planned.Value, nil
		p := &plan.Plan{Changes: []*plan.Change{&settled}}
		faults, warnings := Check(ctx, p, Options{Settings: func(addr.ProviderConfig) cty.Value { return r.Settings }, Clients: l.clients})
		for _, f := range warnings {
			r.Warn(f)
		}
		for _, failure := range p.Failures {
			faults.Add(failure.Err)
		}
		if len(faults) > 0 {
			return provider.Object{Value: step.Prior}, faults.Err()
		}
	}
	return l.Adapter.Apply(ctx, r, step)
}
