package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// migration is a request to move a guest to another node.
type migration struct {
	target         string
	stores         map[string]string // from a local store to one on the target; "" stands for every other
	withLocalDisks bool
	force          bool
}

func (m migration) storeFor(source *Store) string {
	if source.Shared {
		return source.Name
	}
	return cmp.Or(m.stores[source.Name], m.stores[""], source.Name)
}

func noSuchNode(name string) error { return fmt.Errorf("no such cluster node '%s'", name) }

func (s *Server) checkTarget(target string) error {
	switch n := s.nodes[target]; {
	case n == nil:
		return noSuchNode(target)
	case !n.up():
		return fmt.Errorf("target node '%s' is not online", target)
	}
	return nil
}

func (s *Server) migrate(c *call, g *Guest) (any, error) {
	m := migration{
		target: c.Params["target"], withLocalDisks: isTrue(c.Params["with-local-disks"]), force: isTrue(c.Params["force"]),
	}
	if m.target == g.Node {
		return nil, badParam("target", "target is local node.")
	}
	if s.nodes[m.target] == nil {
		return nil, noSuchNode(m.target)
	}
	rootOnly := c.checkRootParams("force", "migration_type", "migration_network")
	if err := firstError(rootOnly, s.checkPresent(g), g.checkLock()); err != nil {
		return nil, err
	}
	if g.Running && !isTrue(c.Params["online"]) {
		return nil, errors.New("can't migrate running VM without --online")
	}
	if g.Running && len(g.ReplicatedTo) > 0 && !slices.Contains(g.ReplicatedTo, m.target) && !m.force {
		//nolint:staticcheck // Proxmox's words
		return nil, fmt.Errorf("Cannot live-migrate replicated VM to node '%s' - not a replication target. "+
			"Use 'force' to override.", m.target)
	}
	var err error
	if m.stores, err = readStoreMap(c.Params["targetstorage"]); err != nil {
		return nil, badParam("targetstorage", "failed to parse storage map: %v\n", err)
	}
	if err := s.checkTargetStores(c, g, m); err != nil {
		return nil, err
	}
	if g.isManaged() {
		return s.spawn(c, job{kind: "hamigrate", guest: g, do: func() error {
			s.later(g, haDelay, func() error { return s.migrateTo(g, m.target) })
			return nil
		}})
	}
	return s.spawn(c, job{kind: "qmigrate", guest: g, do: func() error { return s.carry(g, m) }})
}

// readStoreMap reads a list of STORE and FROM:TO. It is empty for 1, which keeps each disk on its store.
func readStoreMap(text string) (map[string]string, error) {
	stores := map[string]string{}
	entries := splitList(text)
	for _, entry := range entries {
		from, to, paired := strings.Cut(entry, ":")
		if !paired {
			from, to = "", entry
		}
		switch {
		case entry == "1":
		case stores[from] == "":
			stores[from] = to
		case paired:
			return nil, fmt.Errorf("duplicate mapping for source '%s'", from)
		default:
			return nil, errors.New("default target ID can only be provided once")
		}
	}
	if slices.Contains(entries, "1") && len(stores) > 0 {
		return nil, errors.New("identity mapping cannot be combined with other mappings")
	}
	return stores, nil
}

func (s *Server) checkTargetStores(c *call, g *Guest, m migration) error {
	if len(m.stores) == 0 {
		for _, key := range driveKeys(g.Config) {
			if err := s.checkArrival(g, m, g.Volume(key)); err != nil {
				return err
			}
		}
		return nil
	}
	if err := s.need(c, guestPath(g.VMID), "VM.Config.Disk"); err != nil {
		return err
	}
	for _, from := range sortedKeys(m.stores) {
		store, err := s.enabledStore(m.stores[from], m.target)
		if err := firstError(err, s.needSpace(c, m.stores[from])); err != nil {
			return err
		}
		if !store.takes("images") {
			return fmt.Errorf("storage '%s' does not support vm images", store.Name)
		}
	}
	return nil
}

// checkArrival checks that the target node has a store for what a drive names.
func (s *Server) checkArrival(g *Guest, m migration, id string) error {
	if !isVolumeID(id) {
		return nil
	}
	name, err := s.parseVolume(id)
	if err != nil {
		return err
	}
	store, err := s.enabledStore(m.storeFor(name.store), m.target)
	content := name.content
	if content == "images" {
		content = g.diskContent()
	}
	if err == nil && !store.takes(content) {
		return fmt.Errorf("%s: content type '%s' is not available on storage '%s'", id, content, store.Name)
	}
	return err
}

// migrateTo is a migration that the HA manager starts.
func (s *Server) migrateTo(g *Guest, target string) error {
	source := g.Node
	err := s.carry(g, migration{target: target, withLocalDisks: true})
	s.noteTask(source, g, g.migrationTask(), err)
	return err
}

func (g *Guest) migrationTask() string {
	if g.Type == Container {
		return "vzmigrate"
	}
	return "qmigrate"
}

// carry keeps the guest running, and what is pending stays so. Only the task's log tells why it gave up.
func (s *Server) carry(g *Guest, m migration) error {
	cargo, err := s.scanVolumes(g, m)
	if err := firstError(g.checkLock(), g.checkDevices(m), s.checkTarget(m.target), err); err != nil {
		return &loggedError{exit: "migration aborted", cause: err}
	}
	if err := s.checkHardware(g, m.target); err != nil && g.Running {
		return &loggedError{exit: "migration problems", cause: err}
	}
	s.ship(g, m, cargo)
	s.arrive(g, m.target)
	s.effect(g, "migrate", m.target)
	return nil
}

// checkDevices refuses a guest that is tied to its node's hardware.
func (g *Guest) checkDevices(m migration) error {
	var local []string
	if g.Running {
		local = g.memoryBlockers()
	}
	for _, key := range sortedKeys(g.Config) {
		if g.isTiedBy(key) {
			local = append(local, key)
		}
	}
	if len(local) > 0 && (g.Running || !m.force) {
		return fmt.Errorf("can't migrate VM which uses local devices: %s", strings.Join(local, ", "))
	}
	return nil
}

// isTiedBy reports whether an option needs this node. A mapped device can be found on another, but not in use.
func (g *Guest) isTiedBy(key string) bool {
	value := g.Config[key]
	device := parseProperties(value, "host")
	switch family(key) {
	case "ivshmem", "parallel":
		return true
	case "serial":
		return value != "socket"
	case "usb", "hostpci":
		return !strings.EqualFold(device["host"], "spice") && (device["mapping"] == "" || g.Running)
	}
	return false
}

// relocate takes every local volume of the guest along, under its name, and checks nothing.
func (s *Server) relocate(g *Guest, target string) {
	if target == g.Node {
		return
	}
	s.noteTask(g.Node, g, g.migrationTask(), nil)
	for _, v := range s.volumes[g.VMID] {
		if v.Node == g.Node {
			v.Node = target
		}
	}
	s.arrive(g, target)
}

// arrive gives a running guest a new process. Proxmox's uptime is that of the process, so it begins anew.
func (s *Server) arrive(g *Guest, target string) {
	if at := slices.Index(g.ReplicatedTo, target); at >= 0 {
		g.ReplicatedTo[at] = g.Node
	}
	g.Node = target
	if g.Running {
		s.noteTask(target, g, g.taskKind("start"), nil) // listed like any other start
		g.upSince = cmp.Or(g.upSince, g.Started)
		g.CardFaults = nil // the target plugs each card as it is configured
		s.startProcess(g)
	}
}
