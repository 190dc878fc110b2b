package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/plan"
)

const (
	usualMemory = 512 // MB, where none is set
	modulesEach = 32  // of each size; the next are twice as large
)

// memoryLayout refuses a memory that Proxmox takes, and then can't start the VM with.
func (s *subject) memoryLayout() {
	changes := s.sets("memory") || s.sets("cpu") || s.sets("hotplug")
	if s.after.Container || !changes && !s.needsToStart() {
		return
	}
	known := !s.clones() || s.config != nil
	option := func(key string, names ...string) string {
		known = known && !s.configured.Value.Get(names...).Unknown()
		return s.willHave(key, names...)
	}
	hotplug := slices.Contains(strings.FieldsFunc(option("hotplug", "hotplug"), isSeparator), "memory")
	numa := option("numa", "cpu", "numa") == "1"
	hugepages := option("hugepages", "memory", "hugepages")
	sockets, _ := strconv.Atoi(option("sockets", "cpu", "sockets"))
	size, _ := strconv.Atoi(strings.TrimPrefix(option("memory", "memory", "dedicated"), "current="))
	size = cmp.Or(size, usualMemory)
	fixed, module := 1024, 512
	if hugepages == "1024" {
		fixed, module = 1024*max(sockets, 1), 1024
	}
	below, above := wholeModules(size, fixed, module)
	switch told := s.Action == plan.Update && !s.isKeyed() && (s.sets("hotplug") || s.sets("cpu.numa")); {
	case !known:
	case hugepages != "" && !numa:
		s.cantStart("hugepages without NUMA", "Set numa = true in its cpu block, or drop hugepages.")
	case !hotplug:
	case !numa && !told: // else it is among the obstacles
		s.cantStart("memory in its hotplug without NUMA",
			"Set numa = true in its cpu block, or take memory out of hotplug.")
	case size < fixed:
		s.cantStart(fmt.Sprintf("memory in its hotplug with only %d MB", size),
			fmt.Sprintf("Give it %d MB or more, or take memory out of hotplug.", fixed))
	case size != above:
		s.cantStart(fmt.Sprintf("memory in its hotplug with %d MB, which no whole modules add up to", size),
			fmt.Sprintf("Give it %d or %d MB, or take memory out of hotplug.", below, above))
	}
}

// wholeModules returns the sizes next to want that the fixed memory and some modules add up to.
func wholeModules(want, fixed, module int) (below, above int) {
	below, above = fixed, fixed
	for count := 0; above < want; count++ {
		below = above
		above += module << (count / modulesEach)
	}
	return below, above
}

// willHave returns an option as the VM will have it: from the attribute at names if the change writes that.
func (s *subject) willHave(key string, names ...string) string {
	v := s.after.Value.Get(names...)
	var planned string
	switch {
	case v.Int() != 0:
		planned = strconv.Itoa(v.Int())
	case v.Bool():
		planned = "1"
	case !v.BoolOr(true):
		planned = "0"
	default:
		planned = v.Text()
	}
	if keepsUnsaid := s.clones() || s.isKeyed(); !s.sets(names[0]) || planned == "" && keepsUnsaid {
		return s.config.Get(key)
	}
	return planned
}

func (s *subject) cantStart(what, next string) {
	s.blockStart(fault.New(fault.Guard, "VM would not start again",
		"%s would have %s, and Proxmox refuses to start such a VM.", s.name(), what).Then("%s", next))
}
