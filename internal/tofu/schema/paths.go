package schema

import (
	"slices"

	"github.com/zclconf/go-cty/cty"
)

// SensitivePaths returns the places in v that the schema calls sensitive, null
// ones too. No path leads into a set: one that holds a secret is named whole.
func (b *Block) SensitivePaths(v cty.Value) []cty.Path {
	return search{
		within: func(d *derived) bool { return d.sensitive },
		wants:  func(a *Attribute, _ cty.Value) bool { return a.Sensitive },
	}.object(b, v, nil)
}

// WriteOnlyPaths returns the write-only attributes that v sets.
func (b *Block) WriteOnlyPaths(v cty.Value) []cty.Path {
	return search{
		within: func(d *derived) bool { return d.writeOnly },
		wants:  func(a *Attribute, v cty.Value) bool { return a.WriteOnly && !v.IsNull() },
	}.object(b, v, nil)
}

// IsWriteOnly reports whether a path leads to a write-only attribute, or into one.
func (b *Block) IsWriteOnly(path cty.Path) bool {
	for _, step := range path {
		named, ok := step.(cty.GetAttrStep)
		if !ok {
			continue
		}
		switch a, nested := b.Attributes[named.Name], b.Blocks[named.Name]; {
		case nested != nil:
			b = nested.Block
		case a != nil && !a.WriteOnly && a.Nested != nil:
			b = a.Nested.Block
		default:
			return a != nil && a.WriteOnly
		}
	}
	return false
}

// WithoutWriteOnly returns v, which has no marks, with null for each write-only attribute.
func (b *Block) WithoutWriteOnly(v cty.Value) cty.Value {
	if !b.facts().writeOnly {
		return v
	}
	v, _ = cty.Transform(v, func(path cty.Path, part cty.Value) (cty.Value, error) { // Its only errors are ours.
		if _, named := lastStep(path).(cty.GetAttrStep); named && b.IsWriteOnly(path) {
			return cty.NullVal(part.Type()), nil
		}
		return part, nil
	})
	return v
}

// WithWriteOnlyOf returns v with the write-only values that from sets. Neither has marks.
func (b *Block) WithWriteOnlyOf(v, from cty.Value) cty.Value {
	paths := b.WriteOnlyPaths(from)
	if len(paths) == 0 {
		return v
	}
	v, _ = cty.Transform(v, func(path cty.Path, part cty.Value) (cty.Value, error) { // from has each of its paths.
		if slices.ContainsFunc(paths, path.Equals) {
			return path.Apply(from)
		}
		return part, nil
	})
	return v
}

func lastStep(path cty.Path) cty.PathStep {
	if len(path) == 0 {
		return nil
	}
	return path[len(path)-1]
}

// search finds the attributes that it wants, entering only the blocks that they may be within.
type search struct {
	within func(*derived) bool
	wants  func(*Attribute, cty.Value) bool
}

func (s search) object(b *Block, v cty.Value, at cty.Path) []cty.Path {
	d := b.facts()
	v, _ = v.Unmark()
	if !s.within(d) || v.IsNull() {
		return nil
	}
	var found []cty.Path
	for _, name := range d.attributes {
		if a := b.Attributes[name]; s.wants(a, v.GetAttr(name)) {
			found = append(found, at.GetAttr(name))
		} else if a.Nested != nil {
			found = append(found, s.nested(a.Nested, v.GetAttr(name), at.GetAttr(name))...)
		}
	}
	for _, name := range d.blocks {
		found = append(found, s.nested(b.Blocks[name], v.GetAttr(name), at.GetAttr(name))...)
	}
	return found
}

func (s search) nested(n *NestedBlock, v cty.Value, at cty.Path) []cty.Path {
	v, _ = v.Unmark()
	if !s.within(n.facts()) || v.IsNull() || !v.IsKnown() {
		return nil
	}
	if !n.Many() {
		return s.object(n.Block, v, at)
	}
	var found []cty.Path
	for key, element := range v.Elements() {
		found = append(found, s.object(n.Block, element, at.Index(key))...)
	}
	if n.Nesting == Set && len(found) > 0 {
		return []cty.Path{at}
	}
	return found
}
