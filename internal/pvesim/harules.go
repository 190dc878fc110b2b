package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

const (
	nodeAffinity     = "node-affinity"
	resourceAffinity = "resource-affinity"
)

var (
	haRuleKind = oneOf(nodeAffinity + " " + resourceAffinity)
	haRuleID   = rules{"rule!": configID}
	anyHARule  = rules{
		"disable": boolean, "comment": atMost(4096),
		"resources!": listOf(format(like(`[a-z]+:\S+`), "value does not look like a valid ha resource id")),
	}
	haRuleFields = map[string]rules{
		nodeAffinity:     merge(anyHARule, rules{"nodes!": haNodes, "strict": boolean}),
		resourceAffinity: merge(anyHARule, rules{"affinity!": oneOf("positive negative")}),
	}
	haRuleParams = merge(optional(haRuleFields[nodeAffinity]), optional(haRuleFields[resourceAffinity]),
		haRuleID, rules{"type!": haRuleKind})
)

var haRuleRoutes = []route{
	haRoute("GET", "/rules", (*Server).listHARules, rules{"type": haRuleKind, "resource": nil}).since9(),
	haRoute("POST", "/rules", (*Server).addHARule, haRuleParams).since9(),
	haRoute("GET", "/rules/{rule}", (*Server).readHARule, haRuleID).since9(),
	haRoute("PUT", "/rules/{rule}", (*Server).updateHARule, haRuleParams, editParams).since9(),
	haRoute("DELETE", "/rules/{rule}", (*Server).removeHARule, haRuleID).since9(),
}

// HARules returns a copy of each HA rule, oldest first.
func (s *Server) HARules() []Settings {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]Settings{}, deepCopy(s.haRules)...)
}

// since9 marks a route that release 8 lacks.
func (r route) since9() route {
	handle := r.handle
	r.handle = func(s *Server, c *call) (any, error) {
		if s.options.Major == 8 {
			return nil, notImplemented(c.Method + " " + c.Path)
		}
		return handle(s, c)
	}
	return r
}

func (s *Server) haRuleAt(id string) int {
	return slices.IndexFunc(s.haRules, func(r Settings) bool { return r["rule"] == id })
}

func (s *Server) haRuleRow(at int) object {
	row := s.haRules[at].row("disable strict")
	row["order"], row["digest"] = at+1, digestOf(s.haRules)
	if faults := s.haRuleFaults(s.haRules, s.haRules[at]); len(faults) > 0 {
		row["errors"] = object{"resources": faults}
	}
	return row
}

func (s *Server) listHARules(c *call) (any, error) {
	rows := []object{}
	for at, r := range s.haRules {
		names := c.Params["resource"] == "" || slices.Contains(resourcesOf(r), c.Params["resource"])
		if names && cmp.Or(c.Params["type"], r["type"]) == r["type"] {
			rows = append(rows, s.haRuleRow(at))
		}
	}
	return rows, nil
}

func (s *Server) readHARule(c *call) (any, error) {
	at := s.haRuleAt(c.vars["rule"])
	if at < 0 {
		return nil, fmt.Errorf("no such ha rule '%s'", c.vars["rule"])
	}
	return s.haRuleRow(at), nil
}

func (s *Server) addHARule(c *call) (any, error) {
	id := c.Params["rule"]
	if s.haRuleAt(id) >= 0 {
		return nil, fmt.Errorf("create ha rule failed: HA rule '%s' already defined", id)
	}
	all := append(slices.Clone(s.haRules), Settings{"rule": id, "type": c.Params["type"]})
	return nil, failedTo("create ha rule", s.saveHARule(c, all, len(all)-1))
}

func (s *Server) updateHARule(c *call) (any, error) {
	at := s.haRuleAt(c.vars["rule"])
	err := c.checkDigest(digestOf(s.haRules))
	if err == nil && at < 0 {
		err = fmt.Errorf("HA rule '%s' does not exist", c.vars["rule"])
	}
	if err == nil {
		err = s.saveHARule(c, slices.Clone(s.haRules), at)
	}
	return nil, failedTo("update HA rules", err)
}

// saveHARule edits one of all, and makes them the cluster's rules if that one can be kept.
// disable=0 counts as not sent, so only a delete enables a rule again.
func (s *Server) saveHARule(c *call, all []Settings, at int) error {
	fields := haRuleFields[all[at]["type"]]
	for _, name := range []string{"affinity", "nodes", "strict"} {
		_, own := optional(fields)[name]
		if _, sent := c.Params[name]; sent && !own {
			return fmt.Errorf("unexpected property '%s'", name)
		}
	}
	r, err := c.edited(all[at], fields)
	if err != nil {
		return err
	}
	if r["disable"] == "0" {
		delete(r, "disable")
		if all[at]["disable"] != "" {
			r["disable"] = "1"
		}
	}
	if err := firstError(s.checkHAMembers(r), s.checkHANodes(r)); err != nil {
		return err
	}
	r["resources"] = strings.Join(resourcesOf(r), ",")
	if r["type"] == nodeAffinity {
		r["nodes"] = printPriorities(prioritiesOf(r))
	}
	all[at] = r
	if faults := s.haRuleFaults(all, r); len(faults) > 0 {
		return &refusal{http.StatusBadRequest, fmt.Sprintf("Rule '%s' is invalid.", r["rule"]),
			map[string]string{"resources": strings.Join(faults, ", ")}}
	}
	s.haRules = all
	return nil
}

func resourcesOf(r Settings) []string { return sortedSet(r["resources"]) }

func prioritiesOf(r Settings) map[string]int {
	priorities := map[string]int{}
	for _, entry := range splitList(r["nodes"]) {
		node, priority, _ := strings.Cut(entry, ":")
		priorities[node] = number(priority)
	}
	return priorities
}

func printPriorities(priorities map[string]int) string {
	var entries []string
	for _, node := range sortedKeys(priorities) {
		entries = append(entries, strings.TrimSuffix(fmt.Sprint(node, ":", priorities[node]), ":0"))
	}
	return strings.Join(entries, ",")
}

func (s *Server) checkHAMembers(r Settings) error {
	if len(resourcesOf(r)) == 0 {
		return errors.New("no resources were specified")
	}
	unmanaged := slices.DeleteFunc(resourcesOf(r), func(sid string) bool { return s.guestWithEntry(sid) != nil })
	if len(unmanaged) > 0 {
		//nolint:staticcheck // Proxmox's words
		return fmt.Errorf("cannot use unmanaged resource(s) %s.", strings.Join(unmanaged, ", "))
	}
	return nil
}

func (s *Server) checkHANodes(r Settings) error {
	nodes := sortedKeys(prioritiesOf(r))
	if r["type"] == nodeAffinity && len(nodes) == 0 {
		return errors.New("no nodes were specified")
	}
	missing := slices.DeleteFunc(nodes, func(node string) bool { return s.nodes[node] != nil })
	if len(missing) > 0 {
		//nolint:staticcheck // Proxmox's words
		return fmt.Errorf("cannot use non-existent node(s) %s.", strings.Join(missing, ", "))
	}
	return nil
}

func (s *Server) removeHARule(c *call) (any, error) {
	s.haRules = slices.DeleteFunc(s.haRules, func(r Settings) bool { return r["rule"] == c.vars["rule"] })
	return nil, nil
}

// purgeFromHARules also removes a rule that has no other resource.
func (s *Server) purgeFromHARules(sid string) {
	for _, r := range s.haRules {
		r["resources"] = strings.Join(slices.DeleteFunc(resourcesOf(r), func(id string) bool { return id == sid }), ",")
	}
	s.haRules = slices.DeleteFunc(s.haRules, func(r Settings) bool { return r["resources"] == "" })
}
