package funcs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

func collectionFunctions() table {
	anything := cty.DynamicPseudoType
	bools := params{param("list", cty.List(cty.Bool))}
	listsByKey := cty.Map(cty.List(cty.String))
	measured := raw("value", anything)
	measured.AllowNull = false
	return table{
		"alltrue":  define(cty.Bool, bools, allTrue),
		"anytrue":  define(cty.Bool, bools, anyTrue),
		"coalesce": coalesce(),
		"contains": define(cty.Bool, params{
			param("list", anything), param("value", anything),
		}, stdlib.ContainsFunc.Call),
		"distinct":  distinct(),
		"index":     define(cty.Number, params{param("list", anything), param("value", anything)}, position),
		"length":    define(cty.Number, params{measured}, length),
		"list":      removedFunction("tolist([...])"),
		"map":       removedFunction("tomap({...})"),
		"matchkeys": matchKeys(),
		"one":       one(),
		"signum":    define(cty.Number, params{param("num", cty.Number)}, signum),
		"sum":       define(cty.Number, params{param("list", anything)}, sum),
		"transpose": define(listsByKey, params{param("values", listsByKey)}, transpose),
	}
}

func isSequence(t cty.Type) bool { return t.IsListType() || t.IsSetType() || t.IsTupleType() }

func removedFunction(successor string) function.Function {
	vals := raw("vals", cty.DynamicPseudoType)
	return defineDynamic(nil, &vals, func([]cty.Value) (cty.Value, error) {
		return cty.NilVal, fmt.Errorf("this function has left the language; write %s", successor)
	})
}

func allTrue(args []cty.Value) (cty.Value, error) {
	for _, v := range args[0].Elements() {
		if !v.IsKnown() {
			return cty.UnknownVal(cty.Bool), nil
		}
		if v.IsNull() || v.False() {
			return cty.False, nil
		}
	}
	return cty.True, nil
}

func anyTrue(args []cty.Value) (cty.Value, error) {
	result := cty.False
	for _, v := range args[0].Elements() {
		if !v.IsKnown() {
			result = cty.UnknownVal(cty.Bool)
		} else if !v.IsNull() && v.True() {
			return cty.True, nil
		}
	}
	return result, nil
}

// coalesce skips empty strings as well as nulls, which cty's does not.
func coalesce() function.Function {
	vals := raw("vals", cty.DynamicPseudoType)
	vals.AllowMarked = false
	return function.New(&function.Spec{
		VarParam:     &vals,
		RefineResult: notNull,
		Type: func(args []cty.Value) (cty.Type, error) {
			return commonType(args...)
		},
		Impl: func(args []cty.Value, t cty.Type) (cty.Value, error) {
			for i, arg := range args {
				v, err := convert.Convert(arg, t)
				switch {
				case err != nil:
					return cty.NilVal, function.NewArgError(i, err)
				case !v.IsKnown():
					return cty.UnknownVal(t), nil
				case !v.IsNull() && (t != cty.String || v.AsString() != ""):
					return v, nil
				}
			}
			return cty.NilVal, errors.New("every argument is null or an empty string")
		},
	})
}

// distinct compares only the elements that have the same hash. cty's compares
// each with every other, which takes many seconds for the addresses of a large fleet.
func distinct() function.Function {
	return function.New(&function.Spec{
		Params:       params{param("list", cty.List(cty.DynamicPseudoType))},
		RefineResult: notNull,
		Type:         func(args []cty.Value) (cty.Type, error) { return args[0].Type(), nil },
		Impl: func(args []cty.Value, t cty.Type) (cty.Value, error) {
			if !args[0].IsWhollyKnown() {
				return cty.UnknownVal(t), nil
			}
			var kept []cty.Value
			seen := cty.NewValueSet(t.ElementType())
			for _, v := range args[0].Elements() {
				if !seen.Has(v) {
					seen.Add(v)
					kept = append(kept, v)
				}
			}
			if len(kept) == 0 {
				return args[0], nil
			}
			return cty.ListVal(kept), nil
		},
	})
}

func commonType(values ...cty.Value) (cty.Type, error) {
	types := make([]cty.Type, len(values))
	for i, v := range values {
		types[i] = v.Type()
	}
	t, _ := convert.UnifyUnsafe(types)
	if t == cty.NilType {
		return t, errors.New("the arguments have no type in common")
	}
	return t, nil
}

func position(args []cty.Value) (cty.Value, error) {
	if t := args[0].Type(); !t.IsListType() && !t.IsTupleType() {
		return cty.NilVal, function.NewArgErrorf(0, "a list or a tuple is required, not %s", t.FriendlyName())
	}
	for i, v := range args[0].Elements() {
		same := v.Equals(args[1])
		if !same.IsKnown() {
			return cty.UnknownVal(cty.Number), nil
		}
		if same.True() {
			return i, nil
		}
	}
	return cty.NilVal, function.NewArgErrorf(1, "the list has no such element")
}

// length is sensitive only if the collection itself is, whatever its elements are.
func length(args []cty.Value) (cty.Value, error) {
	v, marks := args[0].Unmark()
	switch t := v.Type(); {
	case t == cty.DynamicPseudoType:
		return cty.UnknownVal(cty.Number).WithMarks(marks), nil
	case t == cty.String:
		return stdlib.Strlen(args[0])
	case t.IsObjectType():
		return cty.NumberIntVal(int64(len(t.AttributeTypes()))).WithMarks(marks), nil
	case t.IsTupleType() || t.IsCollectionType():
		return v.Length().WithMarks(marks), nil
	default:
		return cty.NilVal, function.NewArgErrorf(0, "a string or a collection is required, not %s", t.FriendlyName())
	}
}

func matchKeys() function.Function {
	list := cty.List(cty.DynamicPseudoType)
	return function.New(&function.Spec{
		Params:       params{param("values", list), param("keys", list), param("searchset", list)},
		RefineResult: notNull,
		Type: func(args []cty.Value) (cty.Type, error) {
			_, err := commonType(args[1], args[2])
			return args[0].Type(), err
		},
		Impl: func(args []cty.Value, t cty.Type) (cty.Value, error) {
			if args[0].LengthInt() != args[1].LengthInt() {
				return cty.NilVal, errors.New("values and keys must have the same length")
			}
			keys, wanted, err := toCommonType(args[1], args[2])
			switch {
			case err != nil:
				return cty.NilVal, err
			case wanted.LengthInt() == 0:
				return cty.ListValEmpty(t.ElementType()), nil
			case !args[0].IsWhollyKnown() || !keys.IsWhollyKnown() || !wanted.IsWhollyKnown():
				return cty.UnknownVal(t), nil
			}
			return matching(args[0], keys, wanted.AsValueSlice()), nil
		},
	})
}

// toCommonType converts a and b to the type that they have in common.
func toCommonType(a, b cty.Value) (cty.Value, cty.Value, error) {
	t, err := commonType(a, b)
	if err != nil {
		return a, b, err
	}
	a, errA := convert.Convert(a, t)
	b, errB := convert.Convert(b, t)
	return a, b, errors.Join(errA, errB)
}

func matching(values, keys cty.Value, wanted []cty.Value) cty.Value {
	var found []cty.Value
	for i, key := range keys.Elements() {
		if slices.ContainsFunc(wanted, func(w cty.Value) bool { return key.Equals(w).True() }) {
			found = append(found, values.Index(i))
		}
	}
	if len(found) == 0 {
		return cty.ListValEmpty(values.Type().ElementType())
	}
	return cty.ListVal(found)
}

func one() function.Function {
	misuse := function.NewArgErrorf(0, "a list, set or tuple of at most one element is required")
	return function.New(&function.Spec{
		Params: params{param("list", cty.DynamicPseudoType)},
		Type: func(args []cty.Value) (cty.Type, error) {
			switch t := args[0].Type(); {
			case t.IsListType() || t.IsSetType():
				return t.ElementType(), nil
			case t.IsTupleType() && t.Length() == 0:
				return cty.DynamicPseudoType, nil
			case t.IsTupleType() && t.Length() == 1:
				return t.TupleElementType(0), nil
			}
			return cty.NilType, misuse
		},
		Impl: func(args []cty.Value, t cty.Type) (cty.Value, error) {
			// Unknown elements of a set may turn out to be the same one.
			if !args[0].Length().IsKnown() {
				return cty.UnknownVal(t), nil
			}
			switch elements := args[0].AsValueSlice(); len(elements) {
			case 0:
				return cty.NullVal(t), nil
			case 1:
				return elements[0], nil
			}
			return cty.NilVal, misuse
		},
	})
}

func sum(args []cty.Value) (cty.Value, error) {
	if !isSequence(args[0].Type()) || args[0].LengthInt() == 0 {
		return cty.NilVal, function.NewArgErrorf(0, "a list, set or tuple of at least one number is required")
	}
	if !args[0].IsWhollyKnown() {
		return cty.UnknownVal(cty.Number), nil
	}
	var result cty.Value
	for i, v := range args[0].AsValueSlice() {
		n, err := convert.Convert(v, cty.Number)
		if err != nil || n.IsNull() {
			return cty.NilVal, function.NewArgErrorf(0, "element %d is not a number", i)
		}
		if i > 0 {
			n = result.Add(n)
		}
		result = n
	}
	return result, nil
}

// signum takes only whole numbers, as it does in OpenTofu; cty's takes any.
func signum(args []cty.Value) (cty.Value, error) {
	n, err := whole[int](args, 0)
	return cty.NumberIntVal(int64(cmp.Compare(n, 0))), err
}

func transpose(args []cty.Value) (cty.Value, error) {
	if !args[0].IsWhollyKnown() {
		return cty.UnknownVal(args[0].Type()), nil
	}
	keysOf := map[string][]cty.Value{}
	for key, list := range args[0].Elements() {
		if list.IsNull() || slices.ContainsFunc(list.AsValueSlice(), cty.Value.IsNull) {
			return cty.NilVal, function.NewArgErrorf(0, "the list at %q is null or holds a null", key.AsString())
		}
		for _, v := range list.Elements() {
			keysOf[v.AsString()] = append(keysOf[v.AsString()], key)
		}
	}
	if len(keysOf) == 0 {
		return cty.MapValEmpty(cty.List(cty.String)), nil
	}
	lists := make(map[string]cty.Value, len(keysOf))
	for v, keys := range keysOf {
		lists[v] = cty.ListVal(keys)
	}
	return cty.MapVal(lists), nil
}
