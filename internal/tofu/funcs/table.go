// Package funcs is the functions of the OpenTofu 1.11 language. It knows
// nothing of modules, variables or providers.
//
// Every function keeps three promises. A result made from a sensitive value is
// sensitive. An error never quotes a sensitive value. An unknown argument gives
// an unknown result wherever it could matter, and never an error or a fallback:
// a read that failed is an unknown value, and must not pass for an absent one.
package funcs

import (
	"maps"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	yaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// Options is what the functions may know of a run.
type Options struct {
	Dir      string    // the root module, where relative paths start
	Planning bool      // timestamp, uuid and bcrypt are unknown
	PlanTime time.Time // what plantimestamp returns
}

type table = map[string]function.Function

// Table returns every function, by its name and by core::NAME. The map is the
// caller's own; the functions are safe for concurrent use.
func Table(o Options) map[string]function.Function {
	t := maps.Clone(pure())
	publish(t, fileFunctions(folder(o.Dir)))
	publish(t, runFunctions(o))
	publish(t, templateFunctions(folder(o.Dir), t, 0))
	return t
}

// Pure returns those of Table's functions that read nothing: no file, no environment and no clock.
func Pure() map[string]function.Function { return maps.Clone(pure()) }

// pure holds the functions that depend on their arguments alone.
var pure = sync.OnceValue(func() table {
	t := table{}
	for _, group := range []table{
		libraryFunctions(), collectionFunctions(), conversionFunctions(), textFunctions(),
		encodingFunctions(), cryptoFunctions(), networkFunctions(),
	} {
		publish(t, group)
	}
	// These take their arguments wrapped, and quote none of them.
	for name, f := range (table{"try": try(), "can": tryfunc.CanFunc, "lookup": lookup()}) {
		t[name], t["core::"+name] = f, f
	}
	return t
})

// publish adds group to t, each function with safe errors and under both of its names.
func publish(t, group table) {
	for name, f := range group {
		f = WithSafeErrors(f)
		t[name], t["core::"+name] = f, f
	}
}

// libraryFunctions are those that cty defines just as the language does.
func libraryFunctions() table {
	return table{
		"abs":             stdlib.AbsoluteFunc,
		"ceil":            stdlib.CeilFunc,
		"chomp":           stdlib.ChompFunc,
		"chunklist":       stdlib.ChunklistFunc,
		"coalescelist":    stdlib.CoalesceListFunc,
		"compact":         stdlib.CompactFunc,
		"concat":          stdlib.ConcatFunc,
		"csvdecode":       stdlib.CSVDecodeFunc,
		"element":         stdlib.ElementFunc,
		"flatten":         stdlib.FlattenFunc,
		"floor":           stdlib.FloorFunc,
		"format":          stdlib.FormatFunc,
		"formatdate":      stdlib.FormatDateFunc,
		"formatlist":      stdlib.FormatListFunc,
		"indent":          stdlib.IndentFunc,
		"join":            stdlib.JoinFunc,
		"jsondecode":      stdlib.JSONDecodeFunc,
		"jsonencode":      stdlib.JSONEncodeFunc,
		"keys":            stdlib.KeysFunc,
		"log":             stdlib.LogFunc,
		"lower":           stdlib.LowerFunc,
		"max":             stdlib.MaxFunc,
		"merge":           stdlib.MergeFunc,
		"min":             stdlib.MinFunc,
		"parseint":        stdlib.ParseIntFunc,
		"pow":             stdlib.PowFunc,
		"range":           stdlib.RangeFunc,
		"regex":           stdlib.RegexFunc,
		"regexall":        stdlib.RegexAllFunc,
		"reverse":         stdlib.ReverseListFunc,
		"setintersection": stdlib.SetIntersectionFunc,
		"setproduct":      stdlib.SetProductFunc,
		"setsubtract":     stdlib.SetSubtractFunc,
		"setunion":        stdlib.SetUnionFunc,
		"slice":           stdlib.SliceFunc,
		"sort":            stdlib.SortFunc,
		"split":           stdlib.SplitFunc,
		"strrev":          stdlib.ReverseFunc,
		"substr":          stdlib.SubstrFunc,
		"timeadd":         stdlib.TimeAddFunc,
		"title":           stdlib.TitleFunc,
		"trim":            stdlib.TrimFunc,
		"trimprefix":      stdlib.TrimPrefixFunc,
		"trimspace":       stdlib.TrimSpaceFunc,
		"trimsuffix":      stdlib.TrimSuffixFunc,
		"upper":           stdlib.UpperFunc,
		"values":          stdlib.ValuesFunc,
		"yamldecode":      yaml.YAMLDecodeFunc,
		"yamlencode":      yaml.YAMLEncodeFunc,
		"zipmap":          stdlib.ZipmapFunc,
	}
}

// runFunctions are those whose result depends on when they are called.
func runFunctions(o Options) table {
	t := table{
		"bcrypt":    bcryptHash(),
		"timestamp": source(func() string { return time.Now().UTC().Format(time.RFC3339) }),
		"uuid":      source(uuid.NewString),
	}
	if o.Planning {
		for name, f := range t {
			t[name] = function.Unpredictable(f)
		}
	}
	t["plantimestamp"] = source(func() string { return o.PlanTime.UTC().Format(time.RFC3339) })
	return t
}

func source(text func() string) function.Function {
	return define(cty.String, nil, func([]cty.Value) (cty.Value, error) { return cty.StringVal(text()), nil })
}
