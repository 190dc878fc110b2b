package pvesim

import (
	"fmt"
	"strings"
	"time"
)

// haDelay is how long the HA manager takes to act on a request.
const haDelay = 200 * time.Millisecond

func (g *Guest) haState() string {
	if g.Running {
		return "started"
	}
	return "stopped"
}

func (g *Guest) haResource() object {
	kind := strings.ToLower(g.noun())
	return object{"sid": fmt.Sprintf("%s:%d", kind, g.VMID), "type": kind, "state": g.haState()}
}

func (s *Server) guestOfSID(sid string) *Guest {
	return s.guests[number(sid[strings.Index(sid, ":")+1:])]
}

func (s *Server) managed(c *call, privilege string) (*Guest, error) {
	if err := s.need(c, "/", privilege); err != nil {
		return nil, err
	}
	g := s.guestOfSID(c.vars["sid"])
	if g == nil || !g.HA {
		return nil, fmt.Errorf("no such resource '%s'", c.vars["sid"])
	}
	return g, nil
}

func (s *Server) listHA(c *call) (any, error) {
	rows := []object{}
	for _, g := range s.sortedGuests() {
		if g.HA {
			rows = append(rows, g.haResource())
		}
	}
	return rows, s.need(c, "/", "Sys.Audit")
}

func (s *Server) readHA(c *call) (any, error) {
	g, err := s.managed(c, "Sys.Audit")
	if err != nil {
		return nil, err
	}
	return g.haResource(), nil
}

func (s *Server) addHA(c *call) (any, error) {
	if err := s.need(c, "/", "Sys.Console"); err != nil {
		return nil, err
	}
	g := s.guestOfSID(c.Params["sid"])
	if g == nil {
		return nil, fmt.Errorf("resource '%s' does not exist in cluster", c.Params["sid"])
	}
	g.HA = true
	return nil, nil
}

func (s *Server) removeHA(c *call) (any, error) {
	g, err := s.managed(c, "Sys.Console")
	if err == nil {
		g.HA = false
	}
	return nil, err
}

func (s *Server) migrateHA(c *call) (any, error) {
	g, err := s.managed(c, "Sys.Console")
	if err != nil {
		return nil, err
	}
	target := c.Params["node"]
	if err := s.checkTarget(target); err != nil {
		return nil, err
	}
	s.later(g, haDelay, func() error { return s.migrateTo(g, target) })
	return object{"sid": c.vars["sid"], "requested-node": target}, nil
}
