package project

import (
	"cmp"
	"path/filepath"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/store"
)

// Locate returns where the state is with vms_backend set to backend; "" is what the configuration declares.
func (p *Project) Locate(backend string) (store.Location, error) {
	b, err := p.chooseBackend(backend)
	if err != nil {
		return nil, err
	}
	return p.locate(b)
}

func (p *Project) locate(b store.Backend) (store.Location, error) {
	at, err := store.Locate(b)
	if err != nil {
		return nil, err
	}
	p.Masker.Add(at.Secrets()...)
	return at, p.checkOutside(at, b)
}

// declaredKind returns the type of the configuration's backend, or "" if it declares none.
func (p *Project) declaredKind() string {
	if declared := p.Config.Root.Backend; declared != nil {
		return declared.Type
	}
	return ""
}

// backendKind returns the type of the run's backend, or "" if none is declared or chosen.
func (p *Project) backendKind() string { return cmp.Or(p.Request.Backend, p.declaredKind()) }

func (p *Project) chooseBackend(backend string) (store.Backend, error) {
	b, err := p.unconfiguredBackend(backend)
	if err != nil {
		return b, err
	}
	return b, p.applyBackendConfig(b)
}

// unconfiguredBackend is chooseBackend without vms_backend_config.
func (p *Project) unconfiguredBackend(backend string) (store.Backend, error) {
	declared := p.Config.Root.Backend
	switch {
	case backend == "local":
		return p.ownFileBackend(), nil
	case declared == nil || backend != "" && backend != declared.Type:
		return p.plainBackend(backend), nil
	}
	b := p.plainBackend(declared.Type)
	b.At = fault.At(declared.Range)
	for name, arg := range declared.Args {
		value, err := p.Static.Value(arg)
		if err != nil {
			return b, err
		}
		if !value.IsWhollyKnown() {
			return b, fault.Config(arg.Range(), "Invalid backend argument",
				"%s can use only variables and locals, not resources.", name)
		}
		b.Arguments[name], _ = value.UnmarkDeep()
	}
	return b, nil
}

// plainBackend returns a backend as a block with no arguments declares it.
func (p *Project) plainBackend(kind string) store.Backend {
	return store.Backend{
		Type: kind, Dir: p.Config.Root.Dir, Workspace: p.workspace, Arguments: map[string]cty.Value{},
		LocalDir: p.Request.LocalStateDir, Warn: p.Warn,
	}
}

// ownFileBackend returns what vms_backend means by local.
func (p *Project) ownFileBackend() store.Backend {
	b := p.plainBackend("local")
	b.Arguments["path"], b.Arguments["workspace_dir"] = cty.StringVal(p.ownFile()), cty.StringVal(p.ownFile()+".d")
	return b
}

func (p *Project) ownFile() string {
	return filepath.Join(p.Request.LocalStateDir, p.Request.Env+".tfstate")
}

// checkOutside refuses a state file in a folder that we may discard.
func (p *Project) checkOutside(at store.Location, b store.Backend) error {
	file, isFile := at.(store.File)
	if !isFile || p.Request.ConfigDir != "" {
		return nil
	}
	rel, err := filepath.Rel(p.top, string(file))
	inside := err == nil && filepath.IsLocal(rel)
	// A relative path that leaves a clone still ends in our cache.
	if !inside && isAbsolute(b.Arguments["path"]) {
		return nil
	}
	return fault.New(fault.Configuration, "The state would lie inside the configuration",
		"The configuration keeps its state at %s, and a state is never kept where it could be discarded.", rel).
		In(b.At).Then("Point vms_config_dir at your own copy of the configuration, where tofu keeps that file. " +
		"Or set vms_backend to local, pg, s3 or http, and bring the state over, if there is one, with: " +
		"fleet-vms state migrate --from FILE --to BACKEND")
}

func isAbsolute(path cty.Value) bool {
	return isText(path) && filepath.IsAbs(path.AsString())
}

func (p *Project) staticContext(traversals []hcl.Traversal) (*hcl.EvalContext, error) {
	refs, err := p.Config.Refs(traversals)
	if err != nil {
		return nil, err
	}
	return p.Static.Context(refs)
}
