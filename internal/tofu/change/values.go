package change

import (
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/schema"
)

// present reports whether v can be looked into.
func present(v cty.Value) bool { return v.IsKnown() && !v.IsNull() }

// field is GetAttr that also takes a null object, whose fields are null.
func field(object cty.Value, name string) cty.Value {
	if !object.IsNull() {
		return object.GetAttr(name)
	}
	if t := object.Type(); t.IsObjectType() {
		return cty.NullVal(t.AttributeType(name))
	}
	return cty.NullVal(cty.DynamicPseudoType)
}

// element returns what a list, tuple, map or object holds under key.
func element(v, key cty.Value) (cty.Value, bool) {
	switch t := v.Type(); {
	case !present(v) || !present(key):
	case t.IsObjectType():
		if key.Type() == cty.String && t.HasAttribute(key.AsString()) {
			return v.GetAttr(key.AsString()), true
		}
	case t.IsListType() || t.IsTupleType() || t.IsMapType():
		if v.HasIndex(key).True() {
			return v.Index(key), true
		}
	}
	return cty.NilVal, false
}

// objects returns the objects in the value of a nested block or nested type.
func objects(n *schema.NestedBlock, v cty.Value) []cty.Value {
	switch {
	case !present(v):
		return nil
	case n.Many():
		return v.AsValueSlice()
	}
	return []cty.Value{v}
}

// mapObjects replaces each of the objects in v. A single object has no key.
func mapObjects(n *schema.NestedBlock, v cty.Value, f func(key, object cty.Value) cty.Value) cty.Value {
	switch {
	case !present(v):
		return v
	case n.Many():
		return mapElements(v, f)
	}
	return f(cty.NilVal, v)
}

// mapElements replaces each element of a known collection or structure. It
// returns v itself if the new elements no longer share a type where they must.
func mapElements(v cty.Value, f func(key, element cty.Value) cty.Value) cty.Value {
	if v.LengthInt() == 0 {
		return v
	}
	t := v.Type()
	if t.IsMapType() || t.IsObjectType() {
		named := map[string]cty.Value{}
		for key, e := range v.Elements() {
			named[key.AsString()] = f(key, e)
		}
		switch {
		case t.IsObjectType():
			return cty.ObjectVal(named)
		case cty.CanMapVal(named):
			return cty.MapVal(named)
		}
		return v
	}
	var items []cty.Value
	for key, e := range v.Elements() {
		items = append(items, f(key, e))
	}
	switch {
	case t.IsTupleType():
		return cty.TupleVal(items)
	case !cty.CanListVal(items):
		return v
	case t.IsSetType():
		return cty.SetVal(items)
	}
	return cty.ListVal(items)
}
