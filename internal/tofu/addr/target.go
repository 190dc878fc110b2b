package addr

import "slices"

// Target names a module, a resource, or one instance of either. Where its last
// step has no key, it stands for every instance.
type Target struct {
	Module   Module
	Resource Resource // zero if the target is a module
	Key      Key
}

// IsModule reports whether t names a module rather than a resource.
func (t Target) IsModule() bool { return t.Resource == Resource{} }

// Instance returns t read as the address of exactly one resource instance.
func (t Target) Instance() Instance { return Instance(t) }

func (t Target) String() string {
	if t.IsModule() {
		return t.Module.String()
	}
	return t.Instance().String()
}

// Contains reports whether i lies within t.
func (t Target) Contains(i Instance) bool {
	if t.IsModule() {
		return t.ContainsModule(i.Module)
	}
	return t.Resource == i.Resource && (t.Key.IsZero() || t.Key == i.Key) && len(t.Module) == len(i.Module) &&
		t.leadsTo(i.Module)
}

// ContainsModule reports whether all of the module instance m lies within t.
func (t Target) ContainsModule(m Module) bool { return t.IsModule() && t.leadsTo(m) }

// leadsTo reports whether t's module path is a prefix of m. A step without a key matches any key.
func (t Target) leadsTo(m Module) bool {
	return len(m) >= len(t.Module) && slices.EqualFunc(t.Module, m[:len(t.Module)], func(want, got Step) bool {
		return want.Name == got.Name && (want.Key.IsZero() || want.Key == got.Key)
	})
}
