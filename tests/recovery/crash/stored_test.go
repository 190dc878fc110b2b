package crash_test

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// TestWeStoreWhatTofuStores gives one history to two clusters, through us and through tofu.
func TestWeStoreWhatTofuStores(t *testing.T) {
	ours, theirs := newFleet(t), testkit.NewFleet(t, testkit.FleetOptions{})
	for _, entry := range []values{
		{"dns_servers": []string{"192.0.2.53"}},
		{"cores": 4, "extra_disks": values{"data": values{"interface": "scsi2", "size_gb": 5}}},
		{"started": false},
	} {
		for _, f := range []*testkit.Fleet{ours, theirs} {
			if f.VMs["a"] == nil {
				f.AddVM("a")
			}
			for name, value := range entry {
				f.VMs["a"][name] = value
			}
		}
		ours.Apply("a").OK()
		theirs.Tofu(testkit.TofuVersions[0]).Apply()
		sameState(t, theirs, ours)
	}
}

// sameState leaves out the MAC addresses, which Proxmox makes up.
func sameState(t *testing.T, want, got *testkit.Fleet) {
	t.Helper()
	madeUp := cmp.FilterValues(func(a, b string) bool { return isMAC(a) && isMAC(b) }, cmp.Ignore())
	if diff := cmp.Diff(stored(t, want), stored(t, got), madeUp); diff != "" {
		t.Errorf("the states differ (-tofu +ours):\n%s", diff)
	}
}

func isMAC(s string) bool { return len(s) == len("BC:24:11:00:00:00") && s[2] == ':' }

func TestChangesThatTheProviderGetsWrong(t *testing.T) {
	f := newFleet(t)
	entry := f.AddVM("a", values{"dns_servers": []string{"192.0.2.53"}})
	f.Apply("a").OK()
	f.Sim.Reset()

	entry["agent_timeout"] = "7m"
	f.Apply("a").OK()
	powered(t, f, "a")

	entry["dns_servers"] = []string{}
	f.Apply("a").OK()
	powered(t, f, "a", "shutdown", "start")
	if got := f.Guest("a").Booted("nameserver"); got != "" {
		t.Errorf("it still has the nameserver %s", got)
	}
	f.TofuPlansNoChange()
}

const otherGuests = testkit.OneServer + `
resource "proxmox_virtual_environment_vm" "bare" {
  name      = "bare"
  node_name = "pve1"
  smbios { serial = "S-1" }
}

resource "proxmox_virtual_environment_vm" "clone" {
  name      = "clone"
  node_name = "pve1"
  clone { vm_id = 900 }
}

resource "proxmox_virtual_environment_container" "box" {
  node_name    = "pve1"
  description  = "Serves the intranet."
  unprivileged = true
  initialization { hostname = "box" }
  disk { datastore_id = "local-zfs" }
  operating_system { template_file_id = "local:vztmpl/debian.tar.zst" }
}
`

func TestAContainersRestartIsOwedToo(t *testing.T) {
	t.Parallel()
	f := newOtherGuests(t)
	f.Apply("--all").OK()
	f.Sim.Reset()
	f.WriteFile(f.ConfigDir+"/envs/prod/main.tf", strings.Replace(otherGuests, "unprivileged = true", "unprivileged = true\nmemory { dedicated = 1024 }", 1))
	killAfter(t, f, 1, "/config", "--all")
	f.Apply("--all").OK()
	powered(t, f, "box", "shutdown", "start")
	f.Plan("--all").Unchanged()
}

func newOtherGuests(t *testing.T) *testkit.Fleet {
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: fstest.MapFS{"envs/prod/main.tf": {Data: []byte(otherGuests)}}})
	f.Sim.AddGuest(pvesim.Guest{VMID: 900, Config: map[string]string{
		"name": "golden", "template": "1", "scsi0": "local-zfs:4", "agent": "1", "net0": "virtio,bridge=vmbr0",
	}})
	return f
}

func TestKillInACreateOfOtherGuests(t *testing.T) {
	t.Parallel()
	for _, ending := range []string{"/clone", "/lxc"} {
		t.Run(ending[1:], func(t *testing.T) {
			t.Parallel()
			f := newOtherGuests(t)
			killAfter(t, f, 1, ending, "--all")
			f.Apply("--all").OK()
			for _, name := range []string{"bare", "clone", "box"} {
				if !f.Guest(name).Running {
					t.Errorf("%s does not run", name)
				}
			}
			f.Plan("--all").Unchanged()
			f.TofuPlansNoChange()
		})
	}
}
