package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"time"
)

var (
	startParams = takes(each("skiplock with-conntrack-state debug", boolean),
		each("stateuri migration_network force-cpu targetstorage nets-host-mtu", nil), rules{
			"timeout": wholeNumber, "migratedfrom": nodeName, "migration_type": oneOf("secure insecure"),
			"machine": machineSchema.check,
		})
	stopParams = takes(each("skiplock keepActive overrule-shutdown", boolean),
		rules{"timeout": wholeNumber, "migratedfrom": nodeName})
	shutdownParams = takes(each("skiplock keepActive forceStop", boolean), rules{"timeout": wholeNumber})
)

// boot starts a guest's process, with what was pending and a fresh cloud-init drive.
func (s *Server) boot(g *Guest) {
	s.applyPending(g)
	g.buildCloudInit()
	g.booted = maps.Clone(g.seed)
	g.Boots++
	s.startProcess(g)
}

func (s *Server) startProcess(g *Guest) {
	g.Running = true
	g.PID = 1000 + s.next()
	g.Started = time.Now()
}

func (g *Guest) endProcess() {
	g.Running, g.Paused = false, false
	g.PID = 0
	g.Started, g.upSince, g.haltsAt = time.Time{}, time.Time{}, time.Time{}
	g.CardFaults, g.Unplugged = nil, nil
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

// powerOn is a start by the node itself, which no lock lets past.
func (s *Server) powerOn(g *Guest) error { return s.startGuest(&call{}, g) }

// startGuest brings in what is pending before it finds out whether the guest can run with it.
func (s *Server) startGuest(c *call, g *Guest) error {
	lock := g.Config["lock"]
	switch {
	case g.isTemplate():
		return errors.New("you can't start a vm if it's a template")
	case lock == "backup" && g.Running:
		g.Paused = false
		return nil
	case lock == "suspended" && g.Config["vmstate"] != "":
		return s.wake(g)
	case !g.BackingUp && c.checkLock(g) != nil:
		return g.checkLock()
	case g.Running:
		return fmt.Errorf("%s %d already running", g.noun(), g.VMID)
	}
	s.applyPending(g)
	g.buildCloudInit()
	if err := firstError(s.checkSnippets(g), s.prepareDrives(g), s.checkHardware(g, g.Node)); err != nil {
		return err
	}
	s.boot(g)
	s.announce(g, "start")
	return g.startWarnings()
}

// powerOff is a stop by the node itself.
func (s *Server) powerOff(g *Guest, action string) error { return s.stopGuest(&call{}, g, action) }

// stopGuest does nothing to a guest that is off already, even a locked one.
func (s *Server) stopGuest(c *call, g *Guest, action string) error {
	if !g.hasProcess() {
		return nil
	}
	if err := c.checkLock(g); err != nil {
		return err
	}
	s.halt(g)
	s.announce(g, action)
	return nil
}

// powerTask runs act in a task. For an HA guest the task only files a request, and ends before anything happened.
func (s *Server) powerTask(c *call, g *Guest, verb string, act func() error) (any, error) {
	if !g.isManaged() {
		return s.spawn(c, job{kind: g.taskKind(verb), guest: g, guestless: true, do: act})
	}
	kind, state := "hastop", "stopped"
	if verb == "start" {
		kind, state = "hastart", "started"
		act = func() error {
			s.startByHA(g)
			return nil
		}
	}
	return s.spawn(c, job{kind: kind, guest: g, do: func() error {
		if err := g.checkHAState(state); err != nil {
			return err
		}
		g.requestState(state)
		s.later(g, haDelay, act)
		return nil
	}})
}

func (s *Server) start(c *call, g *Guest) (any, error) {
	err := c.checkRootParams("stateuri", "skiplock", "migratedfrom", "migration_type", "migration_network",
		"targetstorage", "force-cpu", "with-conntrack-state", "nets-host-mtu")
	if err != nil {
		return nil, err
	}
	return s.powerTask(c, g, "start", func() error {
		if err := s.checkPresent(g); err != nil {
			return err
		}
		return s.startGuest(c, g)
	})
}

func (s *Server) stop(c *call, g *Guest) (any, error) {
	if err := c.checkRootParams("skiplock", "keepActive", "migratedfrom"); err != nil {
		return nil, err
	}
	if g.isManaged() && isTrue(c.Params["overrule-shutdown"]) {
		return nil, badParam("overrule-shutdown", "Not applicable for HA resources.")
	}
	return s.powerTask(c, g, "stop", func() error {
		if err := s.checkFindable(g); err != nil {
			return err
		}
		return s.stopGuest(c, g, "stop")
	})
}

var errPaused = errors.New("VM is paused - cannot shutdown")

func (s *Server) shutdown(c *call, g *Guest) (any, error) {
	if err := c.checkRootParams("skiplock", "keepActive"); err != nil {
		return nil, err
	}
	how := shutdown{action: "shutdown", timeout: c.Params["timeout"], force: isTrue(c.Params["forceStop"])}
	if g.isFrozen() && !how.force {
		return nil, errPaused
	}
	if g.isManaged() { // the HA manager never leaves a guest running
		how.timeout, how.force = cmp.Or(how.timeout, "60"), true
	}
	return s.powerTask(c, g, "shutdown", func() error {
		if err := s.checkFindable(g); err != nil {
			return err
		}
		if g.isFrozen() {
			return s.stopGuest(c, g, "stop")
		}
		return s.askToStop(c, g, how)
	})
}

// checkRunning comes before the task of each route that needs the guest's process.
func (s *Server) checkRunning(g *Guest) error {
	if !g.hasProcess() {
		return firstError(s.checkFindable(g), fmt.Errorf("%s %d not running", g.noun(), g.VMID))
	}
	return nil
}

// reboot's task is only the shutdown. The node itself then starts the guest, so
// no client is needed for that, and the task can end well while the guest stays down.
func (s *Server) reboot(c *call, g *Guest) (any, error) {
	if g.isFrozen() {
		return nil, errPaused
	}
	if err := s.checkRunning(g); err != nil {
		return nil, err
	}
	return s.spawn(c, job{kind: g.taskKind("reboot"), guest: g, do: func() error {
		if !g.Running {
			return nil
		}
		if err := s.askToStop(c, g, shutdown{action: "reboot", timeout: c.Params["timeout"]}); err != nil {
			return err
		}
		if g.Type == Container {
			return s.powerOn(g)
		}
		s.followUp(g, "qmstart", func() error { return s.powerOn(g) })
		return nil
	}})
}

// reset keeps the process, so nothing pending comes in. The guest boots from the cloud-init drive as it is.
func (s *Server) reset(c *call, g *Guest) (any, error) {
	if err := firstError(c.checkRootParams("skiplock"), s.checkRunning(g)); err != nil {
		return nil, err
	}
	return s.spawn(c, job{kind: "qmreset", guest: g, do: func() error {
		if err := c.checkLock(g); err != nil {
			return err
		}
		g.booted = maps.Clone(g.seed)
		g.Boots++
		s.announce(g, "reset")
		return nil
	}})
}
