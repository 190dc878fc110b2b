package provider

import (
	"context"
	"os"
	"sync"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/schema"
)

// New returns the plugin whose executable is at path, to be run in dir. hash
// identifies the package's content, and keys the schema's cache; with no hash
// nothing is cached. allowed is as for Environment. Nothing is started yet.
func New(path, hash, dir string, allowed []string) Plugin {
	return &plugin{
		path: path, dir: dir, cache: cachePath(hash), env: Environment(os.Environ(), allowed),
		describing: make(chan struct{}, 1),
	}
}

type plugin struct {
	path, dir, cache string
	env              []string // what its processes see of ours

	describing chan struct{} // held while catalog is read or set; unlike a mutex, a wait for it can be cancelled
	catalog    *catalog

	mu     sync.Mutex
	all    []*process
	idle   []*process
	closed bool
}

func (p *plugin) Schema(ctx context.Context) (*schema.Provider, error) {
	c, err := p.describe(ctx)
	if err != nil {
		return nil, err
	}
	return c.schema, nil
}

func (p *plugin) Start(ctx context.Context) (Provider, error) {
	c, err := p.describe(ctx)
	if err != nil {
		return nil, err
	}
	proc, err := p.take(ctx)
	if err != nil {
		return nil, err
	}
	if !c.SchemaOptional && !proc.described {
		if _, err := proc.describe(ctx); err != nil {
			return nil, err
		}
	}
	return &instance{process: proc, catalog: c}, nil
}

func (p *plugin) Warm(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.closed && len(p.idle) < n {
		p.idle = append(p.idle, p.launch())
	}
}

func (p *plugin) Close() {
	p.mu.Lock()
	p.closed = true
	all := p.all
	p.mu.Unlock()
	for _, proc := range all {
		proc.kill()
	}
	for _, proc := range all {
		<-proc.gone
	}
}

// launch needs mu to be held.
func (p *plugin) launch() *process {
	proc := startProcess(p.path, p.dir, p.env)
	p.all = append(p.all, proc)
	return proc
}

// take returns a connected process that nobody else has.
func (p *plugin) take(ctx context.Context) (*process, error) {
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		return nil, fault.New(fault.Environment, "Provider is closed", "%s was needed after the run had ended.", p.path)
	}
	if len(p.idle) == 0 {
		p.idle = append(p.idle, p.launch())
	}
	proc := p.idle[0]
	p.idle = p.idle[1:]
	p.mu.Unlock()
	return proc, proc.await(ctx)
}

// describe returns the catalog from memory, from disk, or from a process that then serves the next Start.
func (p *plugin) describe(ctx context.Context) (*catalog, error) {
	select {
	case p.describing <- struct{}{}:
		defer func() { <-p.describing }()
	case <-ctx.Done():
		return nil, interrupted(ctx)
	}
	if p.catalog == nil {
		p.catalog = readCatalog(p.cache)
	}
	if p.catalog != nil {
		return p.catalog, nil
	}
	proc, err := p.take(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := proc.describe(ctx)
	if err != nil {
		return nil, err
	}
	if p.catalog, err = newCatalog(reply); err != nil {
		return nil, fault.New(fault.Remote, "Provider has an invalid schema", "%s: %w.", proc.name, err)
	}
	p.catalog.write(p.cache)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append([]*process{proc}, p.idle...)
	return p.catalog, nil
}
