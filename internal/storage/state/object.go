package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/addr"
)

// terraformRegistry is the host in the states that Terraform wrote. OpenTofu reads it as its own.
const terraformRegistry = "registry.terraform.io"

// Object is one instance or deposed object. It is never changed once put into a state.
type Object struct {
	Addr                addr.Instance
	Deposed             string
	Provider            addr.ProviderConfig // registry.terraform.io is read as the default registry
	Tainted             bool
	SchemaVersion       int64
	Attributes          json.RawMessage
	AttributesFlat      map[string]string
	Sensitive           []cty.Path
	Private             []byte
	Dependencies        []string
	CreateBeforeDestroy bool
	SkipDestroy         bool // it was stored with destroy = false, and so is forgotten where it would be destroyed

	extra  []member // fields that we do not understand; a copy of the struct keeps them
	asRead []byte   // Attributes as Decode found them, which is valid and compact
}

// AttributesByName returns the JSON of each attribute, which the caller must not change.
func (o *Object) AttributesByName() (map[string]json.RawMessage, error) {
	text := o.asRead
	if text == nil || !bytes.Equal(text, o.Attributes) {
		var err error
		if text, err = compact(o.Attributes); err != nil {
			return nil, err
		}
	}
	list, err := members(text)
	byName := make(map[string]json.RawMessage, len(list))
	for _, m := range list {
		byName[m.name] = m.value
	}
	return byName, err
}

// WithoutIdentity returns o for another remote object. OpenTofu 1.12 would hold that one to the identity of the old.
func (o Object) WithoutIdentity() *Object {
	o.extra = slices.DeleteFunc(slices.Clone(o.extra), func(m member) bool {
		return m.name == "identity" || m.name == "identity_schema_version"
	})
	return &o
}

// SameProvider reports whether a state means the same provider instance by both.
func SameProvider(a, b addr.ProviderConfig) bool {
	return withDefaultRegistry(a) == withDefaultRegistry(b)
}

func withDefaultRegistry(p addr.ProviderConfig) addr.ProviderConfig {
	if p.Provider.Host == terraformRegistry {
		p.Provider.Host = addr.DefaultRegistry
	}
	return p
}

// Equal compares by meaning: the spacing and key order of JSON, the order of
// paths and dependencies, and fields that we do not understand do not count.
// Either object may be nil.
func (o *Object) Equal(p *Object) bool {
	if o == p || o == nil || p == nil {
		return o == p
	}
	return o.Addr.Equal(p.Addr) && o.Deposed == p.Deposed && SameProvider(o.Provider, p.Provider) &&
		o.Tainted == p.Tainted && o.SchemaVersion == p.SchemaVersion &&
		o.CreateBeforeDestroy == p.CreateBeforeDestroy && o.SkipDestroy == p.SkipDestroy &&
		bytes.Equal(o.Private, p.Private) && maps.Equal(o.AttributesFlat, p.AttributesFlat) &&
		slices.Equal(asSet(o.Dependencies), asSet(p.Dependencies)) &&
		slices.Equal(pathSet(o.Sensitive), pathSet(p.Sensitive)) &&
		sameJSON(o.Attributes, p.Attributes)
}

// Fingerprint is the same for objects that are Equal and differs otherwise. That of nil is "".
// The journal stores it, so what goes into it is a part of the journal's format. That has no SkipDestroy.
func (o *Object) Fingerprint() string {
	if o == nil {
		return ""
	}
	sum := sha256.New()
	_, _ = fmt.Fprintf(sum, "%q %q %q %t %d %t %q %q %q %q %q", o.Addr, o.Deposed, withDefaultRegistry(o.Provider),
		o.Tainted, o.SchemaVersion, o.CreateBeforeDestroy, o.Private, o.AttributesFlat,
		asSet(o.Dependencies), pathSet(o.Sensitive), canonical(o.Attributes))
	return hex.EncodeToString(sum.Sum(nil))
}

// ID returns the id attribute that nearly every resource type has, or "" if there is none or it is sensitive.
func (o *Object) ID() string {
	var attributes struct {
		ID string `json:"id"`
	}
	if slices.ContainsFunc(o.Sensitive, cty.GetAttrPath("id").HasPrefix) ||
		json.Unmarshal(o.Attributes, &attributes) != nil {
		return ""
	}
	return attributes.ID
}

func asSet(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

// encode returns the members of o's JSON object that follow its provider.
func (o *Object) encode() ([]byte, error) {
	paths, err := encodePaths(o.Sensitive)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.Addr, err)
	}
	text, err := json.Marshal(struct {
		SchemaVersion       int64             `json:"schema_version"`
		Attributes          json.RawMessage   `json:"attributes,omitempty"`
		AttributesFlat      map[string]string `json:"attributes_flat,omitempty"`
		Sensitive           []json.RawMessage `json:"sensitive_attributes"`
		Private             []byte            `json:"private,omitempty"`
		Dependencies        []string          `json:"dependencies,omitempty"`
		CreateBeforeDestroy bool              `json:"create_before_destroy,omitempty"`
		SkipDestroy         bool              `json:"skip_destroy,omitempty"`
	}{
		o.SchemaVersion, o.Attributes, o.AttributesFlat, paths, o.Private, asSet(o.Dependencies),
		o.CreateBeforeDestroy, o.SkipDestroy,
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.Addr, err)
	}
	return appendMembers(text[1:len(text)-1], o.extra), nil
}

// editJSON is an edit as the journal holds it.
type editJSON struct {
	Address string          `json:"address"`
	Deposed string          `json:"deposed,omitempty"`
	Object  json.RawMessage `json:"object,omitempty"`
}

// MarshalJSON writes the address and, unless e removes, the object as a state's instance with its provider.
func (e Edit) MarshalJSON() ([]byte, error) {
	out := editJSON{Address: e.Addr.String(), Deposed: e.Deposed}
	if o := e.Placed(); o != nil {
		body, err := o.encode()
		if err != nil {
			return nil, err
		}
		out.Object = appendInstance(nil, o, o.Provider.String(), body)
	}
	return json.Marshal(out)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (e *Edit) UnmarshalJSON(data []byte) error {
	var in editJSON
	if err := json.Unmarshal(data, &in); err != nil {
		return err
	}
	at, err := addr.ParseInstance(in.Address)
	if err != nil {
		return err
	}
	*e = Edit{Addr: at, Deposed: in.Deposed}
	if in.Object == nil {
		return nil
	}
	text, err := compact(in.Object)
	if err != nil {
		return err
	}
	read, err := newDecoder().instance(at, "", text)
	if err != nil {
		return err
	}
	e.Object = read.object
	e.Object.Provider = read.provider
	return nil
}
