package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// misuse is the panic of a method that was asked for the impossible.
type misuse string

func (m misuse) Error() string { return "pvesim: " + string(m) }

func must(err error) {
	if err != nil {
		panic(misuse(messageOf(err)))
	}
}

func (s *Server) mustGuest(vmid int) *Guest {
	g := s.guests[vmid]
	if g == nil {
		panic(misuse(fmt.Sprint("no guest ", vmid)))
	}
	return g
}

// behindTheBack runs f on a guest under the mutex, and leaves no event of it.
// Nothing that f calls may pause.
func (s *Server) behindTheBack(vmid int, f func(*Guest)) {
	defer s.edit()()
	s.quietly(s.mustGuest(vmid), f)
}

func (s *Server) quietly(g *Guest, f func(*Guest)) {
	logged := len(s.events)
	defer func() { s.events = s.events[:logged] }()
	f(g)
	g.takeSample()
}

// AddGuest makes a guest by hand and returns its VMID. Left out, VMID is the
// next free one, Type is VM and Node the first. Config is written as for
// `qm create`: a drive of local-zfs:20 gets a new volume, a card a MAC.
func (s *Server) AddGuest(spec Guest) int {
	defer s.edit()()
	g := &Guest{
		VMID: spec.VMID, Type: cmp.Or(spec.Type, VM), Node: cmp.Or(spec.Node, s.options.Nodes[0]),
		Pool: spec.Pool, HA: spec.HA || spec.HASettings != nil, HASettings: maps.Clone(spec.HASettings),
		KeepsDevices: spec.KeepsDevices, ShutdownTime: spec.ShutdownTime,
		Config: map[string]string{}, Pending: map[string]string{}, Deleting: map[string]bool{},
	}
	if g.VMID == 0 {
		g.VMID = s.freeID()
	}
	s.mustNode(g.Node)
	s.replicate(g, spec.ReplicatedTo)
	if g.Type != VM && g.Type != Container {
		panic(misuse(fmt.Sprintf("%q is no type of guest. Use %s or %s", g.Type, VM, Container)))
	}
	must(s.checkFree(g))
	s.quietly(g, func(g *Guest) {
		must(s.fill(nil, g, spec.Config))
		if spec.Running {
			s.boot(g)
			g.Paused = spec.Paused
		}
		g.setBackingUp(spec.BackingUp)
		maps.Copy(g.Pending, spec.Pending)
	})
	s.guests[g.VMID] = g
	s.keepPool(g.Pool)
	return g.VMID
}

// AddVM makes a running VM by hand, with two disks and a network card, and returns its VMID.
// A vmid of 0 takes the next free one.
func (s *Server) AddVM(vmid int, name string) int {
	return s.AddGuest(Guest{VMID: vmid, Running: true, Config: map[string]string{
		"name": name, "cores": "2", "memory": "2048", "agent": "1", "ostype": "l26", "scsihw": "virtio-scsi-single",
		"scsi0": "local-zfs:20", "scsi1": "local-zfs:40", "net0": "virtio,bridge=vmbr0",
	}})
}

// Guest returns a copy of the guest with this VMID.
func (s *Server) Guest(vmid int) (Guest, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.guests[vmid]; g != nil {
		return g.snapshot(), true
	}
	return Guest{}, false
}

// Guests returns copies of all guests, by VMID.
func (s *Server) Guests() []Guest {
	s.mu.Lock()
	defer s.mu.Unlock()
	guests := []Guest{}
	for _, g := range s.sortedGuests() {
		guests = append(guests, g.snapshot())
	}
	return guests
}

// Named returns copies of the guests with this name. More than one means twins.
func (s *Server) Named(name string) []Guest {
	return slices.DeleteFunc(s.Guests(), func(g Guest) bool { return g.Name() != name })
}

// Edit changes a guest's fields with no check at all. f must not call the Server.
func (s *Server) Edit(vmid int, f func(*Guest)) { s.behindTheBack(vmid, f) }

// Set is `qm set` by root, past any lock: on a running VM, what cannot be
// hot-plugged stays pending. An empty value deletes the option.
func (s *Server) Set(vmid int, options map[string]string) {
	s.behindTheBack(vmid, func(g *Guest) {
		change := update{values: map[string]string{}}
		for _, key := range sortedKeys(options) {
			if options[key] == "" {
				change.deletes = append(change.deletes, key)
			} else {
				change.values[key] = options[key]
			}
		}
		must(s.write(nil, g, change))
		if isTrue(options["template"]) {
			s.makeBases(g, "")
		}
	})
}

// Rename changes a guest's name.
func (s *Server) Rename(vmid int, name string) {
	s.Edit(vmid, func(g *Guest) {
		if g.Type == Container {
			g.Config["hostname"] = name
		} else {
			g.Config["name"] = name
		}
	})
}

// SetRunning starts or stops a guest, which brings in what is pending.
func (s *Server) SetRunning(vmid int, running bool) {
	s.behindTheBack(vmid, func(g *Guest) {
		if running && !g.Running {
			s.boot(g)
		} else if !running {
			s.halt(g)
		}
	})
}

// Move migrates a guest and its volumes to another node, as HA does. It leaves root's tasks, and resets the uptime.
func (s *Server) Move(vmid int, node string) {
	s.behindTheBack(vmid, func(g *Guest) {
		s.mustNode(node)
		s.relocate(g, node)
	})
}

// Remove destroys a guest and its volumes.
func (s *Server) Remove(vmid int) {
	s.behindTheBack(vmid, func(g *Guest) { s.remove(g, true) })
}
