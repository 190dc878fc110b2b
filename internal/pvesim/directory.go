package pvesim

import (
	"fmt"
	"slices"
	"strings"
)

// Directory holds the users, groups, roles, tokens and ACL entries that were made through the API. They are
// only records: who can log in, and with what rights, is set by SetUser and SetToken. No secret is kept.
type Directory struct {
	Users  map[string]Settings `json:"users,omitempty"`
	Groups map[string]Settings `json:"groups,omitempty"`
	Roles  map[string]Settings `json:"roles,omitempty"`
	Tokens map[string]Settings `json:"tokens,omitempty"` // by USER!NAME
	ACL    []Settings          `json:"acl,omitempty"`
}

// editable returns a copy that shares nothing with d, and has no nil map.
func (d Directory) editable() Directory {
	d = deepCopy(d)
	return Directory{editable(d.Users), editable(d.Groups), editable(d.Roles), editable(d.Tokens), d.ACL}
}

const accessNameShape = `[A-Za-z0-9._-]+`

var (
	groupName = format(like(accessNameShape), "group name 'VALUE' contains invalid characters")
	roleName  = format(like(accessNameShape), "role name 'VALUE' contains invalid characters")

	userGroupParams = rules{"groupid!": groupName, "comment": nil}
	roleParams      = rules{"roleid!": roleName, "privs": nil}
	aclParams       = rules{
		"path!": nil, "roles!": listOf(roleName), "users": listOf(userName), "groups": listOf(groupName), "tokens": nil,
		"propagate": boolean, "delete": boolean,
	}
	isACLPath = like(strings.ReplaceAll(`/|/access(/(groups|realm)(/NAME)?)?|/(nodes|storage)(/NAME)?|/pool(/NAME){0,3}|`+
		`/sdn(/NAME){0,4}|/vms(/[1-9]\d{2,})?|/mapping(/NAME){0,2}`, "NAME", accessNameShape))
)

// accessRoute is a route under /access. need is a path and the privileges of which one will do there, or empty.
func accessRoute(method, path, need string, handle handler, params ...rules) route {
	r := on(method, "/access"+path, handle).taking(takes(params...))
	if words := strings.Fields(need); len(words) > 0 {
		return r.needing(words[0], words[1:]...)
	}
	return r
}

const (
	toChangeGroups = "/access/groups Group.Allocate"
	toChangeRoles  = "/access Sys.Modify"
)

var directoryRoutes = []route{
	accessRoute("GET", "/groups", "", (*Server).listGroups),
	accessRoute("POST", "/groups", toChangeGroups, (*Server).createGroup, userGroupParams),
	accessRoute("GET", "/groups/{groupid}", "/access/groups Sys.Audit Group.Allocate", (*Server).readGroup),
	accessRoute("PUT", "/groups/{groupid}", toChangeGroups, (*Server).updateGroup, userGroupParams),
	accessRoute("DELETE", "/groups/{groupid}", toChangeGroups, (*Server).deleteGroup),
	accessRoute("GET", "/roles", "", (*Server).listRoles),
	accessRoute("POST", "/roles", toChangeRoles, (*Server).createRole, roleParams),
	accessRoute("GET", "/roles/{roleid}", "", (*Server).readRole),
	accessRoute("PUT", "/roles/{roleid}", toChangeRoles, (*Server).updateRole, roleParams, rules{"append": boolean}),
	accessRoute("DELETE", "/roles/{roleid}", toChangeRoles, (*Server).deleteRole),
	accessRoute("GET", "/acl", "", (*Server).listACL),
	accessRoute("PUT", "/acl", "", (*Server).updateACL, aclParams),
}

func findRecord(records map[string]Settings, noun, id string) error {
	if records[id] == nil {
		return fmt.Errorf("%s '%s' does not exist", noun, id)
	}
	return nil
}

func (d Directory) membersOf(group string) []string {
	members := []string{}
	for _, user := range sortedKeys(d.Users) {
		if slices.Contains(splitList(d.Users[user]["groups"]), group) {
			members = append(members, user)
		}
	}
	return members
}

func (s *Server) listGroups(c *call) (any, error) {
	rows := []Settings{}
	for _, id := range sortedKeys(s.directory.Groups) {
		if s.holds(c, "/access/groups/"+id, "User.Modify", "Sys.Audit", "Group.Allocate") {
			users := strings.Join(s.directory.membersOf(id), ",")
			rows = append(rows, merge(s.directory.Groups[id], Settings{"groupid": id, "users": users}))
		}
	}
	return rows, nil
}

func (s *Server) createGroup(c *call) (any, error) {
	id := c.Params["groupid"]
	if s.directory.Groups[id] != nil {
		return nil, fmt.Errorf("create group failed: group '%s' already exists", id)
	}
	s.directory.Groups[id] = withoutBlanks(c.sent(rules{"comment": nil}))
	return nil, nil
}

func (s *Server) readGroup(c *call) (any, error) {
	id := c.vars["groupid"]
	row := s.directory.Groups[id].row("")
	row["members"] = s.directory.membersOf(id)
	return row, findRecord(s.directory.Groups, "group", id)
}

func (s *Server) updateGroup(c *call) (any, error) {
	groups, id := s.directory.Groups, c.vars["groupid"]
	if err := findRecord(groups, "group", id); err != nil {
		return nil, failedTo("update group", err)
	}
	groups[id] = withoutBlanks(merge(groups[id], c.sent(rules{"comment": nil})))
	return nil, nil
}

func (s *Server) deleteGroup(c *call) (any, error) {
	id := c.vars["groupid"]
	if err := findRecord(s.directory.Groups, "group", id); err != nil {
		return nil, failedTo("delete group", err)
	}
	delete(s.directory.Groups, id)
	for _, user := range s.directory.Users {
		kept := slices.DeleteFunc(splitList(user["groups"]), func(group string) bool { return group == id })
		user["groups"] = strings.Join(kept, ",")
	}
	s.directory.dropEntries("ugid", id)
	return nil, nil
}
