package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// edit is a write while it is saved, key by key.
type edit struct {
	update
	c       *call // nil for a change made by hand
	g       *Guest
	order   []string        // the boot order in force, as this write has changed it so far
	touched map[string]bool // only these are hot-plugged, so an earlier failure is not tried again
}

// write is not atomic: each key is saved as pending, and a fault midway leaves
// the earlier ones so. c is nil for a change made by hand.
func (s *Server) write(c *call, g *Guest, u update) error {
	e := &edit{update: u, c: c, g: g, order: bootOrder(g.Config), touched: map[string]bool{}}
	for _, key := range u.deletes {
		if err := s.stageDelete(e, key); err != nil {
			return err
		}
	}
	// Proxmox takes the keys in any order. The boot order goes last here, so that it stays as it was sent.
	keys := sortedKeys(u.values)
	slices.SortStableFunc(keys, func(a, b string) int { return bit(a == "boot") - bit(b == "boot") })
	for _, key := range keys {
		if err := s.stageValue(e, key); err != nil {
			return err
		}
	}
	maps.DeleteFunc(g.Pending, func(key, value string) bool { return g.Config[key] == value })
	if g.Running {
		return s.hotplug(c, g, e.touched)
	}
	return s.applyPendingFor(c, g)
}

func (e *edit) reorder(order []string) {
	e.order, e.touched["boot"] = order, true
	e.g.Pending["boot"] = printBoot(order)
}

func (s *Server) stageDelete(e *edit, key string) error {
	g := e.g
	value := cmp.Or(g.Config[key], g.Pending[key])
	if value == "" {
		return nil // Proxmox only warns
	}
	if err := s.checkRemoval(e, key, value); err != nil {
		return err
	}
	e.touched[key] = true
	delete(g.Pending, key)
	if at := slices.Index(e.order, key); at >= 0 {
		e.reorder(slices.Delete(e.order, at, at+1))
	}
	switch _, inForce := g.Config[key]; {
	case isUnused(key) || key == "vmstate":
		delete(g.Config, key)
		s.release(g, value, true)
	case key == "tags":
		delete(g.Config, key)
	case inForce:
		g.Deleting[key] = e.force
	case isDrive(key):
		s.release(g, value, false)
	}
	return nil
}

func (s *Server) checkRemoval(e *edit, key, value string) error {
	if e.c == nil {
		return nil
	}
	d := parseDrive(value)
	switch {
	case isUnused(key):
		return firstError(e.g.checkProtection(fmt.Sprintf("can't remove unused disk '%s'", d.file)),
			s.need(e.c, guestPath(e.g.VMID), "VM.Config.Disk"), s.checkErase(e.c, e.g, key, d))
	case key == "vmstate":
		return e.g.checkProtection(fmt.Sprintf("can't remove vmstate '%s'", value))
	case isDrive(key):
		return firstError(e.g.checkProtection(fmt.Sprintf("can't remove drive '%s'", key)),
			s.authorizeDrive(e.c, e.g, d))
	}
	return s.authorizeValue(e.c, e.g, "delete", key, value)
}

func (s *Server) stageValue(e *edit, key string) error {
	g, sent := e.g, e.values[key]
	e.touched[key] = true
	if waiting, pending := g.Pending[key]; pending && waiting == sent {
		return nil
	}
	if err := firstError(s.authorizeChange(e.c, g, key, sent), e.checkAgainstRest(key)); err != nil {
		return err
	}
	if replaced := g.Pending[key]; isDrive(key) && replaced != "" {
		delete(g.Pending, key)
		s.release(g, replaced, false)
	}
	value, err := s.stored(e.c, g, key, sent)
	if err != nil {
		return err
	}
	if value == "" {
		return s.stageDelete(e, key)
	}
	delete(g.Deleting, key)
	g.Pending[key] = value
	e.addConsequences(key, value)
	return nil
}

// addConsequences makes the changes that Proxmox makes by itself along with a new value.
func (e *edit) addConsequences(key, value string) {
	g := e.g
	switch d := parseDrive(value); {
	case isDrive(key):
		g.claim(d.file)
		if d.holdsMedium() && len(e.order) > 0 && !slices.Contains(e.order, key) {
			e.reorder(append(e.order, key))
		}
	case key == "tags" && value != blank:
		g.Pending[key] = cmp.Or(normalTags(value), blank)
	case key == "cipassword":
		g.Config[key] = value
	case key == "boot" && len(bootOrder(g.Pending)) > 0:
		g.Pending[key] = printBoot(bootOrder(g.Pending))
		if g.Config["bootdisk"] != "" {
			g.Deleting["bootdisk"] = false
		}
	case key == "ostype" && g.Type == VM && g.Pending["machine"] == "" && !e.touched["machine"]:
		if machine := pinnedMachine(g.Config["machine"], value); machine != "" {
			g.Pending["machine"] = machine
		}
	}
}

// checkAgainstRest refuses a value that does not fit the guest's other options.
func (e *edit) checkAgainstRest(key string) error {
	g, value := e.g, e.values[key]
	if key == "boot" {
		for _, device := range bootOrder(e.values) {
			if cmp.Or(g.Config[device], g.Pending[device], e.values[device]) == "" || slices.Contains(e.deletes, device) {
				return fmt.Errorf("invalid bootorder: device '%s' does not exist'", device)
			}
		}
	}
	return firstError(checkOneCloudInit(without(g.Config, key), key, value),
		checkOneCloudInit(without(g.Pending, key), key, value), checkCombination(key, value))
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

// commitDelete carries out a pending deletion. One that is to erase a volume, and may not, stays pending.
func (s *Server) commitDelete(c *call, g *Guest, key string) error {
	old, force := g.Config[key], g.Deleting[key]
	if force && isDrive(key) {
		if err := s.checkErase(c, g, key, parseDrive(old)); err != nil {
			return err
		}
	}
	delete(g.Config, key)
	delete(g.Deleting, key)
	delete(g.Unplugged, key)
	if isDrive(key) {
		s.release(g, old, force)
	}
	if isDrive(key) && parseDrive(old).isCloudInit() {
		g.CloudInitWas = nil
	}
	return nil
}

// applyPending is for a start or a stop, which only warn of a change that fails.
func (s *Server) applyPending(g *Guest) { _ = s.applyPendingFor(nil, g) }

// applyPendingFor puts all that is pending in force on a stopped guest. What fails is named in a 400.
func (s *Server) applyPendingFor(c *call, g *Guest) error {
	failures := map[string]string{}
	for _, key := range sortedKeys(g.Deleting) {
		if err := s.commitDelete(c, g, key); err != nil {
			failures[key] = fmt.Sprintf("unable to apply pending change %s : %s\n", key, messageOf(err))
		}
	}
	newDrive := hasCloudInitDrive(g.Pending)
	for _, key := range sortedKeys(g.Pending) {
		s.commit(g, key)
	}
	if newDrive {
		g.buildCloudInit()
	}
	return badParams(failures)
}

func normalTags(value string) string {
	tags := splitList(strings.ToLower(value))
	slices.Sort(tags)
	return strings.Join(slices.Compact(tags), ";")
}
