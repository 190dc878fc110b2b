package engine

import (
	"context"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/funcs"
	"fleet.vms/internal/tofu/provider"
	"fleet.vms/internal/tofu/schema"
)

// link is a configured provider instance.
type link struct {
	provider.Provider
	addr     addr.ProviderConfig
	schema   *schema.Provider
	settings cty.Value
	warnings fault.List
	explain  func(*fault.Fault)
	idle     IdlePlans

	ephemeral bool // some of its settings are, and may differ in the apply
	functions func() (map[string]*schema.Function, error)
}

// A provider that was configured with unknown or ephemeral values for the plan is started again for the apply.
type linkKey struct {
	addr     addr.ProviderConfig
	final    bool
	applying bool // it has the apply's own ephemeral values
}

// Settings returns the arguments that a provider instance was configured with, or null if it was not.
func (e *Engine) Settings(a addr.ProviderConfig) cty.Value {
	if l := e.connected(a); l != nil {
		return l.settings
	}
	return cty.NullVal(cty.DynamicPseudoType)
}

// connected returns a provider instance as it was last configured, or nil.
func (e *Engine) connected(a addr.ProviderConfig) *link {
	for _, key := range []linkKey{{addr: a, final: true, applying: true}, {addr: a, final: true}, {addr: a}} {
		if get := lookup(e, e.links, key); get != nil {
			if l, err := get(); err == nil {
				return l
			}
		}
	}
	return nil
}

// connect returns a provider instance, starting and configuring it the first time.
func (e *Engine) connect(ctx context.Context, from *eval.Provider) (*link, error) {
	p, err := e.plugin(ctx, from.Addr.Provider)
	if err != nil {
		return nil, err
	}
	marked, err := from.Settings(p.schema.Config)
	if err != nil {
		return nil, err
	}
	ephemeral := e.Program.Config.HasEphemeral && marked.HasMarkDeep(funcs.Ephemeral)
	key := linkKey{addr: from.Addr, final: marked.IsWhollyKnown(), applying: ephemeral && from.Applying()}
	return shared(e, e.links, key, func() (*link, error) {
		settings := e.reveal(p.schema, marked)
		instance, err := p.Start(ctx)
		if err != nil {
			return nil, err
		}
		sent := settings
		if e.Redirect != nil {
			if sent, err = e.Redirect(from.Addr, settings); err != nil {
				return nil, err
			}
		}
		warnings, err := instance.Configure(ctx, sent)
		l := &link{Provider: instance, addr: from.Addr, schema: p.schema, settings: settings, idle: e.Idle}
		if ephemeral { // Not even a hash of such a value is kept.
			l.ephemeral, l.idle = true, forgetful{}
		}
		l.functions = sync.OnceValues(func() (map[string]*schema.Function, error) { return instance.Functions(e.life) })
		l.explain = func(f *fault.Fault) { e.Explain(f, l.addr, settings) }
		where := origin{address: from.Addr.String(), at: from.Block.Range, body: from.Block.Body, link: l}
		l.warnings = fault.All(where.place(warnings.Err()))
		return l, unavailable(where.place(err))
	})
}

// reveal takes the marks off a provider's settings, and tells the run of the secrets among them.
func (e *Engine) reveal(s *schema.Provider, marked cty.Value) cty.Value {
	settings, marks := unmark(marked)
	e.learn(settings, union(marks, s.Config.SensitivePaths(settings)))
	return settings
}
