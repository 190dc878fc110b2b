package crash_test

import (
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// setBridges gives the first node exactly these bridges.
func setBridges(f *testkit.Fleet, names ...string) {
	var node pvesim.NodeLayout
	for _, name := range names {
		node.Bridges = append(node.Bridges, pvesim.Bridge{Name: name})
	}
	f.Sim.SetNode("pve1", node)
}

// withATypo gives a's entry a bridge that its node lacks, and keeps the plan from seeing that.
func withATypo(t *testing.T) *testkit.Fleet {
	t.Helper()
	f := madeFleet(t, "a")
	setBridges(f, "vmbr0", "vmbr1")
	f.Sim.Inject(pvesim.Fault{Method: "GET", Path: "/network", Status: 403, Times: pvesim.Always})
	f.VMs["a"]["bridge"] = "vmbr9"
	return f
}

func linked(t *testing.T, f *testkit.Fleet, want string) {
	t.Helper()
	if got := f.Guest("a").Link("net0"); got != want {
		t.Fatalf("net0 is on %q, want %q", got, want)
	}
}

func TestUndoingAFailedHotPlugReconnectsTheCard(t *testing.T) {
	f := withATypo(t)
	failsAlone(t, f.Apply("a"), "a", "vmbr9 does not exist", "restart is owed for net0 (pending, and may be on no network)")
	failsAlone(t, f.Apply("a"), "a", "VM would not start again", "vmbr9 does not exist")
	linked(t, f, "")

	delete(f.VMs["a"], "bridge")
	if o := f.Apply("a", "--restart=defer").OK(); o.Change("a").Status != "deferred" {
		t.Errorf("want the restart kept owed by %v", o)
	}
	f.Apply("a", "--restart=refuse").Refused("restart owed for net0 (may be on no network)")
	powered(t, f, "a")
	f.Apply("a").OK()
	powered(t, f, "a", "shutdown", "start")
	linked(t, f, "vmbr0")
	sound(t, f)
}

func TestABridgeThatVanishesAfterThePlan(t *testing.T) {
	f := madeFleet(t, "a")
	setBridges(f, "vmbr0", "vmbr1")
	f.VMs["a"]["bridge"] = "vmbr1"
	f.Sim.SetHooks(pvesim.Hooks{Before: onWrite(1, "/config", func() { setBridges(f, "vmbr0") })})
	failsAlone(t, f.Apply("a"), "a", "restart is owed for net0")
	f.Apply("a").Refused("vmbr1")
	powered(t, f, "a")
	delete(f.VMs["a"], "bridge")
	f.Apply("a").OK()
	linked(t, f, "vmbr0")
}

func TestAKillDoesNotHideAFailedHotPlug(t *testing.T) {
	f := withATypo(t)
	killAfter(t, f, 1, "/config", "a")
	delete(f.VMs["a"], "bridge")
	killAfter(t, f, 1, "/config", "a")
	says(t, f.Apply("a").OK(), "restart owed for net0")
	linked(t, f, "vmbr0")
	sound(t, f)
}

func TestUndoingAHotPlugThatFailedOffTheRecord(t *testing.T) {
	f := withATypo(t)
	if o := f.Tofu(testkit.TofuVersions[0]).Run("apply", "-auto-approve"); o.Code == 0 {
		t.Fatalf("want a failure from %v", o)
	}
	delete(f.VMs["a"], "bridge")
	says(t, f.Apply("a").OK(), "restart is owed for net0 (may be on no network)")
	f.Apply("a").OK()
	linked(t, f, "vmbr0")
}

func TestACardThatIsPluggedAfterAllNeedsNoRestart(t *testing.T) {
	f := withATypo(t)
	failsAlone(t, f.Apply("a"), "a")
	f.VMs["a"]["bridge"] = "vmbr1"
	f.Apply("a").OK()
	linked(t, f, "vmbr1")

	f.VMs["a"]["bridge"] = "vmbr9"
	failsAlone(t, f.Apply("a"), "a")
	setBridges(f, "vmbr9")
	f.Apply("a", "--last=a").OK()
	linked(t, f, "vmbr9")
	powered(t, f, "a")
	sound(t, f)
}

func TestNoRestartRunsIntoAMissingBridge(t *testing.T) {
	f := withATypo(t)
	f.VMs["a"]["cores"] = 4
	failsAlone(t, f.Apply("a"), "a", "cores (pending)", "net0 (pending")
	f.VMs["a"]["cores"] = 3
	failsAlone(t, f.Apply("a", "--last=a"), "a", "VM would not start again")
	powered(t, f, "a")
	delete(f.VMs["a"], "bridge")
	f.Apply("a").OK()
	powered(t, f, "a", "shutdown", "start")
	linked(t, f, "vmbr0")
	sound(t, f)
}

const oneCard = `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  network_device {
    bridge   = try(var.value.bridge, "vmbr0")
    mtu      = try(var.value.mtu, 0)
    vlan_id  = try(var.value.vlan, 0)
    firewall = try(var.value.firewall, false)
  }
  initialization { datastore_id = try(var.value.store, "local-zfs") }
}`

// withABadCard returns a fleet whose one VM has lost its card to an edit that the plan could not check.
func withABadCard(t *testing.T, edit values) *testkit.Fleet {
	t.Helper()
	f := flatFleet(t, oneCard, values{})
	setBridges(f, "vmbr0", "vmbr1")
	f.Sim.Inject(pvesim.Fault{Method: "GET", Path: "/network", Status: 403, Times: pvesim.Always})
	f.Vars["value"] = edit
	says(t, f.Apply("--all"), "restart is owed for net0 (pending, and may be on no network)")
	return f
}

func TestAnotherBridgeDoesNotBringBackALostDevice(t *testing.T) {
	f := withABadCard(t, values{"mtu": 9000})
	f.Vars["value"] = values{"bridge": "vmbr1"}
	f.Apply("--all").OK()
	powered(t, f, "a", "shutdown", "start")
	linked(t, f, "vmbr1")
	f.Plan("--all").Unchanged()
}

func TestAnotherDeviceTakesTheLostOnesPlace(t *testing.T) {
	f := withABadCard(t, values{"mtu": 9000})
	f.Vars["value"] = values{"mtu": 1400}
	f.Apply("--all").OK()
	powered(t, f, "a")
	linked(t, f, "vmbr0")
	f.Plan("--all").Unchanged()
}

func TestAnEditThatLeavesACardBadTakesNoVMDown(t *testing.T) {
	f := withABadCard(t, values{"bridge": "vmbr9"})
	for _, edit := range []values{
		{"bridge": "vmbr9", "firewall": true}, {"bridge": "vmbr9", "vlan": 7}, {"bridge": "vmbr8"},
	} {
		edit["store"] = "nfs"
		f.Vars["value"] = edit
		says(t, f.Apply("--all"), "VM would not start again")
		powered(t, f, "a")
	}
	f.Vars["value"] = values{"firewall": true, "store": "nfs"}
	f.Apply("--all").OK()
	linked(t, f, "vmbr0")
	onStore(t, f, "a", "nfs", "ide2")
	f.Plan("--all").Unchanged()
}

func TestADiskThatTheGuestHoldsIsOwedARestart(t *testing.T) {
	f := newFleet(t)
	f.AddVM("a", values{"extra_disks": values{"x": values{"interface": "scsi2", "size_gb": 1}}})
	f.Apply("a").OK()
	vmid := f.Guest("a").VMID
	f.Sim.Edit(vmid, func(g *pvesim.Guest) { g.KeepsDevices = true })
	f.Sim.Set(vmid, map[string]string{"localtime": "1"})
	f.Sim.Reset()

	delete(f.VMs["a"], "extra_disks")
	o := f.Apply("a", "--allow=a:detach")
	failsAlone(t, o, "a", "hot-unplugging", "a restart is owed for scsi2 (pending).")
	if !slices.Contains(o.Change("a").Notes, "not in force until it restarts: scsi2 (pending)") {
		t.Errorf("want a note from %v", o)
	}
	says(t, f.Apply("a", "--restart=defer").OK(), "restart owed for scsi2 (pending)")
	powered(t, f, "a")
	f.Apply("a").OK()
	powered(t, f, "a", "shutdown", "start")
	if g := f.Guest("a"); g.Config["scsi2"] != "" || g.Config["unused0"] == "" {
		t.Errorf("got %v", g.Config)
	}
	sound(t, f)
	f.TofuPlansNoChange()
}

func TestWhatIsPendingByHandIsNotOwed(t *testing.T) {
	f := madeFleet(t, "a")
	f.Sim.Set(f.Guest("a").VMID, map[string]string{"localtime": "1"})
	f.VMs["a"]["tags"] = []string{"one"}
	if o := f.Apply("a").OK(); len(o.Warnings) > 0 {
		t.Errorf("got %q", o.Warnings)
	}
	f.VMs["a"]["tags"] = []string{"two"}
	killAfter(t, f, 1, "/config", "a")
	f.Apply("a").Unchanged()
	powered(t, f, "a")
}

// held has guests whose changes are planned live, and of which Proxmox holds back some or all.
const held = `
resource "proxmox_virtual_environment_vm" "a" {
  for_each            = toset(["serial", "by-hand", "card"])
  name                = each.key
  node_name           = "pve1"
  reboot_after_update = each.key != "by-hand"
  smbios { serial = each.key == "card" ? "same" : var.value }
  network_device { mtu = each.key == "card" && var.value != "old" ? 1400 : 1500 }
}
resource "proxmox_virtual_environment_container" "c" {
  node_name    = "pve1"
  unprivileged = true
  operating_system { template_file_id = "local:vztmpl/debian.tar.zst" }
  disk { datastore_id = "local-zfs" }
  initialization { hostname = "box" }
  features { nesting = var.value != "old" }
}`

func TestALiveChangeThatStaysPendingIsOwed(t *testing.T) {
	// Only root may change a container's features.
	asRoot := strings.Replace(testkit.OneServer, "api_token = var.server_api_tokens.pve",
		"username = \"root@pam\"\npassword = \"opens the simulator alone\"", 1)
	f := ownFleet(t, asRoot+`variable "value" {}`+held, pvesim.Options{})
	f.Sim.SetUser("root@pam", "opens the simulator alone", pvesim.ACL{"/": f.Sim.Privileges()})
	f.Vars["value"] = "old"
	f.Apply("--all").OK()
	f.Sim.Reset()
	f.Sim.Edit(f.Guest("card").VMID, func(g *pvesim.Guest) { g.KeepsDevices = true })
	f.Vars["value"] = "new"
	o := f.Apply("--all")
	says(t, o, "owed for smbios1 (pending)", "owed for features (pending)", "owed for net0 (pending")
	if events := f.Sim.Events(pvesim.Power); len(events) > 0 {
		t.Errorf("no restart was planned: %v", events)
	}

	f.Apply("--all", "--max-down=3").OK()
	for _, name := range []string{"serial", "card", "box"} {
		powered(t, f, name, "shutdown", "start")
	}
	powered(t, f, "by-hand")
	if o := f.Apply("--all").Unchanged(); !strings.Contains(strings.Join(o.Warnings, ""), "reboot it in Proxmox") {
		t.Errorf("want by-hand's restart told of by %v", o)
	}
	f.Sim.SetRunning(f.Guest("by-hand").VMID, false)
	f.Sim.SetRunning(f.Guest("by-hand").VMID, true)
	if o := f.Apply("--all").Unchanged(); len(o.Warnings) > 0 {
		t.Errorf("got %q", o.Warnings)
	}
}

const serial = `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  smbios { serial = var.value }
}`

func TestWhatAWriteLeftIsReadByTheNextRunIfNeedBe(t *testing.T) {
	f := flatFleet(t, serial, "one")
	f.Vars["value"] = "two"
	f.Sim.Inject(pvesim.Fault{Path: "/pending", Skip: 1, Status: 403})
	if o := f.Apply("--all"); o.Code == 0 {
		t.Fatalf("want a failure from %v", o)
	}
	says(t, f.Plan("--all").OK(), "restart owed for smbios1 (pending)")
	f.Apply("--all", "--restart=defer").OK()

	f.Sim.Edit(f.Guest("a").VMID, func(g *pvesim.Guest) { clear(g.Pending) })
	f.Vars["value"] = "one"
	f.Apply("--all").Unchanged()
	powered(t, f, "a")
}

func TestAWriteThatFailsMidwayOwesWhatItSaved(t *testing.T) {
	f := madeFleet(t, "a")
	f.VMs["a"]["on_boot"] = false
	f.VMs["a"]["tags"] = []string{"new"}
	vmid := f.Guest("a").VMID
	f.Sim.Inject(pvesim.Fault{Method: "PUT", Path: "/config", Status: 403})
	f.Sim.SetHooks(pvesim.Hooks{Before: onWrite(1, "/config", func() {
		f.Sim.Edit(vmid, func(g *pvesim.Guest) { g.Pending["onboot"] = "0" })
	})})
	failsAlone(t, f.Apply("a"), "a", "a restart is owed for onboot (pending).")
	f.Apply("a").OK()
	sound(t, f)
}

const cached = `
resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  disk {
    interface    = "scsi0"
    datastore_id = "local-zfs"
    size         = 1
    cache        = var.value[0]
  }
  smbios { serial = var.value[1] }
}`

func TestUndoingWhatIsPendingPlansNoRestart(t *testing.T) {
	f := flatFleet(t, cached, []string{"none", "one"})
	f.Vars["value"] = []string{"writeback", "two"}
	says(t, f.Apply("--all").OK(), "a restart is owed for scsi0 (pending), smbios1 (pending)")
	for _, notAll := range [][]string{{"none", "two"}, {"writethrough", "one"}} {
		f.Vars["value"] = notAll
		f.Plan("--all", "--restart=refuse").Refused("restart owed")
	}

	f.Vars["value"] = []string{"none", "one"}
	o := f.Apply("--all", "--restart=refuse").OK()
	says(t, o, "Applied: 1 live.", "the restart that is owed for it lapses")
	if g := f.Guest("a"); len(g.Pending) > 0 || len(o.Warnings) > 0 {
		t.Errorf("%v is pending after %v", g.Pending, o)
	}
	powered(t, f, "a")
	if o := f.Plan("--all").Unchanged(); len(o.Warnings) > 0 {
		t.Errorf("got %q", o.Warnings)
	}
}
