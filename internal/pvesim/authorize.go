package pvesim

import (
	"fmt"
	"strings"
)

// authorize checks that the caller may set an option to value, or delete it if
// value is empty. old is the value it replaces. Drives are left to authorizeDrive.
func (s *Server) authorize(c *call, kind Type, key, value, old string) error {
	o, _ := lookupOption(kind, key)
	switch {
	case c.account.isRoot(), kind == VM && isDrive(key):
		return nil
	case len(o.privileges) == 0, passesHostDevice(key, value):
		return fmt.Errorf("only root can set '%s' config", key)
	case key == "startup":
		return firstError(s.needOnGuest(c, o.privileges...), s.need(c, "/", "Sys.Modify"))
	case family(key) == "net":
		return firstError(s.needOnGuest(c, o.privileges...), s.needBridge(c, value), s.needBridge(c, old))
	}
	return s.needOnGuest(c, o.privileges...)
}

func passesHostDevice(key, value string) bool {
	switch family(key) {
	case "usb", "hostpci":
		return value != "" && !strings.Contains(value, "mapping=") && !strings.Contains(value, "spice")
	case "serial":
		return value != "" && value != "socket"
	}
	return false
}

func (s *Server) needBridge(c *call, card string) error {
	p := parseProperties(card, "")
	if p["bridge"] == "" {
		return nil
	}
	path := "/sdn/zones/localnetwork/" + p["bridge"]
	if tag := p["tag"]; tag != "" && !s.holds(c, path, "SDN.Use") {
		path += "/" + tag
	}
	return s.need(c, path, "SDN.Use")
}

// authorizeDrive checks a VM's drive in an update. A create checks only the store.
func (s *Server) authorizeDrive(c *call, d drive) error {
	path := guestPath(c.VMID)
	switch {
	case d.isCloudInit():
		return firstError(s.need(c, path, "VM.Config.Cloudinit"), s.need(c, path, "VM.Config.CDROM"))
	case d.isCD():
		return s.need(c, path, "VM.Config.CDROM")
	}
	return s.need(c, path, "VM.Config.Disk")
}

// authorizeAll makes the checks that come before a create or an update does anything.
func (s *Server) authorizeAll(c *call, g *Guest, u update) error {
	for _, key := range u.deletes {
		if err := s.authorize(c, g.Type, key, "", g.Config[key]); err != nil {
			return err
		}
	}
	for _, key := range sortedKeys(u.values) {
		if err := s.authorize(c, g.Type, key, u.values[key], g.Config[key]); err != nil {
			return err
		}
		if isDrive(key) {
			if err := s.authorizeStore(c, g, key, parseDrive(u.values[key])); err != nil {
				return err
			}
		}
	}
	return s.checkDriveLines(u.values)
}
