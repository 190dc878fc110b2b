package pvesim

import (
	"errors"
	"time"
)

// How long Proxmox waits for a guest when the request names no timeout.
const (
	buttonTimeout = time.Minute      // after pressing its power button
	agentTimeout  = 10 * time.Minute // after asking its agent
)

// scaled turns a guest's time into the clock's.
func (s *Server) scaled(d time.Duration) time.Duration {
	return time.Duration(float64(d) * s.options.TimeScale)
}

// patience returns how long a shutdown waits, and how it then fails.
func (s *Server) patience(g *Guest, timeout string) (time.Duration, error) {
	wait, late := buttonTimeout, errors.New("VM quit/powerdown failed - got timeout")
	if g.Type == Container {
		late = errors.New("container did not stop")
	} else if s.agentAnswers(g) {
		wait, late = agentTimeout, errors.New("VM quit/powerdown failed")
	}
	if down := number(parseProperties(g.Config["startup"], "order")["down"]); down > 0 {
		wait = time.Duration(down) * time.Second
	}
	if timeout != "" {
		wait = time.Duration(min(number(timeout), 1<<31)) * time.Second
	}
	return wait, late
}

// shutdown is how a guest is asked to stop.
type shutdown struct {
	action  string // shutdown or reboot
	timeout string // in seconds, as it was sent
	force   bool   // a guest that is late is stopped
}

// askToStop is a stop that the guest takes part in.
func (s *Server) askToStop(c *call, g *Guest, how shutdown) error {
	if !g.Running {
		return nil
	}
	if err := c.checkLock(g); err != nil {
		return err
	}
	wait, late := s.patience(g, how.timeout)
	needs := g.ShutdownTime
	if !g.haltsAt.IsZero() {
		needs = time.Duration(float64(time.Until(g.haltsAt)) / s.options.TimeScale)
	}
	pid := g.PID
	s.pause(s.scaled(min(needs, wait)))
	switch {
	case g.PID != pid:
		return nil // it went down meanwhile
	case needs < wait:
		return s.stopGuest(c, g, how.action)
	case how.force:
		return s.stopGuest(c, g, "stop")
	}
	s.finishShutdown(g, s.scaled(needs-wait))
	return late
}

// finishShutdown lets a guest go down by itself after its task gave up. Nothing starts
// it again, and what is pending stays so.
func (s *Server) finishShutdown(g *Guest, left time.Duration) {
	g.haltsAt = time.Now().Add(left)
	pid := g.PID
	s.background(func() {
		if s.pause(left) && g.PID == pid && s.guests[g.VMID] == g {
			g.endProcess()
			s.announce(g, "shutdown")
		}
	})
}
