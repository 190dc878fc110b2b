package funcs

import (
	"regexp"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

func textFunctions() table {
	subject := param("str", cty.String)
	subject.AllowUnknown = true
	return table{
		"endswith":    predicate("suffix", strings.HasSuffix),
		"replace":     define(cty.String, texts("str", "substr", "replace"), replace),
		"startswith":  define(cty.Bool, params{subject, param("prefix", cty.String)}, startsWith),
		"strcontains": predicate("substr", strings.Contains),
		"timecmp":     define(cty.Number, texts("timestamp_a", "timestamp_b"), compareTimes),
	}
}

func predicate(name string, holds func(s, part string) bool) function.Function {
	return define(cty.Bool, texts("str", name), func(args []cty.Value) (cty.Value, error) {
		return cty.BoolVal(holds(args[0].AsString(), args[1].AsString())), nil
	})
}

// startsWith can answer for an unknown string whose beginning is known, as a template's often is.
func startsWith(args []cty.Value) (cty.Value, error) {
	prefix := args[1].AsString()
	if args[0].IsKnown() {
		return cty.BoolVal(strings.HasPrefix(args[0].AsString(), prefix)), nil
	}
	if beginning := args[0].Range().StringPrefix(); len(beginning) >= len(prefix) {
		return cty.BoolVal(strings.HasPrefix(beginning, prefix)), nil
	}
	return cty.UnknownVal(cty.Bool), nil
}

// replace takes a substring between slashes for a regular expression.
func replace(args []cty.Value) (cty.Value, error) {
	s, old, replacement := args[0].AsString(), args[1].AsString(), args[2].AsString()
	if len(old) < 2 || old[0] != '/' || old[len(old)-1] != '/' {
		return cty.StringVal(strings.ReplaceAll(s, old, replacement)), nil
	}
	pattern, err := regexp.Compile(old[1 : len(old)-1])
	if err != nil {
		return cty.NilVal, function.NewArgError(1, err)
	}
	return cty.StringVal(pattern.ReplaceAllString(s, replacement)), nil
}

func compareTimes(args []cty.Value) (cty.Value, error) {
	var times [2]time.Time
	for i, arg := range args {
		var err error
		if times[i], err = time.Parse(time.RFC3339, arg.AsString()); err != nil {
			return cty.NilVal, function.NewArgErrorf(i, "%q is not a time such as 2026-01-31T12:00:00Z", arg.AsString())
		}
	}
	return cty.NumberIntVal(int64(times[0].Compare(times[1]))), nil
}
