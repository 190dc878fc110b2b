package pvesim

import (
	"path"
	"slices"
)

// dropEntries removes the ACL entries that have this value.
func (d *Directory) dropEntries(field, value string) {
	d.ACL = slices.DeleteFunc(d.ACL, func(entry Settings) bool { return entry[field] == value })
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
