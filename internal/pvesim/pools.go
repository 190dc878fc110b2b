package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
)

// AddPool makes an empty pool.
func (s *Server) AddPool(name string) {
	defer s.edit()()
	s.pools[name] = true
}

// checkPool is findPool for a create or a clone, which call a missing pool a matter of permission.
func (s *Server) checkPool(name string) error {
	if err := s.findPool(name); err != nil {
		return &refusal{status: http.StatusForbidden, reason: fmt.Sprintf("Permission check failed (%v)", err)}
	}
	return nil
}

func (s *Server) findPool(name string) error {
	if name != "" && !s.pools[name] {
		return fmt.Errorf("pool '%s' does not exist", name)
	}
	return nil
}

func (s *Server) listPools(c *call) (any, error) {
	if name := c.Params["poolid"]; name != "" {
		pool, err := s.describePool(c, name)
		return []object{pool}, err
	}
	rows := []object{}
	for _, name := range slices.Sorted(maps.Keys(s.pools)) {
		if s.holds(c, "/pool/"+name, "Pool.Audit") {
			rows = append(rows, object{"poolid": name})
		}
	}
	return rows, nil
}

func (s *Server) readPool(c *call) (any, error) { return s.describePool(c, c.vars["pool"]) }

func (s *Server) describePool(c *call, name string) (object, error) {
	if err := s.need(c, "/pool/"+name, "Pool.Audit"); err != nil {
		return nil, err
	}
	members := []resourceRow{}
	for _, g := range s.sortedGuests() {
		if g.Pool == name {
			members = append(members, g.resourceRow(true))
		}
	}
	return object{"poolid": name, "members": members}, s.findPool(name)
}

func (s *Server) updatePool(c *call) (any, error) {
	name := cmp.Or(c.vars["pool"], c.Params["poolid"])
	if name == "" {
		return nil, badParam("poolid", "property is missing and it is not optional")
	}
	if err := firstError(s.need(c, "/pool/"+name, "Pool.Allocate"), s.findPool(name)); err != nil {
		return nil, err
	}
	leave := isTrue(c.Params["delete"])
	for _, id := range splitList(c.Params["vms"]) {
		switch g := s.guests[number(id)]; {
		case g == nil:
			return nil, fmt.Errorf("no such VMID '%s'", id)
		case leave && g.Pool != name:
			return nil, fmt.Errorf("VM %s is not a pool member", id)
		case leave:
			g.Pool = ""
		case g.Pool != "" && !isTrue(c.Params["allow-move"]):
			return nil, fmt.Errorf("VM %s belongs already to pool '%s' and 'allow-move' is not set", id, g.Pool)
		default:
			g.Pool = name
		}
	}
	return nil, nil
}
