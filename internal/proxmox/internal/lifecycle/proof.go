package lifecycle

import (
	"context"
	"errors"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
)

func (s sighting) identity() guest.Identity { return guest.Identify(s.ref, s.config) }

// lacks reports whether the guest with this identity is certainly not under its VMID.
func (s sighting) lacks(id guest.Identity) bool {
	return s.free || s.otherKind || id.Compare(s.identity()) == guest.Disproven
}

// proves reports whether what is under an operation's VMID is that operation's guest.
func (in *instance) proves(op *operation.Operation, s sighting) bool {
	switch {
	case s.free || s.otherKind:
		return false
	case op.Step == operation.Make:
		return s.marked(op)
	case op.UUID != "" || len(op.MACs) > 0:
		return op.Compare(s.identity()) == guest.Proven
	}
	// A container with no network has no proof, nor has a clone or a container that the first release began.
	return op.Name == s.name() && in.sameCluster(op)
}

func (s sighting) marked(op *operation.Operation) bool {
	return op.Mark != "" && strings.Contains(s.config.Get("description"), op.Mark)
}

// sameCluster reports whether this is where the operation was sent, so that its guest's absence here is its end.
func (in *instance) sameCluster(op *operation.Operation) bool {
	if op.Cluster != "" {
		return op.Cluster == in.pve.Endpoint()
	}
	return op.Provider == in.provider.String()
}

// Stored returns the state's guests that have this VMID, on any cluster.
func (a *Adapter) Stored(vmid int) []*state.Object { return a.stored()[vmid] }

// owner returns the object that has a sighting's VMID on this cluster in the state, if any,
// and whether it is this very guest.
func (in *instance) owner(ctx context.Context, s sighting) (owner *state.Object, same bool) {
	for _, o := range in.Stored(s.ref.VMID) {
		if in.Same(ctx, in.provider, in.ServerOf(ctx, o), s.guest(), guest.HeldBy(o)) {
			return o, true
		}
		if o.Provider == in.provider {
			owner = o
		}
	}
	return owner, false
}

// ServerOf returns the provider instance that leads to a stored guest: the state's, or
// the configuration's for that address if the state's has been renamed.
func (a *Adapter) ServerOf(ctx context.Context, o *state.Object) addr.ProviderConfig {
	if _, err := a.opts.Servers.Client(ctx, o.Provider); err == nil {
		return o.Provider
	}
	if provider, configured := a.opts.Configuration.ProviderOf(a.opts.Configuration.Destination(o.Addr)); configured {
		return provider
	}
	return o.Provider
}

func (in *instance) isAt(o *state.Object) bool {
	return in.opts.Configuration.Destination(o.Addr).String() == in.address
}

// exchanged is the fault of a guest that was exchanged between the plan and its turn.
func exchanged(g guest.Guest) error {
	return fault.New(fault.Guard, "Another guest has this VMID",
		"What has VMID %d now is not the %s that was planned for. Nothing was written to it.", g.VMID, label(g)).
		Then("Run again, to see what became of yours.")
}

var errOutOfReach = errors.New("no server of the configuration is known to be its own")

// reach finds the guest of an operation outside the plan, under whichever key its server has now.
// With no error, the sighting is of that guest or shows that it is gone.
func (a *Adapter) reach(ctx context.Context, op *operation.Operation) (*instance, sighting, error) {
	at, _ := op.Addr()
	at = a.opts.Configuration.Destination(at)
	var others []*instance
	for _, provider := range a.waysTo(op, at) {
		in, err := a.through(ctx, provider, at.String())
		if err != nil {
			continue
		}
		// The state's word for a guest's server outlasts a change of that server's endpoint.
		if in.sameCluster(op) || !op.Is(operation.Create) && op.Holder != nil && op.Holder.Provider == provider {
			s, err := in.lookFor(ctx, op)
			return in, s, err
		}
		others = append(others, in)
	}
	for _, in := range others {
		if s, err := in.lookFor(ctx, op); err == nil && in.proves(op, s) {
			return in, s, nil
		}
	}
	return nil, sighting{}, errOutOfReach
}

// waysTo lists the provider instances that may lead to an operation's guest, likeliest first.
func (a *Adapter) waysTo(op *operation.Operation, at addr.Instance) []addr.ProviderConfig {
	var ways []addr.ProviderConfig
	add := func(provider addr.ProviderConfig) {
		if !slices.Contains(ways, provider) {
			ways = append(ways, provider)
		}
	}
	if provider, configured := a.opts.Configuration.ProviderOf(at); configured {
		add(provider)
	}
	if op.Holder != nil {
		add(op.Holder.Provider)
	}
	if provider, err := addr.ParseProviderConfig(op.Provider); err == nil {
		add(provider)
	}
	for _, provider := range a.used {
		add(provider)
	}
	return ways
}

// lookFor looks under an operation's VMID. A guest that is still being made shows no proof, so that is waited for.
func (in *instance) lookFor(ctx context.Context, op *operation.Operation) (sighting, error) {
	if op.Is(operation.Create) {
		return in.lookUnless(ctx, op.Guest(), op.Record.Time, func(s sighting) bool { return in.disproves(op, s) })
	}
	return in.look(ctx, op.Guest())
}

// disproves reports whether a locked guest can't be the one that a create made, whatever it shows once it is unlocked.
func (in *instance) disproves(op *operation.Operation, s sighting) bool {
	switch s.config.Get("lock") {
	case "create": // Only a create that is no clone has a UUID, and its lock is on the node that it was sent to.
		return op.UUID != "" && !strings.EqualFold(s.ref.Node, op.Node)
	case "clone":
		return op.UUID != "" && op.Mark == ""
	}
	return s.name() != "" && !in.proves(op, s)
}

// Same reports whether a guest that was just read through one provider instance is the one that is on record
// for another. Two endpoints may be nodes of one cluster, or two clusters that have handed out the same MAC.
// Proxmox tells which, and where it can't be asked, the guest's name or address must agree too.
func (a *Adapter) Same(ctx context.Context, one, other addr.ProviderConfig, seen, recorded guest.Guest) bool {
	if seen.Identity().Compare(recorded.Identity()) == guest.Disproven {
		return false
	}
	endpoint := a.opts.Servers.Endpoints(ctx)
	if one == other || endpoint(one) != "" && endpoint(one) == endpoint(other) {
		return true
	}
	var both [2]sighting
	for i, provider := range []addr.ProviderConfig{other, one} {
		in, err := a.through(ctx, provider, "")
		if err == nil {
			both[i], err = in.look(ctx, seen)
		}
		if err != nil {
			return seen.Resembles(recorded)
		}
	}
	return !both[0].lacks(both[1].identity()) && both[0].config.Get("digest") == both[1].config.Get("digest")
}

func (s sighting) guest() guest.Guest { return guest.Configured(s.ref, s.config) }
