package pvesim

import (
	"errors"
	"fmt"
	"slices"
)

// SetReplication gives a guest one replication job for each of the nodes, in place of those that it had.
func (s *Server) SetReplication(vmid int, nodes ...string) {
	s.behindTheBack(vmid, func(g *Guest) { s.replicate(g, nodes) })
}

func (s *Server) replicate(g *Guest, nodes []string) {
	for _, name := range nodes {
		s.mustNode(name)
		if name == g.Node {
			panic(misuse(fmt.Sprintf("guest %d is on %s. Replicate it to another node", g.VMID, name)))
		}
	}
	g.ReplicatedTo = slices.Clone(nodes)
}

// listReplications silently leaves out the jobs of guests that the caller may not see.
func (s *Server) listReplications(c *call) (any, error) {
	rows := []object{}
	for _, g := range s.sortedGuests() {
		for i, target := range g.ReplicatedTo {
			if s.holds(c, guestPath(g.VMID), "VM.Audit") {
				rows = append(rows, object{
					"id": fmt.Sprint(g.VMID, "-", i), "guest": g.VMID, "jobnum": i,
					"type": "local", "source": g.Node, "target": target,
				})
			}
		}
	}
	return rows, nil
}

func (d drive) isReplicated() bool { return !d.isCD() && d.properties["replicate"] != "0" }

// checkReplicable refuses a replicated guest a disk that its jobs could not copy.
func (s *Server) checkReplicable(g *Guest, options map[string]string) error {
	for _, key := range driveKeys(options) {
		d := parseDrive(options[key])
		switch store := s.stores[d.store()]; {
		case len(g.ReplicatedTo) == 0 || !d.isReplicated() || d.file == "none" || d.file == "cdrom":
		case !isVolumeID(d.file):
			return errors.New("cannot add non-managed/pass-through volume to a replicated VM")
		case store != nil && !store.Shared && !store.isZFS():
			return errors.New("cannot add non-replicatable volume to a replicated VM")
		}
	}
	return nil
}
