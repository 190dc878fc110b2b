package pvesim

import (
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

func (s *Server) halt(g *Guest) {
	g.Running = false
	g.PID = 0
	g.Started = time.Time{}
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
	wanted := g.wanted()
	if strings.Contains(wanted["hotplug"], "memory") && !isTrue(wanted["numa"]) {
		return errors.New("NUMA needs to be enabled for memory hotplug")
	}
	for key, value := range wanted {
		if d := parseDrive(value); isDrive(key) && s.stores[d.store()] != nil && s.volume(g.Node, d.file) == nil {
			return fmt.Errorf("volume '%s' does not exist", d.file)
		}
	}
	s.boot(g)
	s.announce(g, "start")
	return nil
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
	return s.powerTask(c, g, "shutdown", func() error { return s.powerOff(g, "shutdown") })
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
		if err := s.powerOff(g, "reboot"); err != nil {
			return err
		}
		if s.options.TaskTime == 0 || g.Type == Container {
			return s.powerOn(g)
		}
		s.later(g, 0, func() error { return s.powerOn(g) })
		return nil
	}})
}
