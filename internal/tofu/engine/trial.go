package engine

import (
	"context"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// Trial is an object that neither the configuration nor the state has yet, against which blocks can be planned.
type Trial struct {
	*Remote
	engine *Engine
	item   *item
}

// Connect starts and configures a provider instance, whether or not any resource uses it.
func (e *Engine) Connect(ctx context.Context, p *eval.Provider) error {
	_, err := e.connect(ctx, p)
	return err
}

// NewTrial returns a trial at an address, through a provider instance that is connected.
func (e *Engine) NewTrial(at addr.Instance, through addr.ProviderConfig) (*Trial, error) {
	connected := e.connected(through)
	if connected == nil {
		return nil, ErrNoProvider
	}
	own := *connected
	own.idle = forgetful{} // Nothing may have that address in the end.
	it := &item{Change: &plan.Change{Addr: at, Provider: through}, link: &own, adapter: Direct{}}
	if err := it.use(own.schema, through.Provider); err != nil {
		return nil, err
	}
	t := &Trial{engine: e, item: it}
	t.Remote = &Remote{
		Addr: at, Provider: through, Settings: own.settings, Schema: it.schema.Block, link: &own,
		warn: func(f *fault.Fault) { e.Warn(fault.All(t.Explain(f))[0]) },
	}
	return t, nil
}

// Explain gives the provider's faults the trial's address, and their known causes.
func (t *Trial) Explain(err error) error { return t.item.origin().place(err) }

// Tried is what came of planning a block.
type Tried struct {
	Config  cty.Value  // as it is written
	Sent    cty.Value  // with what ignore_changes keeps
	Invalid fault.List // what the provider refuses in it; nothing is planned then
	Changes []cty.Path // what the plan would change
}

// Try plans the text of a resource block against an object. No adapter takes part, so the plan is that of OpenTofu.
// The block must not refer to anything.
func (t *Trial) Try(ctx context.Context, text []byte, prior provider.Object) (Tried, error) {
	block, err := config.ParseResource(text, t.Addr.String())
	if err != nil {
		return Tried{}, err
	}
	if err := checkPaths(block, t.Schema); err != nil {
		return Tried{}, err
	}
	written, diags := t.Schema.Decode(block.Body.Body, &hcl.EvalContext{})
	if diags.HasErrors() {
		return Tried{}, fault.FromHCL(diags)
	}
	if _, err := t.link.Validate(ctx, addr.Managed, t.Addr.Resource.Type, written); err != nil {
		return Tried{Config: written, Invalid: fault.All(err)}, nil
	}
	it := *t.item
	it.block = block
	planned, sent, err := it.propose(ctx, t.Remote, prior, written)
	if err != nil {
		return Tried{}, err
	}
	return Tried{Config: written, Sent: sent, Changes: change.Differing(prior.Value, planned.Value)}, nil
}

// Stored returns an object as the state would keep it.
func (t *Trial) Stored(o provider.Object) (*state.Object, error) {
	return t.item.encode(o, t.engine.sensitive(t.item, o.Value, nil), false)
}

// CompleteOutputs returns the stored outputs, and those that the state lacks although their values are known.
func (s *Survey) CompleteOutputs() map[string]state.Output {
	outputs := s.State.Outputs()
	for name, o := range s.Config.Root.Outputs {
		if _, stored := outputs[name]; stored {
			continue
		}
		if v, err := s.Root.Output(name); err == nil && v.IsWhollyKnown() {
			outputs[name] = state.Output{Value: v, Sensitive: o.Sensitive || v.ContainsMarked()}
		}
	}
	return outputs
}
