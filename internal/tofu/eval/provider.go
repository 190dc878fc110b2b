package eval

import (
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
)

// Provider is one instance of a provider block.
type Provider struct {
	Addr  addr.ProviderConfig
	Block *config.Provider

	scope *Scope
	each  repetition
	cell  *cell
}

func (s *Scope) providers(block *config.Provider, from *cell) (*expansion[*Provider], error) {
	x, err := expand(s, &block.Node, config.Repeat{ForEach: block.ForEach}, nil, from, func(each repetition) *Provider {
		a := addr.ProviderConfig{Module: s.Addr.String(), Provider: block.Source, Alias: block.Alias, Key: each.key}
		return &Provider{Addr: a, Block: block, scope: s, each: each, cell: &cell{uses: []*cell{each.origin}}}
	})
	if err == nil && x.unknown != nil {
		err = x.unknown
	}
	return x, err
}

// Settings returns the provider block's arguments, with their marks.
func (p *Provider) Settings(d Decoder) (cty.Value, error) {
	p.cell.once.Do(func() {
		p.cell.result, p.cell.err = p.scope.decode(p.Block.Range, p.Block.Body, d, p.each, p.cell)
	})
	return p.cell.result.(cty.Value), p.cell.err
}

// Upstream returns the resource instances that Settings used.
func (p *Provider) Upstream() []*Instance { return p.cell.upstream() }

// Provider returns the provider instance that the configuration gives i.
func (i *Instance) Provider() (*Provider, error) {
	return i.scope.bound(i.Block.Binding, i.each, i.cell)
}

// ownerOf returns the scope of a binding's provider block, and that in which its key is written.
func (s *Scope) ownerOf(b config.Binding, user repetition) (owner, keyScope *Scope, each repetition) {
	owner, keyScope, each = s, s, user
	for owner.Module != b.Provider.Module {
		if owner.Module.Call == b.Call {
			keyScope, each = owner.parent, owner.each
		}
		owner = owner.parent
	}
	return owner, keyScope, each
}

// bound returns the provider instance that a binding leads to from s.
func (s *Scope) bound(b config.Binding, user repetition, from *cell) (*Provider, error) {
	owner, keyScope, each := s.ownerOf(b, user)
	x, err := owner.providers(b.Provider, from)
	if err != nil {
		return nil, err
	}
	var key addr.Key
	if b.Key != nil {
		if key, err = keyScope.providerKey(b.Key, each, from); err != nil {
			return nil, err
		}
	}
	p, ok := x.byKey[key]
	if !ok {
		return nil, About(s.subject(user), fault.Config(b.Key.Range(), "Provider instance not present",
			"The provider %s.%s has no instance %s.", b.Provider.Name, b.Provider.Alias, key).
			Then("Correct the key, or add it to the provider's for_each."))
	}
	from.use(p.cell)
	return p, nil
}

func (s *Scope) providerKey(e *config.Expr, each repetition, from *cell) (addr.Key, error) {
	v, err := s.value(e, each, from)
	if err != nil {
		return addr.Key{}, err
	}
	if text, err := convert.Convert(v, cty.String); err == nil {
		if key, err := addr.KeyOf(text); err == nil {
			return key, nil
		}
	}
	if why := from.unavailable(); why != nil && !v.IsKnown() {
		return addr.Key{}, why
	}
	return addr.Key{}, About(s.subject(each), fault.Config(e.Range(), "Invalid provider key",
		"It must be text that is known before the apply, and not sensitive."))
}

// Provider returns the provider instance that a state names, or nil if the
// configuration has it no more. Call it on the root.
func (s *Scope) Provider(a addr.ProviderConfig) (*Provider, error) {
	path, err := addr.ParseModule(a.Module)
	if err != nil || s.Config.Module(path) == nil {
		return nil, err
	}
	owner := s
	for _, step := range path {
		x, err := owner.children(owner.Module.Calls[step.Name], &cell{})
		if err != nil || x.byKey[step.Key] == nil {
			return nil, err
		}
		owner = x.byKey[step.Key]
	}
	block := owner.Module.ProviderBlock(a.Provider, a.Alias)
	if block == nil && a.Alias == "" && owner == s {
		block, _ = remember(s, a.Provider, &cell{}, func(*cell) (*config.Provider, error) {
			return s.Config.EmptyProvider(a.Provider), nil
		})
	}
	if block == nil {
		return nil, nil
	}
	x, err := owner.providers(block, &cell{})
	if err != nil {
		return nil, err
	}
	return x.byKey[a.Key], nil
}

// ProviderInstances returns the instances of one of the module's provider blocks.
func (s *Scope) ProviderInstances(block *config.Provider) ([]*Provider, error) {
	x, err := s.providers(block, &cell{})
	if err != nil {
		return nil, err
	}
	return x.items, nil
}
