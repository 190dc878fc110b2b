package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/addr"
)

// Decode reads a state in format 4. It keeps no reference to data.
func Decode(data []byte) (*State, error) {
	text, err := compact(bytes.TrimPrefix(data, []byte("\ufeff")))
	if err != nil {
		return nil, err
	}
	d := newDecoder()
	s := d.state
	var format int
	var outputs, resources []byte
	s.extra, err = eachMember(text, func(m member) (bool, error) {
		switch m.name {
		case "version":
			return true, json.Unmarshal(m.value, &format)
		case "terraform_version":
			return true, decodeString(m.value, &s.version)
		case "serial":
			return true, json.Unmarshal(m.value, &s.Serial)
		case "lineage":
			return true, decodeString(m.value, &s.Lineage)
		case "outputs":
			outputs = m.value
		case "resources":
			resources = m.value
		default:
			return false, nil
		}
		return true, nil
	})
	switch {
	case err != nil:
		return nil, err
	case format == 0:
		return nil, errors.New("it has no format version, so it is not a state")
	case format != 4:
		return nil, fmt.Errorf("it has format %d, and only format 4 is supported", format)
	}
	if s.outputs, err = decodeOutputs(outputs); err != nil {
		return nil, fmt.Errorf("outputs: %w", err)
	}
	if err := d.resources(resources); err != nil {
		return nil, fmt.Errorf("resources: %w", err)
	}
	return s, nil
}

// decoder fills a state, and remembers what nearly every object of a fleet repeats.
type decoder struct {
	state     *State
	providers map[string]addr.ProviderConfig
	paths     map[string][]cty.Path
}

func newDecoder() *decoder {
	s := New()
	s.resourceExtra = map[resource][]member{}
	return &decoder{state: s, providers: map[string]addr.ProviderConfig{}, paths: map[string][]cty.Path{}}
}

func (d *decoder) resources(text []byte) error {
	list, err := elements(text)
	if err != nil {
		return err
	}
	for i, text := range list {
		if err := d.resource(text); err != nil {
			return fmt.Errorf("number %d: %w", i+1, err)
		}
	}
	return nil
}

func (d *decoder) resource(text []byte) error {
	var at addr.Instance
	var module, mode, provider string
	var instances [][]byte
	names := map[string]*string{
		"module": &module, "mode": &mode, "type": &at.Resource.Type, "name": &at.Resource.Name, "provider": &provider,
	}
	extra, err := eachMember(text, func(m member) (known bool, err error) {
		if into := names[m.name]; into != nil {
			return true, decodeString(m.value, into)
		}
		if m.name == "instances" {
			instances, err = elements(m.value)
		}
		return m.name == "instances", err
	})
	if err != nil {
		return err
	}
	if mode == "" || at.Resource.Type == "" || at.Resource.Name == "" {
		return errors.New("it lacks a mode, a type or a name")
	}
	at.Resource.Mode = addr.Mode(mode)
	if at.Resource.Mode != addr.Managed && at.Resource.Mode != addr.Data {
		d.state.unknownMode = append(d.state.unknownMode, text)
		return nil
	}
	if at.Module, err = addr.ParseModule(module); err != nil {
		return err
	}
	for _, text := range instances {
		e, err := d.instance(at, provider, text)
		if err != nil {
			return fmt.Errorf("%s: %w", at, err)
		}
		if d.state.entries[e.slot] != nil {
			return fmt.Errorf("%s appears twice", e.object.Addr)
		}
		d.state.entries[e.slot] = e
		if extra != nil {
			d.state.resourceExtra[e.resource] = extra
		}
	}
	return nil
}

// instance reads one object of the resource at. provider is the resource's, which the object's own outranks.
func (d *decoder) instance(at addr.Instance, provider string, text []byte) (*entry, error) {
	o := &Object{Addr: at}
	var body []member
	var err error
	o.extra, err = eachMember(text, func(m member) (known bool, err error) {
		switch m.name {
		case "index_key":
			o.Addr.Key, err = decodeKey(m.value)
		case "status":
			o.Tainted, err = decodeStatus(m.value)
		case "deposed":
			err = decodeString(m.value, &o.Deposed)
		case "provider":
			err = decodeString(m.value, &provider)
		default:
			body = append(body, m)
			return d.field(o, m)
		}
		return true, err
	})
	if err != nil {
		return nil, err
	}
	written, err := d.provider(provider)
	if err != nil {
		return nil, err
	}
	o.Provider = withDefaultRegistry(written)
	asRead := sync.OnceValues(func() ([]byte, error) {
		if len(body) == 0 {
			return o.encode()
		}
		return appendMembers(make([]byte, 0, len(text)), body)[1:], nil
	})
	return &entry{slot: slotOf(o.Addr, o.Deposed), object: o, provider: written, encoded: asRead}, nil
}

func (d *decoder) field(o *Object, m member) (known bool, err error) {
	switch m.name {
	case "schema_version":
		err = json.Unmarshal(m.value, &o.SchemaVersion)
	case "attributes":
		o.Attributes, o.asRead = m.value, m.value
	case "attributes_flat":
		err = json.Unmarshal(m.value, &o.AttributesFlat)
	case "sensitive_attributes":
		if o.Sensitive, known = d.paths[string(m.value)]; !known {
			o.Sensitive, err = decodePaths(m.value)
			o.Sensitive = o.Sensitive[:len(o.Sensitive):len(o.Sensitive)] // Objects share it.
			d.paths[string(m.value)] = o.Sensitive
		}
	case "private":
		err = json.Unmarshal(m.value, &o.Private)
	case "dependencies":
		err = json.Unmarshal(m.value, &o.Dependencies)
	case "create_before_destroy":
		err = json.Unmarshal(m.value, &o.CreateBeforeDestroy)
	case "skip_destroy":
		err = json.Unmarshal(m.value, &o.SkipDestroy)
	default:
		return false, nil
	}
	return true, err
}

func (d *decoder) provider(text string) (addr.ProviderConfig, error) {
	p, known := d.providers[text]
	if known {
		return p, nil
	}
	if text == "" {
		return p, errors.New("it names no provider")
	}
	p, err := addr.ParseProviderConfig(text)
	if err == nil {
		d.providers[text] = p
	}
	return p, err
}

func decodeKey(text []byte) (addr.Key, error) {
	if isNull(text) {
		return addr.Key{}, nil
	}
	var name string
	if text[0] == '"' {
		err := decodeString(text, &name)
		return addr.StringKey(name), err
	}
	var n int32
	if json.Unmarshal(text, &n) != nil || n < 0 {
		return addr.Key{}, errors.New("it is neither a string nor a whole number")
	}
	return addr.IntKey(int(n)), nil
}

func decodeStatus(text []byte) (tainted bool, err error) {
	var status string
	if err = decodeString(text, &status); err == nil && status != "" && status != "tainted" {
		err = fmt.Errorf("%.40q is not known", status)
	}
	return status == "tainted", err
}
