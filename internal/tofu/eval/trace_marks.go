package eval

import (
	"maps"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/config"
)

// nameOf marks an instance's name. People key maps by names, and a key's mark lands on the whole map.
// So it says less than the mark of any other attribute, which is the instance itself.
type nameOf struct{ *Instance }

// withTrace returns i's value with the marks that a Tracer follows.
func withTrace(i *Instance, v cty.Value) cty.Value {
	if !v.IsKnown() || v.IsNull() || v.IsMarked() || !v.Type().IsObjectType() || !v.Type().HasAttribute("name") {
		return v.Mark(i)
	}
	attributes := v.AsValueMap()
	for name, attribute := range attributes {
		if name == "name" {
			attributes[name] = attribute.Mark(nameOf{i})
		} else {
			attributes[name] = attribute.Mark(i)
		}
	}
	return cty.ObjectVal(attributes)
}

// tracesIn returns the marks that tracing has put anywhere in v.
func tracesIn(v cty.Value) cty.ValueMarks {
	_, marks := v.UnmarkDeep()
	maps.DeleteFunc(marks, func(mark any, _ struct{}) bool {
		switch mark.(type) {
		case *Instance, nameOf, *Scope:
			return false
		}
		return true
	})
	return marks
}

// Origins returns the instances that a value of a Tracer's came from.
func Origins(v cty.Value) (found []*Instance) {
	for mark := range tracesIn(v) {
		if i, isInstance := mark.(*Instance); isInstance {
			found = append(found, i)
		}
	}
	return found
}

// withAwaited has an output that uses no instance come from those in its depends_on.
func (s *Scope) withAwaited(v cty.Value, dependsOn []config.Ref, from *cell) (cty.Value, error) {
	if len(dependsOn) == 0 || len(tracesIn(v)) > 0 {
		return v, nil
	}
	ctx, err := s.context(dependsOn, repetition{}, from)
	if err != nil {
		return v, err
	}
	return v.WithMarks(tracesIn(cty.ObjectVal(ctx.Variables))), nil
}
