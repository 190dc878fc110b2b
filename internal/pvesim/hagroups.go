package pvesim

import (
	"fmt"
	"slices"
	"strings"
)

// Groups are release 8's way to tie guests to nodes. Release 9 has rules instead.

var (
	haNodes = listOf(format(like(dnsLabel+`(:\d+)?`), "value does not look like a valid ha node"))
	haGroup = rules{"nodes!": haNodes, "restricted": boolean, "nofailback": boolean, "comment": atMost(4096)}
	groupID = rules{"group!": configID}
)

var haGroupRoutes = []route{
	haRoute("GET", "/groups", withGroups("index groups", (*Server).listHAGroups)),
	haRoute("POST", "/groups", withGroups("create group", (*Server).addHAGroup),
		haGroup, groupID, rules{"type": oneOf("group")}),
	haRoute("GET", "/groups/{group}", withGroups("read group", (*Server).readHAGroup), groupID),
	haRoute("PUT", "/groups/{group}", withGroups("update group", (*Server).updateHAGroup),
		optional(haGroup), groupID, editParams),
	haRoute("DELETE", "/groups/{group}", withGroups("delete group", (*Server).removeHAGroup), groupID),
}

// HAGroups returns a copy of each HA group, by name.
func (s *Server) HAGroups() map[string]Settings {
	s.mu.Lock()
	defer s.mu.Unlock()
	return deepCopy(s.haGroups)
}

func withGroups(action string, handle handler) handler {
	return func(s *Server, c *call) (any, error) {
		if s.options.Major > 8 {
			return nil, fmt.Errorf("cannot %s: ha groups have been migrated to rules", action)
		}
		return handle(s, c)
	}
}

func (s *Server) haGroupRow(name string) object {
	own := Settings{"group": name, "type": "group", "digest": digestOf(s.haGroups)}
	return merge(s.haGroups[name], own).row("restricted nofailback")
}

func (s *Server) findHAGroup(name string) error {
	if s.haGroups[name] == nil {
		return fmt.Errorf("no such ha group '%s'", name)
	}
	return nil
}

func (s *Server) listHAGroups(*call) (any, error) {
	rows := []object{}
	for _, name := range sortedKeys(s.haGroups) {
		rows = append(rows, s.haGroupRow(name))
	}
	return rows, nil
}

func (s *Server) readHAGroup(c *call) (any, error) {
	return s.haGroupRow(c.vars["group"]), s.findHAGroup(c.vars["group"])
}

func (s *Server) addHAGroup(c *call) (any, error) {
	name := c.Params["group"]
	if s.haGroups[name] != nil {
		return nil, fmt.Errorf("create ha group failed: ha group ID '%s' already defined", name)
	}
	return nil, s.saveHAGroup(c, name)
}

func (s *Server) updateHAGroup(c *call) (any, error) {
	err := firstError(c.checkDigest(digestOf(s.haGroups)), s.findHAGroup(c.vars["group"]))
	if err == nil {
		err = s.saveHAGroup(c, c.vars["group"])
	}
	return nil, failedTo("update ha group", err)
}

// saveHAGroup does not ask whether the nodes exist.
func (s *Server) saveHAGroup(c *call, name string) error {
	group, err := c.edited(s.haGroups[name], haGroup)
	if err != nil {
		return err
	}
	group["nodes"] = strings.Join(sortedSet(group["nodes"]), ",")
	s.haGroups[name] = group
	return nil
}

func sortedSet(list string) []string {
	return slices.Compact(slices.Sorted(slices.Values(splitList(list))))
}

func (s *Server) removeHAGroup(c *call) (any, error) {
	for _, g := range s.sortedGuests() {
		if g.HASettings["group"] == c.vars["group"] {
			return nil, fmt.Errorf("delete ha group failed: ha group is used by service '%s'", g.sid())
		}
	}
	delete(s.haGroups, c.vars["group"])
	return nil, nil
}
