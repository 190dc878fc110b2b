package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
)

// Pool is a pool's own settings. Its guests name it in Guest.Pool.
type Pool struct {
	Comment string   `json:"comment,omitempty"`
	Stores  []string `json:"stores,omitempty"`
}

var (
	poolName = format(like(`[^/]*(/[^/]*){0,2}`), "pool name 'VALUE' nested too deeply (max levels = 3)").
			and(poolID)
	poolReadParams = takes(rules{"poolid": poolName, "type": oneOf("qemu lxc storage")}).onlyWith("type", "poolid")
	poolParams     = rules{"poolid!": poolName}
	memberParams   = rules{
		"comment": nil, "vms": listOf(vmID), "storage": listOf(storeID), "allow-move": boolean, "delete": boolean,
	}
)

var poolRoutes = []route{
	on("GET", "/pools", (*Server).listPools).taking(poolReadParams),
	on("GET", "/pools/{poolid}", (*Server).readPool).taking(poolReadParams),
	on("POST", "/pools", changePool("create pool", (*Server).createPool, rules{"comment": nil})),
	on("PUT", "/pools", changePool("update pools", (*Server).updatePool, memberParams)),
	on("PUT", "/pools/{poolid}", changePool("update pools", (*Server).updatePool, memberParams)),
	on("DELETE", "/pools", changePool("delete pool", (*Server).deletePool, nil)),
	on("DELETE", "/pools/{poolid}", changePool("delete pool", (*Server).deletePool, nil)),
}

// AddPool makes an empty pool, unless it is there.
func (s *Server) AddPool(name string) {
	defer s.edit()()
	s.keepPool(name)
}

func (s *Server) keepPool(name string) {
	if _, there := s.pools[name]; !there && name != "" {
		s.pools[name] = Pool{}
	}
}

// Pools returns a copy of each pool, by name.
func (s *Server) Pools() map[string]Pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return deepCopy(s.pools)
}

// checkPool is findPool for a create or a clone, which call a missing pool a matter of permission.
func (s *Server) checkPool(name string) error {
	if err := s.findPool(name); err != nil {
		return &refusal{status: http.StatusForbidden, reason: fmt.Sprintf("Permission check failed (%v)", err)}
	}
	return nil
}

func (s *Server) findPool(name string) error {
	if _, there := s.pools[name]; !there && name != "" {
		return fmt.Errorf("pool '%s' does not exist", name)
	}
	return nil
}

func (s *Server) poolRow(name string) object {
	row := object{"poolid": name}
	if comment := s.pools[name].Comment; comment != "" {
		row["comment"] = comment
	}
	return row
}

func (s *Server) listPools(c *call) (any, error) {
	if name := c.Params["poolid"]; name != "" {
		pool, err := s.describePool(c, name)
		return []object{pool}, err
	}
	rows := []object{}
	for _, name := range sortedKeys(s.pools) {
		if s.holds(c, "/pool/"+name, "Pool.Audit") {
			rows = append(rows, s.poolRow(name))
		}
	}
	return rows, nil
}

func (s *Server) readPool(c *call) (any, error) { return s.describePool(c, c.vars["poolid"]) }

func (s *Server) describePool(c *call, name string) (object, error) {
	if err := s.need(c, "/pool/"+name, "Pool.Audit"); err != nil {
		return nil, err
	}
	asked := func(kind string) bool { return cmp.Or(c.Params["type"], kind) == kind }
	members := []any{}
	for _, g := range s.sortedGuests() {
		if g.Pool == name && asked(string(g.Type)) {
			members = append(members, g.resourceRow(true))
		}
	}
	node := s.options.Nodes[0]
	for _, id := range s.pools[name].Stores {
		if s.stores[id] != nil && asked("storage") {
			row := object{"id": "storage/" + node + "/" + id, "type": "storage", "node": node, "storage": id}
			members = append(members, row)
		}
	}
	row := s.poolRow(name)
	row["members"] = members
	return row, s.findPool(name)
}

// changePool is the handler of a write to the pool that the path or a parameter names.
func changePool(what string, change func(*Server, *call, string) error, params rules) handler {
	return func(s *Server, c *call) (any, error) {
		name := cmp.Or(c.vars["poolid"], c.Params["poolid"])
		if name == "" {
			return nil, badParam("poolid", notOptional)
		}
		err := firstError(s.need(c, "/pool/"+name, "Pool.Allocate"), c.checkParams(takes(poolParams, params)))
		if err != nil {
			return nil, err
		}
		return nil, failedTo(what, change(s, c, name))
	}
}

var startsWithLetter = like(`[A-Za-z].*`)

func (s *Server) createPool(c *call, name string) error {
	parent, leaf := path.Split(name)
	parent = strings.TrimSuffix(parent, "/")
	switch {
	case s.findPool(name) == nil:
		return fmt.Errorf("pool '%s' already exists", name)
	case s.findPool(parent) != nil:
		return fmt.Errorf("parent '%s' of pool '%s' does not exist", parent, name)
	case !startsWithLetter(leaf):
		return errors.New("pool name must start with a letter")
	}
	s.pools[name] = Pool{Comment: c.Params["comment"]}
	return nil
}

// updatePool changes nothing unless all that it is asked can be done.
func (s *Server) updatePool(c *call, name string) error {
	if err := s.findPool(name); err != nil {
		return err
	}
	for _, id := range splitList(c.Params["vms"]) {
		if err := s.checkMember(c, name, id); err != nil {
			return err
		}
	}
	pool, leave := deepCopy(s.pools[name]), isTrue(c.Params["delete"])
	for _, id := range splitList(c.Params["storage"]) {
		at := slices.Index(pool.Stores, id)
		switch err := s.need(c, "/storage/"+id, "Permissions.Modify", "Datastore.Allocate"); {
		case err != nil:
			return err
		case leave && at < 0:
			return fmt.Errorf("Storage '%s' is not a pool member", id) //nolint:staticcheck // Proxmox's words
		case leave:
			pool.Stores = slices.Delete(pool.Stores, at, at+1)
		case at >= 0:
			return fmt.Errorf("Storage '%s' is already a pool member", id) //nolint:staticcheck // Proxmox's words
		default:
			pool.Stores = append(pool.Stores, id)
		}
	}
	if comment, sent := c.Params["comment"]; sent {
		pool.Comment = comment
	}
	slices.Sort(pool.Stores)
	s.pools[name] = pool
	if leave {
		name = ""
	}
	for _, id := range splitList(c.Params["vms"]) {
		s.guests[number(id)].Pool = name
	}
	return nil
}

// checkMember checks that a guest can join a pool, or leave it.
func (s *Server) checkMember(c *call, name, id string) error {
	g, leave := s.guests[number(id)], isTrue(c.Params["delete"])
	switch err := s.need(c, "/vms/"+id, "Permissions.Modify", "VM.Allocate"); {
	case err != nil:
		return err
	case leave && (g == nil || g.Pool != name):
		return fmt.Errorf("VM %s is not a pool member", id)
	case g == nil:
		return fmt.Errorf("no such VMID '%s'", id)
	case leave || g.Pool == "":
		return nil
	case g.Pool == name:
		return fmt.Errorf("VM %s is already a pool member", id)
	case !isTrue(c.Params["allow-move"]):
		return fmt.Errorf("VM %s belongs already to pool '%s' and 'allow-move' is not set", id, g.Pool)
	}
	return s.need(c, "/pool/"+g.Pool, "Pool.Allocate")
}

// deletePool takes the pool's ACL entries with it.
func (s *Server) deletePool(_ *call, name string) error {
	var members []string
	for _, other := range sortedKeys(s.pools) {
		if path.Dir(other) == name {
			members = append(members, "pool '"+other+"'")
		}
	}
	for _, g := range s.sortedGuests() {
		if g.Pool == name {
			members = append(members, fmt.Sprint("VM ", g.VMID))
		}
	}
	for _, id := range s.pools[name].Stores {
		if s.stores[id] != nil {
			members = append(members, "storage '"+id+"'")
		}
	}
	if len(members) > 0 {
		return fmt.Errorf("pool '%s' is not empty (contains %s)", name, members[0])
	}
	if err := s.findPool(name); err != nil {
		return err
	}
	delete(s.pools, name)
	s.directory.dropEntries("path", "/pool/"+name)
	for _, a := range s.accounts {
		delete(a.acl, "/pool/"+name)
	}
	return nil
}
