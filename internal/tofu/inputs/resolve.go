package inputs

import (
	"maps"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/budget"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/config"
)

// Field is an attribute in a variable's value that its type does not declare.
// OpenTofu drops it without a word, so a misspelt one means the default.
type Field struct {
	Variable string
	Path     cty.Path
	Place    fault.Place
	Nearest  string // the declared name that was likely meant; "" if none is close
}

func (s *Set) resolve(v *config.Variable) error {
	g, ok := s.given[v.Name]
	value := cty.NullVal(cty.DynamicPseudoType)
	if ok {
		var err error
		if value, err = g.value(); err != nil {
			return err
		}
	}
	if !ok || (value.IsNull() && !v.Nullable) {
		if v.Required() {
			return fault.Config(v.Range, "No value for required variable",
				"var.%s has no default, and no value was given.", v.Name).
				Then("Set it in the tfvars, in vms_variables or as TF_VAR_%s.", v.Name)
		}
		s.Values[v.Name] = v.Default
		return nil
	}
	if err := s.checkSize(v, value); err != nil {
		return err
	}
	s.findUndeclared(v, value, v.Type, nil)
	converted, err := v.Convert(value)
	if err != nil {
		if v.Defaults != nil {
			value = v.Defaults.Apply(value)
		}
		return s.typeErrors(v, value, v.Type, nil).Err()
	}
	s.Values[v.Name] = converted
	return nil
}

// checkSize refuses a value that would be too large to convert.
func (s *Set) checkSize(v *config.Variable, value cty.Value) error {
	place := s.Place(v.Name)
	return budget.New().Check(value, hcl.Range{Filename: place.File, Start: hcl.Pos{Line: place.Line}})
}

// part is an element or attribute of a value, with the type that it should have.
type part struct {
	path  cty.Path
	value cty.Value
	want  cty.Type // cty.NilType if the type does not declare it
}

func partsOf(value cty.Value, want cty.Type, path cty.Path) []part {
	if value.IsNull() || !value.CanIterateElements() {
		return nil
	}
	named := value.Type().IsObjectType() || value.Type().IsMapType()
	var parts []part
	for key, element := range value.Elements() {
		switch {
		case want.IsObjectType() && named:
			parts = append(parts, part{path.GetAttr(key.AsString()), element, want.AttributeTypes()[key.AsString()]})
		case want.IsCollectionType() && want.IsMapType() == named:
			parts = append(parts, part{path.Index(key), element, want.ElementType()})
		}
	}
	return parts
}

func (s *Set) findUndeclared(v *config.Variable, value cty.Value, want cty.Type, path cty.Path) {
	for _, p := range partsOf(value, want, path) {
		if p.want != cty.NilType {
			s.findUndeclared(v, p.value, p.want, p.path)
			continue
		}
		keys := keysOf(p.path)
		s.Undeclared = append(s.Undeclared, Field{
			Variable: v.Name, Path: p.path, Place: s.Place(v.Name, keys...),
			Nearest: fault.Nearest(keys[len(keys)-1], slices.Collect(maps.Keys(want.AttributeTypes()))),
		})
	}
}

// typeErrors returns a fault for each innermost part of value that can't be converted.
func (s *Set) typeErrors(v *config.Variable, value cty.Value, want cty.Type, path cty.Path) fault.List {
	_, err := convert.Convert(value, want)
	if err == nil && len(path) > 0 {
		return nil
	}
	var faults fault.List
	hint := ""
	for _, p := range partsOf(value, want, path) {
		if p.want != cty.NilType {
			faults = append(faults, s.typeErrors(v, p.value, p.want, p.path)...)
		} else if hint == "" {
			hint = " Its field " + strconv.Quote(keysOf(p.path)[len(path)]) + " is not declared, and may be misspelt."
		}
	}
	if len(faults) > 0 {
		return faults
	}
	name := change.Format(append(cty.GetAttrPath(v.Name), path...))
	return fault.List{fault.New(fault.Configuration, "Invalid value for variable", "%s does not fit its type: %v.%s",
		name, err, hint).
		In(s.Place(v.Name, keysOf(path)...)).
		Then("Correct it and run again. The type is declared at %s.", fault.At(v.Range))}
}

func keysOf(path cty.Path) []string {
	keys := make([]string, len(path))
	for i, step := range path {
		switch step := step.(type) {
		case cty.GetAttrStep:
			keys[i] = step.Name
		case cty.IndexStep:
			keys[i] = keyText(step.Key)
		}
	}
	return keys
}

func keyText(key cty.Value) string {
	if text, err := convert.Convert(key, cty.String); err == nil && text.IsKnown() && !text.IsNull() {
		return text.AsString()
	}
	return ""
}
