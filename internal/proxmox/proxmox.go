// Package proxmox is all that knows Proxmox VE, and the resources of the bpg/proxmox provider.
//
// A Session serves one run, in three stages. While the engine plans, its adapters read the guests.
// Inspect then says what the plan means for each, and writes nothing. During the apply the adapters
// carry that out, as operations in the journal that a later run can finish.
package proxmox

import (
	"context"
	"sync"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/gateway"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/lifecycle"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/plan"
)

// Options is what a Session needs of its run.
type Options struct {
	Engine     *engine.Engine
	Gateway    *Gateway // the one that the engine's providers are pointed at
	Mode       engine.Mode
	Check      bool                // the plan will not be applied
	Operations []journal.Operation // as the run found them
	State      *state.State        // likewise
	Memos      Memos               // may be nil
	Names      Names
	Placed     Placed // may be zero
	Pinned     []int  // VMIDs to keep free, besides those that the configuration's guests ask for
	Log        *report.Log
	Release    func(addr.Provider) string // which release of a provider the engine runs
	// ReadyTimeout is how long the run waits for each guest that it starts, once all is saved; 0 if it does not.
	ReadyTimeout time.Duration
	// Reserve keeps other runs from something until the change with this key has ended. It reports false if one has it.
	// It is called only in the apply, and may be nil.
	Reserve func(ctx context.Context, key, name string) (bool, error)
}

// Names tells which VM an address belongs to.
type Names = lifecycle.Names

// Memos keeps what runs have learnt of guests.
type Memos = lifecycle.Memos

// Session is the dealings with Proxmox of one plan, and its apply. It is safe for concurrent use.
type Session struct {
	options       Options
	configuration *engine.Lookup
	gateway       *gateway.Gateway
	servers       *api.Servers
	guests        *lifecycle.Adapter
	items         map[*plan.Change]*review.Item // set by Prepare
}

// NewSession returns a session for a run that holds the state's lock. It makes no call.
func NewSession(ctx context.Context, o Options) *Session {
	configuration := o.Engine.Lookup(o.State)
	gate := o.Gateway.inner
	gate.BeginPlan()
	servers := api.NewServers(configuration, gate.Connector())
	pinned := sync.OnceValue(func() []int { return append(pinnedVMIDs(configuration.Listed(guest.IsAny)), o.Pinned...) })
	guests := lifecycle.New(ctx, lifecycle.Options{
		Operations: o.Operations, State: o.State, Configuration: configuration, Servers: servers, Log: o.Log,
		Names: o.Names, Pinned: pinned, Mode: o.Mode, Check: o.Check, Gateway: gate, Memos: o.Memos,
		ReadyTimeout: o.ReadyTimeout, Reserve: o.Reserve,
	})
	return &Session{options: o, configuration: configuration, gateway: gate, servers: servers, guests: guests}
}

// Adapters returns what stands between the engine and the provider, by resource type.
func (s *Session) Adapters() map[string]engine.Adapter {
	adapters := map[string]engine.Adapter{guest.VMType: s.guests, guest.ContainerType: s.guests}
	for _, typ := range guest.KeyedTypes() {
		adapters[typ] = s.guests.Keyed()
	}
	if len(s.options.Placed.downloads) > 0 {
		adapters[downloadType] = downloaded{}
	}
	if problems := s.options.Placed.problems; len(problems) > 0 {
		adapters["terraform_data"] = unplaced{problems: problems}
	}
	return adapters
}

// Supervisor keeps the records of an apply. A Session has no other way to the journal.
type Supervisor = lifecycle.Supervisor

// Prepare readies the adapters to carry out a review that has passed the guards, and lets writes through.
// It closes the operations that the review found to have ended.
func (s *Session) Prepare(ctx context.Context, r *review.Review, supervisor Supervisor) error {
	s.items = map[*plan.Change]*review.Item{}
	for _, it := range r.Items {
		s.items[it.Change] = it
	}
	s.gateway.BeginApply()
	return s.guests.Prepare(ctx, r, supervisor)
}

// Finished returns the operations that have ended with an item that succeeded, and whose outcome is stored.
func (s *Session) Finished(it *review.Item) []journal.Operation { return s.guests.Finished(it) }

// FinishedRoll returns the records of the run's rebuilds if all of them are finished, and else none.
func (s *Session) FinishedRoll() []journal.Operation { return s.guests.FinishedRoll() }

// WithoutObject returns the operations whose objects the state lacks, at the addresses that chosen picks.
func (s *Session) WithoutObject(chosen func(addr.Instance) bool) []journal.Operation {
	return s.guests.WithoutObject(chosen)
}

// AwaitBack reports whether an outsider that is down comes back in the time that it has left.
func (s *Session) AwaitBack(ctx context.Context, o *review.Outsider) (bool, error) {
	return s.guests.AwaitBack(ctx, o)
}

// AwaitReplacement returns once the new guest of a replace, whose value is now, is back as far as Proxmox can tell.
func (s *Session) AwaitReplacement(ctx context.Context, it *review.Item, now cty.Value) error {
	return s.guests.AwaitReplacement(ctx, it, now)
}

// Away reports whether an item's replace was begun, and has left no guest that was seen back.
func (s *Session) Away(it *review.Item) bool { return s.guests.Away(it) }

// TakeOver makes the restart of an outsider that goes last a Deferred one of this run.
func (s *Session) TakeOver(ctx context.Context, o *review.Outsider) error {
	return s.guests.TakeOver(ctx, o)
}

// Release leaves the restarts that wait for the last batch of a play to any later run instead.
func (s *Session) Release(ctx context.Context, play string) error { return s.guests.Release(ctx, play) }

// Deferred reports whether this run left the restart of the guest at an address owed.
func (s *Session) Deferred(at addr.Instance) bool { return s.guests.Deferred(at) }

// Leftover names what an item's change has left out of force on its guest, which runs.
func (s *Session) Leftover(it *review.Item) []string { return s.guests.Leftover(it) }

// Reboot sends one reboot for a Deferred restart and, if this process outlives that, sees the guest start.
// It touches no record, so it is for after the state is saved and unlocked. Calls must not overlap.
func (s *Session) Reboot(ctx context.Context, at addr.Instance) error {
	return s.guests.Reboot(ctx, at)
}

// RevertRebooted gives the guest of Reboot its old settings if that failed, or if vms_ready did with unready,
// and they can help. It reports whether it did, and returns the failure that stands.
func (s *Session) RevertRebooted(ctx context.Context, at addr.Instance, failure, unready error) (bool, error) {
	return s.guests.RevertRebooted(ctx, at, failure, unready)
}

// Reverted returns the operations that have ended with an item that failed and went back, and whose outcome is stored.
func (s *Session) Reverted(it *review.Item) []journal.Operation { return s.guests.Reverted(it) }

// StillUp reports whether an item that failed is known to have left its guest running.
func (s *Session) StillUp(it *review.Item) bool { return s.guests.StillUp(it) }

// FindAddresses asks the running guests of these items for the addresses that no value holds, for Portray.
// It writes nothing, and so needs no lock.
func (s *Session) FindAddresses(ctx context.Context, items []*review.Item, now func(addr.Instance) cty.Value) {
	s.guests.FindAddresses(ctx, items, now)
}

// Probe asks about one running guest: for its lease, and for what vms_ready needs. Portray has what it hears.
type Probe = lifecycle.Probe

// Probe returns the probe of an item's guest, whose value is now, or nil if that guest is not meant to run.
// fallback is where to connect to if the guest has no static address, and no way to tell its lease.
func (s *Session) Probe(ctx context.Context, it *review.Item, now cty.Value, fallback string) (*Probe, error) {
	return s.guests.Probe(ctx, it, now, fallback)
}

// ProbeRebooted returns the probe of a guest that Reboot has restarted, or nil if this process goes down with it.
func (s *Session) ProbeRebooted(at addr.Instance, fallback string) *Probe {
	return s.guests.ProbeRebooted(at, fallback)
}
