package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// Output is one output of the root module. Its value carries no marks.
type Output struct {
	Value     cty.Value
	Sensitive bool
}

type storedOutput struct {
	Output
	value, typ []byte
	extra      []member
	err        error // why it can't be encoded
}

// Outputs returns the root outputs, in a map of the caller's own.
func (s *State) Outputs() map[string]Output {
	outputs := make(map[string]Output, len(s.outputs))
	for name, o := range s.outputs {
		outputs[name] = o.Output
	}
	return outputs
}

// SetOutputs replaces all outputs. What is unknown is stored as null, and a null output is left out.
func (s *State) SetOutputs(outputs map[string]Output) {
	stored := make(map[string]storedOutput, len(outputs))
	for name, o := range outputs {
		old, known := s.outputs[name]
		if known && old.Sensitive == o.Sensitive && old.Value.RawEquals(o.Value) {
			stored[name] = old
			continue
		}
		o.Value, _ = o.Value.UnmarkDeep()
		o.Value = cty.UnknownAsNull(o.Value)
		if o.Value.IsNull() {
			continue
		}
		value, valueErr := ctyjson.Marshal(o.Value, o.Value.Type())
		typ, typeErr := ctyjson.MarshalType(o.Value.Type())
		stored[name] = storedOutput{
			Output: o, value: value, typ: typ, extra: old.extra, err: errors.Join(valueErr, typeErr),
		}
	}
	s.outputs = stored
}

// SameOutputs reports whether both states would store the same outputs.
func (s *State) SameOutputs(other *State) bool {
	return maps.EqualFunc(s.outputs, other.outputs, func(a, b storedOutput) bool {
		return a.Sensitive == b.Sensitive && sameJSON(a.value, b.value) && sameJSON(a.typ, b.typ)
	})
}

func (s *State) appendOutputs(out []byte) ([]byte, error) {
	out = append(out, '{')
	for i, name := range slices.Sorted(maps.Keys(s.outputs)) {
		o := s.outputs[name]
		if o.err != nil {
			return nil, fmt.Errorf("output %q: %w", name, o.err)
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = fmt.Appendf(appendString(out, name), `:{"value":%s,"type":%s`, o.value, o.typ)
		if o.Sensitive {
			out = append(out, `,"sensitive":true`...)
		}
		out = append(appendMembers(out, o.extra), '}')
	}
	return append(out, '}'), nil
}

func decodeOutputs(text []byte) (map[string]storedOutput, error) {
	list, err := members(text)
	if err != nil {
		return nil, err
	}
	outputs := make(map[string]storedOutput, len(list))
	for _, m := range list {
		if outputs[m.name], err = decodeOutput(m.value); err != nil {
			return nil, fmt.Errorf("%.100q: %w", m.name, err)
		}
	}
	return outputs, nil
}

func decodeOutput(text []byte) (o storedOutput, err error) {
	o.extra, err = eachMember(text, func(m member) (bool, error) {
		switch m.name {
		case "value":
			o.value = m.value
		case "type":
			o.typ = m.value
		case "sensitive":
			return true, json.Unmarshal(m.value, &o.Sensitive)
		default:
			return false, nil
		}
		return true, nil
	})
	if err != nil {
		return o, err
	}
	if o.value == nil || o.typ == nil {
		return o, errors.New("it lacks a value or a type")
	}
	o.Value, err = decodeValue(o.value, o.typ)
	return o, err
}
