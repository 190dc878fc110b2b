package engine

import (
	"slices"

	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
)

// Mode says what is wanted of the targets.
type Mode int

// The modes.
const (
	Converge Mode = iota // make them as the configuration says
	Adopt                // take what exists into the state, and change nothing else
	Destroy
	Forget
)

// Goal is what to plan.
type Goal struct {
	State   *state.State
	Mode    Mode
	Targets []addr.Target // the zero Target is the whole configuration
	// Foreign, if set, picks instances that are never planned for being referred
	// to. Unless they are targets, they answer from the state.
	Foreign func(addr.Instance) bool
	// Bystanders, if set, tells for one instance which of those that it refers to it does not need.
	Bystanders func(user addr.Instance) func(pulled addr.Instance) bool
	// Narrow leaves alone what has left a block that the targets merely depend
	// on. It may be another host's, such as that host's cloud-init file.
	Narrow   bool
	Adapters map[string]Adapter // by resource type
	// Watch, if set, is put around the adapter of every object, Direct included.
	Watch func(Adapter) Adapter
	// Fired has the addresses, as in State, of the objects whose replace_triggered_by fired in a run that left them.
	Fired map[string]bool
}

// targetSet finds an instance's targets without looking at all of them.
type targetSet map[string][]addr.Target

func newTargetSet(targets []addr.Target) targetSet {
	set := targetSet{}
	for _, t := range targets {
		name, key := head(t)
		set[name+key.String()] = append(set[name+key.String()], t)
	}
	return set
}

// head returns the first step of an address.
func head(t addr.Target) (string, addr.Key) {
	switch {
	case len(t.Module) > 0:
		return t.Module[0].Name, t.Module[0].Key
	case t.IsModule():
		return "", addr.Key{}
	}
	return t.Resource.String(), t.Key
}

func (set targetSet) contains(i addr.Instance) bool {
	name, key := head(addr.Target(i))
	return slices.ContainsFunc([]string{name + key.String(), name, ""}, func(bucket string) bool {
		return slices.ContainsFunc(set[bucket], func(t addr.Target) bool { return t.Contains(i) })
	})
}

// everything reports whether the whole configuration is a target.
func (set targetSet) everything() bool { return len(set[""]) > 0 }

// blocks returns the blocks that the targets lie in, and those that these depend on.
func (set targetSet) blocks(c *config.Config) (own, needed map[string]bool) {
	own, needed = map[string]bool{}, map[string]bool{}
	static := map[string]addr.Target{}
	for _, bucket := range set {
		for _, t := range bucket {
			t = addr.Target{Module: t.Module.Static(), Resource: t.Resource}
			static[t.String()] = t
		}
	}
	for _, m := range c.Modules {
		for _, r := range m.Resources {
			for _, t := range static {
				if t.Contains(addr.Instance{Module: m.Path, Resource: r.Addr}) {
					own[r.Block()] = true
					for _, dep := range r.Dependencies {
						needed[dep] = true
					}
				}
			}
		}
	}
	return own, needed
}
