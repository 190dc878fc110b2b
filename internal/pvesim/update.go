package pvesim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// update is one write to a guest's configuration.
type update struct {
	values  map[string]string
	deletes []string
	reverts []string
	force   bool // a deleted drive's volume is erased
}

// readUpdate makes the checks that come before the guest's file lock.
func (s *Server) readUpdate(c *call, g *Guest) (update, error) {
	u := update{
		values: without(c.Params,
			"node", "vmid", "delete", "revert", "force", "digest", "skiplock", "background_delay"),
		deletes: splitList(c.Params["delete"]), reverts: splitList(c.Params["revert"]),
		force: isTrue(c.Params["force"]),
	}
	if err := checkOptions(g.Type, u.values); err != nil {
		return u, err
	}
	if isTrue(c.Params["skiplock"]) && !c.account.isRoot() {
		return u, badParam("skiplock", "Only root may use this option.")
	}
	if len(u.values)+len(u.deletes)+len(u.reverts) == 0 {
		return u, errors.New("no options specified")
	}
	for _, key := range u.deletes {
		if _, set := u.values[key]; set {
			return u, badParam("delete", "you can't use '-%s' and -delete %[1]s' at the same time", key)
		}
		if _, known := lookupOption(g.Type, key); !known {
			return u, badParam("delete", "unknown option '%s'", key)
		}
	}
	return u, s.authorizeAll(c, g, u)
}

func (s *Server) updateVM(c *call, g *Guest) (any, error) {
	u, err := s.readUpdate(c, g)
	if err != nil {
		return nil, err
	}
	return nil, s.withGuestLock(g, func() error { return s.writeChecked(c, g, u) })
}

func (s *Server) updateVMInTask(c *call, g *Guest) (any, error) {
	u, err := s.readUpdate(c, g)
	if err := firstError(err, g.checkLock()); err != nil {
		return nil, err
	}
	return s.spawn(c, job{kind: "qmconfig", guest: g, do: func() error { return s.writeChecked(c, g, u) }})
}

func (s *Server) writeChecked(c *call, g *Guest, u update) error {
	if digest := c.Params["digest"]; digest != "" && digest != g.digest() {
		return errors.New("checksum mismatch (file change by other user?)")
	}
	if err := g.checkLock(); err != nil && !isTrue(c.Params["skiplock"]) {
		return err
	}
	after := g.wanted()
	maps.Copy(after, u.values)
	if (u.values["memory"] != "" || u.values["balloon"] != "") && number(after["balloon"]) > memoryOf(after) {
		return errors.New("balloon value too large (must be smaller than assigned memory)")
	}
	return s.write(c, g, u)
}

// write is not atomic: each key is saved as pending, and a fault midway leaves
// the earlier ones so. c is nil for a change made by hand.
func (s *Server) write(c *call, g *Guest, u update) error {
	for _, key := range u.reverts {
		dropped := g.Pending[key]
		delete(g.Pending, key)
		delete(g.Deleting, key)
		if isDrive(key) {
			s.release(g, dropped, false)
		}
	}
	for _, key := range u.deletes {
		if err := s.stageDelete(c, g, key, u.force); err != nil {
			return err
		}
	}
	// The boot order goes first, so that a CD drive can add itself to the new one.
	keys := sortedKeys(u.values)
	slices.SortStableFunc(keys, func(a, b string) int { return bit(b == "boot") - bit(a == "boot") })
	for _, key := range keys {
		if err := s.stageValue(c, g, key, u.values); err != nil {
			return err
		}
	}
	maps.DeleteFunc(g.Pending, func(key, value string) bool { return g.Config[key] == value })
	if g.Running {
		return s.hotplug(g)
	}
	s.applyPending(g)
	return nil
}

func (s *Server) stageDelete(c *call, g *Guest, key string, force bool) error {
	value, set := g.wanted()[key]
	if !set {
		return nil // Proxmox only warns
	}
	if isDrive(key) || isUnused(key) {
		if err := s.checkDriveRemoval(c, g, key, parseDrive(value)); err != nil {
			return err
		}
	}
	if order := bootOrder(g.wanted()); slices.Contains(order, key) {
		g.Pending["boot"] = printBoot(slices.DeleteFunc(order, func(device string) bool { return device == key }))
	}
	pending := g.Pending[key]
	delete(g.Pending, key)
	if isDrive(key) {
		s.release(g, pending, force)
	}
	if isUnused(key) {
		delete(g.Config, key)
		s.release(g, value, true)
	} else if _, inForce := g.Config[key]; inForce {
		g.Deleting[key] = force
	}
	return nil
}

func (s *Server) checkDriveRemoval(c *call, g *Guest, key string, d drive) error {
	if c == nil {
		return nil
	}
	if isUnused(key) {
		return firstError(g.checkProtection(fmt.Sprintf("can't remove unused disk '%s'", d.file)),
			s.checkErase(c, g, key, d))
	}
	return firstError(g.checkProtection(fmt.Sprintf("can't remove drive '%s'", key)), s.authorizeDrive(c, d))
}

func (s *Server) stageValue(c *call, g *Guest, key string, values map[string]string) error {
	d := parseDrive(values[key])
	if isDrive(key) && c != nil {
		if err := s.authorizeDrive(c, d); err != nil {
			return err
		}
	}
	if err := g.checkAgainstRest(key, values); err != nil {
		return err
	}
	value, err := s.stored(c, g, key, values[key])
	if err != nil {
		return err
	}
	if value == "" {
		return s.stageDelete(c, g, key, false)
	}
	replaced := g.Pending[key]
	g.Pending[key] = value
	delete(g.Deleting, key)
	if isDrive(key) {
		s.release(g, replaced, false)
		g.claim(d.file)
		order := bootOrder(g.wanted())
		if d.isCD() && !d.isCloudInit() && len(order) > 0 && !slices.Contains(order, key) {
			g.Pending["boot"] = printBoot(append(order, key))
		}
	}
	return nil
}

// checkAgainstRest refuses a value that does not fit the guest's other options.
func (g *Guest) checkAgainstRest(key string, values map[string]string) error {
	wanted := g.wanted()
	if key == "boot" {
		for _, device := range bootOrder(values) {
			if wanted[device] == "" && values[device] == "" {
				return fmt.Errorf("invalid bootorder: device '%s' does not exist'", device)
			}
		}
	}
	if d := parseDrive(values[key]); isDrive(key) && d.file == d.store()+":cloudinit" {
		for other, value := range wanted {
			if isDrive(other) && other != key && parseDrive(value).isCloudInit() {
				return fmt.Errorf("%s - cloud-init drive is already attached at '%s'", key, other)
			}
		}
	}
	return nil
}

// commit puts a pending value in force.
func (s *Server) commit(g *Guest, key string) {
	old := g.Config[key]
	g.Config[key] = g.Pending[key]
	delete(g.Pending, key)
	if isDrive(key) {
		s.release(g, old, false)
	}
}

// commitDelete carries out a pending deletion.
func (s *Server) commitDelete(g *Guest, key string) {
	old, force := g.Config[key], g.Deleting[key]
	delete(g.Config, key)
	delete(g.Deleting, key)
	if isDrive(key) {
		s.release(g, old, force)
	}
}

func (s *Server) applyPending(g *Guest) {
	for _, key := range sortedKeys(g.Deleting) {
		s.commitDelete(g, key)
	}
	for _, key := range sortedKeys(g.Pending) {
		s.commit(g, key)
	}
}
