package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// verdict is what a running guest can do with a changed option.
type verdict int

const (
	waits    verdict = iota // it stays pending
	atOnce                  // it comes into force, and no device comes or goes
	replugs                 // the old device, if any, is unplugged, and the new one, if any, plugged
	mismatch                // a disk cannot become a CD drive, nor the reverse
)

// hotplug puts in force what it can. A key that fails stays pending, and is named in a 400.
func (s *Server) hotplug(g *Guest) error {
	failures := map[string]string{}
	for _, key := range slices.Concat(sortedKeys(g.Deleting), sortedKeys(g.Pending)) {
		old, value := g.Config[key], g.Pending[key]
		switch g.judge(key, old, value) {
		case waits:
			continue
		case mismatch:
			failures[key] = "hotplug problem - unable to change media type"
			continue
		case replugs:
			if old != "" && g.KeepsDevices {
				failures[key] = fmt.Sprintf("hotplug problem - error on hot-unplugging device '%s' - "+
					"still busy in guest?", key)
				continue
			}
			if old != "" {
				s.effect(g, "unplug", key)
			}
			if g.Type == VM && family(key) == "net" && value != "" {
				if err := s.plugCard(g, key); err != nil {
					g.setCardFault(key, CardFault{NoBridge: true})
					failures[key] = "hotplug problem - " + err.Error() + "\n"
					continue
				}
			}
			if value != "" {
				s.effect(g, "plug", key)
			}
		case atOnce:
			if family(key) == "net" && value != "" {
				if err := s.rewire(g, key); err != nil {
					failures[key] = "hotplug problem - " + err.Error() + "\n"
					continue
				}
			}
		}
		if value == "" {
			s.commitDelete(g, key)
		} else {
			s.commit(g, key)
		}
	}
	if values := g.cloudInitValues(); g.hotplugs("cloudinit") && !maps.Equal(values, g.seed) {
		g.seed = values
		s.effect(g, "cloudinit", "")
	}
	if len(failures) > 0 {
		return &refusal{http.StatusBadRequest, "Parameter verification failed.", failures}
	}
	return nil
}

// hotplugs reports whether the hotplug option in force has a feature.
func (g *Guest) hotplugs(feature string) bool {
	features := cmp.Or(g.Config["hotplug"], "1")
	if features == "1" {
		features = "network,disk,usb"
	}
	return slices.Contains(splitList(features), feature)
}

func when(allowed bool, then verdict) verdict {
	if allowed {
		return then
	}
	return waits
}

// judge decides on a change from old to value. Either is empty if the option is absent.
func (g *Guest) judge(key, old, value string) verdict {
	if g.Type == Container {
		return judgeContainer(key, old)
	}
	switch family(key) {
	case "name", "tags", "description", "onboot", "protection", "startup", "lock", "hookscript",
		"shares", "cpulimit", "cpuunits":
		return atOnce
	case "hotplug":
		involved := old + "," + value
		return when(!strings.Contains(involved, "cpu") && !strings.Contains(involved, "memory"), atOnce)
	case "balloon":
		return when((old == "0") == (value == "0"), atOnce)
	case "memory":
		return when(g.hotplugs("memory"), atOnce)
	case "vcpus":
		return when(g.hotplugs("cpu"), atOnce)
	case "tablet", "usb":
		return when(g.hotplugs("usb"), atOnce)
	case "net":
		if old != "" && value != "" && !parseCard(old).differ(parseCard(value), "model", "macaddr", "mtu", "queues") {
			return atOnce
		}
		return when(g.hotplugs("network"), replugs)
	case "ide", "sata", "scsi", "virtio":
		return g.judgeDrive(key, old, value)
	}
	return when(isCloudInitOption(key), atOnce)
}

func (g *Guest) judgeDrive(key, old, value string) verdict {
	was, now := parseDrive(old), parseDrive(value)
	switch {
	case old == "" || value == "":
	case was.isCD() != now.isCD():
		return mismatch
	case now.isCD():
		return atOnce
	case was.file == now.file:
		cold := []string{"aio", "cache", "discard", "iothread", "queues", "ssd", "ro", "vendor", "product"}
		return when(!was.differ(now.properties, cold...), atOnce)
	}
	return when(g.hotplugs("disk") && (family(key) == "scsi" || family(key) == "virtio"), replugs)
}

func judgeContainer(key, old string) verdict {
	switch family(key) {
	case "description", "hookscript", "hostname", "lock", "onboot", "protection", "startup", "tags",
		"cores", "cpulimit", "cpuunits", "memory", "swap", "net":
		return atOnce
	case "mp":
		return when(old == "", replugs)
	}
	return waits
}
