package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

var errQEMUExited = errors.New("start failed: QEMU exited with code 1")

// checkHardware is a node's verdict on running the guest, at a start or at the end of a live migration.
func (s *Server) checkHardware(g *Guest, name string) error {
	n := s.nodes[name]
	unplugged := slices.ContainsFunc(g.cards(), func(key string) bool {
		return n.checkPlug(parseCard(g.Config[key])) != nil
	})
	switch {
	case g.Type == Container && unplugged:
		return fmt.Errorf("startup for container '%d' failed", g.VMID)
	case g.Type == Container:
		return nil
	case g.maxCPUs() > n.cpus():
		return fmt.Errorf("MAX %d vcpus allowed per VM on this node", n.cpus())
	}
	err := g.checkMemoryLayout()
	for _, key := range g.cards() {
		err = firstError(err, s.checkMTU(n, key, parseCard(g.Config[key])))
	}
	if unplugged || memoryOf(g.Config) > n.memoryMB() || number(g.Config["vcpus"]) > g.maxCPUs() {
		return firstError(err, errQEMUExited)
	}
	return err
}

func (g *Guest) maxCPUs() int {
	count := func(key string) int { return min(cmp.Or(number(g.Config[key]), 1), unlimitedCPUs) }
	return min(count("cores")*count("sockets"), unlimitedCPUs)
}

func (g *Guest) checkMemoryLayout() error {
	want, numa := memoryOf(g.Config), isTrue(g.Config["numa"])
	size, last := fillModules(want)
	switch {
	case g.hotplugs("memory") && !numa:
		return errors.New("NUMA needs to be enabled for memory hotplug")
	case g.Config["hugepages"] != "" && !numa:
		return errors.New("numa needs to be enabled to use hugepages")
	case !g.hotplugs("memory"):
		return nil
	case want < fixedMemory:
		return fmt.Errorf("minimum memory must be %dMB", fixedMemory)
	case size != want:
		return fmt.Errorf("memory size (%d) must be aligned to %d for hotplugging", want, last)
	}
	return nil
}

// startWarnings counts the options that a start has to ignore or to make up for.
func (g *Guest) startWarnings() error {
	count := bit(g.Config["bios"] == "ovmf" && g.Config["efidisk0"] == "")
	for key, value := range g.Config {
		p := parseCard(value)
		switch family(key) {
		case "scsi":
			count += bit(isTrue(p["iothread"]) && g.Config["scsihw"] != "virtio-scsi-single")
		case "net":
			count += bit(g.Type == VM && p["mtu"] != "" && (p["model"] != "virtio" || p["bridge"] == ""))
		}
	}
	if count == 0 {
		return nil
	}
	return warnings(count)
}
