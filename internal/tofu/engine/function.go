package engine

import (
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/provider"
	"fleet.vms/internal/tofu/schema"
)

// resolver finds the providers' functions. One that is in a provider's schema does not depend on any settings,
// so an instance without them answers, and no server need be up. Any other is asked of the configured instance.
func (e *Engine) resolver(passive bool) eval.Resolver {
	return func(f *config.Function, instance func() (*eval.Provider, error)) (*eval.Callable, error) {
		source := f.Binding.Provider.Source
		p, err := e.plugin(e.life, source)
		if err != nil {
			return nil, err
		}
		if signature := p.schema.Functions[f.Name]; signature != nil {
			bare, err := p.unconfigured()
			if err != nil {
				return nil, err
			}
			return e.callable(bare, f.Name, signature), nil
		}
		l, err := e.answering(instance, passive)
		if l == nil || err != nil {
			return nil, err
		}
		functions, err := l.functions()
		if err != nil {
			return nil, err
		}
		if functions[f.Name] == nil {
			names := slices.AppendSeq(config.Names(functions), maps.Keys(p.schema.Functions))
			return nil, fault.New(fault.Configuration, "Unknown function",
				"The provider %s has no function %q.%s", source.Short(), f.Name, fault.Hint(f.Name, names)).
				Then("Check the name, and the provider's version.")
		}
		return e.callable(l, f.Name, functions[f.Name]), nil
	}
}

// answering returns the configured instance that a call means, or nil if its settings are not known yet.
func (e *Engine) answering(instance func() (*eval.Provider, error), passive bool) (*link, error) {
	from, err := instance()
	if err != nil {
		return nil, err
	}
	var l *link
	if passive && len(from.Block.Reaches()) > 0 { // Stored values must not configure what a plan will use.
		l = e.connected(from.Addr)
	} else if l, err = e.connect(e.life, from); err != nil {
		return nil, err
	}
	if l == nil || !l.settings.IsWhollyKnown() {
		return nil, nil
	}
	return l, nil
}

func (e *Engine) callable(p provider.Provider, name string, f *schema.Function) *eval.Callable {
	return &eval.Callable{
		Params: f.Params, Rest: f.Rest, Result: f.Result,
		Call: func(args []cty.Value) (cty.Value, error) {
			ctx, cancel := withReadLimit(e.life)
			defer cancel()
			v, err := p.Call(ctx, name, f, args)
			return v, explainTimeout(ctx, err)
		},
	}
}
