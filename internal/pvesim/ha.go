package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
)

// haDelay is how long the HA manager takes to act on a request.
const haDelay = 200 * time.Millisecond

var (
	haKind  = oneOf("ct vm")
	haSID   = format(like(`[a-z]+:\S+|\d+`), "value does not look like a valid ha resource id")
	haEntry = rules{
		"state": oneOf("started stopped enabled disabled ignored"), "group": configID, "comment": atMost(4096),
		"failback": boolean, "max_restart": wholeNumber, "max_relocate": wholeNumber,
	}
	errGroupsMigrated = errors.New("invalid parameter 'group': ha groups have been migrated to rules")
)

// haRoute is a route under /cluster/ha.
func haRoute(method, path string, handle handler, params ...rules) route {
	privilege := "Sys.Console"
	if method == "GET" {
		privilege = "Sys.Audit"
	}
	return on(method, "/cluster/ha"+path, handle).taking(takes(params...)).needing("/", privilege)
}

var haEntryRoutes = []route{
	haRoute("GET", "/resources", (*Server).listHA, rules{"type": haKind}),
	haRoute("POST", "/resources", (*Server).addHA, haEntry, rules{"sid!": haSID, "type": haKind}),
	haRoute("GET", "/resources/{sid}", (*Server).readHA, rules{"sid": haSID}),
	haRoute("PUT", "/resources/{sid}", (*Server).updateHA, haEntry, editParams, rules{"sid": haSID}),
	haRoute("DELETE", "/resources/{sid}", (*Server).removeHA, rules{"sid": haSID, "purge": boolean}),
	haRoute("POST", "/resources/{sid}/migrate", (*Server).migrateHA, rules{"sid": haSID, "node!": nodeName}),
}

// isManaged reports whether power calls and migrations go through the HA manager.
func (g *Guest) isManaged() bool { return g.HA && g.HASettings["state"] != "ignored" }

// haState is the manager's view of the guest, as opposed to the state that its entry asks for.
func (g *Guest) haState() string {
	switch {
	case g.HAError:
		return "error"
	case g.Running:
		return "started"
	}
	return "stopped"
}

// startByHA is the manager's start, in a task of root's. If it fails, the manager gives the guest up.
func (s *Server) startByHA(g *Guest) {
	if s.checkPresent(g) != nil || g.Running {
		return
	}
	t := s.newTask(g.Node, "root@pam", job{kind: g.taskKind("start"), guest: g})
	t.end(s.powerOn(g))
	g.HAError = !g.Running
}

// checkHAState refuses any request but to disable a guest that the manager has given up.
func (g *Guest) checkHAState(requested string) error {
	if g.HAError && requested != "disabled" {
		return fmt.Errorf("service '%s' in error state, must be disabled and fixed first", g.sid())
	}
	return nil
}

// haSettings gives an entry that was made by hand the state that its guest is in.
func (g *Guest) haSettings() Settings {
	if g.HASettings == nil {
		return Settings{"state": g.haState()}
	}
	return g.HASettings
}

func (g *Guest) sid() string { return fmt.Sprintf("%s:%d", strings.ToLower(g.noun()), g.VMID) }

// requestState is how a power call on a managed guest rewrites its entry.
func (g *Guest) requestState(state string) {
	g.HASettings = merge(g.HASettings, Settings{"state": state})
}

func (s *Server) haDigest() string {
	entries := map[string]Settings{}
	for _, g := range s.guests {
		if g.HA {
			entries[g.sid()] = g.haSettings()
		}
	}
	return digestOf(entries)
}

func (g *Guest) haRow(digest string) object {
	own := Settings{"sid": g.sid(), "type": strings.ToLower(g.noun()), "digest": digest}
	return merge(g.haSettings(), own).row("failback max_restart max_relocate")
}

// fullSID puts the guest's type before a bare VMID.
func (s *Server) fullSID(sid string) (string, error) {
	if strings.Contains(sid, ":") {
		return sid, nil
	}
	if g := s.guests[number(sid)]; g != nil {
		return g.sid(), nil
	}
	return "", fmt.Errorf("unable to detect SID from VMID - VM/CT %s does not exist", sid)
}

// guestWithEntry returns nil if there is no such entry.
func (s *Server) guestWithEntry(sid string) *Guest {
	_, id, _ := strings.Cut(sid, ":")
	if g := s.guests[number(id)]; g != nil && g.HA && g.sid() == sid {
		return g
	}
	return nil
}

// entryInPath fails with missing, in which SID stands for the entry's ID.
func (s *Server) entryInPath(c *call, missing string) (*Guest, error) {
	sid, err := s.fullSID(c.vars["sid"])
	if err != nil {
		return nil, err
	}
	if g := s.guestWithEntry(sid); g != nil {
		return g, nil
	}
	return nil, errors.New(strings.ReplaceAll(missing, "SID", sid))
}

func (s *Server) listHA(c *call) (any, error) {
	rows, digest := []object{}, s.haDigest()
	for _, g := range s.sortedGuests() {
		if !g.HA || !strings.HasPrefix(g.sid(), c.Params["type"]) {
			continue
		}
		row := g.haRow(digest)
		if group := g.HASettings["group"]; group != "" && s.haGroups[group] == nil {
			row["errors"] = object{"group": fmt.Sprintf("group '%s' does not exist", group)}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (s *Server) readHA(c *call) (any, error) {
	g, err := s.entryInPath(c, "no such resource 'SID'")
	if err != nil {
		return nil, err
	}
	return g.haRow(s.haDigest()), nil
}

// checkHARelease refuses what an entry can only have in the other release.
func (s *Server) checkHARelease(c *call) error {
	if _, sent := c.Params["failback"]; sent && s.options.Major == 8 {
		return badParam("failback", notInSchema)
	}
	if c.Params["group"] != "" && s.options.Major > 8 {
		return errGroupsMigrated
	}
	return nil
}

// addHA, unlike an update, takes a group that does not exist.
func (s *Server) addHA(c *call) (any, error) {
	sid, err := s.fullSID(c.Params["sid"])
	if err := firstError(err, s.checkHARelease(c)); err != nil {
		return nil, err
	}
	kind, id, _ := strings.Cut(sid, ":")
	g := s.guests[number(id)]
	switch {
	case cmp.Or(c.Params["type"], kind) != kind:
		return nil, errors.New("types does not match")
	case kind != "vm" && kind != "ct":
		return nil, fmt.Errorf("unknown section type '%s'", kind)
	case number(id) < 10:
		return nil, errors.New("invalid VMID")
	case g == nil:
		return nil, fmt.Errorf("resource '%s' does not exist in cluster", sid)
	case g.sid() != sid:
		noun := map[string]string{"vm": "VM", "ct": "container"}[kind]
		return nil, fmt.Errorf("resource '%s' - guest with ID %s is not a %s", sid, id, noun)
	case g.HA:
		return nil, fmt.Errorf("create resource failed: resource ID '%s' already defined", sid)
	}
	return nil, s.saveHA(c, g, nil)
}

func (s *Server) updateHA(c *call) (any, error) {
	if err := s.checkHARelease(c); err != nil {
		return nil, err
	}
	if group := c.Params["group"]; group != "" && s.haGroups[group] == nil {
		return nil, fmt.Errorf("HA group '%s' does not exist", group)
	}
	g, err := s.entryInPath(c, "no such resource 'SID'")
	err = firstError(c.checkDigest(s.haDigest()), err)
	if err == nil {
		if refused := g.checkHAState(c.Params["state"]); refused != nil {
			return nil, refused
		}
		err = s.saveHA(c, g, g.haSettings())
	}
	return nil, failedTo("update resources config", err)
}

// saveHA writes an entry. The manager then brings the guest into the state that it names.
func (s *Server) saveHA(c *call, g *Guest, before Settings) error {
	entry, err := c.edited(before, haEntry)
	if err != nil {
		return err
	}
	g.HA, g.HASettings = true, entry
	if g.awaitsManager() || g.HAError {
		s.later(g, haDelay, func() error { return s.followEntry(g) })
	}
	return nil
}

func (g *Guest) awaitsManager() bool {
	state := g.haSettings()["state"]
	wantsRunning := state != "stopped" && state != "disabled"
	return g.isManaged() && g.Running != wantsRunning
}

func (s *Server) followEntry(g *Guest) error {
	g.HAError = g.HAError && g.haSettings()["state"] != "disabled"
	switch {
	case s.guests[g.VMID] != g || !g.awaitsManager() || g.HAError:
	case g.Running:
		how := shutdown{action: "shutdown", timeout: "60", force: true}
		s.newTask(g.Node, "root@pam", job{kind: g.taskKind("shutdown"), guest: g}).end(s.askToStop(&call{}, g, how))
	default:
		s.startByHA(g)
	}
	return nil
}

func (s *Server) removeHA(c *call) (any, error) {
	g, err := s.entryInPath(c, "cannot delete service 'SID', not HA managed!")
	if err != nil {
		return nil, err
	}
	g.HA, g.HASettings, g.HAError = false, nil, false
	if c.Params["purge"] != "0" {
		s.purgeFromHARules(g.sid())
	}
	return nil, nil
}

func (s *Server) migrateHA(c *call) (any, error) {
	g, err := s.entryInPath(c, "resource 'SID' is not HA managed")
	if err != nil {
		return nil, err
	}
	if !g.isManaged() {
		return nil, fmt.Errorf("resource '%s' is not HA managed", g.sid())
	}
	target := c.Params["node"]
	if err := s.checkTarget(target); err != nil {
		return nil, err
	}
	s.later(g, haDelay, func() error { return s.migrateTo(g, target) })
	return object{"sid": g.sid(), "requested-node": target}, nil
}
