package pvesim

import (
	"fmt"
	"slices"
)

func (s *Server) destroy(c *call, g *Guest) (any, error) {
	purge := isTrue(c.Params["purge"])
	if err := firstError(c.checkRootParams("skiplock"), g.checkDestroy(purge)); err != nil {
		return nil, err
	}
	return s.spawn(c, job{kind: g.taskKind("destroy"), guest: g, do: func() error {
		if err := g.checkDestroy(purge); err != nil {
			return err
		}
		if err := g.checkLock(); err != nil && !isTrue(c.Params["skiplock"]) && g.Config["lock"] != "suspended" {
			return err
		}
		if err := s.checkNoLinkedClones(g); err != nil {
			return err
		}
		s.remove(g, isTrue(c.Params["destroy-unreferenced-disks"]))
		return nil
	}})
}

func (g *Guest) checkDestroy(purge bool) error {
	switch err := g.checkProtection(fmt.Sprintf("can't remove %s %d", g.noun(), g.VMID)); {
	case err != nil:
		return err
	case g.HA && !purge:
		//nolint:staticcheck // Proxmox's words
		return fmt.Errorf("unable to remove %s %d - used in HA resources and purge parameter not set.", g.noun(), g.VMID)
	case len(g.ReplicatedTo) > 0 && !purge:
		//nolint:staticcheck // Proxmox's words
		return fmt.Errorf("There is a replication job '%d-0' for guest '%[1]d' - Please remove that first.", g.VMID)
	case g.hasProcess() && g.Type == Container:
		return fmt.Errorf("unable to destroy CT %d - container is running", g.VMID)
	case g.hasProcess():
		return fmt.Errorf("%s %d is running - destroy failed", g.noun(), g.VMID)
	}
	return nil
}

func (s *Server) checkNoLinkedClones(g *Guest) error {
	for _, id := range g.volumesToErase() {
		if v := s.volume(g.Node, id); g.isTemplate() && v != nil && s.hasLinkedClones(v) {
			return fmt.Errorf("base volume '%s' is still in use by linked cloned", id)
		}
	}
	return nil
}

// remove takes the guest's firewall, its ACL entries and its place in HA's rules with it.
func (s *Server) remove(g *Guest, unreferenced bool) {
	s.eraseOwn(g, unreferenced)
	s.effect(g, "destroy", "")
	delete(s.guests, g.VMID)
	delete(s.firewalls, guestFirewall(g.VMID))
	if g.HA {
		s.purgeFromHARules(g.sid())
	}
	s.directory.dropEntries("path", guestPath(g.VMID))
	for _, a := range s.accounts {
		delete(a.acl, guestPath(g.VMID))
	}
}

// eraseOwn does not ask whether another guest has attached one of the volumes.
func (s *Server) eraseOwn(g *Guest, unreferenced bool) {
	named := g.volumesToErase()
	for _, v := range slices.Clone(s.volumes[g.VMID]) {
		if v.isOn(g.Node) && (slices.Contains(named, v.ID) || unreferenced && s.stores[v.Store].takes(v.Content)) {
			s.eraseOrLeave(g, v.ID)
		}
	}
}

// volumesToErase are those attached, unused or pending, and saved memory. A disk that only a snapshot names is not one.
func (g *Guest) volumesToErase() (ids []string) {
	for _, options := range []map[string]string{g.Config, g.Pending} {
		for _, key := range sortedKeys(options) {
			if d := parseDrive(options[key]); isUnused(key) || isDrive(key) && !d.holdsMedium() {
				ids = append(ids, d.file)
			}
		}
	}
	for _, snapshot := range g.Snapshots {
		if memory := snapshot.Config["vmstate"]; memory != "" {
			ids = append(ids, memory)
		}
	}
	return ids
}
