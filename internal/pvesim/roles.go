package pvesim

import (
	"fmt"
	"slices"
	"strings"
)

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
