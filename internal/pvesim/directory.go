package pvesim

import (
	"fmt"
	"path"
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

// dropEntries removes the ACL entries that have this value.
func (d *Directory) dropEntries(field, value string) {
	d.ACL = slices.DeleteFunc(d.ACL, func(entry Settings) bool { return entry[field] == value })
}

// builtInRoles gives each of Proxmox's own roles a pattern for its privileges.
var builtInRoles = map[string]func(string) bool{
	"Administrator": like(`.*`), "NoAccess": like(``), "PVEAuditor": like(`.*\.Audit`),
	"PVEAdmin": like(`(VM|Datastore|SDN|Pool|User|Group)\..*|Realm.AllocateUser|Sys.(Audit|Console|Syslog)|` +
		`Mapping.(Audit|Use)`),
	"PVEVMAdmin": like(`VM\..*`), "PVETemplateUser": like(`VM.(Audit|Clone)`),
	"PVEVMUser":         like(`VM.(Audit|Backup|Console|PowerMgmt|Config.(CDROM|Cloudinit)|GuestAgent.(Audit|File.*))`),
	"PVEDatastoreAdmin": like(`Datastore\..*`), "PVEDatastoreUser": like(`Datastore.(AllocateSpace|Audit)`),
	"PVESDNAdmin": like(`SDN\..*`), "PVESDNUser": like(`SDN.(Audit|Use)`),
	"PVEPoolAdmin": like(`Pool\..*`), "PVEPoolUser": like(`Pool.Audit`),
	"PVEMappingAdmin": like(`Mapping\..*`), "PVEMappingUser": like(`Mapping.(Audit|Use)`),
	"PVESysAdmin": like(`Sys.(Audit|Console|Syslog)`), "PVEUserAdmin": like(`(User|Group)\..*|Realm.AllocateUser`),
}

// roles returns the built-in roles too.
func (s *Server) roles() map[string]Settings {
	all := editable(s.directory.Roles)
	for id, holds := range builtInRoles {
		privileges := slices.DeleteFunc(s.Privileges(), func(p string) bool { return !holds(p) })
		slices.Sort(privileges)
		all[id] = Settings{"privs": strings.Join(privileges, ","), "special": "1"}
	}
	return all
}

func (s *Server) listRoles(*call) (any, error) {
	rows, all := []object{}, s.roles()
	for _, id := range sortedKeys(all) {
		rows = append(rows, merge(Settings{"roleid": id, "special": "0"}, all[id]).row("special"))
	}
	return rows, nil
}

func (s *Server) readRole(c *call) (any, error) {
	held, all := object{}, s.roles()
	for _, privilege := range splitList(all[c.vars["roleid"]]["privs"]) {
		held[privilege] = 1
	}
	return held, findRecord(all, "role", c.vars["roleid"])
}

func (s *Server) createRole(c *call) (any, error) {
	id := c.Params["roleid"]
	if strings.HasPrefix(strings.ToUpper(id), "PVE") {
		return nil, badParam("roleid", "cannot use role ID starting with the (case-insensitive) 'PVE' namespace")
	}
	if s.roles()[id] != nil {
		return nil, fmt.Errorf("create role failed: role '%s' already exists", id)
	}
	return nil, failedTo("create role", s.saveRole(id, c.Params["privs"]))
}

func (s *Server) saveRole(id, privileges string) error {
	for _, privilege := range splitList(privileges) {
		if !slices.Contains(s.Privileges(), privilege) {
			return fmt.Errorf("invalid privilege '%s'", privilege)
		}
	}
	s.directory.Roles[id] = Settings{"privs": strings.Join(sortedSet(privileges), ",")}
	return nil
}

func (s *Server) updateRole(c *call) (any, error) {
	id, privileges := c.vars["roleid"], c.Params["privs"]
	if builtInRoles[id] != nil {
		return nil, fmt.Errorf("auto-generated role '%s' cannot be modified", id)
	}
	if err := findRecord(s.directory.Roles, "role", id); err != nil {
		return nil, failedTo("update role", err)
	}
	if isTrue(c.Params["append"]) {
		privileges += "," + s.directory.Roles[id]["privs"]
	}
	return nil, failedTo("update role", s.saveRole(id, privileges))
}

func (s *Server) deleteRole(c *call) (any, error) {
	id := c.vars["roleid"]
	if builtInRoles[id] != nil {
		return nil, fmt.Errorf("auto-generated role '%s' cannot be deleted", id)
	}
	err := findRecord(s.directory.Roles, "role", id)
	delete(s.directory.Roles, id)
	s.directory.dropEntries("roleid", id)
	return nil, failedTo("delete role", err)
}

func (s *Server) listACL(c *call) (any, error) {
	rows := []object{}
	for _, entry := range s.directory.ACL {
		if s.holds(c, "/access", "Sys.Audit") || s.holds(c, entry["path"], "Permissions.Modify") {
			rows = append(rows, entry.row("propagate"))
		}
	}
	return rows, nil
}

// updateACL always asks for Permissions.Modify. On Proxmox, one who may allocate at a path can do with less.
func (s *Server) updateACL(c *call) (any, error) {
	at, removes := path.Clean("/"+c.Params["path"]), isTrue(c.Params["delete"])
	switch err := s.need(c, at, "Permissions.Modify"); {
	case err != nil:
		return nil, err
	case c.Params["users"]+c.Params["groups"]+c.Params["tokens"] == "":
		return nil, badParam("users", "either 'users', 'groups' or 'tokens' is required.")
	case !removes && !isACLPath(at):
		return nil, badParam("path", "invalid ACL path '%s'", c.Params["path"])
	}
	entries, err := s.entriesOf(c, at)
	if err != nil {
		return nil, failedTo("ACL update", err)
	}
	for _, entry := range entries {
		s.directory.ACL = slices.DeleteFunc(s.directory.ACL, func(old Settings) bool {
			return old["path"] == at && old["ugid"] == entry["ugid"] && old["roleid"] == entry["roleid"]
		})
		if !removes {
			s.directory.ACL = append(s.directory.ACL, entry)
		}
	}
	return nil, nil
}

// entriesOf pairs each role of a request with each user, group and token that it names.
func (s *Server) entriesOf(c *call, at string) (entries []Settings, err error) {
	holders := map[string]map[string]Settings{"user": s.users(), "group": s.directory.Groups, "token": s.directory.Tokens}
	for _, role := range splitList(c.Params["roles"]) {
		for _, kind := range sortedKeys(holders) {
			for _, id := range splitList(c.Params[kind+"s"]) {
				err = firstError(err, findRecord(s.roles(), "role", role), findRecord(holders[kind], kind, id))
				entry := Settings{"path": at, "type": kind, "ugid": id, "roleid": role, "propagate": "1"}
				entries = append(entries, merge(entry, c.sent(rules{"propagate": nil})))
			}
		}
	}
	return entries, err
}
