// Package engine plans and applies a configuration through any provider. It
// knows no Proxmox, no store and no policy: an Adapter bends the calls for one
// resource type, and the caller decides what of a plan may be applied, and when.
//
// It promises:
//
//  1. Plan changes nothing, in the state or behind a provider.
//  2. Apply starts a step only once the Supervisor has admitted it, and after all that it depends on.
//  3. Whatever a provider returns is recorded before its error is looked at.
//  4. A failure stops only what depends on it.
//  5. A targeted run leaves other objects as they are stored, but for their moves. It leaves no move
//     that OpenTofu can't finish, and an output keeps the stored value of what the run leaves unknown.
//  6. No ephemeral or write-only value is in a plan, or is given to the Recorder.
package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/budget"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/funcs"
	"fleet.vms/internal/tofu/provider"
	"fleet.vms/internal/tofu/schema"
)

// Options is what an Engine works with.
type Options struct {
	Program eval.Program
	// Plugin finds a provider's program. It is called once for each.
	Plugin func(context.Context, addr.Provider) (provider.Plugin, error)
	// RemoteState reads a terraform_remote_state, given its valid arguments.
	RemoteState func(context.Context, addr.Instance, cty.Value) (cty.Value, error)
	Parallelism int // how many objects providers work on at once
	// Secret is shown each value of an instance as soon as it is known, without marks and with
	// its sensitive paths. For a provider's settings, the address is zero.
	Secret func(addr.Instance, cty.Value, []cty.Path)
	// Explain may rewrite a fault of a provider instance with those settings.
	Explain func(*fault.Fault, addr.ProviderConfig, cty.Value)
	// Redirect, if set, returns what a provider instance is configured with in place of its settings.
	// Nothing else sees the result.
	Redirect func(addr.ProviderConfig, cty.Value) (cty.Value, error)
	Idle     IdlePlans // may be nil
	// Warn is told of what fails outside a plan and an apply, such as the close of an ephemeral resource.
	// It may be nil.
	Warn func(*fault.Fault)
	// Environment is what the commands of provisioners see, besides what their blocks set.
	Environment []string
}

// Engine owns the provider processes of one run.
type Engine struct {
	Options
	started time.Time
	slots   chan struct{}
	// life is for the calls that an expression makes, which has no context.
	// It ends with a plan or an apply that is cancelled.
	life context.Context
	end  context.CancelFunc

	mu      sync.Mutex
	closed  bool
	running []provider.Plugin
	plugins map[addr.Provider]func() (*plugin, error)
	links   map[linkKey]func() (*link, error)
	latest  map[addr.ProviderConfig]*link
	leases  map[leaseKey]func() (*lease, error)
	open    []*lease // in the order in which they were opened
}

type plugin struct {
	provider.Plugin
	schema       *schema.Provider
	unconfigured func() (provider.Provider, error) // the instance that answers the functions in its schema
}

// New returns an engine that has started nothing yet.
func New(o Options) *Engine {
	if o.Idle == nil {
		o.Idle = forgetful{}
	}
	if o.Warn == nil {
		o.Warn = func(*fault.Fault) {}
	}
	life, end := context.WithCancel(context.Background())
	return &Engine{
		life: life, end: end, leases: map[leaseKey]func() (*lease, error){}, latest: map[addr.ProviderConfig]*link{},
		Options: o, started: time.Now(), slots: make(chan struct{}, max(o.Parallelism, 1)),
		plugins: map[addr.Provider]func() (*plugin, error){}, links: map[linkKey]func() (*link, error){},
	}
}

// Close closes every ephemeral resource, and ends every provider process.
func (e *Engine) Close() {
	e.end()
	e.closeLeases(func(*lease) bool { return true })
	e.mu.Lock()
	running := e.running
	e.running, e.closed = nil, true
	e.mu.Unlock()
	_ = eval.Each(running, func(_ int, p provider.Plugin) error {
		p.Close()
		return nil
	})
}

// Prepare starts the provider instances that the targets will need, as far as
// that can be told without a state. It is for the time while the state is being
// opened. A fault is told when the plan meets it.
func (e *Engine) Prepare(ctx context.Context, targets []addr.Target) {
	c := e.Program.Config
	defer context.AfterFunc(ctx, e.end)()
	_, needed := newTargetSet(targets).blocks(c)
	for _, r := range c.Root.Resources {
		if needed[r.Block()] {
			targets = append(slices.Clip(targets), addr.Target{Resource: r.Addr})
		}
	}
	root := e.root(eval.Options{World: eval.Unknown, Passive: true, Budget: budget.ForPlan(0)}, true)
	seen := map[*eval.Provider]bool{}
	var wg sync.WaitGroup
	for _, t := range targets {
		found, _ := root.Find(t)
		for _, i := range found {
			if p, err := i.Provider(); err == nil && !seen[p] && len(p.Block.Reaches()) == 0 {
				seen[p] = true
				wg.Go(func() { _, _ = e.connect(ctx, p) })
			}
		}
	}
	wg.Wait()
}

// Schema returns a provider's schema.
func (e *Engine) Schema(ctx context.Context, source addr.Provider) (*schema.Provider, error) {
	p, err := e.plugin(ctx, source)
	if err != nil {
		return nil, err
	}
	return p.schema, nil
}

// loaded returns a resource's schema if its provider is in use, else nil. None
// is installed for the sake of a value that is only looked at.
func (e *Engine) loaded(source addr.Provider, r addr.Resource) *schema.Resource {
	if get := lookup(e, e.plugins, source); get != nil {
		if p, err := get(); err == nil {
			return p.schema.Resource(r.Mode, r.Type)
		}
	}
	return nil
}

func lookup[K comparable, V any](e *Engine, in map[K]V, key K) V {
	e.mu.Lock()
	defer e.mu.Unlock()
	return in[key]
}

// shared returns the one result of open for key.
func shared[K comparable, V any](e *Engine, in map[K]func() (V, error), key K, open func() (V, error)) (V, error) {
	e.mu.Lock()
	if in[key] == nil {
		in[key] = sync.OnceValues(open)
	}
	get := in[key]
	e.mu.Unlock()
	return get()
}

func (e *Engine) plugin(ctx context.Context, source addr.Provider) (*plugin, error) {
	return shared(e, e.plugins, source, func() (*plugin, error) {
		p := provider.Builtin()
		if source != addr.Builtin {
			var err error
			if p, err = e.Plugin(ctx, source); err != nil {
				return nil, err
			}
		}
		e.mu.Lock()
		closed := e.closed
		e.running = append(e.running, p)
		e.mu.Unlock()
		if closed {
			p.Close()
			return nil, errors.New("the run has ended")
		}
		s, err := p.Schema(ctx)
		unconfigured := sync.OnceValues(func() (provider.Provider, error) { return p.Start(e.life) })
		return &plugin{Plugin: p, schema: s, unconfigured: unconfigured}, err
	})
}

// learn tells the run of the secrets in a value that is no resource's.
func (e *Engine) learn(v cty.Value, secrets []cty.Path) { e.Secret(addr.Instance{}, v, secrets) }

// inSlot runs fn in one of the slots that Parallelism allows.
func (e *Engine) inSlot(ctx context.Context, fn func() error) error {
	select {
	case e.slots <- struct{}{}:
		defer func() { <-e.slots }()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return fn()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// root starts a new evaluation of the configuration.
func (e *Engine) root(o eval.Options, planning bool) *eval.Scope {
	return e.Program.Root(e.options(o, planning))
}

// options completes the options of an evaluation.
func (e *Engine) options(o eval.Options, planning bool) eval.Options {
	o.Functions = funcs.Table(funcs.Options{Dir: e.Program.Config.Root.Dir, Planning: planning, PlanTime: e.started})
	o.Resolve = e.resolver(o.Passive)
	return o
}
