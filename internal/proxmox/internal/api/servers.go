package api

import (
	"context"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/addr"
)

// Blocks gives the provider blocks of a configuration.
type Blocks interface {
	Settings(context.Context, addr.ProviderConfig) (cty.Value, error)
}

// Servers keeps one client for each provider instance of a run. It is safe for concurrent use.
type Servers struct {
	blocks    Blocks
	connector *Connector

	mu      sync.Mutex
	clients map[addr.ProviderConfig]connected
}

// connected is a client, and the provider block that it was made from.
type connected struct {
	block  cty.Value
	client *Client
}

// NewServers returns the servers that blocks point at. It makes no call.
func NewServers(blocks Blocks, connector *Connector) *Servers {
	return &Servers{blocks: blocks, connector: connector, clients: map[addr.ProviderConfig]connected{}}
}

// Client returns a provider instance's client.
func (s *Servers) Client(ctx context.Context, key addr.ProviderConfig) (*Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A token that is ephemeral differs between the plan and the apply, so the block is asked for each time.
	block, err := s.blocks.Settings(ctx, key)
	if err != nil {
		return nil, err
	}
	if known, ok := s.clients[key]; ok && known.block.RawEquals(block) {
		return known.client, nil
	}
	c, err := s.connector.Connect(block)
	if err != nil {
		return nil, err
	}
	s.clients[key] = connected{block, c}
	return c, nil
}

// MayBeOne reports whether two provider instances may reach one cluster: they have
// the same endpoint, or that of either is not known, as after its key was renamed.
func (s *Servers) MayBeOne(ctx context.Context, a, b addr.ProviderConfig) bool {
	if a == b {
		return true
	}
	endpoint := s.Endpoints(ctx)
	one, other := endpoint(a), endpoint(b)
	return one == "" || other == "" || one == other
}

// Endpoints tells where provider instances lead, for a caller that has no context of its own.
type Endpoints func(addr.ProviderConfig) string

// Endpoint returns "" if the instance's endpoint is not known.
func (e Endpoints) Endpoint(key addr.ProviderConfig) string { return e(key) }

// Endpoints returns the servers' endpoints. Asking for one makes no call.
func (s *Servers) Endpoints(ctx context.Context) Endpoints {
	return func(key addr.ProviderConfig) string {
		if c, err := s.Client(ctx, key); err == nil {
			return c.Endpoint()
		}
		return ""
	}
}
