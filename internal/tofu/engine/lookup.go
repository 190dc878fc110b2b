package engine

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/eval"
)

// ErrNoProvider says that the configuration does not have a provider instance.
var ErrNoProvider = errors.New("its provider has left the configuration")

// Lookup says what the configuration makes of objects and providers, whether or not a plan
// reaches them. Values come from the state, and no provider is configured,
// unless settings have a value from an ephemeral resource. It is safe for concurrent use.
type Lookup struct {
	engine *Engine
	root   *eval.Scope
	afresh func() *eval.Scope // opens ephemeral resources, and reads the data sources that those need
}

// Lookup returns a Lookup over s. It evaluates nothing until it is asked.
func (e *Engine) Lookup(s *state.State) *Lookup {
	w := e.Inspect(s)
	afresh := sync.OnceValue(func() *eval.Scope {
		scratch := e.Inspect(s)
		return scratch.view(func(i *eval.Instance) (cty.Value, error) { return scratch.reread(e.life, i) }, true)
	})
	return &Lookup{engine: e, root: w.view(w.current, true), afresh: afresh}
}

// Destination returns where the moved blocks take an address.
func (l *Lookup) Destination(a addr.Instance) addr.Instance {
	return routeOf(l.engine.Program.Config, a).to()
}

// ProviderOf returns the provider instance of an object, if the configuration is known to have the object.
func (l *Lookup) ProviderOf(a addr.Instance) (addr.ProviderConfig, bool) {
	i, _ := l.root.Instance(a)
	if i == nil {
		return addr.ProviderConfig{}, false
	}
	p, err := i.Provider()
	if err != nil {
		return addr.ProviderConfig{}, false
	}
	return p.Addr, true
}

// Ignores reports whether ignore_changes covers one of an object's attributes.
func (l *Lookup) Ignores(a addr.Instance, attribute string) bool {
	block := l.engine.Program.Config.Resource(a)
	return block != nil && (block.IgnoreAll || slices.ContainsFunc(block.Ignore, cty.GetAttrPath(attribute).HasPrefix))
}

// MayRead reports whether the configuration may read any of these attributes of an object.
func (l *Lookup) MayRead(a addr.Instance, attributes ...string) bool {
	block := l.engine.Program.Config.Resource(a)
	if block == nil {
		return false
	}
	return block.Used == nil || len(block.Postconditions) > 0 ||
		slices.ContainsFunc(attributes, func(name string) bool { return block.Used[name] })
}

// Settings returns a provider instance's arguments: those that it was configured with, if it was.
func (l *Lookup) Settings(ctx context.Context, a addr.ProviderConfig) (cty.Value, error) {
	if settings := l.engine.Settings(a); !settings.IsNull() {
		return settings, nil
	}
	return l.settingsIn(ctx, l.root, a)
}

func (l *Lookup) settingsIn(ctx context.Context, root *eval.Scope, a addr.ProviderConfig) (cty.Value, error) {
	from, err := root.Provider(a)
	if err != nil {
		return cty.NilVal, err
	}
	if from == nil {
		return cty.NilVal, ErrNoProvider
	}
	s, err := l.engine.Schema(ctx, from.Addr.Provider)
	if err != nil {
		return cty.NilVal, err
	}
	marked, err := from.Settings(s.Config)
	if err != nil {
		return cty.NilVal, err
	}
	if root == l.root && !marked.IsWhollyKnown() && slices.ContainsFunc(from.Block.Reaches(), isEphemeral) {
		return l.settingsIn(ctx, l.afresh(), a)
	}
	return l.engine.reveal(s, marked), nil
}
