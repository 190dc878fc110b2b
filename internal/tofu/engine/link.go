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
	applying  bool // as in its linkKey
	functions func() (map[string]*schema.Function, error)
}

// A provider is started again whenever its settings come out otherwise. A survey takes them from the state,
// a plan from what it will change, and an apply knows what the plan did not.
type linkKey struct {
	addr     addr.ProviderConfig
	settings string
	applying bool // it has the apply's own ephemeral values
}

// Settings returns the arguments that a provider instance was configured with, or null if it was not.
func (e *Engine) Settings(a addr.ProviderConfig) cty.Value {
	if l := e.connected(a); l != nil {
		return l.settings
	}
	return cty.NullVal(cty.DynamicPseudoType)
}

// connected returns a provider instance as it was last asked for, or nil.
func (e *Engine) connected(a addr.ProviderConfig) *link { return lookup(e, e.latest, a) }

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
	bare, _ := marked.UnmarkDeep()
	key := linkKey{addr: from.Addr, settings: bare.GoString(), applying: ephemeral && from.Applying()}
	l, err := shared(e, e.links, key, func() (*link, error) {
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
			l.ephemeral, l.applying, l.idle = true, key.applying, forgetful{}
		}
		l.functions = sync.OnceValues(func() (map[string]*schema.Function, error) { return instance.Functions(e.life) })
		l.explain = func(f *fault.Fault) { e.Explain(f, l.addr, settings) }
		where := origin{address: from.Addr.String(), at: from.Block.Range, body: from.Block.Body, link: l}
		l.warnings = fault.All(where.place(warnings.Err()))
		return l, unavailable(where.place(err))
	})
	if err == nil {
		e.noteLatest(l)
	}
	return l, err
}

// noteLatest never goes back from the apply's ephemeral values to the plan's, which may have been revoked.
func (e *Engine) noteLatest(l *link) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if before := e.latest[l.addr]; before == nil || l.applying || !before.applying {
		e.latest[l.addr] = l
	}
}

// reveal takes the marks off a provider's settings, and tells the run of the secrets among them.
func (e *Engine) reveal(s *schema.Provider, marked cty.Value) cty.Value {
	settings, marks := unmark(marked)
	e.learn(settings, union(marks, s.Config.SensitivePaths(settings)))
	return settings
}
