package config

import (
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

// resolveGraph refuses a cycle, and then gives each resource what follows from the edges.
func resolveGraph(c *Config) error {
	if cycle := findCycle(&c.Root.whole, nil, map[*Node]bool{}); cycle != nil {
		labels := make([]string, len(cycle))
		for i, n := range cycle {
			labels[i] = n.label
		}
		return fault.Config(cycle[0].Range, "Cycle", "Each of these needs the next: %s.", strings.Join(labels, ", ")).
			Then("Remove one of these references.")
	}
	for _, m := range c.Modules {
		for _, r := range m.Resources {
			for _, dep := range r.Reaches() {
				r.Dependencies = append(r.Dependencies, dep.Block())
				// Otherwise dep's destroy would have to come both before and after r's create.
				dep.CreateFirst = dep.CreateFirst || (r.CreateFirst && dep.Addr.Mode == addr.Managed)
			}
			slices.Sort(r.Dependencies)
		}
	}
	return nil
}

// findCycle returns a path that ends where it starts, or nil. done is false for the nodes on path.
func findCycle(n *Node, path []*Node, done map[*Node]bool) []*Node {
	if finished, seen := done[n]; seen {
		if finished {
			return nil
		}
		return append(path[slices.Index(path, n):], n)
	}
	done[n] = false
	for _, dep := range n.deps {
		if cycle := findCycle(dep, append(path, n), done); cycle != nil {
			return cycle
		}
	}
	done[n] = true
	return nil
}

// Sources splits what n depends on: the blocks that it names itself,
// and all that it reaches through a local or a module.
func (n *Node) Sources() (named, behind []*Resource) {
	var others Node
	for _, dep := range n.deps {
		if dep.resource != nil {
			named = append(named, dep.resource)
		} else {
			others.deps = append(others.deps, dep)
		}
	}
	return named, others.Reaches()
}

// Reaches returns every resource and data block that n depends on, however indirectly.
func (n *Node) Reaches() []*Resource {
	var found []*Resource
	seen := map[*Node]bool{}
	var visit func(*Node)
	visit = func(at *Node) {
		for _, dep := range at.deps {
			if !seen[dep] {
				seen[dep] = true
				if dep.resource != nil {
					found = append(found, dep.resource)
				}
				visit(dep)
			}
		}
	}
	visit(n)
	return found
}
