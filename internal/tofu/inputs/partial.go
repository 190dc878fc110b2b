package inputs

import (
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/config"
)

// ReadPartly is Read for a check that has no secrets. Every variable gets a value, whatever the faults: one that
// is secret or lacks its value is unknown, and so is a part that does not fit its type.
// What is likely a slip is a fault, where Read would warn of it.
func ReadPartly(root *config.Module, from Sources) (*Set, error) {
	s, faults := gather(root, from, true)
	sourcesRead := len(faults) == 0
	for _, name := range config.Names(root.Variables) {
		v := root.Variables[name]
		_, isGiven := s.given[name]
		s.Values[name] = unknownOf(v.Type)
		// A file that can't be read may set it, and then its default says nothing.
		if isGiven || (sourcesRead && !v.Required()) {
			faults.Add(s.resolvePartly(v))
		}
		if v.Sensitive || v.Ephemeral {
			s.Values[name] = unknownOf(v.Type)
		}
	}
	s.Warnings = slices.DeleteFunc(s.Warnings, func(f *fault.Fault) bool {
		meant, undeclared := s.meant[f]
		// One file may serve several configurations, and so have names that this one lacks.
		_, isGiven := s.given[meant]
		isSlip := !undeclared || (meant != "" && !isGiven)
		if isSlip {
			faults.Add(f)
		}
		return isSlip
	})
	return s, faults.Err()
}

func unknownOf(t cty.Type) cty.Value { return cty.UnknownVal(t.WithoutOptionalAttributesDeep()) }

// resolvePartly keeps what it can of a value with a fault, so that one entry's slip does not hide those of the others.
func (s *Set) resolvePartly(v *config.Variable) error {
	faults := s.resolve(v)
	if faults == nil {
		return nil
	}
	value, err := s.given[v.Name].value()
	if err != nil || value.IsNull() || s.checkSize(v, value) != nil {
		return faults
	}
	if v.Defaults != nil {
		value = v.Defaults.Apply(value)
	}
	if converted, err := v.Convert(fitting(value, v.Type)); err == nil {
		s.Values[v.Name] = converted
	}
	return faults
}

// fitting returns value with its innermost parts that can't be converted made unknown.
func fitting(value cty.Value, want cty.Type) cty.Value {
	if _, err := convert.Convert(value, want); err == nil {
		return value
	}
	named, listed := map[string]cty.Value{}, []cty.Value{}
	for _, p := range partsOf(value, want, nil) {
		if p.want != cty.NilType {
			part := fitting(p.value, p.want)
			named[keysOf(p.path)[0]], listed = part, append(listed, part)
		}
	}
	if len(listed) == 0 {
		return unknownOf(want)
	}
	mended := cty.TupleVal(listed)
	if want.IsObjectType() || want.IsMapType() {
		mended = cty.ObjectVal(named)
	}
	if _, err := convert.Convert(mended, want); err != nil {
		return unknownOf(want)
	}
	return mended
}

// PlaceOfEntry returns where a map among the variables has that key, if exactly one has.
func (s *Set) PlaceOfEntry(key string) (place fault.Place) {
	found := 0
	for _, g := range s.given {
		if part := g.places.parts[key]; part != nil {
			place = part.place
			found++
		}
	}
	if found != 1 {
		return fault.Place{}
	}
	return place
}
