package project

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"fleet.vms/internal/checkout"
	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/install"
)

// modules fetches the remote modules of one run. One in git must be there. Any other is optional: if it
// cannot be had or read, only a run that needs it is refused. The maps' keys are the calls' names, joined by dots.
type modules struct {
	project *Project
	root    string

	trees    map[[2]string]clone // by URL and ref
	registry *install.Modules    // made at first use, since most configurations have no need of it

	optional map[string]bool // the outermost ones that were fetched
	public   map[string]bool // those from a registry in which anyone may publish
	leftOut  map[string]error
	warnings fault.List // of the last load
}

type clone struct {
	tree *checkout.Tree
	err  error
}

func (p *Project) newModules(root string) *modules {
	return &modules{
		project: p, root: root, trees: map[[2]string]clone{},
		optional: map[string]bool{}, public: map[string]bool{}, leftOut: map[string]error{},
	}
}

// loadConfig reads the root module in dir, with all that it calls.
func (p *Project) loadConfig(ctx context.Context, dir string) (*config.Config, error) {
	m := p.newModules(dir)
	c, err := m.load(ctx)
	if err != nil && len(m.optional) > 0 {
		c, err = m.loadWithoutBroken(ctx, err)
	}
	if err != nil {
		return nil, err
	}
	p.Log.Warn(m.warnings...)
	p.Log.Warn(install.LockWarnings(dir, func(source addr.Provider) bool { return requires(c, source) })...)
	return c, nil
}

func requires(c *config.Config, source addr.Provider) bool {
	for _, m := range c.Modules {
		for _, r := range m.Required {
			if r.Source == source {
				return true
			}
		}
	}
	return false
}

func (m *modules) load(ctx context.Context) (*config.Config, error) {
	p := m.project
	m.warnings = nil
	fetch := func(remote config.Remote) (config.Fetched, error) { return m.fetch(ctx, remote) }
	return config.Load(m.root, p.Request.ProjectDir, p.workspace, fetch, p.earlyInputs)
}

// loadWithoutBroken finds the optional modules that are to blame for a failed load, by loading each alone.
func (m *modules) loadWithoutBroken(ctx context.Context, failure error) (*config.Config, error) {
	keys := slices.Sorted(maps.Keys(m.optional))
	for _, key := range keys {
		m.leftOut[key] = failure
	}
	if _, err := m.load(ctx); err != nil {
		return nil, failure
	}
	broken := map[string]error{}
	for _, key := range keys {
		m.leftOut[key] = nil
		_, broken[key] = m.load(ctx)
		m.leftOut[key] = failure
	}
	m.leftOut = broken
	return m.load(ctx)
}

func (m *modules) fetch(ctx context.Context, remote config.Remote) (config.Fetched, error) {
	var names []string
	for _, step := range remote.Path {
		names = append(names, step.Name)
	}
	key := strings.Join(names, ".")
	inRegistry, public := install.ModuleRegistry(remote.Source)
	if !inRegistry && remote.Version != "" {
		return config.Fetched{}, config.NeedlessVersion(remote.Place)
	}
	public = public || liesBelow(key, m.public)
	if url, ref, subdir, isGit := checkout.ParseModuleSource(remote.Source); isGit {
		dir, err := m.gitTree(ctx, url, ref, public)
		return config.Fetched{Dir: filepath.Join(dir, subdir)}, placed(err, remote.Place)
	}
	if public {
		m.public[key] = true
	}
	dir, err := "", m.leftOut[key]
	if err == nil {
		dir, err = m.find(ctx, install.ModuleCall{Key: key, Source: remote.Source, Version: remote.Version}, public)
		err = placed(err, remote.Place)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return config.Fetched{}, err
	case err != nil:
		first := fault.All(err)[0]
		m.warnings.Add(fault.New(first.Blame, "Module is left out", "A run that needs %s fails. %s: %s",
			remote.Path, first.Summary, first.Detail).In(first.Place).Then("%s", first.Next))
	case dir != "" && !liesBelow(key, m.optional):
		m.optional[key] = true
	}
	return config.Fetched{Dir: dir, Unavailable: err}, nil
}

// liesBelow reports whether one of the calls leads to the call key.
func liesBelow(key string, calls map[string]bool) bool {
	for i, letter := range key {
		if letter == '.' && calls[key[:i]] {
			return true
		}
	}
	return false
}

// placed returns copies of err's faults, which may be those of several calls. One that has no place is put at the call.
func placed(err error, at fault.Place) error {
	var faults fault.List
	for _, f := range fault.All(err) {
		own := *f
		if own.File == "" {
			own.Place = at
		}
		faults = append(faults, &own)
	}
	return faults.Err()
}

func (m *modules) gitOptions(url, ref string, public bool) checkout.Options {
	return checkout.Options{URL: url, Version: ref, Home: m.project.Request.RepoURL, ThirdParty: public}
}

func (m *modules) gitTree(ctx context.Context, url, ref string, public bool) (string, error) {
	c, tried := m.trees[[2]string{url, ref}]
	if !tried {
		c.tree, c.err = m.project.clone(ctx, m.gitOptions(url, ref, public))
		m.trees[[2]string{url, ref}] = c
	}
	if c.err != nil {
		return "", c.err
	}
	return c.tree.Dir, nil
}

func (m *modules) find(ctx context.Context, call install.ModuleCall, public bool) (string, error) {
	if m.registry == nil {
		registry, err := install.NewModules(m.root, m.project.Say)
		if err != nil {
			return "", err
		}
		m.registry = registry
		m.project.Masker.Add(registry.Secrets()...)
	}
	return m.registry.Find(ctx, call, func(source, dir string) (string, bool, error) {
		url, ref, subdir, isGit := checkout.ParseModuleSource(source)
		if !isGit {
			return "", false, nil
		}
		tree, err := m.project.clone(ctx, m.gitOptions(url, ref, public))
		if err != nil {
			return "", true, err
		}
		defer tree.Close()
		return subdir, true, os.CopyFS(dir, os.DirFS(tree.Dir))
	})
}
