package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
)

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30
)

// vCPUs is a VM's cores on all its sockets. Proxmox counts those that are not plugged in too.
type vCPUs struct{ cores, sockets int }

func (c vCPUs) count() int { return max(c.cores, 1) * max(c.sockets, 1) }

func (c vCPUs) String() string {
	if c.sockets > 1 {
		return fmt.Sprintf("%d vCPUs (%d cores on each of %d sockets)", c.count(), max(c.cores, 1), c.sockets)
	}
	return fmt.Sprintf("%d cores", c.count())
}

func vCPUsIn(config api.Config) vCPUs {
	cores, _ := strconv.Atoi(config.Get("cores"))
	sockets, _ := strconv.Atoi(config.Get("sockets"))
	return vCPUs{cores, sockets}
}

func vCPUsOf(g guest.Guest) vCPUs {
	return vCPUs{g.Value.Get("cpu", "cores").Int(), g.Value.Get("cpu", "sockets").Int()}
}

// cpus checks that the node can start the VM. A container just gets what there is.
func (s *subject) cpus() {
	if s.after.Container {
		return
	}
	present, planned := vCPUsIn(s.config), vCPUsOf(s.after)
	if !s.sets("cpu") {
		planned = present
	}
	isNew := s.creates() || s.migrates() || planned.count() > present.count()
	tooMany := func(c vCPUs) *fault.Fault {
		return fault.New(fault.Guard, "Too many cores",
			"%s is to have %s, but node %s has %d CPUs, and Proxmox starts no VM that has more.",
			s.name(), c, s.node.Name, s.node.CPUs).
			Then("Give it %d at most, or put it on a larger node.", s.node.CPUs)
	}
	switch limit := int(s.node.CPUs); {
	case limit == 0:
		if (isNew || s.idle) && planned.count() > 1 {
			s.server.unseen("the CPUs of node "+s.node.Name, "Sys.Audit", "/nodes/"+s.node.Name)
		}
	case s.migratesLive() && present.count() > limit && planned.count() <= limit:
		s.refuse(tooMany(present).Then("The provider migrates before it changes the cores. " + separateRuns))
	case s.migratesLive() && present.count() > limit:
		s.refuse(tooMany(planned))
	case planned.count() > limit && (planned != present || isNew || s.needsToStart()):
		s.blockStart(tooMany(planned))
	}
}

// demand is what a plan adds to a node's memory or to a store, in bytes.
type demand struct {
	summary      string
	wanted, free int64
	guests       []string
}

// memory adds to the demand on the guest's node what it will use, and takes away what it gives up.
func (s *subject) memory(nodes []api.Node) {
	for _, node := range nodes {
		var more int64
		if s.after.Started && s.after.Node == node.Name {
			more += int64(s.after.Value.Get("memory", "dedicated").Int()) * mebibyte
		}
		if s.before.Started && s.before.Node == node.Name {
			more -= int64(s.before.Value.Get("memory", "dedicated").Int()) * mebibyte
		}
		if more == 0 || node.Memory == 0 {
			continue
		}
		free := node.Memory - node.MemoryUsed
		s.demand("Node is short of memory", "memory on node "+node.Name, more, free)
		if more > 0 && !s.late {
			s.Load = review.Load{Node: node.Name + " of " + s.server.name(), Bytes: more, Free: int64(free)}
		}
	}
}

func (s *subject) space(store api.Store, bytes int64) {
	what := fmt.Sprintf("the store %q", store.Name)
	if store.Shared == 0 {
		what += " on node " + s.after.Node
	}
	if bytes > 0 && store.Total != 0 {
		s.demand("Store is short of space", what, bytes, store.Free)
	}
}

func (s *subject) demand(summary, what string, bytes int64, free api.Int) {
	v := s.server
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.demands[what] == nil {
		v.demands[what] = &demand{summary: summary, free: int64(free)}
	}
	d := v.demands[what]
	d.wanted += bytes
	if bytes > 0 {
		d.guests = append(d.guests, s.Name())
	}
}

// shortages are warnings and no more, since stores are thin and memory is overcommitted.
func (v *server) shortages() (warnings fault.List) {
	for _, what := range slices.Sorted(maps.Keys(v.demands)) {
		if d := v.demands[what]; d.wanted > max(d.free, 0) {
			warnings = append(warnings, fault.New(fault.Remote, d.summary,
				"On %s, this plan takes up to %.1f GiB more of %s, for %s, and %.1f GiB are free.",
				v.name(), float64(d.wanted)/gibibyte, what, some(d.guests), float64(d.free)/gibibyte).
				Then("Make room, unless it is overcommitted on purpose."))
		}
	}
	return warnings
}
