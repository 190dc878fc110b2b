package funcs

import (
	"errors"
	"reflect"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
)

// argument is a value with the context that it was evaluated in.
type argument struct {
	value cty.Value
	ctx   *hcl.EvalContext
}

// boxed is a parameter type whose value arrives as an *argument in a capsule.
var boxed = sync.OnceValue(func() cty.Type {
	var box cty.Type
	decode := customdecode.CustomExpressionDecoderFunc(
		func(expr hcl.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
			v, diags := expr.Value(ctx)
			return cty.CapsuleVal(box, &argument{v, ctx}), diags
		})
	box = cty.CapsuleWithOps("map", reflect.TypeFor[argument](), &cty.CapsuleOps{
		ExtensionData: func(key any) any {
			if key == customdecode.CustomExpressionDecoder {
				return decode
			}
			return nil
		},
	})
	return box
})

// lookup returns a known element even if its neighbours are unknown, so that
// one server's failed read does not spoil the VMs of another. Its map is boxed: cty
// searches every plain argument for marks, which would make a lookup for each VM take quadratic time.
func lookup() function.Function {
	fallback := raw("default", cty.DynamicPseudoType)
	return defineDynamic(params{
		param("inputMap", boxed()), raw("key", cty.String),
	}, &fallback, func(args []cty.Value) (cty.Value, error) {
		collection, collectionMarks := args[0].EncapsulatedValue().(*argument).value.Unmark()
		key, keyMarks := args[1].Unmark()
		v, err := element(collection, key, args[2:])
		if errors.Is(err, errNoElement) && !isSecret(args[1]) {
			err = function.NewArgErrorf(1, "there is no element %q, and no default", key.AsString())
		}
		if err != nil {
			return cty.NilVal, err
		}
		return v.WithMarks(collectionMarks, keyMarks), nil
	})
}

var errNoElement = errors.New("there is no element with that key, and no default")

func element(collection, key cty.Value, fallback []cty.Value) (cty.Value, error) {
	t := collection.Type()
	switch {
	case len(fallback) > 1:
		return cty.NilVal, function.NewArgErrorf(3, "there can be only one default")
	case collection.IsNull():
		return cty.NilVal, function.NewArgErrorf(0, "argument must not be null")
	case key.IsNull():
		return cty.NilVal, function.NewArgErrorf(1, "argument must not be null")
	case t.IsMapType():
		return mapElement(collection, key, fallback)
	case t != cty.DynamicPseudoType && !t.IsObjectType():
		return cty.NilVal, function.NewArgErrorf(0, "a map or an object is required, not %s", t.FriendlyName())
	case t == cty.DynamicPseudoType || !key.IsKnown():
		return cty.DynamicVal, nil
	case t.HasAttribute(key.AsString()):
		return collection.GetAttr(key.AsString()), nil
	case len(fallback) == 0:
		return cty.NilVal, errNoElement
	case !collection.IsKnown():
		return cty.UnknownVal(fallback[0].Type()), nil
	}
	return fallback[0], nil
}

func mapElement(m, key cty.Value, fallback []cty.Value) (cty.Value, error) {
	t := m.Type().ElementType()
	otherwise, err := cty.NilVal, errNoElement
	if len(fallback) > 0 {
		if otherwise, err = convert.Convert(fallback[0], t); err != nil {
			return cty.NilVal, function.NewArgErrorf(2, "the default must have the type of the map's elements")
		}
	}
	switch {
	case !m.IsKnown() || !key.IsKnown():
		return cty.UnknownVal(t), nil
	case m.HasIndex(key).True():
		return m.Index(key), nil
	}
	return otherwise, err
}
