package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/gateway"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/proxmox/internal/preflight"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// Options is what an Adapter needs of its run.
type Options struct {
	Operations    []journal.Operation // as the run found them
	State         *state.State        // likewise
	Memos         Memos               // may be nil
	Configuration Configuration
	Names         Names
	Servers       *api.Servers
	Gateway       *gateway.Gateway
	Log           *report.Log
	Pinned        func() []int // the VMIDs that the configuration asks for, targeted or not
	Mode          engine.Mode
	Check         bool // the plan will not be applied
	// ReadyTimeout is how long the run waits for each guest that it starts, once all is saved; 0 if it does not.
	ReadyTimeout time.Duration
	// Reserve keeps other runs from something until a change has ended, unless one has it. It may be nil.
	Reserve func(ctx context.Context, key, name string) (bool, error)
}

// Configuration says where objects belong, whether or not the plan reaches them.
type Configuration interface {
	// Destination returns where the moved blocks take an address.
	Destination(addr.Instance) addr.Instance
	// ProviderOf returns an object's provider instance, if the configuration has the object.
	ProviderOf(addr.Instance) (addr.ProviderConfig, bool)
	// Ignores reports whether ignore_changes covers one of an object's attributes.
	Ignores(at addr.Instance, attribute string) bool
	// MayRead reports whether the configuration may read any of these attributes of an object.
	MayRead(at addr.Instance, attributes ...string) bool
	// Settings returns a provider instance's arguments.
	Settings(context.Context, addr.ProviderConfig) (cty.Value, error)
}

// Names tells which VM an address belongs to.
type Names interface {
	// VM returns "" for an address that is no VM's.
	VM(addr.Instance) string
}

// Supervisor keeps the records of an apply, and admits its steps.
type Supervisor interface {
	Write(context.Context, journal.Operation) (journal.Operation, error)
	Close(context.Context, ...journal.Operation) error
	// Allocated says that a create no longer needs the stores that it allocates from.
	Allocated(*review.Item)
	// AwaitReady returns once vms_ready answers for an item's guest, which has this value now, or at once without it.
	AwaitReady(ctx context.Context, it *review.Item, now cty.Value) error
	// Reverting says that a guest goes back to its old settings, after which no other may go down.
	Reverting(ctx context.Context, name string)
}

// Adapter serves one plan, and its apply. It is safe for concurrent use.
type Adapter struct {
	opts Options
	openOperations
	aways    []*operation.Operation // the replaces that earlier runs began, which are not among those
	assigned []*operation.Operation // those of them that an item takes care of; set by Survey

	stored func() map[int][]*state.Object // the state's guests, by VMID

	policy     review.Policy                 // set by Survey
	used       []addr.ProviderConfig         // those of the plan's guests; set by SurveyOutside
	items      map[*plan.Change]*review.Item // set by Prepare
	supervisor Supervisor                    // likewise
	roll       string                        // likewise: what the run's rebuilds have in common

	heard sync.Map // by address: the guest.Guest as it last told of its addresses
	// questions has a place for each question to a guest that a wait has under way.
	questions chan struct{}

	mu        sync.Mutex
	servers   map[addr.ProviderConfig]*server
	clusters  map[string]*allocator         // by endpoint
	changes   map[string]*records           // by the key of a change
	outsiders map[*review.Outsider]*restart // those that were looked at
	deferred  map[string]*restart           // by address: the restarts that this run left owed
	rebooted  *reboot                       // the latest that Reboot was called for
	ended     []*operation.Operation        // those that the review found to have ended
	excused   []*operation.Operation        // restarts that stay owed, but whose guests are no longer waited for
}

// server is what a run knows of one provider instance's cluster.
type server struct {
	*api.Client
	failing    sync.Map // the nodes on which a read was retried in vain
	vmids      *allocator
	guestIndex guestIndex
}

// New returns the adapter for a run that holds the state's lock.
func New(ctx context.Context, opts Options) *Adapter {
	aways, open := sortOutAway(operation.Read(opts.Operations, opts.State, opts.Servers.Endpoints(ctx)))
	return &Adapter{
		opts:           opts,
		aways:          aways,
		openOperations: indexOperations(open, opts.Configuration),
		stored:         sync.OnceValue(func() map[int][]*state.Object { return guest.ByVMID(opts.State) }),
		questions:      make(chan struct{}, parallelQuestions),
		servers:        map[addr.ProviderConfig]*server{},
		clusters:       map[string]*allocator{},
		changes:        map[string]*records{},
		outsiders:      map[*review.Outsider]*restart{},
		deferred:       map[string]*restart{},
	}
}

// Prepare gives the adapter the review that it is to carry out, and records what that found to have
// ended or to be given up. Call it once, before the first Apply.
func (a *Adapter) Prepare(ctx context.Context, r *review.Review, supervisor Supervisor) error {
	a.items = map[*plan.Change]*review.Item{}
	a.supervisor = supervisor
	for _, it := range r.Items {
		a.items[it.Change] = it
		own := a.recordsOf(it.Key())
		own.unfinished = it.Unfinished
		own.hasCommands = slices.ContainsFunc(it.Commands, func(c plan.Command) bool { return !c.OnDestroy })
		if own.outdated {
			a.remember(ctx, own.memo)
		}
		a.rememberDisks(ctx, own.former)
		if own.unrecorded && own.owed != nil {
			if err := a.write(ctx, own.owed, it.Key()); err != nil {
				return err
			}
		}
	}
	a.noteFollowed(r.Items)
	if err := a.openRoll(ctx, r.Items); err != nil {
		return err
	}
	for _, op := range a.excused {
		op.Step = operation.Owed
		op.NotBack = false
		if err := a.write(ctx, op, op.Record.Address); err != nil {
			return err
		}
	}
	return a.close(ctx, a.ended...)
}

// Apply carries out one step. It returns when a restarted guest is back.
func (a *Adapter) Apply(ctx context.Context, r *engine.Remote, step engine.Step) (provider.Object, error) {
	in, err := a.instance(ctx, r)
	if err != nil {
		return unchanged(step), err
	}
	result, err := in.apply(ctx, step)
	if err == nil && step.Change.Action != plan.Keep {
		in.noteEchoes(ctx, step, result)
	}
	return result, err
}

func (in *instance) apply(ctx context.Context, step engine.Step) (provider.Object, error) {
	switch {
	case step.Prior.IsNull():
		if err := in.checkLate(ctx, step); err != nil {
			return in.none(), err
		}
		return in.replacing(ctx, step, in.create)
	case step.Planned.Value.IsNull():
		result, err := in.replacing(ctx, step, in.destroy)
		if err != nil {
			err = errors.Join(err, in.stillHeld(in.guest(step.Prior)))
		}
		return result, err
	case in.carrying != nil:
		return in.recoverCarry(ctx, step)
	case in.items[step.Change].Rebuild != nil:
		return in.rebuild(ctx, step)
	}
	return in.update(ctx, step, in.items[step.Change])
}

// checkLate makes the checks of a change that the review had to put off.
func (in *instance) checkLate(ctx context.Context, step engine.Step) error {
	if !preflight.IsLate(in.items[step.Change]) {
		return nil
	}
	return in.checkNow(ctx, step)
}

func (in *instance) checkNow(ctx context.Context, step engine.Step) error {
	warnings, err := preflight.CheckLate(ctx, in.items[step.Change], step.Planned.Value, step.Config, in.opts.Servers)
	for _, f := range warnings {
		in.remote.Warn(f)
	}
	return err
}

// unchanged is the result of a step that failed. Whatever it did write, the next refresh finds.
func unchanged(step engine.Step) provider.Object {
	return provider.Object{Value: step.Prior, Private: step.Planned.Private, Legacy: step.Planned.Legacy}
}

// instance is one resource instance, with the ways to reach its guest.
type instance struct {
	*Adapter
	*records
	remote   *engine.Remote // nil for a guest outside the plan
	pve      *server
	provider addr.ProviderConfig
	address  string
	losses   int // how many of the VMIDs that it chose went to other guests
}

func (a *Adapter) instance(ctx context.Context, r *engine.Remote) (*instance, error) {
	in, err := a.through(ctx, r.Provider, r.Addr.String())
	if err != nil {
		return nil, err
	}
	in.remote = r
	in.records = a.recordsOf(in.address)
	return in, nil
}

// through returns an instance that can make our own calls, but none of the provider's.
func (a *Adapter) through(ctx context.Context, provider addr.ProviderConfig, address string) (*instance, error) {
	client, err := a.opts.Servers.Client(ctx, provider)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.servers[provider] == nil || a.servers[provider].Client != client {
		if a.clusters[client.Endpoint()] == nil {
			a.clusters[client.Endpoint()] = &allocator{}
		}
		a.servers[provider] = &server{Client: client, vmids: a.clusters[client.Endpoint()]}
	}
	return &instance{Adapter: a, pve: a.servers[provider], provider: provider, address: address}, nil
}

func (in *instance) guest(v cty.Value) guest.Guest {
	return guest.Read(in.remote.Addr.Resource.Type, v)
}

func (in *instance) none() provider.Object {
	return provider.Object{Value: cty.NullVal(in.remote.Schema.Type())}
}

func (in *instance) say(g guest.Guest, format string, args ...any) {
	in.opts.Log.Say(cmp.Or(g.Name, in.address) + ": " + fmt.Sprintf(format, args...))
}

// label names a guest in a sentence.
func label(g guest.Guest) string {
	switch {
	case g.Name == "":
		return fmt.Sprintf("VMID %d", g.VMID)
	case g.VMID == 0:
		return g.Name
	}
	return fmt.Sprintf("%s (VMID %d)", g.Name, g.VMID)
}

// unanswered explains a call of our own that failed.
func unanswered(g guest.Guest, purpose string, err error) error {
	f := fault.New(fault.Remote, "Proxmox did not answer as needed", "Could not %s %s: %w.", purpose, label(g), err)
	if api.IsDenied(err) {
		return f.Then("Give the token that privilege, then run again.")
	}
	return f.Then("Check the server, the node and the token, then run again.")
}
