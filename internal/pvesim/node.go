package pvesim

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// What a node with no limit says that it has: more than any guest can ask for.
const (
	unlimitedCPUs     = 1 << 30
	unlimitedMemoryMB = 1 << 32
	rootDiskSize      = 100 << 30
)

// localhost names the node that answers, which is the first.
const localhost = "localhost"

type node struct {
	downSince time.Time // zero while it is up
	apiDown   bool
	layout    *NodeLayout // nil refuses nothing
	made      Interfaces
}

func (n *node) up() bool { return n.downSince.IsZero() }

func (n *node) status() string {
	if n.up() {
		return "online"
	}
	return "offline"
}

func (n *node) cpus() int {
	if n.layout == nil {
		return unlimitedCPUs
	}
	return cmp.Or(n.layout.CPUs, unlimitedCPUs)
}

func (n *node) memoryMB() int {
	if n.layout == nil {
		return unlimitedMemoryMB
	}
	return cmp.Or(n.layout.MemoryMB, unlimitedMemoryMB)
}

// SetNode gives a node this hardware. Its guests go on running, but their cards fall off a bridge that is gone.
func (s *Server) SetNode(name string, layout NodeLayout) {
	defer s.edit()()
	n := s.mustNode(name)
	if err := layout.check(name); err != nil {
		panic(misuse(err.Error()))
	}
	layout.Bridges = slices.Clone(layout.Bridges)
	n.layout = &layout
	s.dropLostCards(name)
}

// dropLostCards cuts off the cards whose bridge a node no longer has.
func (s *Server) dropLostCards(name string) {
	n := s.nodes[name]
	for _, g := range s.guests {
		for _, key := range g.cards() {
			if bridge := g.Link(key); g.Node == name && bridge != "" && n.bridge(bridge) == nil {
				g.setCardFault(key, CardFault{NoBridge: true})
			}
		}
	}
}

// SetNodeDown takes a node out of the cluster or brings it back. Its guests stay in the cluster's list.
func (s *Server) SetNodeDown(name string, down bool) {
	defer s.edit()()
	n := s.mustNode(name)
	n.downSince = time.Time{}
	if down {
		n.downSince = time.Now()
	}
}

// SetNodeAPIDown stops a node's API alone, or starts it. The node stays online in the cluster's lists.
func (s *Server) SetNodeAPIDown(name string, down bool) {
	defer s.edit()()
	s.mustNode(name).apiDown = down
}

func (s *Server) mustNode(name string) *node {
	n := s.nodes[name]
	if n == nil {
		panic(misuse("no node " + name))
	}
	return n
}

// reach is the proxy's verdict on a request for a node.
func (s *Server) reach(name string) error {
	switch n := s.nodes[name]; {
	case name == "":
		return nil
	case n == nil:
		return fmt.Errorf("hostname lookup '%s' failed - failed to get address info for: %[1]s: "+
			"Name or service not known", name)
	case !n.up():
		return &refusal{status: statusNoConnection, reason: "No route to host"}
	case n.apiDown:
		return &refusal{status: statusNoConnection, reason: "Connection refused"}
	}
	return nil
}

// usedMemory counts each running guest in full, in bytes.
func (s *Server) usedMemory(name string) int {
	used := 0
	for _, g := range s.guests {
		if g.Node == name && g.Running {
			used += memoryOf(g.Config)
		}
	}
	return min(used, s.nodes[name].memoryMB()) << 20
}

func (s *Server) uptime() int { return 1 + int(time.Since(s.began).Seconds()) }

// nodeRow gives a node's numbers only to an auditor, and only while the node reports them.
func (s *Server) nodeRow(c *call, name string) object {
	n := s.nodes[name]
	row := object{"node": name, "id": "node/" + name, "type": "node", "status": n.status(), "level": ""}
	if n.up() && s.holds(c, "/nodes/"+name, "Sys.Audit") {
		row["maxcpu"], row["cpu"] = n.cpus(), 0
		row["maxmem"], row["mem"] = n.memoryMB()<<20, s.usedMemory(name)
		row["maxdisk"], row["disk"] = rootDiskSize, 0
		row["uptime"] = s.uptime()
	}
	return row
}

func (s *Server) listNodes(c *call) (any, error) {
	rows := []object{}
	for _, name := range s.options.Nodes {
		row := s.nodeRow(c, name)
		row["ssl_fingerprint"] = s.fingerprint()
		rows = append(rows, row)
	}
	return rows, nil
}

func (s *Server) nodeStatus(c *call) (any, error) {
	name := c.vars["node"]
	if err := s.need(c, "/nodes/"+name, "Sys.Audit"); err != nil {
		return nil, err
	}
	n := s.nodes[name]
	total, used := n.memoryMB()<<20, s.usedMemory(name)
	return object{
		"cpuinfo": object{"cpus": n.cpus(), "cores": n.cpus(), "sockets": 1, "model": "simulated"},
		"memory":  object{"total": total, "used": used, "free": total - used, "available": total - used},
		"rootfs":  object{"total": rootDiskSize, "used": 0, "free": rootDiskSize, "avail": rootDiskSize},
		"swap":    object{"total": 0, "used": 0, "free": 0},
		"cpu":     0, "uptime": s.uptime(), "loadavg": []string{"0.00", "0.00", "0.00"},
	}, nil
}
