// Package lifecycle stands between the engine and the provider's VMs and
// containers, so that a run may die at any moment and lose nothing. It alters
// what the provider is sent (a chosen VMID, a skipped agent wait, a held
// restart, disks paired by interface) and restores what comes back: the state
// holds what OpenTofu would have stored, and the rest is in the journal.
package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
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
	Journal *journal.Journal
	State   *state.State // as the run found it
	Servers *api.Servers
	Log     *report.Log
	Pinned  []int // the VMIDs that entries ask for, targeted or not
	Adopt   bool  // take an existing guest into the state by name, and create none
	Check   bool  // write nothing, not even to the journal
}

// Stores is told when a create no longer needs the stores that it allocates from.
type Stores interface{ Allocated(*review.Item) }

// Adapter serves one run. It is safe for concurrent use.
type Adapter struct {
	opts    Options
	intents map[string]unsettled // by address, as earlier runs left them
	debts   map[identity]debt    // likewise
	owners  func() map[identity]string

	items  map[*plan.Change]*review.Item // set by Prepare
	stores Stores                        // likewise

	mu       sync.Mutex
	servers  map[addr.ProviderConfig]*server
	deferred map[string]*deferral // by address: the restarts that this run left owed
	rebooted *deferral            // the latest that Reboot was called for
}

// identity names a guest wherever it runs and whatever its address.
type identity struct {
	provider string
	vmid     int
}

// server is what a run knows of one provider instance's cluster.
type server struct {
	*api.Client
	failing sync.Map // the nodes on which a read was retried in vain
	vmids   allocator
	census  census
}

// New returns the adapter for a run that holds the state's lock.
func New(opts Options) *Adapter {
	return &Adapter{
		opts:     opts,
		intents:  readIntents(opts.Journal),
		debts:    readDebts(opts.Journal),
		owners:   sync.OnceValue(func() map[identity]string { return readOwners(opts.State) }),
		servers:  map[addr.ProviderConfig]*server{},
		deferred: map[string]*deferral{},
	}
}

// Prepare gives the adapter the review that it is to carry out. Call it once, before the first Apply.
func (a *Adapter) Prepare(r *review.Review, stores Stores) {
	a.items, a.stores = map[*plan.Change]*review.Item{}, stores
	for _, it := range r.Items {
		a.items[it.Change] = it
	}
}

// Apply carries out one step. It returns when a restarted guest is back.
func (a *Adapter) Apply(ctx context.Context, r *engine.Remote, step engine.Step) (provider.Object, error) {
	in, err := a.instance(ctx, r)
	switch {
	case err != nil:
		return unchanged(step), err
	case step.Prior.IsNull():
		if err := in.checkLate(ctx, step); err != nil {
			return in.none(), err
		}
		return in.create(ctx, step)
	case step.Planned.Value.IsNull():
		return in.destroy(ctx, step)
	}
	return in.update(ctx, step)
}

// checkLate makes the checks of a create that the review had to put off.
func (in *instance) checkLate(ctx context.Context, step engine.Step) error {
	if !preflight.IsLate(step.Change) {
		return nil
	}
	warnings, err := preflight.CheckLate(ctx, in.items[step.Change], step.Planned.Value, in.opts.Servers)
	for _, f := range warnings {
		in.remote.Warn(f)
	}
	return err
}

// unchanged is the result of a step that failed. Whatever it did write, the next refresh finds.
func unchanged(step engine.Step) provider.Object {
	return provider.Object{Value: step.Prior, Private: step.Planned.Private, Legacy: step.Planned.Legacy}
}

// instance is one resource instance, with both ways to reach its guest.
type instance struct {
	*Adapter
	remote  *engine.Remote
	pve     *server
	address string
}

func (a *Adapter) instance(ctx context.Context, r *engine.Remote) (*instance, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.servers[r.Provider] == nil {
		client, err := a.opts.Servers.Client(ctx, r.Provider)
		if err != nil {
			return nil, err
		}
		a.servers[r.Provider] = &server{Client: client}
	}
	return &instance{Adapter: a, remote: r, pve: a.servers[r.Provider], address: r.Addr.String()}, nil
}

func (in *instance) guest(v cty.Value) guest.Guest {
	return guest.Read(in.remote.Addr.Resource.Type, v)
}

func (in *instance) identity(vmid int) identity { return identity{in.remote.Provider.String(), vmid} }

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
	return fault.New(fault.Remote, "Proxmox did not answer as needed", "Could not %s %s: %w.", purpose, label(g), err).
		Then("Check the server, the node and the token, then run again.")
}
