package lifecycle

import (
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
)

type attributes = map[string]cty.Value

// with returns an object with some attributes replaced. Those that its type
// lacks are passed over: a container has fewer than a VM.
func with(object cty.Value, changes attributes) cty.Value {
	all := object.AsValueMap()
	for name, v := range changes {
		if _, ok := all[name]; ok {
			all[name] = v
		}
	}
	return cty.ObjectVal(all)
}

// withFrom returns an object with the named attributes as source has them.
func withFrom(object, source cty.Value, names ...string) cty.Value {
	changes := attributes{}
	for _, name := range names {
		if source.Type().HasAttribute(name) {
			changes[name] = source.GetAttr(name)
		}
	}
	return with(object, changes)
}

// blocks returns the blocks of one kind in an object; none if they are null, unknown or not in its schema.
func blocks(object cty.Value, name string) []cty.Value {
	if list := guest.Of(object).Get(name); list.Set() {
		return list.Cty().AsValueSlice()
	}
	return nil
}

// withBlocks returns an object with its blocks of one kind replaced.
func withBlocks(object cty.Value, name string, list ...cty.Value) cty.Value {
	if len(list) == 0 {
		return with(object, attributes{name: cty.ListValEmpty(object.Type().AttributeType(name).ElementType())})
	}
	return with(object, attributes{name: cty.ListVal(list)})
}

// newBlock returns a block of one of object's kinds, with nothing set but the given attributes.
func newBlock(object cty.Value, name string, set attributes) cty.Value {
	all := attributes{}
	for attribute, typ := range object.Type().AttributeType(name).ElementType().AttributeTypes() {
		all[attribute] = cty.NullVal(typ)
	}
	return with(cty.ObjectVal(all), set)
}

// limit returns one of a guest's timeout_* arguments.
func limit(g guest.Guest, name string) time.Duration {
	if seconds := g.Value.Get(name).Int(); seconds > 0 {
		return time.Duration(seconds) * time.Second
	}
	return 30 * time.Minute // the provider's default for nearly all of them
}

func isClone(g guest.Guest) bool { return len(g.Value.Get("clone").List()) > 0 }

// isBlank reports whether g is a VM that one call makes whole, with empty disks.
func isBlank(g guest.Guest) bool {
	for _, disk := range g.Value.Get("disk").List() {
		if disk.Get("file_id").Text() != "" || disk.Get("import_from").Text() != "" {
			return false
		}
	}
	return !g.Container && !isClone(g)
}
