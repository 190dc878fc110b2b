package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"
)

// boot starts a guest's process, with what was pending and a fresh cloud-init drive.
func (s *Server) boot(g *Guest) {
	s.applyPending(g)
	g.seed = g.cloudInitValues()
	g.booted = maps.Clone(g.seed)
	g.Running = true
	g.PID = 1000 + s.next()
	g.Started = time.Now()
	g.Boots++
}

func (g *Guest) endProcess() {
	g.Running = false
	g.PID = 0
	g.Started, g.haltsAt = time.Time{}, time.Time{}
	g.CardFaults = nil
}

func (s *Server) halt(g *Guest) {
	g.endProcess()
	s.applyPending(g)
}

func (s *Server) announce(g *Guest, action string) {
	event := *s.log(Event{Kind: Power, Action: action}, g)
	if hook := s.hooks.Power; hook != nil {
		s.unlocked(func() { hook(event) })
	}
}

func (s *Server) powerOn(g *Guest) error {
	if err := g.checkLock(); err != nil {
		return err
	}
	if g.Running {
		return fmt.Errorf("%s %d already running", g.noun(), g.VMID)
	}
	if g.isTemplate() {
		return errors.New("you can't start a vm if it's a template")
	}
	s.applyPending(g)
	if err := firstError(s.prepareDrives(g), s.checkHardware(g, g.Node)); err != nil {
		return err
	}
	s.boot(g)
	s.announce(g, "start")
	return nil
}

// checkHardware is a node's verdict on running the guest, at a start or at the end of a live migration.
func (s *Server) checkHardware(g *Guest, name string) error {
	n := s.nodes[name]
	if g.Type == VM && g.maxCPUs() > n.cpus() {
		return fmt.Errorf("MAX %d vcpus allowed per VM on this node", n.cpus())
	}
	if strings.Contains(g.Config["hotplug"], "memory") && !isTrue(g.Config["numa"]) {
		return errors.New("NUMA needs to be enabled for memory hotplug")
	}
	exits := g.Type == VM && memoryOf(g.Config) > n.memoryMB()
	for _, key := range g.cards() {
		card := parseCard(g.Config[key])
		if err := s.checkMTU(n, key, card); err != nil {
			return err
		}
		exits = exits || n.checkPlug(card) != nil
	}
	switch {
	case !exits:
		return nil
	case g.Type == Container:
		return fmt.Errorf("startup for container '%d' failed", g.VMID)
	}
	return errQEMUExited
}

func (g *Guest) maxCPUs() int {
	return cmp.Or(number(g.Config["cores"]), 1) * cmp.Or(number(g.Config["sockets"]), 1)
}

// powerOff does nothing to a guest that is off already.
func (s *Server) powerOff(g *Guest, action string) error {
	if err := g.checkLock(); err != nil || !g.Running {
		return err
	}
	s.halt(g)
	s.announce(g, action)
	return nil
}

// powerTask runs act in a task. For an HA guest the task only files a request, and ends before anything happened.
func (s *Server) powerTask(c *call, g *Guest, verb string, act func() error) (any, error) {
	if g.HA {
		return s.spawn(c, job{kind: "ha" + verb, guest: g, do: func() error {
			s.later(g, haDelay, act)
			return nil
		}})
	}
	return s.spawn(c, job{kind: g.taskKind(verb), guest: g, do: act})
}

func (s *Server) start(c *call, g *Guest) (any, error) {
	return s.powerTask(c, g, "start", func() error { return s.powerOn(g) })
}

func (s *Server) shutdown(c *call, g *Guest) (any, error) {
	return s.powerTask(c, g, "shutdown", func() error { return s.askToStop(g, "shutdown", c.Params) })
}

func (s *Server) stop(c *call, g *Guest) (any, error) {
	return s.powerTask(c, g, "stop", func() error { return s.powerOff(g, "stop") })
}

// reboot's task is only the shutdown. The node itself then starts the guest, so
// no client is needed for that, and the task can end while the guest is down.
func (s *Server) reboot(c *call, g *Guest) (any, error) {
	if !g.Running {
		return nil, fmt.Errorf("%s %d not running", g.noun(), g.VMID)
	}
	return s.spawn(c, job{kind: g.taskKind("reboot"), guest: g, do: func() error {
		if err := s.askToStop(g, "reboot", c.Params); err != nil {
			return err
		}
		if g.Type == Container {
			return s.powerOn(g)
		}
		s.followUp(g, "qmstart", func() error { return s.powerOn(g) })
		return nil
	}})
}
