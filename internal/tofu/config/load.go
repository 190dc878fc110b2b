package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"os"
	"path"
	"path/filepath"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/budget"
)

const maxModules = 2000

type loader struct {
	fetch   Fetcher
	sources sourceEvaluator
	config  *Config
	hash    hash.Hash
}

// Load reads the root module in dir and all that it calls. Faults name its
// files as lying in shown, a slash path.
func Load(dir, shown, workspace string, fetch Fetcher, inputs Inputs) (*Config, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	root := &Module{Dir: dir, Rel: "."}
	l := &loader{fetch: fetch, config: &Config{Root: root}, hash: sha256.New(), sources: sourceEvaluator{
		root: root, workspace: workspace, budget: budget.ForPlan(0),
		locals: map[*Local]*cty.Value{}, arguments: map[*Variable]cty.Value{},
		inputs: sync.OnceValues(func() (map[string]cty.Value, error) { return inputs(root) }),
	}}
	if err := l.module(l.config.Root, shown); err != nil {
		return nil, err
	}
	l.config.Hash = hex.EncodeToString(l.hash.Sum(nil))
	if err := link(l.config); err != nil {
		return nil, err
	}
	return l.config, nil
}

func (l *loader) module(m *Module, shown string) error {
	l.config.Modules = append(l.config.Modules, m)
	blocks, err := l.blocks(m, shown)
	if err != nil {
		return err
	}
	if err := decodeModule(m, blocks); err != nil {
		return err
	}
	var faults fault.List
	for _, name := range Names(m.Calls) {
		faults.Add(l.child(m.Calls[name], shown))
	}
	return faults.Err()
}

// blocks returns the top-level blocks of m's files, with the overrides laid over them.
func (l *loader) blocks(m *Module, shown string) (hcl.Blocks, error) {
	entries, err := os.ReadDir(m.Dir)
	var names []string
	for _, e := range entries {
		if !e.IsDir() {
			names = append(names, e.Name())
		}
	}
	primary, overrides := moduleFiles(names)
	if err != nil || (len(primary) == 0 && !m.mayBeEmpty) {
		f := fault.New(fault.Configuration, "Module not found", "There is no .tf or .tofu file in %s.", shown)
		if m.Call != nil {
			return nil, f.In(fault.At(m.Call.Range)).Then("Correct the module's source.")
		}
		return nil, f.Then("Check vms_env and vms_project_dir, which name the root module inside the configuration.")
	}
	base, err := l.files(m, shown, primary)
	if err != nil {
		return nil, err
	}
	over, err := l.files(m, shown, overrides)
	if err != nil {
		return nil, err
	}
	return override(base, over)
}

func (l *loader) files(m *Module, shown string, names []string) (hcl.Blocks, error) {
	var blocks hcl.Blocks
	var faults fault.List
	for _, name := range names {
		src, err := ReadFile(filepath.Join(m.Dir, name), path.Join(shown, name))
		if err != nil {
			return nil, err
		}
		l.config.Size += len(src)
		if l.config.Size > maxTreeSize {
			return nil, fault.New(fault.Configuration, "Configuration is too large",
				"Its files may hold %d MiB together.", maxTreeSize>>20).
				Then("Split it into several root modules.")
		}
		_, _ = fmt.Fprintf(l.hash, "%s %q %d\n%s", m.Path, name, len(src), src)
		body, err := Parse(src, path.Join(shown, name))
		if err != nil {
			faults.Add(err)
			continue
		}
		content, diags := body.Content(fileSchema)
		faults.Add(fault.FromHCL(diags))
		blocks = append(blocks, content.Blocks...)
	}
	return blocks, faults.Err()
}

func (l *loader) child(call *Call, shown string) error {
	child := &Module{Path: call.Module.Path.Child(call.Name, addr.Key{}), Call: call}
	shown, err := l.locate(child, shown)
	if err != nil || child.Dir == "" {
		return err
	}
	for up := call; up != nil; up = up.Module.Call {
		if up.Module.Dir == child.Dir {
			return fault.Config(call.Range, "Module calls itself", "%s leads back to %s.", child.Path, shown).
				Then("Correct its source.")
		}
	}
	if len(l.config.Modules) >= maxModules {
		return fault.Config(call.Range, "Configuration is too large", "It may have %d module blocks.", maxModules).
			Then("Use for_each, or split it.")
	}
	call.Child = child
	return l.module(child, shown)
}

// unsupported refuses a feature by name.
func unsupported(r hcl.Range, feature, next string) error {
	return fault.Config(r, "Not supported", "%s is not supported by fleet.vms.", feature).Then("%s", next)
}
