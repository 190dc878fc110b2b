package pvesim

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ACL gives privileges by path, such as /, /vms/100, /storage/local or
// /pool/fleet. They reach all below that path, until a deeper entry replaces
// them. An empty list is Proxmox's NoAccess.
type ACL map[string][]string

type account struct {
	id   string // user@realm, or user@realm!token
	acl  ACL
	csrf string // what a ticket's writes must carry
}

// isRoot is false for every token, even one of root's.
func (a *account) isRoot() bool { return a.id == "root@pam" }

var errAuthentication = &refusal{status: http.StatusUnauthorized, reason: "authentication failure"}

// Privileges returns every privilege of this release, less the given ones.
func (s *Server) Privileges(except ...string) []string {
	all := strings.Fields(`Datastore.Allocate Datastore.AllocateSpace Datastore.AllocateTemplate Datastore.Audit
		Group.Allocate Mapping.Audit Mapping.Modify Mapping.Use Permissions.Modify Pool.Allocate Pool.Audit
		Realm.Allocate Realm.AllocateUser SDN.Allocate SDN.Audit SDN.Use User.Modify
		Sys.AccessNetwork Sys.Audit Sys.Console Sys.Incoming Sys.Modify Sys.PowerMgmt Sys.Syslog
		VM.Allocate VM.Audit VM.Backup VM.Clone VM.Console VM.Migrate VM.PowerMgmt VM.Snapshot VM.Snapshot.Rollback ` +
		configPrivileges)
	all = append(all, s.agentPrivileges()...)
	if s.options.Major > 8 {
		all = append(all, "VM.GuestAgent.FileRead", "VM.GuestAgent.FileSystemMgmt", "VM.GuestAgent.FileWrite", "VM.Replicate")
	}
	return slices.DeleteFunc(all, func(p string) bool { return slices.Contains(except, p) })
}

// SetToken adds a token, written user@realm!id=secret, or replaces its ACL.
func (s *Server) SetToken(token string, acl ACL) {
	defer s.edit()()
	id, _, _ := strings.Cut(token, "=")
	s.accounts["PVEAPIToken="+token] = &account{id: id, acl: maps.Clone(acl)}
}

// SetUser adds a user who logs in with a password. Only root@pam may set the root-only options.
func (s *Server) SetUser(user, password string, acl ACL) {
	defer s.edit()()
	s.accounts["login\n"+user+"\n"+password] = &account{id: user, acl: maps.Clone(acl)}
}

// Hide takes from the server's own Token every privilege on these guests.
func (s *Server) Hide(vmids ...int) {
	defer s.edit()()
	for _, id := range vmids {
		s.accounts["PVEAPIToken="+s.options.Token].acl[guestPath(id)] = nil
	}
}

func (s *Server) authenticate(r *http.Request) *account {
	if header := r.Header.Get("Authorization"); header != "" {
		return s.accounts[header]
	}
	cookie, err := r.Cookie("PVEAuthCookie")
	if err != nil {
		return nil
	}
	ticket, _ := url.PathUnescape(cookie.Value)
	a := s.accounts["ticket\n"+ticket]
	if a != nil && r.Method != http.MethodGet && r.Header.Get("CSRFPreventionToken") != a.csrf {
		return nil
	}
	return a
}

// unauthenticated tells a token's sender which part of it is wrong, as Proxmox does.
func (s *Server) unauthenticated(r *http.Request) error {
	token, isToken := strings.CutPrefix(r.Header.Get("Authorization"), "PVEAPIToken=")
	id, _, _ := strings.Cut(token, "=")
	user, name, named := strings.Cut(id, "!")
	if !isToken || !named {
		return errAuthentication
	}
	reason := fmt.Sprintf("no such user ('%s')", user)
	for _, a := range s.accounts {
		if a.id == id {
			reason = "invalid token value!"
			break
		}
		if user == "root@pam" || a.id == user || strings.HasPrefix(a.id, user+"!") {
			reason = fmt.Sprintf("no such token '%s' for user '%s'", name, user)
		}
	}
	return &refusal{status: http.StatusUnauthorized, reason: reason}
}

func (s *Server) login(c *call) (any, error) {
	user := s.accounts["login\n"+c.Params["username"]+"\n"+c.Params["password"]]
	if user == nil {
		return nil, errAuthentication
	}
	session := &account{id: user.id, acl: user.acl, csrf: rand.Text()}
	// A client finds the user between the colons. The signature is base64, so a ticket has characters to escape.
	ticket := fmt.Sprintf("PVE:%s:%08X::%s+/==", user.id, time.Now().Unix(), rand.Text())
	s.accounts["ticket\n"+ticket] = session
	return object{"username": user.id, "ticket": ticket, "CSRFPreventionToken": session.csrf, "cap": object{}}, nil
}

func guestPath(vmid int) string { return "/vms/" + strconv.Itoa(vmid) }

// inherited returns the deepest entry at or above a path.
func (acl ACL) inherited(at string) (privileges []string, found bool) {
	for ; ; at = path.Dir(at) {
		if privileges, found = acl[at]; found || at == "/" || at == "." {
			return privileges, found
		}
	}
}

// rights returns what an account holds at a path, directly and through the pool of a guest or a store.
func (s *Server) rights(a *account, at string) (direct, pooled []string) {
	if a.isRoot() {
		return s.Privileges(), nil
	}
	direct, found := a.acl.inherited(at)
	if found && len(direct) == 0 {
		return nil, nil
	}
	if id, ok := strings.CutPrefix(at, "/vms/"); ok {
		if g := s.guests[number(id)]; g != nil && g.Pool != "" {
			pooled, _ = a.acl.inherited("/pool/" + g.Pool)
		}
	}
	if id, ok := strings.CutPrefix(at, "/storage/"); ok {
		for name, pool := range s.pools {
			if slices.Contains(pool.Stores, id) {
				more, _ := a.acl.inherited("/pool/" + name)
				pooled = append(pooled, more...)
			}
		}
	}
	return direct, pooled
}

func (s *Server) holds(c *call, at string, anyOf ...string) bool {
	direct, pooled := s.rights(c.account, at)
	return slices.ContainsFunc(anyOf, func(p string) bool {
		return slices.Contains(direct, p) || slices.Contains(pooled, p)
	})
}

func (s *Server) need(c *call, at string, anyOf ...string) error {
	if s.holds(c, at, anyOf...) {
		return nil
	}
	return &refusal{status: http.StatusForbidden, reason: fmt.Sprintf("Permission check failed (%s, %s)",
		at, strings.Join(anyOf, "|"))}
}

// needOnGuest also accepts the privilege on the pool that a create names.
func (s *Server) needOnGuest(c *call, anyOf ...string) error {
	if pool := c.Params["pool"]; pool != "" && s.holds(c, "/pool/"+pool, anyOf...) {
		return nil
	}
	return s.need(c, guestPath(c.VMID), anyOf...)
}

// permissions answers with each privilege's propagate flag: one with a 0 is held too.
func (s *Server) permissions(c *call) (any, error) {
	at := func(path string) map[string]int {
		flags := map[string]int{}
		direct, pooled := s.rights(c.account, path)
		for _, p := range pooled {
			flags[p] = 0
		}
		for _, p := range direct {
			flags[p] = 1
		}
		return flags
	}
	if path := c.Params["path"]; path != "" {
		return object{path: at(path)}, nil
	}
	paths := []string{"/", "/access", "/access/groups", "/nodes", "/pool", "/sdn", "/storage", "/vms"}
	for _, a := range s.accounts {
		for entry := range a.acl {
			for ; len(entry) > 1; entry = path.Dir(entry) {
				paths = append(paths, entry)
			}
		}
	}
	for id, g := range s.guests {
		if g.Pool != "" {
			paths = append(paths, guestPath(id))
		}
	}
	answer := object{}
	for _, path := range paths {
		if flags := at(path); len(flags) > 0 {
			answer[path] = flags
		}
	}
	return answer, nil
}
