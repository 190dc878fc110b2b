package addr

import (
	"errors"
	"fmt"
	"math"
	"math/big"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// maxLength bounds the text that is parsed as an address.
const maxLength = 4096

// ParseTarget reads the address of a module, a resource or an instance.
func ParseTarget(s string) (Target, error) {
	steps, err := parseSteps(s)
	if err == nil {
		var t Target
		t, err = targetFromSteps(steps)
		if err == nil {
			return t, nil
		}
	}
	return Target{}, fmt.Errorf("%.200q is not an address: %w", s, err)
}

// ParseInstance reads the address of one resource instance.
func ParseInstance(s string) (Instance, error) {
	t, err := ParseTarget(s)
	if err == nil && t.IsModule() {
		return Instance{}, fmt.Errorf("%q names a module, not a resource", s)
	}
	return t.Instance(), err
}

// ParseModule reads the path of a module instance; "" is the root.
func ParseModule(s string) (Module, error) {
	if s == "" {
		return nil, nil
	}
	t, err := ParseTarget(s)
	if err == nil && !t.IsModule() {
		return nil, fmt.Errorf("%q names a resource, not a module", s)
	}
	return t.Module, err
}

// TargetOf reads an address that a configuration wrote as a traversal.
func TargetOf(tr hcl.Traversal) (Target, error) {
	steps, err := stepsOf(tr)
	if err != nil {
		return Target{}, err
	}
	return targetFromSteps(steps)
}

// KeyOf returns the key that a known, unmarked string or whole number stands for.
func KeyOf(v cty.Value) (Key, error) {
	if v.IsKnown() && !v.IsNull() && !v.IsMarked() {
		switch v.Type() {
		case cty.String:
			return StringKey(v.AsString()), nil
		case cty.Number:
			if n, accuracy := v.AsBigFloat().Int64(); accuracy == big.Exact && n >= 0 && n <= math.MaxInt32 {
				return IntKey(int(n)), nil
			}
		}
	}
	return Key{}, errors.New("a key is a quoted string or a whole number")
}

func parseSteps(s string) ([]Step, error) {
	if len(s) > maxLength {
		return nil, fmt.Errorf("it is longer than %d bytes", maxLength)
	}
	tr, diags := hclsyntax.ParseTraversalAbs([]byte(s), "", hcl.InitialPos)
	if diags.HasErrors() {
		return nil, errors.New(`write it like module.vm["name"] or TYPE.NAME[0]`)
	}
	return stepsOf(tr)
}

// stepsOf pairs each name in tr with the key that follows it.
func stepsOf(tr hcl.Traversal) ([]Step, error) {
	var steps []Step
	for _, t := range tr {
		switch t := t.(type) {
		case hcl.TraverseRoot:
			steps = append(steps, Step{Name: t.Name})
		case hcl.TraverseAttr:
			steps = append(steps, Step{Name: t.Name})
		case hcl.TraverseIndex:
			key, err := KeyOf(t.Key)
			if err != nil {
				return nil, err
			}
			if len(steps) == 0 || !steps[len(steps)-1].Key.IsZero() {
				return nil, errors.New("a key must follow a name")
			}
			steps[len(steps)-1].Key = key
		default:
			return nil, errors.New("only names and keys may appear")
		}
	}
	return steps, nil
}

func cutModule(steps []Step) (Module, []Step) {
	var m Module
	for len(steps) >= 2 && steps[0] == (Step{Name: "module"}) {
		m, steps = append(m, steps[1]), steps[2:]
	}
	return m, steps
}

func targetFromSteps(steps []Step) (Target, error) {
	m, rest := cutModule(steps)
	if len(rest) == 0 && len(m) > 0 {
		return Target{Module: m}, nil
	}
	mode := Managed
	if len(rest) > 0 && (rest[0] == Step{Name: "data"} || rest[0] == Step{Name: "ephemeral"}) {
		mode, rest = Mode(rest[0].Name), rest[1:]
	}
	if len(rest) != 2 || !rest[0].Key.IsZero() {
		return Target{}, errors.New("a resource is written TYPE.NAME, with at most one key after it")
	}
	return Target{
		Module: m, Resource: Resource{Mode: mode, Type: rest[0].Name, Name: rest[1].Name}, Key: rest[1].Key,
	}, nil
}
