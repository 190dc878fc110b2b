package walk_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const (
	vmType = "proxmox_virtual_environment_vm"
	// tooLittleMemory is what a VM starts with but does not boot on: it runs, and its agent stays silent.
	tooLittleMemory = 64
	// tooMuchMemory is what Proxmox refuses to start a VM with, though no plan can tell.
	tooMuchMemory = 4096
)

// walk is the operator, and everyone else who touches the fleet.
type walk struct {
	t        *testing.T
	fleet    *testkit.Fleet
	database *testkit.PostgresServer // nil if the state is in a file
	model    *model
	state    state // as the last step left it

	homes   map[string]string // by control node
	hosts   map[string]*host
	server  string   // the server's key
	block   string   // the name of the VM's resource block
	removed []string // the MACs of the guests that were removed by hand
	counter int      // makes each edit's value a new one

	openRebuild step // the latest rebuild, if it has failed
}

type host struct {
	name    string
	renames int
	entry   testkit.Values // kept when it leaves the tfvars
}

// verbs are all that a step can do. One that finds nothing to act on does nothing.
var verbs = map[string]func(*walk, step){
	"add":      eachHost((*walk).add),
	"drop":     eachHost(func(w *walk, host string) { delete(w.fleet.VMs, w.hosts[host].name) }),
	"tag":      edit("tags", func(n int) any { return []string{fmt.Sprint("t", n)} }),
	"cores":    edit("cores", func(n int) any { return 2 + n }),
	"dns":      edit("dns_servers", func(n int) any { return []string{fmt.Sprint("198.51.100.", n)} }),
	"break":    edit("memory_mb", func(int) any { return tooLittleMemory }),
	"overload": edit("memory_mb", func(int) any { return tooMuchMemory }),
	"repair":   edit("memory_mb", func(int) any { return 2048 }),
	"renumber": edit("vm_id", func(n int) any { return 500 + n }),
	"detach":   eachHost(func(w *walk, host string) { delete(w.hosts[host].entry, "extra_disks") }),
	"attach":   edit("extra_disks", func(int) any { return dataDisk }),

	"rename":        (*walk).rename,
	"rename-server": (*walk).renameServer,
	"rename-block":  (*walk).renameBlock,

	"move":    byHand((*walk).move),
	"stop":    byHand(func(w *walk, g pvesim.Guest) { w.fleet.Sim.SetRunning(g.VMID, false) }),
	"remove":  byHand((*walk).remove),
	"squat":   eachHost((*walk).squat),
	"recover": eachHost((*walk).clearTheWay),

	"apply":   (*walk).applyAndMoveBack,
	"destroy": func(w *walk, s step) { w.apply(s) },
	"rebuild": (*walk).rebuild,
	"tofu":    (*walk).tofu,

	"together": (*walk).together,
	onFile:     func(*walk, step) {},
}

// onFile, as a walk's first step, puts its state in a file.
const onFile = "on-file"

func newWalk(t *testing.T, first step) *walk {
	var database *testkit.PostgresServer
	var options testkit.FleetOptions
	if first.verb() != onFile {
		database = testkit.OwnPostgres(t)
		options.Database = database.URL()
	}
	f := testkit.NewFleet(t, options)
	w := &walk{
		t: t, fleet: f, database: database, model: newModel(f.Sim),
		homes: map[string]string{"": f.Home}, hosts: map[string]*host{}, server: "pve", block: "this",
	}
	f.Sim.SetHooks(w.model.hooks())
	f.NewHome()
	w.homes["2"] = f.Home
	// Neither a local ISO nor prevent_destroy is to stop what the product should not have tried.
	f.Servers[w.server]["installer_iso"] = pvesim.SharedISO
	w.editModule("main.tf", "prevent_destroy = true", "")
	return w
}

// take takes one step, and ends the test if it broke a promise.
func (w *walk) take(s step) {
	do := verbs[s.verb()]
	if do == nil {
		w.t.Fatalf("%q begins with none of %q", s, slices.Sorted(maps.Keys(verbs)))
	}
	w.t.Log(s)
	do(w, s)
	w.model.look()
	w.stopIfBroken()
}

func eachHost(do func(*walk, string)) func(*walk, step) {
	return func(w *walk, s step) {
		for _, host := range s.hosts() {
			do(w, host)
		}
	}
}

func edit(field string, value func(n int) any) func(*walk, step) {
	return eachHost(func(w *walk, host string) { w.hosts[host].entry[field] = value(w.next()) })
}

func byHand(do func(*walk, pvesim.Guest)) func(*walk, step) {
	return eachHost(func(w *walk, host string) {
		if g := w.guestOf(host); g != nil {
			do(w, g.Guest)
		}
	})
}

func (w *walk) next() int {
	w.counter++
	return w.counter
}

// guestOf returns the host's guest that the state holds or, failing that, one that was made for it.
func (w *walk) guestOf(host string) *guest {
	var found *guest
	for _, g := range w.model.present() {
		if g.host == host && g.maker != hand && (found == nil || w.state.holds(g)) {
			found = &g
		}
	}
	return found
}

func (w *walk) add(letter string) {
	name := letter + "1"
	entry := w.fleet.AddVM(name, testkit.Values{
		"server": w.server, "agent_timeout": "2s", "cores": 2, "memory_mb": 2048, "dns_servers": []string{"192.0.2.53"},
		"extra_disks": dataDisk,
	})
	w.hosts[letter] = &host{name: name, entry: entry}
}

// rename gives an entry a new key, and takes that back if `state mv` refuses.
func (w *walk) rename(s step) {
	h := w.hosts[s.hosts()[0]]
	from, to := h.name, fmt.Sprint(hostOf(h.name), h.renames+2)
	w.rekey(h, to)
	if w.run(s, "state", "mv", from, to).Code != 0 {
		w.rekey(h, from)
		return
	}
	h.renames++
}

func (w *walk) rekey(h *host, name string) {
	delete(w.fleet.VMs, h.name)
	h.name = name
	w.fleet.VMs[name] = h.entry
}

func (w *walk) renameServer(step) {
	key := fmt.Sprint("pve-", w.next())
	w.fleet.RenameServer(w.server, key)
	w.server = key
}

func (w *walk) renameBlock(step) {
	from, to := w.block, fmt.Sprint("vm", w.next())
	w.block = to
	moved := fmt.Sprintf("moved {\n  from = %[1]s.%[2]s\n  to   = %[1]s.%[3]s\n}\n\n", vmType, from, to)
	header := func(name string) string { return fmt.Sprintf("resource %q %q", vmType, name) }
	w.editModule("main.tf", header(from), moved+header(to))
	w.editModule("outputs.tf", vmType+"."+from, vmType+"."+to)
}

func (w *walk) editModule(file, from, to string) {
	path := filepath.Join(w.fleet.ConfigDir, "modules", "vm", file)
	text, err := os.ReadFile(path)
	if err != nil || !strings.Contains(string(text), from) {
		w.t.Fatalf("want %q in %s: %v", from, path, err)
	}
	w.fleet.WriteFile(path, strings.ReplaceAll(string(text), from, to))
}

// move migrates a guest between the first node and the second, so that two moves bring it back.
func (w *walk) move(g pvesim.Guest) {
	nodes := w.fleet.Sim.Nodes()
	if g.Node == nodes[0] {
		w.fleet.Sim.Move(g.VMID, nodes[1])
	} else {
		w.fleet.Sim.Move(g.VMID, nodes[0])
	}
}

func (w *walk) remove(g pvesim.Guest) {
	w.fleet.Sim.Remove(g.VMID)
	w.removed = append(w.removed, g.MAC("net0"))
}

// squat makes a guest by hand, with the VMID and the name of the host's last guest that is gone.
func (w *walk) squat(host string) {
	gone, ok := w.model.lastGone(host)
	if _, taken := w.fleet.Sim.Guest(gone.VMID); ok && !taken {
		w.fleet.Sim.AddVM(gone.VMID, gone.Name())
	}
}

// tofu applies the whole configuration, unless its operator can see that this would do harm.
func (w *walk) tofu(s step) {
	if w.tofuWouldLoseData() {
		w.t.Log("  work on a disk is under way, so tofu is not run")
		return
	}
	for _, object := range w.state.objects {
		if w.editDestroys(object) || w.model.isForeign(object.vmid) {
			w.t.Logf("  tofu would harm %s, so it is not run", object.address)
			return
		}
	}
	for name, entry := range w.fleet.VMs {
		if entry["memory_mb"] == tooMuchMemory {
			w.t.Logf("  tofu would leave %s off, so it is not run", name)
			return
		}
		if vmid, ok := entry["vm_id"].(int); ok && w.model.isForeign(vmid) {
			w.t.Logf("  tofu would take a foreign guest for %s, so it is not run", name)
			return
		}
	}
	w.pinNodes()
	w.model.begin(turn{actor: tofu, step: s})
	outcome := w.fleet.Tofu(testkit.TofuVersions[0]).Run("apply", "-auto-approve")
	w.model.end()
	w.t.Logf("  exit code %d", outcome.Code)
	w.state = w.readState()
	w.checkRecords()
	w.stopIfBroken(outcome)
}
