package project

import (
	"path/filepath"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/store"
)

// Locate returns where the state is with vms_backend set to backend; "" is what the configuration declares.
func (p *Project) Locate(backend string) (store.Location, error) {
	root := p.Config.Root
	b := store.Backend{Type: backend, Dir: root.Dir, Workspace: p.workspace, Arguments: map[string]cty.Value{}}
	declared := root.Backend
	switch {
	case backend == "local":
		file := filepath.Join(p.Request.LocalStateDir, p.Request.Env+".tfstate")
		b.Arguments["path"], b.Arguments["workspace_dir"] = cty.StringVal(file), cty.StringVal(file+".d")
	case declared != nil && (backend == "" || backend == declared.Type):
		b.Type, b.At = declared.Type, fault.At(declared.Range)
		for name, arg := range declared.Args {
			value, err := p.Static.Value(arg)
			if err != nil {
				return nil, err
			}
			if b.Arguments[name], _ = value.UnmarkDeep(); !value.IsWhollyKnown() {
				return nil, fault.Config(arg.Range(), "Invalid backend argument", "%s can use only variables and locals, not resources.", name)
			}
		}
	}
	place, err := store.Locate(b)
	if err != nil {
		return nil, err
	}
	p.Masker.Add(place.Secrets()...)
	return place, p.checkOutside(place, b)
}

// checkOutside refuses a state file in a folder that we may discard, or that the user never gave us for it.
func (p *Project) checkOutside(place store.Location, b store.Backend) error {
	file, isFile := place.(store.File)
	rel, err := filepath.Rel(p.top, string(file))
	inside := err == nil && filepath.IsLocal(rel)
	// A relative path that leaves a clone still ends in our cache.
	adrift := p.Request.ConfigDir == "" && p.Request.Backend == "" && !isAbsolute(b.Arguments["path"])
	if !isFile || (!inside && !adrift) || (p.Request.ConfigDir != "" && b.Type == "local") {
		return nil
	}
	return fault.New(fault.Configuration, "The state would lie inside the configuration",
		"The configuration keeps its state at %s, and a state is never kept where it could be discarded.", rel).In(b.At).
		Then("Set vms_backend to local or pg. If that state exists, first move it to %s.", filepath.Join(p.Request.LocalStateDir, p.Request.Env+".tfstate"))
}

func isAbsolute(path cty.Value) bool {
	return path.Type() == cty.String && !path.IsNull() && filepath.IsAbs(path.AsString())
}

func (p *Project) staticContext(traversals []hcl.Traversal) (*hcl.EvalContext, error) {
	refs, err := p.Config.Refs(traversals)
	if err != nil {
		return nil, err
	}
	return p.Static.Context(refs)
}
