package imports

import (
	"maps"
	"strings"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

func TestANamesakeLeavesEveryHostItsGuest(t *testing.T) {
	r := newRig(t, `
resource "VM" "web-100" {
  name      = "web"
  node_name = "pve1"
  vm_id     = 100
  started   = false
}
resource "VM" "later" {
  name      = "db"
  node_name = "pve1"
  vm_id     = 101
  started   = false
}
resource "VM" "mail" {
  name      = "post"
  node_name = "pve1"
  started   = false
}
removed {
  from = proxmox_virtual_environment_vm.old
  lifecycle { destroy = false }
}
`)
	r.Apply("web").OK()
	for vmid, name := range map[int]string{110: "WEB", 111: "db", 112: "web-110", 113: "mail", 114: "post", 115: "old"} {
		r.Sim.AddGuest(small(vmid, name))
	}
	r.WriteFile(r.path("imported-web-110.tf"), "# mine\n")

	if g := r.run(3, "import", "post").guest(114); g.Imported || !strings.Contains(g.Reason, "--state adopted") {
		t.Errorf("a guest that has a block came to %+v", g)
	}
	r.run(0, "import", "web") // The one that the state lacks is meant.
	r.run(0, "import", "--all")
	r.hostsAre("web=100", "db=0", "post=0", "web-2-110=110", "db-111=111", "web-110=112", "mail-113=113", "old-115=115")
	if r.read("imported-web-110.tf") != "# mine\n" {
		t.Error("a file was overwritten")
	}

	r.Sim.Remove(100)
	r.Apply("web", "db", "--allow", "web:recreate").OK()
	r.Sim.Rename(111, "renamed")
	r.edit("imported-db-111.tf", `"db"`, `"renamed"`)
	r.Plan("db-111", "web-2-110", "--strict").Unchanged()
	r.hostsAre("web=100", "db=101", "post=0", "web-2-110=110", "db-111=111", "web-110=112", "mail-113=113", "old-115=115")
}

func TestGuestsAreChosenByNameHostOrVMID(t *testing.T) {
	r := newRig(t, "")
	for vmid, name := range map[int]string{100: "twin", 101: "Twin", 102: "solo"} {
		r.Sim.AddGuest(small(vmid, name))
	}
	before := r.files()
	r.has(r.run(1, "import", "twin", "solo").Msg, "twin-100", "twin-101")
	r.has(r.run(1, "import", "sollo").Msg, "No such guest", "solo")
	if o := r.run(2, "import", "SOLO", "--check"); o.guest(102).Imported || !o.Changed {
		t.Errorf("a check came to %+v", o.Result)
	}
	after := r.files()
	maps.DeleteFunc(after, func(path, _ string) bool { return !strings.HasPrefix(path, r.ConfigDir) })
	if !maps.Equal(before, after) {
		t.Errorf("something was written: %v", after)
	}
	r.run(0, "import", "101")
	r.run(0, "import", "twin-100", "101")
	r.hostsAre("twin-100=100", "twin-101=101")
	r.has(r.CLI("state", "history").Stdout, "\n2 ")
}

func TestAGuestThatCannotBeImportedFailsAlone(t *testing.T) {
	r := newRig(t, "")
	for vmid, name := range map[int]string{100: "fine", 101: "busy", 102: "away", 103: "gap", 104: "mute", 105: "usb"} {
		r.Sim.AddGuest(small(vmid, name))
	}
	r.Sim.SetBackingUp(101, true)
	r.Sim.Move(102, "pve2")
	r.Sim.SetNodeDown("pve2", true)
	r.Sim.Set(103, options{"net2": "virtio,bridge=vmbr0"})
	r.Sim.Set(104, options{"agent": "1"})
	const disk = "/dev/disk/by-id/usb-DISK-0:0,size=100G"
	r.Sim.Set(105, options{"scsi1": disk})
	r.Sim.SetAgent("mute", pvesim.Agent{Silent: true})
	r.Sim.SetRunning(104, true)
	for _, o := range []outcome{r.run(0, "discover"), r.run(3, "import", "--all")} {
		for vmid, why := range map[int]string{
			100: "", 101: `lock "backup"`, 102: "Node is down", 103: "net0, net2", 105: "format=raw",
		} {
			if g := o.guest(vmid); g.Importable != (why == "") || !strings.Contains(g.Reason, why) {
				t.Errorf("want %q of %+v", why, g)
			}
		}
	}
	r.hostsAre("fine=100", "mute=104")
	r.has(r.read("imported-mute.tf"), `timeout = "10s"`)

	r.Sim.Set(105, options{"scsi1": disk + ",format=raw"})
	r.run(0, "import", "usb")
	r.Plan("usb").Unchanged()

	r.Env["PROXMOX_VE_API_TOKEN"] = "fleet@pve!wrong=00000000-0000-0000-0000-000000000000"
	r.has(r.run(1, "import", "--all").Msg, "refuses the token")
}

// Without a timeout, each plan of tofu's would wait 15 minutes for the address.
func TestAnAgentWithNoAddressGetsAShortTimeout(t *testing.T) {
	r := newRig(t, "")
	r.Sim.SetAgent("waiting", pvesim.Agent{LeaseDelay: time.Hour})
	for vmid, name := range map[int]string{100: "leased", 101: "waiting"} {
		r.Sim.AddGuest(small(vmid, name))
		r.Sim.Set(vmid, options{"agent": "1"})
		r.Sim.SetRunning(vmid, true)
	}
	r.run(0, "import", "--all")
	r.has(r.read("imported-waiting.tf"), `timeout = "10s"`)
	if text := r.read("imported-leased.tf"); strings.Contains(text, `"10s"`) {
		t.Errorf("an agent that tells an address has a timeout:\n%s", text)
	}
}

func TestEachServerGetsItsOwnGuestsOnce(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	r := &rig{Fleet: f, t: t}
	other := f.AddServer("west", pvesim.Options{})
	f.AddVM("id01", testkit.Values{"started": false, "vm_id": 150})
	f.Apply("id01").OK()
	// A second key for the first cluster, under another spelling of its address.
	f.Servers["same"] = maps.Clone(f.Servers["pve"])
	f.Servers["same"]["endpoint"] = strings.Replace(f.Sim.Endpoint(), "127.0.0.1", "[::ffff:127.0.0.1]", 1)
	f.SetToken("same", f.Sim.Token())
	f.Sim.AddGuest(small(100, "app"))
	other.AddGuest(small(100, "app"))
	other.AddGuest(small(150, "id01"))

	delete(f.Env, "FLEET_VMS_CONFIG_DIR")
	if o := r.run(0, "discover", "--starter"); len(o.Guests) != 3 {
		t.Errorf("discover found %+v", o.Guests)
	}
	r.has(r.run(1, "import", "--all", "--starter").Msg, "fleet-vms init")
	r.has(r.run(1, "import", "--all", "--repo-url", "file://"+f.Dir).Msg, "--config-dir")

	f.Env["FLEET_VMS_CONFIG_DIR"] = f.ConfigDir
	r.run(0, "import", "--all")
	r.hostsAre("id01=150", "app-100=100", "app-2-100=100", "id01-150=150")
	r.has(r.read("imported-id01-150.tf"), `["west"]`)
	f.Plan("app-100", "app-2-100", "id01-150", "id01", "--strict").Unchanged()
	f.Tofu("1.9.1").PlansNoChange()
}

func TestTheAdviceForAConfiguredTemplateCanBeFollowed(t *testing.T) {
	r := newRig(t, `
resource "VM" "golden" {
  name      = "golden"
  node_name = "pve1"
  vm_id     = 900
  template  = true
}
`)
	r.Sim.AddGuest(pvesim.Guest{VMID: 900, Config: options{"name": "golden", "template": "1"}})
	const address = "proxmox_virtual_environment_vm.golden"
	r.has(r.run(3, "import", "golden").guest(900).Reason, "apply --extra-target '"+address+"' --state adopted")
	r.Apply("--extra-target", address, "--state", "adopted").OK()
	r.has(r.CLI("list").Stdout, address)
}
