// Package gateway holds every call to Proxmox to the plan. Providers are pointed at a listener of its own on
// loopback, and our own calls pass the same judgement. It goes by route and parameters alone, and so knows
// no release of the provider and no resource type.
//
// It keeps four rules:
//
//  1. Until BeginApply, nothing is written.
//  2. A power call, a destroy, a migration or the loss of a disk needs an open Pass that permits it.
//  3. Only the run's own providers get through: they hold keys that are good nowhere else.
//  4. No write is sent unless the run still holds the state's lock, as far as Fence tells.
//
// It logs no request, and its errors quote no parameter, since any may be a secret. It can't see what takes no route
// of the API: the provider's ssh (a snippet's upload, a disk's file_id, a container's idmap), and what HA or Proxmox
// do by themselves. Other providers, forks of this one included, are not pointed at it.
package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
)

// Options is what a Gateway needs of its run.
type Options struct {
	Getenv       func(string) string // the environment as providers see it; ours if nil
	Fingerprints map[string][]string // as api.Connector takes them
	Limits       api.Limits          // the usual ones if zero
	WarnOnly     bool                // let pass what would be blocked
	Warn         func(*fault.Fault)
}

// Gateway serves one run. It is safe for concurrent use.
type Gateway struct {
	options   Options
	connector *api.Connector
	shared    sharedReads
	disks     sync.Map // by guestKey: see SeenDisks

	mu       sync.Mutex
	closed   bool
	doors    map[*api.Client]*door
	applying bool
	holding  func(context.Context) error // may be nil
	passes   []*Pass
	born     map[guestKey]bool   // the guests that this run has made
	births   map[guestKey]*birth // those that it is making
	blocked  []*block            // those that no Pass has taken away yet
}

// guestKey names a guest as far as a request tells.
type guestKey struct {
	endpoint string
	vmid     int
}

// New returns a gateway that lets only reads through. It does not listen yet.
func New(o Options) *Gateway {
	g := &Gateway{
		options: o, doors: map[*api.Client]*door{}, born: map[guestKey]bool{}, births: map[guestKey]*birth{},
	}
	g.connector = &api.Connector{Getenv: o.Getenv, Fingerprints: o.Fingerprints, Limits: o.Limits, Gate: g.ownCall}
	return g
}

// Connector makes the clients for our own calls.
func (g *Gateway) Connector() *api.Connector { return g.connector }

// BeginPlan starts a new reading of Proxmox, in which providers share the lists that they ask for.
func (g *Gateway) BeginPlan() { g.shared.reset(true) }

// BeginApply lets writes through from now on, and ends the sharing.
func (g *Gateway) BeginApply() {
	g.shared.reset(false)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.applying = true
}

// Fence makes each later write wait for holding, and fail if that does.
// Other providers, commands and the provider's ssh do not pass here, so a lost lock stops them only between changes.
func (g *Gateway) Fence(holding func(context.Context) error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.holding = holding
}

// Close ends every listener and connection.
func (g *Gateway) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	for _, d := range g.doors {
		d.close()
	}
	g.connector.Close()
}

// Redirect returns the arguments that point an instance of the provider at the gateway, given its own.
func (g *Gateway) Redirect(block cty.Value) (cty.Value, error) {
	if g.connector.Origin(block) == "" { // it can reach nothing, and says so best itself
		return block, nil
	}
	client, useless := g.connector.ConnectAsKnown(block)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return block, http.ErrServerClosed
	}
	if g.doors[client] == nil {
		d, err := openDoor(g, client, useless)
		if err != nil {
			return block, fault.New(fault.Environment, "Can't listen on loopback",
				"The provider reaches Proxmox through a port on 127.0.0.1, which could not be opened: %w.", err).
				Then("Let this user listen on loopback, and run again.")
		}
		g.doors[client] = d
		g.warnUnpinned(client)
	}
	return g.doors[client].settings(block), nil
}

// warnUnpinned catches a misspelt host among the fingerprints, which insecure would else hide.
func (g *Gateway) warnUnpinned(client *api.Client) {
	if client != nil && len(g.options.Fingerprints) > 0 && client.Trust() == api.Unverified {
		g.options.Warn(fault.New(fault.Request, "Certificate is not checked",
			"%s has insecure set, and vms_fingerprints has no entry for that host.", client.Endpoint()).
			Then("Add its fingerprint, which `fleet-vms doctor` prints."))
	}
}

// ownCall carries one of our own calls.
func (g *Gateway) ownCall(ctx context.Context, client *api.Client, r *api.Request) (*api.Answer, error) {
	// We ask where something is under way or in doubt, so what was read before may be out of date.
	if !isAgentQuery(r) {
		g.shared.drop()
	}
	if isRead(r) {
		return client.Send(ctx, r)
	}
	return g.write(ctx, client, r, "fleet.vms")
}

// providerCall carries one of a provider's calls.
func (g *Gateway) providerCall(ctx context.Context, client *api.Client, r *api.Request) (*api.Answer, error) {
	if !isRead(r) {
		g.shared.drop()
		defer g.shared.drop()
		g.amend(client.Endpoint(), r)
		return g.write(ctx, client, g.softened(client.Endpoint(), r), "The provider")
	}
	answer, err := g.shared.read(ctx, client, r)
	if err == nil {
		g.noteDisks(client.Endpoint(), r, answer)
	}
	if errors.Is(err, api.ErrGivenUp) {
		g.endFutile(client, r, err)
	}
	// A guest that is not where a list put it has moved since, and the next try needs a new list.
	if (err != nil || !answer.OK() && answer.Code != http.StatusForbidden) && !isAgentQuery(r) {
		g.shared.drop()
	}
	if err == nil && answer.OK() {
		answer = g.unlessStaysOff(client.Endpoint(), r, answer)
	}
	return answer, err
}
