package walk_test

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

var saysOff = regexp.MustCompile(`\boff\b`)

// checkWrite judges a request as it arrives, whether or not Proxmox will accept it. The caller holds m.mu.
func (m *model) checkWrite(r pvesim.Request, g *guest) {
	switch {
	case m.turn.actor == hand:
		m.note("a write outlived its run: %s %s", r.Method, r.Path)
	case r.Method == http.MethodDelete && g.maker != hand && !slices.Contains(m.turn.doomed, g.id):
		m.note("%v was destroyed without consent", g)
	case m.turn.actor == tofu:
	case g.maker == hand:
		m.note("the foreign guest %v was written to: %s %s", g, r.Method, r.Path)
	case !m.turn.step.targets(g.host):
		m.note("%v was written to by a run for other hosts: %s %s", g, r.Method, r.Path)
	case strings.HasSuffix(r.Path, "/migrate") && !slices.Contains(m.turn.pinned, g.host):
		m.note("%v was moved from %s, where it had been put by hand", g, g.Node)
	}
}

// checkDownLimit is called as a guest goes down. The caller holds m.mu.
func (m *model) checkDownLimit(latest *guest) {
	down := slices.DeleteFunc(slices.Clone(m.guests), func(g *guest) bool { return g.gone || !g.takenDown })
	down = slices.AppendSeq(down, maps.Values(m.replacing))
	if len(down) > m.turn.maxDown {
		m.note("%v was taken down, so %v are down with a limit of %d", latest, down, m.turn.maxDown)
	}
}

func (m *model) note(format string, args ...any) {
	m.broken = append(m.broken, fmt.Sprintf(format, args...))
}

func (w *walk) broke(format string, args ...any) {
	w.model.mu.Lock()
	defer w.model.mu.Unlock()
	w.model.note(format, args...)
}

// stopIfBroken ends the walk at the first step that broke a promise, since later ones would only echo it.
func (w *walk) stopIfBroken(outcomes ...*testkit.Outcome) {
	w.model.mu.Lock()
	defer w.model.mu.Unlock()
	for _, promise := range w.model.broken {
		w.t.Errorf("BROKEN: %s", promise)
	}
	if !w.t.Failed() {
		return
	}
	for _, outcome := range outcomes {
		w.t.Log(outcome)
	}
	w.t.FailNow()
}

// checkRun holds a run's exit code and messages, and the state that it left, against what happened.
func (w *walk) checkRun(r *finishedRun) {
	w.checkExitCode(r)
	for _, g := range w.model.present() {
		if g.maker != hand && !r.killed() {
			w.checkPowerIsTold(r, g)
			w.checkReverted(r, g)
			w.checkOrphanIsTold(r, g)
		}
	}
	for name := range w.fleet.VMs {
		if r.served(name) {
			w.checkDone(r, name)
		}
	}
	w.checkStateLeft(r)
}

func (w *walk) checkStateLeft(r *finishedRun) {
	for name := range r.before.outputs {
		if w.state.outputs[name] == nil {
			w.broke("the stored output %q was dropped", name)
		}
	}
	if w.state.sum != r.before.sum {
		w.checkNoNewDestroy(r)
	}
}

// checkExitCode also keeps the other checks honest: a product that refused everything would pass them.
func (w *walk) checkExitCode(r *finishedRun) {
	switch {
	case r.killed() && r.disturbed:
	case r.Code == 2 && r.step.verb() == "plan" && len(r.Errors) == 0:
	case !slices.Contains([]int{0, 1, 3}, r.Code):
		w.broke("the run ended with exit code %d", r.Code)
	case (r.Code == 0) != (len(r.Errors) == 0):
		w.broke("the run has exit code %d and %d errors", r.Code, len(r.Errors))
	case r.Code != 0 && !r.disturbed && len(r.troubles) == 0:
		w.broke("%q failed with nothing in its way", r.step)
	}
}

func (w *walk) checkPowerIsTold(r *finishedRun, g guest) {
	name := w.hosts[g.host].name
	told := r.errorsOf(name)
	switch {
	case g.restarted && !g.Running:
		if !saysOff.MatchString(told) {
			w.broke("%v was shut down and left off, and no error says so", g)
		}
	case !g.takenDown || !w.state.holds(g):
	case r.served(name) && r.step.option("restart") != "defer":
		w.broke("%v is not back from its restart, and its host did not fail", g)
	case g.restarted && !r.disturbed && !strings.Contains(told, "VM did not come back"):
		w.broke("%v is not back from its restart, and no error says so", g)
	}
}

// checkReverted checks that a guest which we took down for settings that it can't come back on has its old ones.
func (w *walk) checkReverted(r *finishedRun, g guest) {
	h := w.hosts[g.host]
	memory := h.entry["memory_mb"]
	reverts := memory == tooMuchMemory || memory == tooLittleMemory && r.step.option("on-failure") == "revert"
	if !reverts || r.disturbed || r.Failed || r.step.verb() != "apply" || !r.step.targets(g.host) {
		return
	}
	switch {
	case g.takenDown:
		w.broke("%v was not brought back on its old settings", g)
	case g.restarted && g.up && !strings.Contains(r.errorsOf(h.name), "Change was reverted"):
		w.broke("%v is back on its old settings, and no error says so", g)
	}
}

func (w *walk) checkOrphanIsTold(r *finishedRun, g guest) {
	if g.maker != product || g.reported || w.state.holds(g) {
		return
	}
	name := w.hosts[g.host].name
	said := slices.Clone(r.Warnings)
	if !r.disturbed { // a mishap's own error names the guest in passing
		said = append(said, r.errorsOf(name))
	}
	switch {
	case namesVMID(said, g):
		w.model.markReported(g.VMID)
	case r.served(name):
		w.broke("we made %v, the state lacks it, and a run for its host did not name its VMID", g)
	}
}

func namesVMID(messages []string, g guest) bool {
	return slices.ContainsFunc(messages, regexp.MustCompile(fmt.Sprintf(`\b%d\b`, g.VMID)).MatchString)
}

// checkDone checks that a VM is in the state and runs as its entry says.
func (w *walk) checkDone(r *finishedRun, name string) {
	deferred := r.step.option("restart") == "defer"
	entry, g := w.fleet.VMs[name], w.guestOf(hostOf(name))
	if g == nil || !w.state.holds(*g) {
		w.broke("%s is reported as done, but the state holds no guest of its own", name)
		return
	}
	if !g.Running || g.Name() != name || w.renumbered(g.host, g.VMID) {
		w.broke("%s is reported as done, but its guest is %v, running: %v", name, g, g.Running)
	}
	w.checkDisks(r, *g)
	tags, _ := entry["tags"].([]string)
	if len(tags) > 0 && !slices.Contains(strings.Split(g.Config["tags"], ";"), tags[0]) {
		w.broke("%v has the tags %s, which lack %s", g, g.Config["tags"], tags[0])
	}
	got := fmt.Sprintf("%s cores, %s MB, DNS [%s]", g.Config["cores"], g.Config["memory"], g.Booted("nameserver"))
	want := fmt.Sprintf("%v cores, %v MB, DNS %v", entry["cores"], entry["memory_mb"], entry["dns_servers"])
	if !deferred && got != want {
		w.broke("a restart was lost: %v is reported as done, but runs with %s and not %s", g, got, want)
	}
}

// checkNoNewDestroy lets tofu plan only the destroys that the operator's edits called for before the run.
func (w *walk) checkNoNewDestroy(r *finishedRun) {
	names, outcome := w.tofuDestroys()
	left := func(o object) bool { return w.fleet.VMs[o.name] == nil }
	// tofu can't plan for an entry that has left together with its server's key.
	if outcome.Code != 0 && !slices.ContainsFunc(r.before.objects, left) {
		w.broke("tofu can't plan with the state that the run left: %v", outcome)
	}
	for _, name := range names {
		calledFor := func(o object) bool { return hostOf(o.name) == hostOf(name) && w.editDestroys(o) }
		if !slices.ContainsFunc(r.before.objects, calledFor) && !r.step.allows(hostOf(name), "replace") {
			w.broke("tofu now plans to destroy %s", name)
		}
	}
}

// editDestroys reports whether tofu would destroy an object, given the tfvars as they are.
func (w *walk) editDestroys(o object) bool {
	_, listed := w.fleet.VMs[w.hosts[hostOf(o.name)].name]
	return !listed || o.tainted || w.renumbered(hostOf(o.name), o.vmid)
}

// checkRecords holds the state and the journal against the guests, whoever wrote last.
func (w *walk) checkRecords() {
	var lines []listed
	var warnings []string
	guests := w.model.present()
	if slices.ContainsFunc(guests, func(g guest) bool { return g.stale() || g.maker == product && !w.state.holds(g) }) {
		lines, warnings = w.list()
	}
	for _, g := range guests {
		var addresses []string
		for _, o := range w.state.objects {
			if o.is(g) {
				addresses = append(addresses, o.address)
			}
		}
		owed := func(l listed) bool { return l.VMID == g.VMID && l.notes("restart owed") }
		known := func(l listed) bool {
			return l.VMID == g.VMID || hostOf(keyOf(l.Address)) == g.host && l.notes("unsettled")
		}
		switch {
		case len(addresses) > 1:
			w.broke("%v is at two addresses: %q", g, addresses)
		case len(addresses) == 1 && g.maker == hand:
			w.broke("the foreign guest %v was stored at %s", g, addresses[0])
		case len(addresses) == 1 && g.stale() && !slices.ContainsFunc(lines, owed):
			w.broke("a restart was lost: %v needs one, and the list has none owed: %+v", g, lines)
		case len(addresses) == 1 || g.maker != product || g.reported:
		case !slices.ContainsFunc(lines, known) && !namesVMID(warnings, g):
			w.broke("we made %v, and it is not in the state, unsettled or named by VMID: %+v %q", g, lines, warnings)
		}
	}
}

// troubles returns what may rightly make a step's run fail.
func (w *walk) troubles(s step) []string {
	var found []string
	note := func(applies bool, format string, args ...any) {
		if applies {
			found = append(found, fmt.Sprintf(format, args...))
		}
	}
	note(s.verb() == "rename", "a change at that address may be unsettled")
	guests := w.model.present()
	for _, g := range guests {
		targeted := s.targets(g.host)
		note(g.maker == hand && targeted, "%v is foreign", g)
		note(g.maker != hand && !g.up && (g.Running || !targeted), "%v is down", g)
		note(g.maker != hand && targeted && w.guestOf(g.host).id != g.id, "%v is a twin", g)
		note(targeted && w.renumbered(g.host, g.VMID) && !s.allows(g.host, "replace"), "%v needs consent", g)
		note(targeted && g.rebuilding != nil && s.verb() != "rebuild", "%v may be half rebuilt", g)
		note(targeted && w.strayed(g), "%v has left its kept disk behind", g)
		_, wanted := w.hosts[g.host].entry["extra_disks"]
		note(targeted && !wanted && !s.allows(g.host, "detach"), "%v may lose a disk", g)
	}
	for letter, h := range w.hosts {
		note(s.targets(letter) && h.entry["memory_mb"] == tooLittleMemory, "%s will not boot", h.name)
		note(s.targets(letter) && h.entry["memory_mb"] == tooMuchMemory, "%s will not start", h.name)
		note(s.verb() == "rebuild" && s.targets(letter) && w.guestOf(letter) == nil, "%s is yet to be made", h.name)
		note(s.verb() == "destroy" && s.targets(letter) && !s.allows(letter, "destroy"), "%s needs consent", h.name)
	}
	for _, o := range w.state.objects {
		host := hostOf(o.name)
		consent := s.allows(host, "destroy") || s.allows(host, "recreate") || s.allows(host, "forget")
		note(s.targets(host) && !consent && !slices.ContainsFunc(guests, o.is), "%s has vanished", o.name)
		left := s.targets(host) && w.fleet.VMs[o.name] == nil
		note(left && (!consent || w.server != "pve"), "%s has left the tfvars", o.name)
	}
	return found
}
