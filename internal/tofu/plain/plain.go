// Package plain turns cty values into what encoding/json writes. It is the one
// way out for a value, so nothing sensitive or unknown leaves by another.
package plain

import (
	"encoding/json"
	"math/big"
	"strconv"

	"github.com/zclconf/go-cty/cty"
)

// What stands in for a value that can't be shown.
const (
	Sensitive = "(sensitive)"
	Unknown   = "(known after apply)"
)

// Value returns v as nil, a bool, a string, an int64, a json.Number (for any
// other number), a []any or a map[string]any. Whatever is marked, or lies at
// one of the sensitive paths, becomes Sensitive unless it is null or unknown.
func Value(v cty.Value, sensitive ...cty.Path) any {
	switch {
	case v == cty.NilVal:
		return nil
	case !v.IsKnown():
		return Unknown
	case v.IsNull():
		return nil
	case v.IsMarked() || hidden(v, sensitive):
		return Sensitive
	}
	switch ty := v.Type(); {
	case ty == cty.String:
		return v.AsString()
	case ty == cty.Bool:
		return v.True()
	case ty == cty.Number:
		return number(v.AsBigFloat())
	case ty.IsObjectType() || ty.IsMapType():
		out := make(map[string]any, v.LengthInt())
		for key, element := range v.Elements() {
			out[key.AsString()] = Value(element, below(sensitive, key.AsString())...)
		}
		return out
	case v.CanIterateElements():
		out := make([]any, 0, v.LengthInt())
		for _, element := range v.Elements() {
			out = append(out, Value(element, below(sensitive, strconv.Itoa(len(out)))...))
		}
		return out
	}
	return Unknown
}

// hidden reports whether all of v is sensitive. The elements of a set have no
// address but their value, so one secret among them hides the set.
func hidden(v cty.Value, sensitive []cty.Path) bool {
	for _, path := range sensitive {
		if len(path) == 0 || v.Type().IsSetType() || v.Type().IsPrimitiveType() {
			return true
		}
	}
	return false
}

// below returns the rest of each path that starts at key.
func below(paths []cty.Path, key string) []cty.Path {
	var out []cty.Path
	for _, path := range paths {
		// A step that can't be read might be this one.
		if name, ok := StepName(path[0]); !ok || name == key {
			out = append(out, path[1:])
		}
	}
	return out
}

// StepName returns the attribute, key or index that a step names, as text.
func StepName(step cty.PathStep) (string, bool) {
	switch step := step.(type) {
	case cty.GetAttrStep:
		return step.Name, true
	case cty.IndexStep:
		key, _ := step.Key.Unmark()
		switch key := Value(key).(type) {
		case string:
			return key, key != Unknown
		case int64:
			return strconv.FormatInt(key, 10), true
		}
	}
	return "", false
}

func number(f *big.Float) any {
	if n, accuracy := f.Int64(); accuracy == big.Exact {
		return n
	}
	if f.IsInf() {
		return f.String()
	}
	return json.Number(f.Text('f', -1))
}
