package engine

import (
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/eval"
)

// Listed returns the configuration's instances of the blocks that wanted picks, as far as the state lets them be told.
// Their arguments can be read with Sketch, which needs no provider.
func (l *Lookup) Listed(wanted func(addr.Resource) bool) []*eval.Instance {
	return l.root.Listed(wanted)
}

// Lacks reports whether the configuration is known not to have an object.
func (l *Lookup) Lacks(a addr.Instance) bool {
	i, err := l.root.Instance(a)
	return i == nil && err == nil
}
