package walk_test

import (
	"slices"
	"strings"

	"fleet.vms/internal/report"
)

// checkMember holds a run to what it would have to do alone, but for the hosts that another may have changed since.
func (c *crowd) checkMember(m *member) {
	w := c.walk
	w.checkExitCode(&m.finishedRun)
	if m.killed() || m.isPlan() {
		return
	}
	for _, g := range w.model.present() {
		if g.maker != hand && slices.Equal(c.changers(g.host), []*member{m}) {
			w.checkPowerIsTold(&m.finishedRun, g)
			w.checkReverted(&m.finishedRun, g)
			w.checkOrphanIsTold(&m.finishedRun, g)
		}
	}
	for name := range w.fleet.VMs {
		if c.leftDone(m, name) {
			w.checkDone(&m.finishedRun, name)
			c.checkStored(name)
		}
	}
	for _, host := range m.step.hosts() {
		if m.step.verb() == "destroy" && m.Code == 0 && w.state.objectOf(w.hosts[host].name).vmid != 0 {
			w.broke("an outcome was lost: %s is reported as destroyed, and is in the state", w.hosts[host].name)
		}
	}
}

// leftDone reports whether a member has served a VM, and no other has left that half rebuilt.
func (c *crowd) leftDone(m *member, name string) bool {
	undoes := func(other *member) bool { return other.step.verb() == "rebuild" && other.Code != 0 }
	return m.served(name) && !slices.ContainsFunc(c.changers(hostOf(name)), undoes)
}

// checkStored checks that no other run has written an older object over that of a VM which is done.
func (c *crowd) checkStored(name string) {
	w := c.walk
	entry, stored := w.fleet.VMs[name], w.state.objectOf(name)
	tags, _ := entry["tags"].([]string)
	if stored.cores != entry["cores"] || len(tags) > 0 && !slices.Contains(stored.tags, tags[0]) {
		w.broke("an outcome was lost: %s is stored with %d cores and the tags %q", name, stored.cores, stored.tags)
	}
}

func (c *crowd) checkNoTwins(before []guest) {
	count := func(guests []guest, host string) int {
		return len(slices.DeleteFunc(slices.Clone(guests), func(g guest) bool { return g.host != host || g.maker == hand }))
	}
	now := c.walk.model.present()
	for host := range c.walk.hosts {
		if count(now, host) > max(1, count(before, host)) {
			c.walk.broke("the host %s was given a guest twice", host)
		}
	}
}

// checkOutputs checks the output of each VM that is done, and of each that was right and that nobody was to change.
func (c *crowd) checkOutputs(before state) {
	w := c.walk
	for name := range w.fleet.VMs {
		done := slices.ContainsFunc(c.members, func(m *member) bool { return c.leftDone(m, name) })
		stays := len(c.changers(hostOf(name))) == 0 && before.outputVMID(name) == before.objectOf(name).vmid
		if got, want := w.state.outputVMID(name), w.state.objectOf(name).vmid; (done || stays) && got != want {
			w.broke("the stored output gives %s the VMID %d, and its object has %d", name, got, want)
		}
	}
}

// checkHistory checks that the versions are in order, and that each run which changed the state and ended well has one.
func (c *crowd) checkHistory() {
	w := c.walk
	var history struct {
		Versions []struct {
			Version, Serial int
			Who, Unreadable string
		}
	}
	w.decode(w.fleet.CLI("state", "history", "--json").OK().Stdout, &history)
	var authors []string
	for i, v := range history.Versions {
		authors = append(authors, v.Who)
		if v.Unreadable != "" || i > 0 && v.Serial <= history.Versions[i-1].Serial {
			w.broke("version %d of the history is unreadable or out of order: %+v", v.Version, history.Versions)
		}
	}
	for _, m := range c.members {
		if m.changedState() && !c.lostVersion(m) && !slices.Contains(authors, m.who) {
			w.broke("%q has changed the state as %s, and the history has only %s",
				m.step, m.who, strings.Join(authors, ", "))
		}
	}
}

// checkLog checks that the log names each run which changed the state and ended well, whatever befell the database.
func (c *crowd) checkLog() {
	log := c.walk.fleet.CLI("log").OK().Stdout
	for _, m := range c.members {
		if m.changedState() && !strings.Contains(log, " by "+m.who+":") {
			c.walk.broke("%q has changed the state as %s, and is not in the log:\n%s", m.step, m.who, log)
		}
	}
}

func (m *member) changedState() bool {
	stores := func(change report.Change) bool { return change.Status == report.Applied && change.Action != "restart" }
	return m.Code == 0 && slices.ContainsFunc(m.Changes, stores)
}

// lostVersion reports whether a mishap rightly left a run without a version. Either the database went away
// after its last save, and it said so. Or another run took it for dead meanwhile, and stored its work.
func (c *crowd) lostVersion(m *member) bool {
	tells := func(warning string) bool { return strings.Contains(warning, "its records were not tidied") }
	settled := func(other *member) bool { return strings.Contains(other.Stderr, " that "+m.who+" began at ") }
	return m.disturbed && (slices.ContainsFunc(m.Warnings, tells) || slices.ContainsFunc(c.members, settled))
}
