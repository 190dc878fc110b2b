// Package proxmox is all that knows Proxmox VE, and the resources of the bpg/proxmox provider.
//
// A Session serves one run, in three stages. While the engine plans, its adapters read the guests.
// Inspect then says what the plan means for each, and writes nothing. During the apply the adapters
// carry that out, as operations in the journal that a later run can finish.
package proxmox

import (
	"context"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/lifecycle"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/journal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/engine"
)

// Options is what a Session needs of its run.
type Options struct {
	Engine  *engine.Engine
	Mode    engine.Mode
	Check   bool // write nothing, not even to the journal
	Journal *journal.Journal
	State   *state.State // as the run found it
	Names   Names
	Pinned  []int // the VMIDs that entries ask for, targeted or not
	Log     *report.Log
}

// Names tells which VM an address belongs to.
type Names interface {
	// VM returns "" for an address that is no VM's.
	VM(addr.Instance) string
}

// Session is one run's dealings with Proxmox. It is safe for concurrent use.
type Session struct {
	options Options
	servers *api.Servers
	guests  *lifecycle.Adapter
}

// NewSession returns the session of a run that holds the state's lock. It makes no call.
func NewSession(o Options) *Session {
	servers := api.NewServers(o.Engine)
	return &Session{options: o, servers: servers, guests: lifecycle.New(lifecycle.Options{
		Journal: o.Journal, State: o.State, Servers: servers, Log: o.Log,
		Pinned: o.Pinned, Adopt: o.Mode == engine.Adopt, Check: o.Check,
	})}
}

// Adapters returns what stands between the engine and the provider, by resource type.
func (s *Session) Adapters() map[string]engine.Adapter {
	return map[string]engine.Adapter{guest.VMType: s.guests, guest.ContainerType: s.guests}
}

// Stores is told when a create no longer needs the stores that it allocates from.
type Stores = lifecycle.Stores

// Prepare readies the adapters to carry out a review that has passed the guards.
func (s *Session) Prepare(r *review.Review, stores Stores) { s.guests.Prepare(r, stores) }

// Deferred reports whether this run applied the item and left its restart owed.
func (s *Session) Deferred(it *review.Item) bool { return s.guests.Deferred(it) }

// Reboot sends one reboot for a Deferred item, and does not wait for it. It touches
// no record, so it is for after the state is saved and unlocked. Calls must not overlap.
func (s *Session) Reboot(ctx context.Context, it *review.Item) error { return s.guests.Reboot(ctx, it) }

// StillUp reports whether a change that failed with err is known to have left its guest running.
func StillUp(err error) bool { return lifecycle.StillUp(err) }
