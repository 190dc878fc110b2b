package proxmox

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/describe"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
)

// Found is a guest that Proxmox has, and the state does not.
type Found struct {
	VMID                int
	Node, Name          string // Name is "" if it has none, or if that can't be read
	Container, Template bool
	Running             bool
	// Through is the provider instances that show it, in the order in which they were given.
	Through []addr.ProviderConfig
	// Obstacle says why it can't be imported now, if that shows without the provider.
	Obstacle *fault.Fault

	client *api.Client
	source describe.Source
	held   bool
}

// Type returns the provider's resource type for the guest.
func (f *Found) Type() string { return f.source.Type() }

// ImportID returns the id by which an import block names the guest.
func (f *Found) ImportID() string { return f.Node + "/" + strconv.Itoa(f.VMID) }

// ServerName returns what people call a provider instance: its key, or its alias. That of the default one is "".
func ServerName(p addr.ProviderConfig) string {
	key, _ := p.Key.AsString()
	return cmp.Or(key, p.Alias)
}

// Discover returns the guests that some provider instances show and the session's state lacks, by VMID.
// A guest that several of them show is there once. The map has the error of each instance that gave no list.
func (s *Session) Discover(
	ctx context.Context, providers []addr.ProviderConfig,
) ([]*Found, map[addr.ProviderConfig]error) {
	lists, errs := make([][]*Found, len(providers)), make([]error, len(providers))
	var listing sync.WaitGroup
	for i, p := range providers {
		listing.Go(func() { lists[i], errs[i] = s.list(ctx, p) })
	}
	listing.Wait()
	failures := map[addr.ProviderConfig]error{}
	byVMID := map[int][]*Found{}
	for i, p := range providers {
		if errs[i] != nil {
			failures[p] = errs[i]
		}
		for _, f := range lists[i] {
			byVMID[f.VMID] = append(byVMID[f.VMID], f)
		}
	}

	var failing sync.Map
	var reading errgroup.Group
	reading.SetLimit(max(s.options.Engine.Parallelism, 1))
	for _, f := range slices.Concat(lists...) {
		// A guest that the state holds is read only to tell it from one with its VMID that the state does not.
		if slices.ContainsFunc(byVMID[f.VMID], func(other *Found) bool { return !other.held }) {
			reading.Go(func() error {
				f.read(ctx, &failing)
				return nil
			})
		}
	}
	_ = reading.Wait() // Each guest keeps its own fault.

	var found []*Found
	for _, sightings := range byVMID {
		for _, f := range merge(sightings) {
			if !f.held && !s.heldUnseen(ctx, f, sightings) {
				found = append(found, f)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b *Found) int { return a.VMID - b.VMID })
	return found, failures
}

func (s *Session) list(ctx context.Context, p addr.ProviderConfig) ([]*Found, error) {
	client, err := s.servers.Client(ctx, p)
	if err != nil {
		return nil, err
	}
	listed, err := client.Resources(ctx)
	if err != nil {
		return nil, unlisted(cmp.Or(ServerName(p), client.Endpoint()), err)
	}
	endpoint := s.servers.Endpoints(ctx)
	var all []*Found
	for _, l := range listed {
		f := &Found{
			VMID: int(l.VMID), Node: l.Node, Name: string(l.Name), Container: l.Ref().Container,
			Running: l.Status == "running", Through: []addr.ProviderConfig{p}, client: client,
			source: describe.Source{Ref: l.Ref(), Pool: string(l.Pool), HA: l.HAState != ""},
		}
		f.held = slices.ContainsFunc(s.guests.Stored(f.VMID), func(o *state.Object) bool {
			return o.Provider == p || endpoint(o.Provider) == client.Endpoint()
		})
		all = append(all, f)
	}
	return all, nil
}

func unlisted(server string, err error) error {
	switch {
	case IsBadLogin(err):
		return fault.New(fault.Remote, "Server "+server+" refuses the token", "%w.", err).
			Then("Check the token's name and secret, and that it has not expired.")
	case api.IsUnreachable(err):
		return fault.New(fault.Remote, "Server "+server+" can't be reached", "%w.", err).
			Then("Check its endpoint, its certificate and the network. `fleet-vms doctor` tells more.")
	}
	return fault.New(fault.Remote, "Server "+server+" did not list its guests", "%w.", err).
		Then("Check the server and the token with `fleet-vms doctor`.")
}

// read takes the guest's options from its node, since the cluster's list lags.
// failing has the nodes that did not answer.
func (f *Found) read(ctx context.Context, failing *sync.Map) {
	node := f.client.Endpoint() + " " + f.Node
	_, down := failing.Load(node)
	var err error
	if !down {
		f.source.Options, err = f.client.Config(ctx, f.source.Ref)
	}
	switch options := f.source.Options; {
	case down || api.IsUnreachable(err):
		failing.Store(node, true)
		f.Obstacle = fault.New(fault.Remote, "Node is down", "Its node %s does not answer.", f.Node).
			Then("Run again when the node is back.")
	case err != nil:
		f.Obstacle = unreadable(err)
	default:
		f.Name = options.Get("name") + options.Get("hostname")
		f.Template = options.Get("template") == "1"
		f.Obstacle = f.source.Obstacle()
		if vmid, helps := strings.CutPrefix(f.Name, guest.HelperPrefix); helps {
			f.Obstacle = fault.New(fault.Guard, "Guest holds another's disks",
				"A replace or a rebuild of VMID %s has made it, and is not finished.", vmid).
				Then("Run that again, which removes it. If that was given up, rename it first.")
		}
		if lock := options.Get("lock"); lock != "" {
			f.Obstacle = fault.New(fault.Remote, "Guest is locked", "It has the lock %q.", lock).
				Then("Run again when that work has ended.")
		}
	}
}

func unreadable(err error) *fault.Fault {
	return fault.New(fault.Remote, "Guest can't be read", "%w.", err).
		Then("Check that the token has VM.Audit on it, and run again.")
}

// merge makes one of the sightings of a VMID that are of one guest, as through two nodes of a cluster.
func merge(sightings []*Found) (guests []*Found) {
	for _, f := range sightings {
		i := slices.IndexFunc(guests, f.isSameAs)
		if i < 0 {
			own := *f
			guests = append(guests, &own)
			continue
		}
		guests[i].Through = slices.Concat(guests[i].Through, f.Through)
		guests[i].held = guests[i].held || f.held
	}
	return guests
}

// isSameAs errs on the side of one guest: two blocks for it would undo each other's changes.
func (f *Found) isSameAs(other *Found) bool {
	if f.client.Endpoint() == other.client.Endpoint() {
		return true
	}
	return f.source.Ref == other.source.Ref && f.identity().Compare(other.identity()) != guest.Disproven &&
		(f.Name == other.Name || f.source.Options == nil || other.source.Options == nil)
}

func (f *Found) identity() guest.Identity { return guest.Identify(f.source.Ref, f.source.Options) }

// heldUnseen reports whether the state may hold a guest through a provider instance
// that did not show its VMID, since it was renamed or gave no list.
func (s *Session) heldUnseen(ctx context.Context, f *Found, sightings []*Found) bool {
	return slices.ContainsFunc(s.guests.Stored(f.VMID), func(o *state.Object) bool {
		server := s.guests.ServerOf(ctx, o)
		if slices.Contains(f.Through, server) {
			return true
		}
		if slices.ContainsFunc(sightings, func(other *Found) bool { return other.Through[0] == server }) {
			return false
		}
		stored := guest.HeldBy(o)
		proof := stored.Identity().Compare(f.identity())
		return proof == guest.Proven || proof == guest.Unproven && strings.EqualFold(stored.Name, f.Name)
	})
}
