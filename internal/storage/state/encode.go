package state

import (
	"fmt"
	"slices"
	"strconv"

	"fleet.vms/internal/tofu/addr"
)

// Encode returns the state as OpenTofu writes it: one line of JSON. An object is
// encoded once, so saving again after a few edits costs little more than a copy.
func (s *State) Encode() ([]byte, error) {
	entries := s.sorted()
	size, err := s.sizeHint(entries)
	if err != nil {
		return nil, err
	}
	out := append(make([]byte, 0, size), `{"version":4,"terraform_version":`...)
	out = fmt.Appendf(appendString(out, s.version), `,"serial":%d,"lineage":`, s.Serial)
	out = append(appendString(out, s.Lineage), `,"outputs":`...)
	if out, err = s.appendOutputs(out); err != nil {
		return nil, err
	}
	out = append(out, `,"resources":[`...)
	for len(entries) > 0 {
		n := 1
		for n < len(entries) && entries[n].resource == entries[0].resource {
			n++
		}
		out, entries = s.appendResource(separate(out), entries[:n]), entries[n:]
	}
	for _, text := range s.unknownMode {
		out = append(separate(out), text...)
	}
	out = appendMembers(append(out, ']'), s.extra)
	if !slices.ContainsFunc(s.extra, func(m member) bool { return m.name == "check_results" }) {
		out = append(out, `,"check_results":null`...)
	}
	return append(out, "}\n"...), nil
}

// sizeHint encodes every object that is not yet encoded, and returns about how long the state will be.
func (s *State) sizeHint(entries []*entry) (int, error) {
	const frame = 320 // the address and provider around an object, or the state's own fields
	size := frame
	for _, e := range entries {
		body, err := e.encoded()
		if err != nil {
			return 0, err
		}
		size += len(body) + frame
	}
	for _, o := range s.outputs {
		size += len(o.value) + len(o.typ) + frame
	}
	return size, nil
}

// separate adds a comma unless a list has just begun.
func separate(out []byte) []byte {
	if out[len(out)-1] == '[' {
		return out
	}
	return append(out, ',')
}

// appendResource appends the objects of one resource. The format lets their
// providers differ in the key alone, so the one put last speaks for all.
func (s *State) appendResource(out []byte, entries []*entry) []byte {
	r := entries[0].resource
	provider := slices.MaxFunc(entries, func(a, b *entry) int { return a.put - b.put }).provider
	keyed := slices.ContainsFunc(entries, func(e *entry) bool { return !e.provider.Key.IsZero() })

	out = append(out, '{')
	if r.module != "" {
		out = append(appendString(append(out, `"module":`...), r.module), ',')
	}
	out = appendString(append(out, `"mode":`...), string(r.Mode))
	out = appendString(append(out, `,"type":`...), r.Type)
	out = appendString(append(out, `,"name":`...), r.Name)
	out = appendMembers(out, s.resourceExtra[r])
	if !keyed {
		out = appendString(append(out, `,"provider":`...), provider.String())
	}
	out = append(out, `,"instances":[`...)
	for _, e := range entries {
		var own string
		if keyed {
			provider.Key = e.provider.Key
			own = provider.String()
		}
		body, _ := e.encoded() // sizeHint has seen any error.
		out = appendInstance(separate(out), e.object, own, body)
	}
	return append(out, "]}"...)
}

func appendInstance(out []byte, o *Object, provider string, body []byte) []byte {
	out = appendKey(append(out, '{'), o.Addr.Key)
	if o.Tainted {
		out = append(out, `"status":"tainted",`...)
	}
	if o.Deposed != "" {
		out = append(appendString(append(out, `"deposed":`...), o.Deposed), ',')
	}
	if provider != "" {
		out = append(appendString(append(out, `"provider":`...), provider), ',')
	}
	return append(append(out, body...), '}')
}

func appendKey(out []byte, key addr.Key) []byte {
	if key.IsZero() {
		return out
	}
	out = append(out, `"index_key":`...)
	if name, ok := key.AsString(); ok {
		return append(appendString(out, name), ',')
	}
	n, _ := key.AsInt()
	return append(strconv.AppendInt(out, int64(n), 10), ',')
}
