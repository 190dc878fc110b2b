package pvesim

import (
	"errors"
	"fmt"
)

func (s *Server) checkTarget(target string) error {
	switch n := s.nodes[target]; {
	case n == nil:
		return fmt.Errorf("no such cluster node '%s'", target)
	case !n.up():
		return fmt.Errorf("target node '%s' is not online", target)
	}
	return nil
}

func (s *Server) migrate(c *call, g *Guest) (any, error) {
	target := c.Params["target"]
	if target == g.Node {
		return nil, badParam("target", "target is local node.")
	}
	if err := firstError(s.checkTarget(target), g.checkLock()); err != nil {
		return nil, err
	}
	if g.Running && !isTrue(c.Params["online"]) {
		return nil, errors.New("can't migrate running VM without --online")
	}
	return s.spawn(c, job{kind: "qmigrate", guest: g, do: func() error {
		return s.migrateTo(g, target, isTrue(c.Params["with-local-disks"]))
	}})
}

// migrateTo keeps the guest running, and what is pending stays so.
func (s *Server) migrateTo(g *Guest, target string, withLocalDisks bool) error {
	for _, id := range g.volumeIDs() {
		switch v := s.volume(g.Node, id); {
		case id == "cdrom":
			return errors.New("migration aborted: can't migrate local cdrom drive")
		case v == nil || v.Node == "" || drive{file: id}.isCloudInit():
		case v.Content == "iso":
			return fmt.Errorf("migration aborted: can't migrate local disk '%s': local cdrom image", id)
		case g.Running && !withLocalDisks:
			return fmt.Errorf("migration aborted: can't migrate local disk '%s': "+
				"can't live migrate attached local disks without with-local-disks option", id)
		}
	}
	s.relocate(g, target)
	s.effect(g, "migrate", target)
	return nil
}

func (s *Server) relocate(g *Guest, target string) {
	for _, v := range s.volumes[g.VMID] {
		if v.Node == g.Node {
			v.Node = target
		}
	}
	g.Node = target
	if g.Running {
		g.PID = 1000 + s.next()
	}
}
