package pvesim

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

var suspendParams = takes(each("skiplock todisk", boolean), rules{"statestorage": storeID}).
	onlyWith("statestorage", "todisk")

// hasProcess is also true of a stopped VM during its backup, for which Proxmox starts QEMU with the CPUs halted.
func (g *Guest) hasProcess() bool { return g.Running || g.BackingUp && g.Type == VM }

func (g *Guest) isFrozen() bool { return g.Paused || g.hasProcess() && !g.Running }

func (g *Guest) qemuStatus() string {
	switch {
	case g.Paused:
		return "paused"
	case g.isFrozen():
		return "prelaunch"
	}
	return g.status()
}

// SetBackingUp begins or ends a backup, which locks the guest. A stopped VM reads as running meanwhile.
func (s *Server) SetBackingUp(vmid int, backingUp bool) {
	s.behindTheBack(vmid, func(g *Guest) { g.setBackingUp(backingUp) })
}

func (g *Guest) setBackingUp(backingUp bool) {
	if backingUp {
		g.Config["lock"] = "backup"
	} else if g.BackingUp {
		delete(g.Config, "lock")
	}
	g.BackingUp = backingUp
}

// checkPausable lets a pause and a resume past the lock of a backup.
func (c *call) checkPausable(g *Guest) error {
	if g.Config["lock"] == "backup" {
		return nil
	}
	return c.checkLock(g)
}

func (s *Server) suspend(c *call, g *Guest) (any, error) {
	if err := firstError(c.checkRootParams("skiplock"), s.checkRunning(g)); err != nil {
		return nil, err
	}
	if isTrue(c.Params["todisk"]) {
		return s.hibernate(c, g)
	}
	return s.spawn(c, job{kind: "qmpause", guest: g, do: func() error {
		if err := c.checkPausable(g); err != nil {
			return err
		}
		g.Paused = g.Running
		s.announce(g, "pause")
		return nil
	}})
}

// hibernate saves the memory in a volume, and leaves the guest stopped and locked until its next start.
func (s *Server) hibernate(c *call, g *Guest) (any, error) {
	if g.isManaged() {
		return nil, errors.New("Cannot suspend HA managed VM to disk") //nolint:staticcheck // Proxmox's words
	}
	if slices.ContainsFunc(sortedKeys(g.Config), func(key string) bool { return family(key) == "hostpci" }) {
		return nil, errors.New("cannot suspend VM to disk due to passed-through PCI device(s), " +
			"which lack the possibility to save/restore their internal state")
	}
	store := cmp.Or(c.Params["statestorage"], s.memoryStore(g))
	if err := firstError(s.need(c, guestPath(g.VMID), "VM.Config.Disk"), s.needSpace(c, store)); err != nil {
		return nil, err
	}
	return s.spawn(c, job{kind: "qmsuspend", guest: g, do: func() error {
		if g.Config["lock"] == "backup" {
			return errors.New("cannot suspend to disk during backup")
		}
		if err := c.checkLock(g); err != nil {
			return err
		}
		v, err := s.allocate(c, g, allocation{
			store: store, format: "raw", purpose: "state-suspend-" + time.Now().Format(time.DateOnly),
			size: int64(2*memoryOf(g.Config)+500) << 20,
		})
		if err != nil {
			return err
		}
		g.Config["vmstate"], g.Config["lock"] = v.ID, "suspended"
		g.endProcess()
		s.announce(g, "pause")
		return nil
	}})
}

// wake starts a guest from its saved memory. It does not boot, so what is pending stays so.
func (s *Server) wake(g *Guest) error {
	if err := firstError(s.prepareDrives(g), s.checkHardware(g, g.Node)); err != nil {
		return err
	}
	s.eraseOrLeave(g, g.Config["vmstate"])
	g.Config = without(g.Config, "vmstate", "lock")
	s.startProcess(g)
	s.announce(g, "resume")
	return nil
}

func (s *Server) resume(c *call, g *Guest) (any, error) {
	if err := c.checkRootParams("skiplock", "nocheck"); err != nil {
		return nil, err
	}
	onDisk := g.Config["lock"] == "suspended"
	if err := s.checkRunning(g); err != nil && !onDisk {
		return nil, err
	}
	return s.spawn(c, job{kind: "qmresume", guest: g, do: func() error {
		switch {
		case !g.Running:
			return s.startGuest(c, g)
		case !g.Paused:
			return nil
		case c.checkPausable(g) != nil:
			return g.checkLock()
		}
		g.Paused = false
		s.announce(g, "resume")
		return nil
	}})
}
