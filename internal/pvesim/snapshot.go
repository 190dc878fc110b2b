package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// GuestSnapshot is a snapshot of one guest.
type GuestSnapshot struct {
	Name string `json:"name"`
	// Config holds the options that were in force, and the snapshot's own:
	// snaptime, and perhaps parent, description and vmstate, the volume with the memory.
	Config map[string]string `json:"config"`
	Sizes  map[string]int64  `json:"sizes,omitempty"` // of the volumes, by drive
}

// TakeSnapshot is `qm snapshot`, without the memory. Like Proxmox, it refuses a raw disk on a file store.
func (s *Server) TakeSnapshot(vmid int, name string) {
	s.behindTheBack(vmid, func(g *Guest) {
		must(firstError(shortName("name", name), checkNotReserved(name)))
		must(s.saveSnapshot(nil, g, name, "", false))
	})
}

// DeleteSnapshot is `qm delsnapshot`.
func (s *Server) DeleteSnapshot(vmid int, name string) {
	s.behindTheBack(vmid, func(g *Guest) { must(s.dropSnapshot(g, name)) })
}

func cloneSnapshots(snapshots []GuestSnapshot) []GuestSnapshot {
	copies := slices.Clone(snapshots)
	for i, snapshot := range copies {
		copies[i].Config, copies[i].Sizes = maps.Clone(snapshot.Config), maps.Clone(snapshot.Sizes)
	}
	return copies
}

// findSnapshot returns a snapshot's place among the guest's, which are in the order of their taking.
func (g *Guest) findSnapshot(name string) (int, error) {
	at := slices.IndexFunc(g.Snapshots, func(snapshot GuestSnapshot) bool { return snapshot.Name == name })
	if at < 0 {
		return at, fmt.Errorf("snapshot '%s' does not exist", name)
	}
	return at, nil
}

// optionsAt returns the options of a snapshot or, with no name, those in force.
func (g *Guest) optionsAt(name string) (map[string]string, error) {
	if name == "" {
		return g.Config, nil
	}
	at, err := g.findSnapshot(name)
	if err != nil {
		return nil, err
	}
	return g.Snapshots[at].Config, nil
}

// travelling returns the options that go into a snapshot, and come back out of it.
func travelling(options map[string]string) map[string]string {
	kept := without(options, "lock", "description", "snaptime", "vmstate", "runningcpu", "runningmachine")
	maps.DeleteFunc(kept, func(key, _ string) bool { return isUnused(key) })
	return kept
}

func checkNotReserved(name string) error {
	if name == "current" || strings.EqualFold(name, "pending") {
		return fmt.Errorf("unable to use snapshot name '%s' (reserved name)", strings.ToLower(name))
	}
	return nil
}

func (s *Server) createSnapshot(c *call, g *Guest) (any, error) {
	name, withMemory := c.Params["snapname"], isTrue(c.Params["vmstate"])
	if err := firstError(checkNotReserved(name), s.checkPresent(g)); err != nil {
		return nil, err
	}
	if blockers := g.memoryBlockers(); withMemory && len(blockers) > 0 {
		//nolint:staticcheck // Proxmox's words
		return nil, fmt.Errorf("Cannot live-migrate, snapshot (with RAM), or hibernate a VM with: %s",
			strings.Join(blockers, ", "))
	}
	return s.spawn(c, job{kind: g.taskKind("snapshot"), guest: g, do: func() error {
		return s.saveSnapshot(c, g, name, c.Params["description"], withMemory && g.Running && g.Type == VM)
	}})
}

// memoryBlockers names what keeps QEMU from saving the guest's memory.
func (g *Guest) memoryBlockers() (blockers []string) {
	for _, key := range sortedKeys(g.Config) {
		if slices.Contains([]string{"amd-sev", "intel-tdx", "virtiofs"}, family(key)) {
			blockers = append(blockers, family(key))
		}
	}
	return slices.Compact(blockers)
}

func (s *Server) checkSnapshot(g *Guest, name string) error {
	switch _, absent := g.findSnapshot(name); {
	case g.isTemplate():
		return errors.New("you can't take a snapshot if it's a template")
	case g.checkLock() != nil:
		return g.checkLock()
	case absent == nil:
		return fmt.Errorf("snapshot name '%s' already used", name)
	case !s.allCan(canSnapshot, g.Config, ""):
		return errors.New("snapshot feature is not available")
	}
	return nil
}

func (s *Server) saveSnapshot(c *call, g *Guest, name, description string, withMemory bool) error {
	if err := s.checkSnapshot(g, name); err != nil {
		return err
	}
	snapshot := GuestSnapshot{Name: name, Config: travelling(g.Config), Sizes: map[string]int64{}}
	snapshot.Config["snaptime"] = fmt.Sprint(time.Now().Unix())
	snapshot.describe(description)
	for _, key := range driveKeys(g.Config) {
		if d := parseDrive(g.Config[key]); !d.isCD() {
			v, err := s.activate(g.Node, d.file)
			if err != nil {
				return err
			}
			snapshot.Sizes[key] = v.Size
		}
	}
	if withMemory {
		size := int64(2*memoryOf(g.Config)+500) << 20
		v, err := s.allocate(c, g, allocation{store: s.memoryStore(g), format: "raw", purpose: "state-" + name, size: size})
		if err != nil {
			return err
		}
		maps.Copy(snapshot.Config,
			map[string]string{"vmstate": v.ID, "runningcpu": "kvm64", "runningmachine": "pc-i440fx-" + qemuVersion})
	}
	g.Snapshots = append(g.Snapshots, snapshot)
	g.Config["parent"] = name
	s.effect(g, "snapshot", name)
	return nil
}

func (snapshot GuestSnapshot) describe(text string) {
	delete(snapshot.Config, "description")
	if text = strings.TrimRight(text, " \t\n"); text != "" {
		snapshot.Config["description"] = text
	}
}

// memoryStore picks among the stores of the guest's disks: a shared one first, and then one of files.
func (s *Server) memoryStore(g *Guest) string {
	disks := disksOf(g.Config)
	slices.Sort(disks)
	byShared := map[bool]string{}
	for _, id := range disks {
		store := s.stores[drive{file: id}.store()]
		if store != nil && (byShared[store.Shared] == "" || store.holdsFiles()) {
			byShared[store.Shared] = store.Name
		}
	}
	return cmp.Or(g.Config["vmstatestorage"], byShared[true], byShared[false], "local")
}

func (s *Server) deleteSnapshot(c *call, g *Guest) (any, error) {
	return s.spawn(c, job{kind: g.taskKind("delsnapshot"), guest: g, do: func() error {
		return s.dropSnapshot(g, c.vars["snapname"])
	}})
}

// dropSnapshot gives the snapshot's children to its parent. Its disks that are attached no more become unused.
func (s *Server) dropSnapshot(g *Guest, name string) error {
	at, err := g.findSnapshot(name)
	if err := firstError(err, g.checkLock()); err != nil {
		return err
	}
	gone := g.Snapshots[at].Config
	if memory := gone["vmstate"]; memory != "" {
		if err := s.erase(g, memory); err != nil {
			return err
		}
	}
	g.Snapshots = slices.Delete(g.Snapshots, at, at+1)
	adopt := func(child map[string]string) {
		if child["parent"] != name {
			return
		}
		delete(child, "parent")
		if gone["parent"] != "" {
			child["parent"] = gone["parent"]
		}
	}
	adopt(g.Config)
	for _, other := range g.Snapshots {
		adopt(other.Config)
	}
	for _, id := range disksOf(gone) {
		g.keepUnused(id)
	}
	g.claimAttached()
	s.effect(g, "delsnapshot", name)
	return nil
}

func (s *Server) describeSnapshot(c *call, g *Guest) (any, error) {
	text, sent := c.Params["description"]
	if !sent {
		return nil, nil
	}
	return nil, s.withGuestLock(g, func() error {
		at, err := g.findSnapshot(c.vars["snapname"])
		if err := firstError(g.checkLock(), err); err != nil {
			return err
		}
		g.Snapshots[at].describe(text)
		return nil
	})
}
