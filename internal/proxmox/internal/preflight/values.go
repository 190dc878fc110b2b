package preflight

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
)

const lastVLAN = 4094

var (
	tagName    = regexp.MustCompile(`^(?i)[a-z0-9_][a-z0-9_+.-]*$`)
	driveSlot  = regexp.MustCompile(`^([a-z]+)(0|[1-9]\d*)$`)
	slotsOfBus = map[string]int{"ide": 4, "sata": 6, "scsi": 31, "virtio": 16}
)

func isSeparator(r rune) bool { return strings.ContainsRune(",; \t", r) }

// values refuses settings that the provider passes on, and that no Proxmox takes. It asks nothing.
func (s *subject) values() {
	if s.sets("tags") {
		s.tags()
	}
	if s.sets(s.after.CardBlock()) {
		for _, c := range cardsOf(s.after) {
			if c.vlan < 0 || c.vlan > lastVLAN {
				s.invalid(fmt.Sprintf("the VLAN %d for %s", c.vlan, c.slot),
					"Give it a vlan_id from 1 to %d.", lastVLAN)
			}
			if c.virtio && c.bridge != "" && c.mtu > 1 && c.mtu < leastMTU {
				s.invalid(fmt.Sprintf("the MTU %d for %s, with which it can't start", c.mtu, c.slot),
					"Give it an mtu of %d or more, or 1 for that of its bridge.", leastMTU)
			}
		}
	}
	if s.sets("initialization") {
		s.addresses()
	}
	if s.after.Container {
		return
	}
	if s.sets("initialization") {
		s.sshKeys()
	}
	if s.sets("disk") {
		for _, d := range s.after.Value.Get("disk").List() {
			s.diskOptions(d)
		}
	}
	if s.sets("usb") {
		s.usbDevices()
	}
	// Proxmox lets a new VM have this, and then refuses every later change of its memory.
	memory, balloon := s.after.Value.Get("memory", "dedicated").Int(), s.after.Value.Get("memory", "floating").Int()
	if s.sets("memory") && memory != 0 && balloon > memory && (s.clones() || !s.creates()) {
		s.invalid(fmt.Sprintf("a balloon of %d MB in a memory of %d MB", balloon, memory),
			"Make the balloon no larger than the memory.")
	}
	plugged, all := s.after.Value.Get("cpu", "hotplugged").Int(), vCPUsOf(s.after)
	if s.sets("cpu") && all.cores != 0 && all.sockets != 0 && plugged > all.count() {
		s.invalid(fmt.Sprintf("%d vCPUs plugged in, of its %s", plugged, all), "Lower hotplugged, or raise cores.")
	}
}

func (s *subject) invalid(what, next string, args ...any) {
	s.refuse(fault.New(fault.Guard, "Proxmox refuses this value", "%s is to have %s.", s.name(), what).
		Then(next, args...))
}

func (s *subject) tags() {
	for _, tag := range strings.FieldsFunc(strings.Join(s.after.Tags, ";"), isSeparator) {
		if !tagName.MatchString(tag) {
			s.invalid(fmt.Sprintf("the tag %q", tag),
				"Use ASCII letters, digits and _ in a tag, and after the first also - + and a dot.")
		}
	}
}

// usbDevices refuses a block that names no device. An empty one crashes the provider, and with it every other change.
func (s *subject) usbDevices() {
	for i, block := range s.configured.Value.Get("usb").List() {
		host, mapping := block.Get("host"), block.Get("mapping")
		if !host.Unknown() && !mapping.Unknown() && host.Text()+mapping.Text() == "" {
			s.invalid(fmt.Sprintf("a usb block for usb%d that names no device", i),
				"Give it a mapping or a host, or remove the block.")
		}
	}
}

func (s *subject) addresses() {
	for i, nic := range s.after.NICs {
		for _, address := range []string{nic.IPv4, nic.IPv6} {
			if _, err := netip.ParseAddr(address); err == nil {
				s.invalid(fmt.Sprintf("the address %s for net%d, with no prefix length", address, i),
					"Write it as in 192.0.2.10/24.")
			}
		}
		for _, gateway := range []string{nic.Gateway4, nic.Gateway6} {
			if _, err := netip.ParseAddr(gateway); err != nil && gateway != "" {
				s.invalid(fmt.Sprintf("the gateway %q for net%d", gateway, i), "Write a bare address, as in 192.0.2.1.")
			}
		}
	}
}

// diskOptions passes over ssd and iothread: on a bus that lacks them, the provider does not send them.
func (s *subject) diskOptions(disk guest.Value) {
	iface := disk.Get("interface").Text()
	if iface == "" {
		return
	}
	var bus string
	var slot int
	if parts := driveSlot.FindStringSubmatch(iface); parts != nil {
		bus = parts[1]
		slot, _ = strconv.Atoi(parts[2])
	}
	cache := disk.Get("cache").Text()
	switch {
	case slot >= slotsOfBus[bus]:
		s.invalid(fmt.Sprintf("a disk at %q", iface), "Choose among scsi0 to scsi30, virtio0 to virtio15, "+
			"sata0 to sata5 and ide0 to ide3.")
	case disk.Get("queues").Int() > 0 && bus != "scsi":
		s.invalid(fmt.Sprintf("queues on %s, which only SCSI has", iface), "Drop queues, or use a SCSI interface.")
	case disk.Get("aio").Text() == "native" && !slices.Contains([]string{"", "none", "directsync"}, cache):
		s.invalid(fmt.Sprintf("aio = native with cache = %s on %s, with which it can't start", cache, iface),
			"Set cache to none or directsync, or choose another aio.")
	}
}
