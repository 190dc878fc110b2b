// Package addr names the things in a configuration and a state. Every address
// prints as OpenTofu prints it, parses back to itself, and is never changed once
// made. The package does not know whether the thing that an address names exists.
package addr

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

type keyKind int

const (
	noKey keyKind = iota
	intKey
	stringKey
)

// Key tells the instances of a block apart. The zero Key belongs to a block
// with neither count nor for_each.
type Key struct {
	kind keyKind
	n    int
	s    string
}

// IntKey returns the key of an instance made by count.
func IntKey(n int) Key { return Key{kind: intKey, n: n} }

// StringKey returns the key of an instance made by for_each.
func StringKey(s string) Key { return Key{kind: stringKey, s: s} }

// IsZero reports whether k is no key at all.
func (k Key) IsZero() bool { return k.kind == noKey }

// AsInt returns the number of a count key.
func (k Key) AsInt() (int, bool) { return k.n, k.kind == intKey }

// AsString returns the text of a for_each key.
func (k Key) AsString() (string, bool) { return k.s, k.kind == stringKey }

// String returns the key in brackets, or "" for the zero Key.
func (k Key) String() string {
	switch k.kind {
	case intKey:
		return "[" + strconv.Itoa(k.n) + "]"
	case stringKey:
		return "[" + Quote(k.s) + "]"
	}
	return ""
}

// Compare orders keys as a state does: none, numbers, strings.
func (k Key) Compare(o Key) int {
	return cmp.Or(cmp.Compare(k.kind, o.kind), cmp.Compare(k.n, o.n), cmp.Compare(k.s, o.s))
}

// Quote returns s as an HCL string in which nothing is interpolated.
func Quote(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(`"\$%`, r) }) {
		return `"` + s + `"`
	}
	return string(hclwrite.TokensForValue(cty.StringVal(s)).Bytes())
}

// Step is one instance of one module call.
type Step struct {
	Name string
	Key  Key
}

// Module is the path to a module instance. The root module's is empty.
type Module []Step

// Child returns the path of one instance of a call in m.
func (m Module) Child(name string, key Key) Module {
	return append(slices.Clip(m), Step{Name: name, Key: key})
}

// Static returns m without its keys: the module as the configuration has it.
func (m Module) Static() Module {
	out := make(Module, len(m))
	for i, s := range m {
		out[i].Name = s.Name
	}
	return out
}

func (m Module) String() string {
	parts := make([]string, len(m))
	for i, s := range m {
		parts[i] = "module." + s.Name + s.Key.String()
	}
	return strings.Join(parts, ".")
}

// Join returns the address of something named inside m.
func (m Module) Join(name string) string {
	if len(m) == 0 {
		return name
	}
	return m.String() + "." + name
}

// Mode tells resources from data sources, in the state's words.
type Mode string

// The modes. No state holds an ephemeral resource.
const (
	Managed   Mode = "managed"
	Data      Mode = "data"
	Ephemeral Mode = "ephemeral"
)

// Resource names a resource or data block within its module.
type Resource struct {
	Mode Mode
	Type string
	Name string
}

func (r Resource) String() string {
	if r.Mode == Data || r.Mode == Ephemeral {
		return string(r.Mode) + "." + r.Type + "." + r.Name
	}
	return r.Type + "." + r.Name
}

// Instance is the full address of one instance of a resource or data source.
type Instance struct {
	Module   Module
	Resource Resource
	Key      Key
}

func (i Instance) String() string { return i.Module.Join(i.Resource.String() + i.Key.String()) }

// Block returns the address of i's block, with no key anywhere, as a state's dependencies name it.
func (i Instance) Block() string { return i.Module.Static().Join(i.Resource.String()) }

// Equal reports whether both name the same instance.
func (i Instance) Equal(o Instance) bool {
	return i.Resource == o.Resource && i.Key == o.Key && slices.Equal(i.Module, o.Module)
}

// Compare orders instances as a state does.
func (i Instance) Compare(o Instance) int {
	return cmp.Or(cmp.Compare(i.Module.String(), o.Module.String()), cmp.Compare(i.Resource.Mode, o.Resource.Mode),
		cmp.Compare(i.Resource.Type, o.Resource.Type), cmp.Compare(i.Resource.Name, o.Resource.Name),
		i.Key.Compare(o.Key))
}
