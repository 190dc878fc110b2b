package budget

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"gopkg.in/yaml.v3"
)

// forecast is what a call will make or take. It is a float, so that no product overflows.
type forecast struct {
	size, steps float64
	depth       int
}

// arguments are those of a call, as yet unconverted. One that is absent or does not fit is empty: the call will fail.
type arguments []cty.Value

// forecasts has every function whose result can be far larger than its arguments, or take far longer to make.
var forecasts = map[string]func(arguments) forecast{
	"bcrypt":     func(a arguments) forecast { return forecast{steps: 200 * math.Exp2(min(a.number(1), 31))} },
	"csvdecode":  func(a arguments) forecast { return forecast{size: a.count(0, ",") + 2*a.count(0, "\n")} },
	"fileset":    func(arguments) forecast { return forecast{steps: quickSteps} }, // It may walk a whole disk.
	"format":     func(a arguments) forecast { return textSize(formatBytes(a, false)) },
	"formatlist": func(a arguments) forecast { return textSize(formatBytes(a, true)) },
	"indent":     func(a arguments) forecast { return textSize(a.number(0) * max(1, a.count(1, "\n"))) },
	"join":       foreseeJoin,
	"jsondecode": func(a arguments) forecast { return scanJSON(a.text(0)) },
	"regexall":   foreseeMatches,
	"replace":    foreseeReplace,
	"setproduct": foreseeProduct,
	"split":      func(a arguments) forecast { return forecast{size: a.count(1, a.text(0))} },
	"yamldecode": func(a arguments) forecast { return scanYAML(a.text(0)) },
}

// converting names the functions that make a collection of a tuple or an
// object, for which cty compares the type of each element with that of every other.
var converting = []string{
	"chunklist", "compact", "distinct", "join", "setintersection", "setsubtract", "setunion", "sort",
	"tolist", "tomap", "toset",
}

// pairsPerStep lets 100,000 elements use up the steps. They would take half a minute.
const pairsPerStep = 400

// foresee counts what a call will make, and reports whether it may be made.
func (m *meter) foresee(name string, args arguments, expandFinal bool, r hcl.Range) bool {
	estimate, converts := forecasts[name], slices.Contains(converting, name)
	if estimate == nil && !converts {
		return m.running()
	}
	if last := len(args) - 1; expandFinal && lengthOf(args[last]) > 0 {
		final, _ := args[last].Unmark()
		args = append(args[:last:last], final.AsValueSlice()...)
	}
	var f forecast
	if estimate != nil {
		f = estimate(args)
	}
	for _, arg := range args {
		if t := arg.Type(); converts && (t.IsTupleType() || t.IsObjectType()) {
			f.steps += math.Pow(float64(lengthOf(arg)), 2) / pairsPerStep
		}
	}
	if f.depth > maxValueDepth {
		m.refuse(r, tooDeep)
	}
	bounded := func(n float64) int64 { return int64(min(max(n, 0), 1<<40)) }
	return m.produce(bounded(f.size), r) && m.spend(bounded(f.steps), r)
}

func textSize(bytes float64) forecast { return forecast{size: bytes / bytesPerPart} }

// as returns v without its mark as a known value of type t, or false.
func as(v cty.Value, t cty.Type) (cty.Value, bool) {
	v, _ = v.Unmark()
	if !v.Type().IsPrimitiveType() {
		return v, false
	}
	v, err := convert.Convert(v, t)
	return v, err == nil && v.IsKnown() && !v.IsNull()
}

func textOf(v cty.Value) string {
	if text, ok := as(v, cty.String); ok {
		return text.AsString()
	}
	return ""
}

func (a arguments) text(i int) string {
	if i >= len(a) {
		return ""
	}
	return textOf(a[i])
}

func (a arguments) count(i int, part string) float64 { return float64(strings.Count(a.text(i), part)) }

func (a arguments) number(i int) float64 {
	if i >= len(a) {
		return 0
	}
	v, ok := as(a[i], cty.Number)
	if !ok {
		return 0
	}
	n, _ := v.AsBigFloat().Float64()
	return n
}

func foreseeJoin(a arguments) forecast {
	var elements int64
	for _, list := range a {
		elements += lengthOf(list)
	}
	return textSize(float64(elements) * float64(len(a.text(0))))
}

func foreseeProduct(a arguments) forecast {
	tuples, each := 1.0, 1.0
	for _, factor := range a {
		n := float64(lengthOf(factor))
		if n == 0 {
			return forecast{}
		}
		tuples *= n
		each += float64(sizeOf(factor)-1) / n
	}
	return forecast{size: tuples * each}
}

// matches returns how often a pattern matches text, or more than maxSize.
func matches(pattern, text string) (found float64, groups int) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return 0, 0
	}
	re.ReplaceAllStringFunc(text, func(string) string {
		found++
		return ""
	})
	return found, re.NumSubexp()
}

// fewBytes is a text so short that searching it twice costs more than it could save.
const fewBytes = 1 << 10

func foreseeMatches(a arguments) forecast {
	if len(a.text(0))+len(a.text(1)) < fewBytes {
		return forecast{}
	}
	found, groups := matches(a.text(0), a.text(1))
	return forecast{size: found * float64(1+groups)}
}

func foreseeReplace(a arguments) forecast {
	text, old, replacement := a.text(0), a.text(1), a.text(2)
	switch {
	case len(text)+len(replacement) < fewBytes:
		return forecast{}
	case len(old) < 2 || old[0] != '/' || old[len(old)-1] != '/':
		return textSize(a.count(0, old) * float64(len(replacement)))
	}
	// Each $1 may stand for all of a match, and the matches together for all of the text.
	found, _ := matches(old[1:len(old)-1], text)
	return textSize(found*float64(len(replacement)) + a.count(2, "$")*float64(len(text)))
}

var verbPattern = regexp.MustCompile(`%%|%[-+# 0]*(\d*)(?:\.(\d*))?(?:\[(\d+)\])?`)

// formatBytes returns about how much text format makes, or formatlist if each is set.
func formatBytes(a arguments, each bool) float64 {
	times, sizes := 1.0, make([]float64, len(a))
	for i, arg := range a {
		sizes[i] = float64(sizeOf(arg)-1) * bytesPerPart
		if n := float64(lengthOf(arg)); each && n > 0 {
			times, sizes[i] = max(times, n), sizes[i]/n
		}
	}
	bytes, next := float64(len(a.text(0))), 1
	for _, verb := range verbPattern.FindAllStringSubmatch(a.text(0), -1) {
		if verb[0] == "%%" {
			continue
		}
		width, _ := strconv.ParseFloat(verb[1], 64)
		precision, _ := strconv.ParseFloat(verb[2], 64)
		if index, err := strconv.Atoi(verb[3]); err == nil {
			next = index
		}
		bytes += width + precision
		if next >= 0 && next < len(a) {
			bytes += sizes[next]
		}
		next++
	}
	return times * bytes
}

// scanJSON finds the parts and the depth of JSON text without parsing it, since the parser recurses.
func scanJSON(text string) (f forecast) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			depth++
			f.size++
			f.depth = max(f.depth, depth)
		case c == ']' || c == '}':
			depth--
		case c == ',':
			f.size++
		}
	}
	return f
}

// scanYAML finds the parts and the depth of YAML text, with each alias counted as all that it stands for.
func scanYAML(text string) forecast {
	if lines := strings.Count(text, "\n") + strings.Count(text, ","); lines > maxSize {
		return forecast{size: float64(lines)}
	}
	var root yaml.Node
	if err := yaml.Unmarshal([]byte(text), &root); err != nil && strings.Contains(err.Error(), "exceeded max depth") {
		return forecast{depth: math.MaxInt}
	}
	known := map[*yaml.Node]forecast{}
	var scan func(*yaml.Node) forecast
	scan = func(n *yaml.Node) forecast {
		if n.Alias != nil {
			return known[n.Alias] // Its anchor came earlier.
		}
		f := forecast{size: 1 + float64(len(n.Value)/bytesPerPart)}
		for _, child := range n.Content {
			inner := scan(child)
			f.size += inner.size
			f.depth = max(f.depth, inner.depth+1)
		}
		if n.Anchor != "" {
			known[n] = f
		}
		return f
	}
	return scan(&root)
}
