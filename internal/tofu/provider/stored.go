package provider

import (
	"bytes"
	"encoding/json"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/schema"
)

// upgradable returns stored attributes as the provider may be sent them.
// Providers drop attributes without raising their schema's version, and some
// then cannot read what they stored.
func upgradable(r *schema.Resource, typ string, version int64, attributes []byte) ([]byte, error) {
	if version > r.Version {
		return nil, fault.New(fault.State, "State was written by a newer provider",
			"A %s is stored with schema version %d, and this provider knows only up to %d.", typ, version, r.Version).
			Then("Use the provider version that last wrote the state, or a later one.")
	}
	if version < r.Version || len(attributes) == 0 {
		return attributes, nil
	}
	var stored any
	decoder := json.NewDecoder(bytes.NewReader(attributes))
	decoder.UseNumber()
	if err := decoder.Decode(&stored); err != nil {
		return nil, unreadable(typ, err)
	}
	if !prune(stored, r.Block.Type()) {
		return attributes, nil
	}
	return json.Marshal(stored)
}

// prune removes from decoded JSON the attributes that t lacks, and reports whether there were any.
func prune(v any, t cty.Type) (pruned bool) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			pruned = t.IsCollectionType() && prune(item, t.ElementType()) || pruned
		}
	case map[string]any:
		for name, item := range v {
			switch {
			case t.IsMapType():
				pruned = prune(item, t.ElementType()) || pruned
			case t.IsObjectType() && t.HasAttribute(name):
				pruned = prune(item, t.AttributeType(name)) || pruned
			case t.IsObjectType():
				delete(v, name)
				pruned = true
			}
		}
	}
	return pruned
}

func unreadable(typ string, err error) error {
	return fault.New(fault.State, "Stored object cannot be read", "The attributes of a %s: %w.", typ, err)
}

func cannotMove(from, to string) error {
	return fault.New(fault.Configuration, "Object cannot be moved to another type",
		"The provider cannot turn a %s into a %s.", from, to).
		Then("Forget the old object with a removed block, and import it as the new type.")
}
