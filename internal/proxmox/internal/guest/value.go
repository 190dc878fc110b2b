package guest

import (
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"
)

// Value reads any part of a provider's value without a panic. What is null,
// unknown, absent or of another type reads as the zero value.
type Value struct{ cty cty.Value }

// Of wraps v, which may be cty.NilVal.
func Of(v cty.Value) Value {
	if v == cty.NilVal {
		return Value{}
	}
	v, _ = v.Unmark()
	return Value{v}
}

// Cty returns the value itself; null if it is absent.
func (v Value) Cty() cty.Value {
	if v.cty == cty.NilVal {
		return cty.NullVal(cty.DynamicPseudoType)
	}
	return v.cty
}

// Unknown reports whether v will only be known after the apply.
func (v Value) Unknown() bool { return !v.Cty().IsKnown() }

// Set reports whether v is known and not null.
func (v Value) Set() bool { return v.Cty().IsKnown() && !v.Cty().IsNull() }

// Get follows attribute names. A list of blocks on the way stands for its first block.
func (v Value) Get(names ...string) Value {
	for _, name := range names {
		if v.Set() && (v.cty.Type().IsListType() || v.cty.Type().IsTupleType()) {
			if v.cty.LengthInt() == 0 {
				return Value{}
			}
			v = Of(v.cty.Index(cty.Zero))
		}
		if v.Unknown() {
			return Of(cty.DynamicVal)
		}
		if !v.Set() || !v.cty.Type().IsObjectType() || !v.cty.Type().HasAttribute(name) {
			return Value{}
		}
		v = Of(v.cty.GetAttr(name))
	}
	return v
}

// Names returns an object's attribute names, sorted.
func (v Value) Names() []string {
	if t := v.Cty().Type(); t.IsObjectType() {
		return slices.Sorted(maps.Keys(t.AttributeTypes()))
	}
	return nil
}

// List returns the elements of a collection.
func (v Value) List() []Value {
	if !v.Set() || !v.cty.CanIterateElements() {
		return nil
	}
	var list []Value
	for _, element := range v.cty.Elements() {
		list = append(list, Of(element))
	}
	return list
}

// Text returns a string.
func (v Value) Text() string {
	if v.Set() && v.cty.Type() == cty.String {
		return v.cty.AsString()
	}
	return ""
}

// Texts returns the known strings in a collection, at any depth, without the empty ones.
func (v Value) Texts() []string {
	if s := v.Text(); s != "" {
		return []string{s}
	}
	var all []string
	for _, element := range v.List() {
		all = append(all, element.Texts()...)
	}
	return all
}

// Int returns a number's whole part.
func (v Value) Int() int {
	if v.Set() && v.cty.Type() == cty.Number {
		n, _ := v.cty.AsBigFloat().Int64()
		return int(n)
	}
	return 0
}

// Bool returns a bool.
func (v Value) Bool() bool { return v.BoolOr(false) }

// BoolOr returns a bool, or fallback if there is none.
func (v Value) BoolOr(fallback bool) bool {
	if v.Set() && v.cty.Type() == cty.Bool {
		return v.cty.True()
	}
	return fallback
}
