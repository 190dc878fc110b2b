package engine

import (
	"slices"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/funcs"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
	"fleet.vms/internal/tofu/schema"
)

// item is one object's change, with what the apply needs beyond the plain plan.
type item struct {
	*plan.Change
	block    *config.Resource // nil if it has left the configuration
	schema   *schema.Resource
	link     *link
	adapter  Adapter
	upstream []*eval.Instance
	// bystanders are the changes that it refers to and does not need. It waits for them, but outlives their faults.
	bystanders []*plan.Change
	// exactNeeds are those of its Needs that it is written to depend on, once they are traced.
	exactNeeds []*plan.Change
	traced     bool
	scope      *eval.Scope // what its operation that is under way evaluates over

	stored      *state.Object   // nil if the state lacks it
	prior       provider.Object // as refreshed
	priorMarks  []cty.Path
	tainted     bool
	planned     provider.Object
	marks       []cty.Path // of planned
	configMarks []cty.Path
	writeOnly   bool // it has write-only values, which Config leaves out

	refreshed  bool // while its arguments were evaluated
	refreshErr error

	written      *provider.Object // as the apply stored it; nil if it stored none
	writtenMarks []cty.Path

	supersedes *item // the Forget that goes before its create

	deposedAs string // the key under which a create_before_destroy put the old object
}

func (it *item) origin() origin {
	o := origin{address: it.Addr.String(), link: it.link}
	if it.block != nil {
		o.at, o.body = it.block.Range, it.block.Body
	}
	return o
}

func (it *item) null() cty.Value { return cty.NullVal(it.schema.Block.Type()) }

// use gives it the schema of its type, and starts all its values as null.
func (it *item) use(s *schema.Provider, source addr.Provider) error {
	r := it.Addr.Resource
	it.schema = s.Resource(r.Mode, r.Type)
	if it.schema == nil {
		return it.origin().place(fault.New(fault.Configuration, "Unknown resource type",
			"The provider %s has no %s type %q.%s",
			source.Short(), r.Mode, r.Type, fault.Hint(r.Type, s.Types(r.Mode))).
			Then("Check the name, and the provider's version."))
	}
	null := it.null()
	it.Stored, it.Refreshed, it.Before, it.After, it.Config = null, null, null, null, null
	it.prior.Value, it.planned.Value = null, null
	return nil
}

// dependencies returns the blocks that the object depends on, by the configuration or by the state.
func (it *item) dependencies() []string {
	var all []string
	if it.block != nil {
		all = it.block.Dependencies
	}
	if it.stored != nil {
		all = slices.Concat(all, it.stored.Dependencies)
	}
	return all
}

// encode returns a value of the item as the state keeps it.
func (it *item) encode(o provider.Object, marks []cty.Path, tainted bool) (*state.Object, error) {
	out := state.Object{}
	if it.stored != nil {
		out = *it.stored
	}
	value := o.Value
	if !value.IsWhollyKnown() {
		value = cty.UnknownAsNull(value)
	}
	attributes, err := ctyjson.Marshal(value, it.schema.Block.Type())
	if err != nil {
		return nil, providerFault("Provider returned a value that can't be stored", err)
	}
	out.Addr, out.Deposed, out.Provider, out.Tainted = it.Addr, it.Deposed, it.Provider, tainted
	out.SchemaVersion, out.Attributes, out.AttributesFlat, out.Private = it.schema.Version, attributes, nil, o.Private
	out.Sensitive = marks
	if it.Addr.Resource.Mode == addr.Data {
		out.Sensitive = it.configMarks // OpenTofu leaves out the schema's.
	}
	if it.block != nil && it.Addr.Resource.Mode == addr.Managed && it.Deposed == "" {
		out.Dependencies, out.CreateBeforeDestroy = it.block.Dependencies, it.block.CreateFirst
		out.SkipDestroy = it.block.SkipDestroy
	}
	return &out, nil
}

// unmark returns v without marks, and the paths that had one.
func unmark(v cty.Value) (cty.Value, []cty.Path) {
	var paths []cty.Path
	if v.ContainsMarked() {
		var marked []cty.PathValueMarks
		v, marked = v.UnmarkDeepWithPaths()
		for _, m := range marked {
			paths = append(paths, m.Path)
		}
	}
	return v, paths
}

// sensitive adds to paths those that the schema calls sensitive in v, and tells the run of the secrets there.
func (e *Engine) sensitive(it *item, v cty.Value, paths []cty.Path) []cty.Path {
	paths = union(paths, it.schema.Block.SensitivePaths(v))
	e.Secret(it.Addr, v, paths)
	return paths
}

func union(paths, more []cty.Path) []cty.Path {
	paths = slices.Clip(paths)
	for _, path := range more {
		if !slices.ContainsFunc(paths, path.Equals) {
			paths = append(paths, path)
		}
	}
	return paths
}

func mark(v cty.Value, paths []cty.Path) cty.Value {
	if len(paths) == 0 {
		return v
	}
	marks := make([]cty.PathValueMarks, len(paths))
	for i, path := range paths {
		marks[i] = cty.PathValueMarks{Path: path, Marks: cty.NewValueMarks(funcs.Sensitive)}
	}
	return v.MarkWithPaths(marks)
}
