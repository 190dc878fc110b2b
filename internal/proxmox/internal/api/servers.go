package api

import (
	"context"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/addr"
)

// Blocks gives the provider blocks of a configuration.
type Blocks interface {
	// Settings returns the arguments that a provider instance was configured with, or null if it was not.
	Settings(addr.ProviderConfig) cty.Value
}

// Servers keeps one client for each provider instance of a run. It is safe for concurrent use.
type Servers struct {
	blocks Blocks

	mu      sync.Mutex
	clients map[addr.ProviderConfig]*Client
}

// NewServers returns the servers that blocks point at. It makes no call.
func NewServers(blocks Blocks) *Servers {
	return &Servers{blocks: blocks, clients: map[addr.ProviderConfig]*Client{}}
}

// Client returns a provider instance's client.
func (s *Servers) Client(_ context.Context, key addr.ProviderConfig) (*Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.clients[key]; c != nil {
		return c, nil
	}
	c, err := New(s.blocks.Settings(key))
	if err != nil {
		return nil, err
	}
	s.clients[key] = c
	return c, nil
}
