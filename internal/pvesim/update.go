package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// update is one write to a guest's configuration.
type update struct {
	values  map[string]string
	deletes []string
	reverts []string
	force   bool // a deleted drive's volume is erased
}

var taskUpdateRules = rules{"background_delay": integer(1, 30), "import-working-storage": storeID}

func updateParams(kind Type, more ...rules) schema {
	own := rules{"skiplock": boolean, "delete": configIDs, "revert": configIDs, "force": boolean, "digest": digestRule}
	return takes(append(more, own)...).onlyWith("force", "delete").andOptions(kind)
}

// readUpdate makes the checks that need nothing of the guest's configuration.
func (s *Server) readUpdate(c *call, g *Guest) (update, error) {
	u := update{
		values:  c.options,
		deletes: splitList(cmp.Or(c.Params["delete"], c.Params["idlist"])), reverts: splitList(c.Params["revert"]),
		force: isTrue(c.Params["force"]),
	}
	err := firstError(s.checkCustomCPU(u.values["cpu"]), c.checkRootParams("skiplock"), s.checkSSHKeys(u.values))
	if err != nil {
		return u, err
	}
	if len(u.values)+len(u.deletes)+len(u.reverts) == 0 {
		return u, errors.New("no options specified")
	}
	resolveCDAlias(u.values)
	if at := slices.Index(u.deletes, "cdrom"); at >= 0 {
		u.deletes[at] = "ide2"
	}
	return u, firstError(u.checkNames(g.Type), s.normalizeDrives(g, u.values), s.checkReplicable(g, u.values),
		s.authorizeContainer(c, g, u.values, u.deletes),
		s.authorizeKeys(c, g, u.deletes), s.authorizeKeys(c, g, sortedKeys(u.values)),
		s.authorizeStores(c, g, u.values), s.authorizeCards(c, u.values))
}

func (u update) checkNames(kind Type) error {
	for _, key := range u.reverts {
		if _, known := lookupOption(kind, key); !known {
			return badParam("revert", "unknown option '%s'", key)
		}
		if _, set := u.values[key]; set {
			return badParam("delete", "you can't use '-%s' and -revert %[1]s' at the same time", key)
		}
	}
	for _, key := range u.deletes {
		if _, set := u.values[key]; set {
			return badParam("delete", "you can't use '-%s' and -delete %[1]s' at the same time", key)
		}
		if slices.Contains(u.reverts, key) {
			return badParam("revert", "you can't use '-delete %s' and -revert %[1]s' at the same time", key)
		}
		if _, known := lookupOption(kind, key); !known {
			return badParam("delete", "unknown option '%s'", key)
		}
	}
	return nil
}

// checkAgainstGuest makes the checks that come under the guest's file lock, but before any task.
// It turns each revert into a write of the value in force, or a delete.
func (s *Server) checkAgainstGuest(c *call, g *Guest, u *update) error {
	if err := s.checkPresent(g); err != nil {
		return err
	}
	if g.isStale(c.Params["digest"]) {
		return errors.New("checksum mismatch (file change by other user?)")
	}
	if slices.Contains(u.deletes, "vmstate") && g.Config["lock"] == "suspended" {
		u.deletes = append(u.deletes, "lock")
	} else if err := c.checkLock(g); err != nil {
		return err
	}
	for _, key := range u.reverts {
		if value, inForce := g.Config[key]; inForce {
			u.values[key] = value
		} else if _, pending := g.Pending[key]; pending {
			u.deletes = append(u.deletes, key)
		}
	}
	latest := func(key string) string { return cmp.Or(u.values[key], g.Pending[key], g.Config[key]) }
	asked := u.values["memory"] != "" || u.values["balloon"] != ""
	if asked && number(latest("balloon")) > memoryOf(map[string]string{"memory": latest("memory")}) {
		return errors.New("balloon value too large (must be smaller than assigned memory)")
	}
	return nil
}

// checkLock lets root past a guest's lock if it asks to be.
func (c *call) checkLock(g *Guest) error {
	if isTrue(c.Params["skiplock"]) {
		return nil
	}
	return g.checkLock()
}

func (s *Server) updateGuest(c *call, g *Guest) (any, error) {
	u, err := s.readUpdate(c, g)
	if err != nil {
		return nil, err
	}
	return nil, s.withGuestLock(g, func() error {
		if err := s.checkAgainstGuest(c, g, &u); err != nil {
			return err
		}
		return s.write(c, g, u)
	})
}

// updateInTask answers like updateGuest if its task ends within background_delay.
func (s *Server) updateInTask(c *call, g *Guest) (any, error) {
	u, err := s.readUpdate(c, g)
	if err == nil {
		err = s.withGuestLock(g, func() error { return s.checkAgainstGuest(c, g, &u) })
	}
	if err != nil {
		return nil, err
	}
	upid, _ := s.spawn(c, job{kind: "qmconfig", guest: g, do: func() error { return s.write(c, g, u) }})
	return s.await(upid, c.Params["background_delay"], fmt.Sprintf("failed to update VM %d: ", g.VMID))
}
