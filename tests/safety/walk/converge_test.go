package walk_test

import (
	"fmt"
	"maps"
	"slices"
)

// converge lifts every fault, does what the product's messages ask of an operator, and expects
// all to be well after two runs: the first may be the one that tells of a twin.
func (w *walk) converge() {
	w.t.Log("(the steps are over, and the fleet converges)")
	last := step{"apply"}
	for _, letter := range slices.Sorted(maps.Keys(w.hosts)) {
		h := w.hosts[letter]
		w.take(step{"repair", letter})
		w.take(step{"attach", letter})
		w.clearTheWay(letter)
		if w.fleet.VMs[h.name] == nil {
			w.finishDestroy(letter)
			continue
		}
		if g := w.guestOf(letter); g == nil || !w.state.holds(*g) {
			last = append(last, "allow="+letter+":recreate")
		}
		if h.entry["vm_id"] != nil {
			last = append(last, "allow="+letter+":replace")
		}
	}
	w.moveBack()
	w.finishRebuild()
	w.t.Log(last)
	r := w.apply(last)
	w.finishRebuild() // It may have had to wait for a guest that was down.
	if w.removeOrphans() || r.Code != 0 {
		w.t.Log(last)
		r = w.apply(last)
	}
	r.OK()

	for _, g := range w.model.present() {
		if g.maker != hand && (!g.up || !w.state.holds(g) || w.fleet.VMs[g.Name()] == nil) {
			w.broke("%v is left over, or is not up", g)
		}
	}
	if slices.ContainsFunc(w.fleet.Sim.Guests(), isHelper) {
		w.broke("a helper VM is left over")
	}
	for _, v := range w.fleet.Sim.Volumes() {
		if _, owned := w.fleet.Sim.Guest(v.VMID); !owned {
			w.broke("%s belongs to no VM", v.ID)
		}
	}
	w.stopIfBroken(r.Outcome)
	w.pinNodes()
	w.fleet.Plan("--all").Unchanged()
	lines, _ := w.list()
	for _, line := range lines {
		if len(line.Notes) > 0 {
			w.t.Errorf("BROKEN: the list still notes %q for %s", line.Notes, line.Address)
		}
	}
	w.fleet.TofuPlansNoChange()
}

// clearTheWay does what the manual says of a VM that is lost, and of a foreign guest that has its VMID or name.
func (w *walk) clearTheWay(letter string) {
	h := w.hosts[letter]
	for _, g := range w.model.present() {
		if g.maker == hand && g.host == letter {
			w.fleet.Sim.Rename(g.VMID, fmt.Sprint("stranger", w.next()))
		}
	}
	w.model.look()
	if vmid, ok := h.entry["vm_id"].(int); ok && w.model.isForeign(vmid) {
		delete(h.entry, "vm_id")
	}
	lost := func(o object) bool {
		// With its guest gone, nothing shows that a server's new key means the same server.
		unproven := o.server != w.server && slices.Contains(w.removed, o.mac)
		return o.name == h.name && (unproven || w.model.isForeign(o.vmid))
	}
	if slices.ContainsFunc(w.state.objects, lost) {
		w.apply(step{"forget", letter, "allow=" + letter + ":forget"}).OK()
	}
}

// finishDestroy puts the entry back for the run, and the server under the key that the state has for the guest.
func (w *walk) finishDestroy(letter string) {
	h := w.hosts[letter]
	stored := slices.IndexFunc(w.state.objects, func(o object) bool { return o.name == h.name })
	if stored < 0 && w.guestOf(letter) == nil {
		return
	}
	h.entry["server"] = w.server
	w.fleet.VMs[h.name] = h.entry
	if stored >= 0 && w.state.objects[stored].server != w.server {
		old := w.state.objects[stored].server
		w.fleet.RenameServer(w.server, old)
		defer w.fleet.RenameServer(old, w.server)
	}
	w.take(step{"destroy", letter, "allow=" + letter + ":destroy"})
	delete(w.fleet.VMs, h.name)
}

// removeOrphans destroys by hand the guests that the product has reported and no state holds.
func (w *walk) removeOrphans() (removed bool) {
	for _, g := range w.model.present() {
		if g.reported && !w.state.holds(g) {
			w.t.Logf("%v is removed by hand", g)
			w.fleet.Sim.Remove(g.VMID)
			removed = true
		}
	}
	w.model.look()
	return removed
}
