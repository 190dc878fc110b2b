package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// judgedByValue are the families of a VM's options whose privilege depends on the value, and is checked with it.
var judgedByValue = []string{"unused", "serial", "usb", "hostpci", "virtiofs", "tags"}

// authorizeKeys checks that the caller may set or delete these options, whatever their values.
func (s *Server) authorizeKeys(c *call, g *Guest, keys []string) error {
	for _, key := range keys {
		o, _ := lookupOption(g.Type, key)
		var err error
		switch {
		case c.account.isRoot(), g.Type == VM && (isDrive(key) || slices.Contains(judgedByValue, family(key))):
		case len(o.privileges) == 0:
			err = fmt.Errorf("only root can set '%s' config", key)
		case key == "startup":
			err = firstError(s.needOnGuest(c, o.privileges...), s.need(c, "/", "Sys.Modify"))
		default:
			err = s.needOnGuest(c, o.privileges...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) authorizeStores(c *call, g *Guest, options map[string]string) error {
	for _, key := range sortedKeys(options) {
		if !isDrive(key) {
			continue
		}
		if err := s.authorizeStore(c, g, key, parseDrive(options[key])); err != nil {
			return err
		}
	}
	if store := options["vmstatestorage"]; store != "" {
		return s.needSpace(c, store)
	}
	return nil
}

func (s *Server) authorizeCards(c *call, options map[string]string) error {
	for _, key := range sortedKeys(options) {
		if family(key) != "net" {
			continue
		}
		if err := s.needBridge(c, options[key]); err != nil {
			return err
		}
	}
	return nil
}

// needBridge asks for each VLAN that a card names, or for the whole bridge if it names none.
func (s *Server) needBridge(c *call, card string) error {
	p := parseProperties(card, "")
	if p["bridge"] == "" {
		return nil
	}
	var paths []string
	for _, span := range splitList(p["tag"] + ";" + p["trunks"]) {
		first, last, _ := strings.Cut(span, "-")
		for vlan := number(first); vlan <= min(number(cmp.Or(last, first)), 4094); vlan++ {
			paths = append(paths, fmt.Sprint(localZone, p["bridge"], "/", vlan))
		}
	}
	if len(paths) == 0 {
		paths = []string{localZone + p["bridge"]}
	}
	for _, path := range paths {
		if err := s.need(c, path, "SDN.Use"); err != nil {
			return err
		}
	}
	return nil
}

// authorizeNew makes a create's checks. Unlike an update, it asks nothing for tags, and for a drive only its store.
func (s *Server) authorizeNew(c *call, g *Guest, options map[string]string) error {
	err := firstError(s.authorizeContainer(c, g, options, nil), s.authorizeStores(c, g, options),
		s.authorizeKeys(c, g, sortedKeys(options)))
	for _, key := range sortedKeys(without(options, "tags")) {
		err = firstError(err, s.authorizeValue(c, g, "set", key, options[key]))
	}
	return err
}

// authorizeChange checks, as an update saves one key, both the value in force and the new one.
// c is nil for a change made by hand.
func (s *Server) authorizeChange(c *call, g *Guest, key, value string) error {
	if c == nil {
		return nil
	}
	for _, value := range []string{cmp.Or(g.Config[key], value), value} {
		err := s.authorizeValue(c, g, "modify", key, value)
		if isDrive(key) {
			err = s.authorizeDrive(c, g, parseDrive(value))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// authorizeValue checks what depends on an option's value, except a drive's. verb is for the refusal.
func (s *Server) authorizeValue(c *call, g *Guest, verb, key, value string) error {
	if c.account.isRoot() {
		return nil
	}
	o, _ := lookupOption(g.Type, key)
	own := s.needOnGuest(c, o.privileges...)
	host := s.authorizeHostDevice(c, key, value)
	switch family(key) {
	case "net":
		return s.needBridge(c, value)
	case "serial":
		if value != "socket" {
			return fmt.Errorf("only root can %s '%s' config for real devices", verb, key)
		}
		return own
	case "tags", "usb", "virtiofs":
		return firstError(own, host)
	case "hostpci":
		return firstError(host, own)
	}
	return host
}

// authorizeHostDevice checks the caller's right to what an option takes from the host, if anything.
func (s *Server) authorizeHostDevice(c *call, key, value string) error {
	p := parseProperties(value, "host")
	switch kind := family(key); {
	case c.account.isRoot():
	case kind == "usb" && !strings.EqualFold(p["host"], "spice"):
		return s.needMapping(c, key, p, "usb", "real")
	case kind == "hostpci":
		return s.needMapping(c, key, p, "pci", "non-mapped")
	case kind == "virtiofs":
		return s.need(c, "/mapping/dir/"+parseProperties(value, "dirid")["dirid"], "Mapping.Use")
	case kind == "rng" && strings.Contains(value, "/dev/hwrng"):
		return s.need(c, "/mapping/hwrng", "Mapping.Use")
	}
	return nil
}

// needMapping lets only root pass a host's device that no mapping names.
func (s *Server) needMapping(c *call, key string, device properties, bus, kind string) error {
	switch {
	case device["host"] != "":
		return fmt.Errorf("only root can set '%s' config for %s devices", key, kind)
	case device["mapping"] == "":
		return errNoDevice
	}
	return s.need(c, "/mapping/"+bus+"/"+device["mapping"], "Mapping.Use")
}

var errNoDevice = errors.New("either 'host' or 'mapping' must be set.") //nolint:staticcheck // Proxmox's words

func (s *Server) authorizeDrive(c *call, g *Guest, d drive) error {
	path := guestPath(g.VMID)
	switch {
	case d.isCloudInit():
		return firstError(s.need(c, path, "VM.Config.Cloudinit"), s.need(c, path, "VM.Config.CDROM"))
	case d.isCD() || d.file == "none" || d.file == "cdrom":
		return s.need(c, path, "VM.Config.CDROM")
	}
	return s.need(c, path, "VM.Config.Disk")
}
