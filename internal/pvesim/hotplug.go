package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// errWaits is the verdict on a change that a running guest cannot take. It stays pending, and is no fault.
var errWaits = errors.New("the change waits for a stop or a start")

func waitUnless(allowed bool) error {
	if allowed {
		return nil
	}
	return errWaits
}

// hotplug puts in force what it can of the touched keys. One that fails stays pending, and is named in a 400.
func (s *Server) hotplug(c *call, g *Guest, touched map[string]bool) error {
	failures := map[string]string{}
	for _, key := range slices.Concat(sortedKeys(g.Deleting), sortedKeys(g.Pending)) {
		old, value := g.Config[key], g.Pending[key]
		if !touched[key] && (value == "" || !isPaperwork(key)) {
			continue
		}
		err := s.applyLive(g, key)
		if err == nil && value == "" {
			err = s.commitDelete(c, g, key)
		} else if err == nil {
			s.commit(g, key)
		}
		if err == nil {
			g.noteForCloudInit(key, old, value)
		} else if !errors.Is(err, errWaits) {
			failures[key] = "hotplug problem - " + messageOf(err) + "\n"
		}
	}
	if g.hotplugs("cloudinit") && len(g.CloudInitWas) > 0 {
		g.buildCloudInit()
		s.effect(g, "cloudinit", "")
	}
	return badParams(failures)
}

// isPaperwork reports whether QEMU has no part in an option.
func isPaperwork(key string) bool {
	return isCloudInitOption(key) || slices.Contains([]string{
		"name", "tags", "description", "onboot", "protection", "startup", "lock", "hookscript", "shares",
		"migrate_downtime", "migrate_speed", "vmstatestorage",
	}, key)
}

// hotplugs reports whether the hotplug option in force has a feature.
func (g *Guest) hotplugs(feature string) bool {
	features := cmp.Or(g.Config["hotplug"], "1")
	if features == "1" {
		features = "network,disk,usb"
	}
	return slices.Contains(splitList(features), feature)
}

// applyLive does to the running guest what a pending key asks. The value is empty for a deletion.
func (s *Server) applyLive(g *Guest, key string) error {
	old, value := g.Config[key], g.Pending[key]
	if g.Type == Container {
		return s.applyToContainer(g, key)
	}
	switch family(key) {
	case "cpulimit", "cpuunits":
		return nil
	case "hotplug":
		return waitUnless(!strings.Contains(old+value, "cpu") && !strings.Contains(old+value, "memory"))
	case "balloon":
		return waitUnless((old == "0") == (value == "0"))
	case "agent":
		return waitUnless(old != "" && value != "" && agentHardware(old) == agentHardware(value))
	case "memory":
		return g.plugMemory()
	case "vcpus":
		if g.hotplugs("cpu") && number(value) > g.maxCPUs() {
			return errors.New("you can't add more vcpus than maxcpus")
		}
		return waitUnless(g.hotplugs("cpu"))
	case "tablet":
		return waitUnless(g.hotplugs("usb"))
	case "usb":
		return waitUnless(g.hotplugs("usb") && slices.Contains([]string{"l26", "win8", "win10", "win11"}, g.Config["ostype"]))
	case "net":
		return s.applyCard(g, key)
	case "ide", "sata", "scsi", "virtio":
		return s.applyDrive(g, key)
	}
	return waitUnless(isPaperwork(key))
}

// agentHardware is the agent option without the one property that QEMU does not see.
func agentHardware(value string) string {
	p, _ := agentSchema.parse(value)
	if !isTrue(p["enabled"]) {
		return ""
	}
	return properties(without(p, "fstrim_cloned_disks")).join("")
}

// plugMemory adds or removes whole modules, so the guest may end up with another size than was asked for.
func (g *Guest) plugMemory() error {
	have, want := memoryOf(g.Config), memoryOf(g.Pending)
	switch {
	case !g.hotplugs("memory"):
		return errWaits
	case want == have:
		return nil
	case want < fixedMemory:
		return fmt.Errorf("memory can't be lower than %d MB", fixedMemory)
	}
	size, last := fillModules(want)
	if size > want && want < have {
		size -= last
	}
	g.Pending["memory"] = fmt.Sprint(size)
	return nil
}

// fixedMemory is what a guest with memory hot-plug has, in MB, besides its modules.
const fixedMemory = 1024

// fillModules returns the least size that whole modules give and that holds want, and the last module's size.
func fillModules(want int) (size, last int) {
	size = fixedMemory
	for i := 0; size < want && i < 256; i++ {
		last = 512 << (i / 32)
		size += last
	}
	return size, last
}

func (s *Server) applyDrive(g *Guest, key string) error {
	old, value := g.Config[key], g.Pending[key]
	was, now := parseDrive(old), parseDrive(value)
	switch {
	case old == "" || value == "":
	case was.isCD() != now.isCD():
		return errors.New("unable to change media type")
	case now.isCD():
		return nil
	case was.file == now.file:
		return waitUnless(!was.differ(now.properties,
			"aio", "cache", "discard", "iothread", "queues", "ssd", "ro", "vendor", "product"))
	case g.hotplugs("disk") && !hasLiveBus(key):
		// Proxmox tries to take the old disk out, whatever its bus.
		return firstError(g.checkNotBootDisk(key), fmt.Errorf("can't unplug device '%s'", key))
	}
	if !g.hotplugs("disk") || !hasLiveBus(key) {
		return errWaits
	}
	if err := s.unplug(g, key); err != nil {
		return err
	}
	if value != "" {
		delete(g.Unplugged, key)
		s.effect(g, "plug", key)
	}
	return nil
}

func hasLiveBus(key string) bool { return family(key) == "scsi" || family(key) == "virtio" }

func (g *Guest) checkNotBootDisk(key string) error {
	order := bootOrder(g.Config)
	if len(order) == 0 {
		order = []string{g.Config["bootdisk"]}
	}
	if isDrive(key) && slices.Contains(order, key) {
		return fmt.Errorf("can't unplug bootdisk '%s'", key)
	}
	return nil
}

// unplug takes out the disk or the card that is in force at a key, if QEMU has one. Only a PCI device needs the
// guest's consent. A SCSI disk is none, so it is gone even if its controller then stays, and a second try succeeds.
func (s *Server) unplug(g *Guest, key string) error {
	if g.Config[key] == "" || g.Unplugged[key] {
		return nil
	}
	if err := g.checkNotBootDisk(key); err != nil {
		return err
	}
	device := g.pciDeviceOf(key)
	var err error
	if device != "" && (g.KeepsDevices || g.Paused) {
		err = fmt.Errorf("error on hot-unplugging device '%s'", device)
	}
	if err != nil && device == key {
		return err
	}
	if isDrive(key) {
		g.Unplugged = editable(g.Unplugged)
		g.Unplugged[key] = true
	}
	s.effect(g, "unplug", key)
	return err
}

// pciDeviceOf names what leaves the guest's PCI bus with a disk or a card: nothing, if other disks need the controller.
func (g *Guest) pciDeviceOf(key string) string {
	isOtherDisk := func(other string) bool { return family(other) == "scsi" && other != key && !g.Unplugged[other] }
	switch {
	case family(key) != "scsi":
		return key
	case g.Config["scsihw"] == "virtio-scsi-single":
		return "virtio" + key
	case slices.ContainsFunc(driveKeys(g.Config), isOtherDisk):
		return ""
	}
	return "scsihw0"
}

func (s *Server) applyToContainer(g *Guest, key string) error {
	if family(key) == "mp" && g.Config[key] == "" {
		s.effect(g, "plug", key)
		return nil
	}
	return waitUnless(slices.Contains([]string{
		"description", "hookscript", "hostname", "lock", "onboot", "protection", "startup", "tags",
		"cores", "cpulimit", "cpuunits", "memory", "swap", "net",
	}, family(key)))
}
