package walk_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// The model knows a volume by pvesim.Volume.Data, which follows it through each new name and owner.
// A volume holds data once a guest has run with it. Until then the product may erase it as it likes.

const dataDrive = "scsi2"

var (
	drives   = []string{"scsi0", "scsi1", dataDrive}
	dataDisk = testkit.Values{"data": testkit.Values{"interface": dataDrive, "size_gb": 2}}
)

// isHelper tells a VM that the product makes to hold volumes for a while.
func isHelper(g pvesim.Guest) bool { return strings.HasPrefix(g.Name(), "fleet-vms-") }

// holderNode returns the node of the helper that holds disks for a host, or "".
func (w *walk) holderNode(host string) string {
	for _, g := range w.fleet.Sim.Guests() {
		if isHelper(g) && strings.Contains(g.Config["description"], "disks of "+host) {
			return g.Node
		}
	}
	return ""
}

// strayed reports whether a guest was moved away from the helper of its open replace.
func (w *walk) strayed(g guest) bool {
	node := w.holderNode(g.host)
	return g.maker != hand && node != "" && node != g.Node
}

func (w *walk) moveBack() {
	for _, g := range w.model.present() {
		if w.strayed(g) {
			w.t.Logf("%v is moved back by hand", g)
			w.fleet.Sim.Move(g.VMID, w.holderNode(g.host))
		}
	}
	w.model.look()
}

// applyAndMoveBack applies, and does what the product asks if a guest has strayed.
func (w *walk) applyAndMoveBack(s step) {
	if strings.Contains(w.apply(s).Msg, "Migrate it back") {
		w.moveBack()
		w.apply(s)
	}
}

// disksOf returns what a guest has at each of its drives.
func disksOf(g pvesim.Guest, volumes []pvesim.Volume) map[string]int {
	disks := map[string]int{}
	for _, v := range volumes {
		for _, drive := range drives {
			if v.ID == g.Volume(drive) && (v.Node == "" || v.Node == g.Node) {
				disks[drive] = v.Data
			}
		}
	}
	return disks
}

// followData notes which volumes hold data, and which of those are gone. The caller holds m.mu.
func (m *model) followData() {
	volumes := m.sim.Volumes()
	for data, what := range m.written {
		if slices.ContainsFunc(volumes, func(v pvesim.Volume) bool { return v.Data == data }) {
			continue
		}
		if m.turn.actor != hand && !slices.Contains(m.turn.erasable, data) {
			m.note("%s was erased, though it was to be kept, was new, or had no consent", what)
		}
		delete(m.written, data)
	}
	for _, g := range m.guests {
		if g.gone {
			continue
		}
		g.disks = disksOf(g.Guest, volumes)
		if !g.Running {
			continue
		}
		for drive, data := range g.disks {
			m.written[data] = fmt.Sprintf("%s of %v", drive, g)
		}
		if now := g.disks[dataDrive]; now != 0 {
			m.checkDataDisk(g, now)
			g.data = now
		}
	}
}

// checkDataDisk is for a guest that runs with a data disk. The caller holds m.mu.
func (m *model) checkDataDisk(g *guest, now int) {
	_, exists := m.written[g.data]
	if exists && now != g.data && !slices.Contains(g.toErase(), g.data) {
		m.note("%v runs with another %s, while its own lies unused", g, dataDrive)
	}
	kept := m.carried[g.host]
	if _, exists := m.written[kept]; exists && now != kept && g.maker == product && m.turn.actor == product {
		m.note("%v runs with another %s than the one that its replace was to keep", g, dataDrive)
	}
}

// toErase returns the volumes that the guest's open rebuild is to erase.
func (g guest) toErase() []int { return slices.Collect(maps.Values(g.rebuilding)) }

// erasable returns the volumes that a turn has consent to erase. A rerun of a rebuild
// has none for the disks that an earlier run has made. The caller holds m.mu.
func (m *model) erasable(t turn) (list []int) {
	keeps := t.step.option("keep") != ""
	for _, g := range m.guests {
		switch {
		case g.gone:
		case slices.Contains(t.doomed, g.id):
			if !keeps {
				delete(m.carried, g.host)
			} else if m.carried[g.host] == 0 {
				m.carried[g.host] = g.disks[dataDrive]
			}
			for _, v := range m.sim.Volumes() {
				if v.VMID == g.VMID && v.Data != m.carried[g.host] {
					list = append(list, v.Data)
				}
			}
		case g.maker != hand && t.step.allows(g.host, "rebuild"):
			if g.rebuilding == nil {
				g.rebuilding = maps.Clone(g.disks)
			}
			if keeps {
				delete(g.rebuilding, dataDrive)
			}
			list = append(list, g.toErase()...)
		}
	}
	return list
}

// checkDisks checks that a VM which is reported as done has the disks of its entry, and has lost none.
func (w *walk) checkDisks(r *finishedRun, g guest) {
	_, wanted := w.hosts[g.host].entry["extra_disks"]
	if has := g.disks[dataDrive] != 0; has != wanted {
		w.broke("%v is reported as done, and has %s: %v", g, dataDrive, has)
	}
	w.model.mu.Lock()
	defer w.model.mu.Unlock()
	delete(w.model.carried, g.host) // checkDataDisk has seen it run with that
	for key, value := range g.Config {
		if strings.HasPrefix(key, "unused") && wanted && (g.rebuilding == nil || r.step.verb() == "rebuild") {
			w.model.note("%v is reported as done, and has left %s unused", g, value)
		}
	}
	if r.step.verb() != "rebuild" {
		return
	}
	for drive, data := range g.rebuilding {
		if _, exists := w.model.written[data]; exists || g.disks[drive] == data {
			w.model.note("%v is reported as rebuilt, and its old %s still exists", g, drive)
		}
	}
}

// rebuild runs a rebuild. One that fails stays open, and its command is kept for the end.
func (w *walk) rebuild(s step) { w.noteRebuild(w.apply(s)) }

func (w *walk) noteRebuild(r *finishedRun) {
	s := r.step
	if r.Code != 0 {
		w.openRebuild = s
		return
	}
	w.openRebuild = nil
	w.model.mu.Lock()
	defer w.model.mu.Unlock()
	for _, g := range w.model.guests {
		if s.targets(g.host) {
			g.rebuilding = nil
		}
	}
}

// finishRebuild runs the command of an open rebuild again, for those of its hosts that still have their guests.
func (w *walk) finishRebuild() {
	again := step{"rebuild"}
	for _, g := range w.model.present() {
		if g.rebuilding != nil && w.state.holds(g) && w.fleet.VMs[w.hosts[g.host].name] != nil {
			again = append(again, g.host, "allow="+g.host+":rebuild")
		}
	}
	if len(again) == 1 || w.openRebuild == nil {
		return
	}
	if keep := w.openRebuild.option("keep"); keep != "" {
		again = append(again, "keep="+keep)
	}
	w.take(again)
}

// tofuWouldLoseData reports whether work on a disk is under way, of which tofu knows nothing.
func (w *walk) tofuWouldLoseData() bool {
	changes := func(g guest) bool {
		h := w.hosts[g.host]
		_, wanted := h.entry["extra_disks"]
		return g.maker != hand && wanted != (g.disks[dataDrive] != 0)
	}
	w.model.mu.Lock()
	carrying := len(w.model.carried) > 0
	w.model.mu.Unlock()
	return carrying || w.openRebuild != nil || slices.ContainsFunc(w.model.present(), changes)
}
