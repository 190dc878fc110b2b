package change

import (
	"errors"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/schema"
)

// CheckPlan returns an error if a provider's plan departs from the
// configuration. It may choose what is computed and unset, and may keep a
// prior value that it takes to mean the same as the configured one.
func CheckPlan(b *schema.Block, prior, config, planned cty.Value) error {
	var f departures
	f.plannedObject(b, prior, config, planned, nil)
	return f.err()
}

// CheckKept returns an error if actual, a later plan or the result of an
// apply, departs from what was known in planned.
func CheckKept(b *schema.Block, planned, actual cty.Value) error {
	var f departures
	if !planned.RawEquals(actual) {
		f.kept(Normalize(b, planned), Normalize(b, actual), nil)
	}
	return f.err()
}

// departures is those found so far, a phrase each.
type departures []string

func (f *departures) add(at cty.Path, what string) {
	if len(at) == 0 {
		*f = append(*f, "the object "+what)
	} else {
		*f = append(*f, Format(at)+" "+what)
	}
}

func (f departures) err() error {
	if len(f) == 0 {
		return nil
	}
	slices.Sort(f)
	return errors.New(strings.Join(f, "; "))
}

const notAsConfigured = "is not planned as it is configured"

func (f *departures) plannedObject(b *schema.Block, prior, config, planned cty.Value, at cty.Path) {
	if !present(config) || !present(planned) {
		if config.IsNull() != planned.IsNull() || config.IsKnown() != planned.IsKnown() {
			f.add(at, notAsConfigured)
		}
		return
	}
	for name, a := range b.Attributes {
		before, want, got := field(prior, name), config.GetAttr(name), planned.GetAttr(name)
		switch {
		case want.IsNull() && (a.Computed || got.IsNull()), equalButForRefinements(want, got):
		case a.WriteOnly && got.IsNull():
		case !want.IsNull() && !before.IsNull() && got.RawEquals(before):
		case a.Nested != nil:
			f.plannedNested(a.Nested, before, want, got, at.GetAttr(name))
		default:
			f.add(at.GetAttr(name), notAsConfigured)
		}
	}
	for name, n := range b.Blocks {
		f.plannedNested(n, field(prior, name), config.GetAttr(name), planned.GetAttr(name), at.GetAttr(name))
	}
}

func (f *departures) plannedNested(n *schema.NestedBlock, prior, config, planned cty.Value, at cty.Path) {
	switch {
	case !n.Many() || !present(config) || !present(planned):
		f.plannedObject(n.Block, prior, config, planned, at)
	case n.Nesting == schema.Set:
		// Elements cannot be paired, and those with unknowns may yet turn out equal.
		if config.IsWhollyKnown() && planned.IsWhollyKnown() && config.LengthInt() != planned.LengthInt() {
			f.add(at, notAsConfigured)
		}
	case config.LengthInt() != planned.LengthInt():
		f.add(at, notAsConfigured)
	default:
		for key, want := range config.Elements() {
			before, ok := element(prior, key)
			if !ok {
				before = cty.NullVal(n.Block.Type())
			}
			if got, ok := element(planned, key); ok {
				f.plannedObject(n.Block, before, want, got, at.Index(key))
			} else {
				f.add(at.Index(key), notAsConfigured)
			}
		}
	}
}

// equalButForRefinements is RawEquals, but for what is known about unknown values, which most providers drop.
func equalButForRefinements(a, b cty.Value) bool {
	return a.RawEquals(b) || !a.IsWhollyKnown() && unrefined(a).RawEquals(unrefined(b))
}

func unrefined(v cty.Value) cty.Value {
	switch {
	case !v.IsKnown():
		return cty.UnknownVal(v.Type())
	case v.IsNull() || v.Type().IsPrimitiveType():
		return v
	}
	return mapElements(v, func(_, e cty.Value) cty.Value { return unrefined(e) })
}

func (f *departures) kept(planned, actual cty.Value, at cty.Path) {
	switch t := planned.Type(); {
	case !planned.IsKnown():
		if actual.Type().TestConformance(t) != nil && actual.Type() != cty.DynamicPseudoType {
			f.add(at, "has another type than was planned")
		}
	case !actual.IsKnown():
		f.add(at, "was known and no longer is")
	case planned.IsNull() || actual.IsNull():
		if planned.IsNull() != actual.IsNull() {
			f.add(at, "differs from the plan")
		}
	case t.IsPrimitiveType() || actual.Type().IsPrimitiveType() || t.IsSetType() != actual.Type().IsSetType():
		if !planned.RawEquals(actual) {
			f.add(at, "differs from the plan")
		}
	case t.IsSetType():
		if !setKept(planned.AsValueSlice(), actual.AsValueSlice()) {
			f.add(at, "has other elements than were planned")
		}
	case planned.LengthInt() != actual.LengthInt():
		f.add(at, "has other elements than were planned")
	default:
		f.keptElements(planned, actual, at)
	}
}

func (f *departures) keptElements(planned, actual cty.Value, at cty.Path) {
	for key, want := range planned.Elements() {
		inner := at.Index(key)
		if planned.Type().IsObjectType() {
			inner = at.GetAttr(key.AsString())
		}
		if got, ok := element(actual, key); ok {
			f.kept(want, got, inner)
		} else {
			f.add(inner, "is gone")
		}
	}
}

// setKept reports whether every element of each set has a counterpart in the
// other. A set may shrink, when unknown elements turn out equal.
func setKept(planned, actual []cty.Value) bool {
	explained := make([]bool, len(actual))
	for _, want := range planned {
		found := false
		for i, got := range actual {
			var f departures
			f.kept(want, got, nil)
			if len(f) == 0 {
				found, explained[i] = true, true
			}
		}
		if !found {
			return false
		}
	}
	return len(actual) <= len(planned) && !slices.Contains(explained, false)
}
