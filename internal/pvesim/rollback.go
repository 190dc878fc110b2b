package pvesim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"
)

// rollback stops the guest, unasked. It runs again if the snapshot has its memory, or with start=1.
func (s *Server) rollback(c *call, g *Guest) (any, error) {
	name := c.vars["snapname"]
	return s.spawn(c, job{kind: g.taskKind("rollback"), guest: g, do: func() error {
		at, err := s.checkRollback(g, name)
		if err != nil {
			return err
		}
		// What is pending is lost, and a disk that was only pending is left with nothing that names it.
		clear(g.Pending)
		clear(g.Deleting)
		if err := s.powerOff(g, "stop"); err != nil {
			return err
		}
		snapshot := g.Snapshots[at]
		s.revertTo(g, snapshot)
		s.effect(g, "rollback", name)
		if snapshot.Config["vmstate"] != "" {
			return s.powerOn(g)
		}
		if isTrue(c.Params["start"]) {
			s.followUp(g, g.taskKind("start"), func() error { return s.powerOn(g) })
		}
		return nil
	}})
}

func (s *Server) checkRollback(g *Guest, name string) (int, error) {
	if g.isTemplate() {
		return 0, errors.New("you can't rollback if vm is a template")
	}
	at, err := g.findSnapshot(name)
	if err != nil {
		return 0, err
	}
	for _, id := range disksOf(g.Snapshots[at].Config) {
		v, err := s.activate(g.Node, id)
		if err != nil {
			return 0, err
		}
		hasDisk := func(newer GuestSnapshot) bool { return slices.Contains(disksOf(newer.Config), id) }
		if s.stores[v.Store].isZFS() && slices.ContainsFunc(g.Snapshots[at+1:], hasDisk) {
			return 0, fmt.Errorf("can't rollback, '%s' is not most recent snapshot on '%s'", name, id)
		}
	}
	return at, g.checkLock()
}

// revertTo keeps the description and the unused disks. A disk that is newer than the snapshot joins those.
func (s *Server) revertTo(g *Guest, snapshot GuestSnapshot) {
	var then []string
	for _, key := range driveKeys(snapshot.Config) {
		id := parseDrive(snapshot.Config[key]).file
		then = append(then, id)
		if v := s.volume(g.Node, id); v != nil && snapshot.Sizes[key] != 0 {
			v.Size = snapshot.Sizes[key]
		}
	}
	for _, key := range driveKeys(g.Config) {
		if d := parseDrive(g.Config[key]); !d.holdsMedium() && !slices.Contains(then, d.file) {
			s.detach(g, d.file)
		}
	}
	config := travelling(snapshot.Config)
	for key, value := range g.Config {
		if isUnused(key) || key == "description" {
			config[key] = value
		}
	}
	config["parent"] = snapshot.Name
	if id := config["vmgenid"]; id != "" && id != "0" {
		config["vmgenid"] = uuid.NewString()
	}
	g.Config = config
	g.claimAttached()
}
