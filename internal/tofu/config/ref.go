package config

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/addr"
)

// RefKind says what sort of thing a reference names.
type RefKind int

// The kinds of reference.
const (
	RefVariable RefKind = iota
	RefLocal
	RefResource
	RefCall
	RefEach
	RefCount
	RefPath
	RefWorkspace
	RefSelf
	RefApplying
	RefFunction // a call of a provider's function, whose whole name is the Root
)

// Ref is a reference to something in the same module.
type Ref struct {
	Kind     RefKind
	Root     string // the first word as written
	Name     string // the word after the root
	Resource addr.Resource
	Attr     string   // the attribute of a resource, or the output of a call; "" if all of it may be used
	Keyed    bool     // a key in brackets follows the name of the resource or the call
	Key      addr.Key // that key, if it is a constant
	Path     cty.Path // what follows the resource's name and key
	Optional bool     // it stands where a failure may go unnoticed, as in try
	Range    hcl.Range
}

var refKinds = map[string]RefKind{
	"var": RefVariable, "local": RefLocal, "module": RefCall, "each": RefEach, "count": RefCount,
	"path": RefPath, "terraform": RefWorkspace, "tofu": RefWorkspace,
}

var fixedNames = map[RefKind][]string{
	RefEach: {"key", "value"}, RefCount: {"index"}, RefPath: {"module", "root", "cwd"}, RefWorkspace: {"workspace"},
}

// Refs reads traversals from outside the configuration, such as TF_ENCRYPTION's, as references in the root module.
func (c *Config) Refs(traversals []hcl.Traversal) ([]Ref, error) {
	d := &decoder{module: c.Root}
	refs := d.refs(uses{traversals: traversals})
	l := &linker{config: c, faults: d.faults}
	l.refer(&Node{}, c.Root, refs, nil)
	return refs, l.faults.Err()
}

func (d *decoder) refs(u uses) []Ref {
	var refs []Ref
	for _, tr := range u.traversals {
		if ref, ok := d.ref(tr); ok {
			ref.Optional = slices.ContainsFunc(u.optional, ref.Range.Overlaps)
			refs = append(refs, ref)
		}
	}
	for _, call := range u.providerCalls {
		refs = append(refs, Ref{Kind: RefFunction, Root: call.Name, Range: call.NameRange})
	}
	return refs
}

func (d *decoder) ref(tr hcl.Traversal) (Ref, bool) {
	ref := Ref{Root: tr.RootName(), Name: nameAt(tr, 1), Range: tr.SourceRange()}
	kind, known := refKinds[ref.Root]
	switch {
	case ref.Root == "self":
		ref.Kind = RefSelf
		return ref, true
	case ref.Root == "ephemeral":
		ref.setResource(addr.Ephemeral, ref.Name, tr, 2)
	case kind == RefWorkspace && ref.Name == "applying":
		ref.Kind = RefApplying
	case known:
		ref.Kind, ref.Attr, ref.Keyed = kind, attrAfter(tr, 2), len(tr) > 2 && nameAt(tr, 2) == ""
		ref.Key = keyAt(tr, 2)
		if names := fixedNames[kind]; names != nil && !slices.Contains(names, ref.Name) {
			d.fail(ref.Range, "Invalid reference", "%s can be followed only by one of %q.", ref.Root, names)
			return ref, false
		}
	case ref.Root == "data":
		ref.setResource(addr.Data, ref.Name, tr, 2)
	case ref.Root == "resource":
		ref.setResource(addr.Managed, ref.Name, tr, 2)
	default:
		ref.setResource(addr.Managed, ref.Root, tr, 1)
	}
	if ref.Name == "" || (ref.Kind == RefResource && ref.Resource.Name == "") {
		d.fail(ref.Range, "Invalid reference",
			"%s must be followed by a dot and a name. If it is meant as text, put it in quotes.", ref.Root)
		return ref, false
	}
	return ref, true
}

// setResource makes ref one to the resource whose name is at i.
func (ref *Ref) setResource(mode addr.Mode, typ string, tr hcl.Traversal, i int) {
	ref.Kind = RefResource
	ref.Resource = addr.Resource{Mode: mode, Type: typ, Name: nameAt(tr, i)}
	ref.Attr = attrAfter(tr, i+1)
	ref.Path = pathOf(tr[min(i+1, len(tr)):])
	ref.Keyed = len(ref.Path) > 0 && nameAt(tr, i+1) == ""
	if ref.Keyed {
		ref.Key, ref.Path = keyAt(tr, i+1), ref.Path[1:]
	}
}

func keyAt(tr hcl.Traversal, i int) (key addr.Key) {
	if i < len(tr) {
		if step, ok := tr[i].(hcl.TraverseIndex); ok {
			key, _ = addr.KeyOf(step.Key)
		}
	}
	return key
}

func nameAt(tr hcl.Traversal, i int) string {
	if i < len(tr) {
		if step, ok := tr[i].(hcl.TraverseAttr); ok {
			return step.Name
		}
	}
	return ""
}

// attrAfter returns the name at i, or the one after a key at i.
func attrAfter(tr hcl.Traversal, i int) string {
	if name := nameAt(tr, i); name != "" {
		return name
	}
	return nameAt(tr, i+1)
}
