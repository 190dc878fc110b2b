package crash_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const snippet = "local:snippets/vendor.yaml"

// richClone sets what Proxmox never shows, what forces a replace, and what ignore_changes would keep.
const richClone = testkit.OneServer + `
resource "proxmox_virtual_environment_vm" "app" {
  name      = "app"
  node_name = %q
  on_boot   = true
  bios      = "ovmf"
  efi_disk { datastore_id = "local-zfs" }
  tpm_state { datastore_id = "local-zfs" }
  operating_system { type = "other" }
  %s
  tags      = ["web"]
  clone {
    vm_id     = 900
    node_name = "pve1"
  }
  cpu { cores = 4 }
  memory { dedicated = 4096 }
  network_device { vlan_id = 7 }
  disk {
    interface    = "scsi0"
    datastore_id = "local-zfs"
    size         = 12
  }
  disk {
    interface    = "scsi3"
    datastore_id = "ceph" # on scsi0's store, the provider would number the two in no fixed order
    size         = 3
  }
  initialization {
    datastore_id        = "local-zfs"
    vendor_data_file_id = "` + snippet + `"
    ip_config {
      ipv4 { address = "192.0.2.20/24" }
    }
    user_account {
      username = "builder"
      password = "the-clone's-own"
    }
  }
  lifecycle { ignore_changes = [initialization, cpu] }
}
`

func newRichClone(t *testing.T, node string) *testkit.Fleet {
	description := "" // so it inherits one
	if node != "pve1" {
		description = `description = "Its own."`
	}
	config := fstest.MapFS{"envs/prod/main.tf": {Data: fmt.Appendf(nil, richClone, node, description)}}
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: config})
	f.Sim.AddFile(snippet)
	f.Sim.AddGuest(pvesim.Guest{VMID: 900, Config: map[string]string{
		"name": "golden", "template": "1", "description": "Built on Monday.", "agent": "1", "net0": "virtio,bridge=vmbr0",
		"boot":  "order=scsi0;net0",
		"scsi0": "local-lvm:4", "scsi1": "local-zfs:2,discard=on", "ide2": "local-zfs:cloudinit", "ciuser": "builder", "cipassword": "the-template's",
	}})
	return f
}

var madeUp = regexp.MustCompile(`(?i)([0-9a-f]{2}:){5}[0-9a-f]{2}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|ctime=\d+|disk-\d+`)

var driveDefaults = regexp.MustCompile(`,(aio=io_uring|backup=1|cache=none|discard=ignore|iothread=0|replicate=1|ssd=0)`)

// settings returns a guest's options, without what Proxmox makes up or would take anyway.
func settings(g pvesim.Guest) map[string]string {
	all := map[string]string{"node": g.Node, "running": fmt.Sprint(g.Running)}
	for key, value := range g.Config {
		value = strings.Replace(value, "media=cdrom,size=4M", "media=cdrom", 1) // only a cloned cloud-init drive has it
		all[key] = driveDefaults.ReplaceAllString(madeUp.ReplaceAllString(value, "X"), "")
	}
	return all
}

// TestACloneThatIsCutShortEndsAsOneThatWasNot holds one rerun to what tofu makes in one go.
func TestACloneThatIsCutShortEndsAsOneThatWasNot(t *testing.T) {
	t.Parallel()
	for _, node := range []string{"pve1", "pve2"} {
		t.Run(node, func(t *testing.T) {
			t.Parallel()
			whole := newRichClone(t, node)
			whole.Tofu(testkit.TofuVersions[0]).Apply()
			want := settings(whole.Guest("app"))

			counted := newRichClone(t, node)
			counted.Apply("--all").OK()
			if diff := cmp.Diff(want, settings(counted.Guest("app"))); diff != "" {
				t.Errorf("with no kill (-tofu +ours):\n%s", diff)
			}
			sameState(t, whole, counted)
			for n := 1; n <= len(counted.Sim.Writes()); n++ {
				if !testkit.Whole() && n > 1 && (node != "pve1" || n != len(counted.Sim.Writes())-2) {
					continue
				}
				f := newRichClone(t, node)
				killAfter(t, f, n, "", "--all")
				f.Apply("--all").OK()
				if diff := cmp.Diff(want, settings(f.Guest("app"))); diff != "" {
					t.Errorf("killed at write %d (-tofu +ours):\n%s", n, diff)
				}
				if o := f.Plan("--all").Unchanged(); len(o.Warnings) > 0 {
					t.Errorf("killed at write %d, a plan still warns: %q", n, o.Warnings)
				}
				f.TofuPlansNoChange()
			}
		})
	}
}

func TestACloneThatFailsHalfwayIsFinishedInPlace(t *testing.T) {
	t.Parallel()
	f := newRichClone(t, "pve2")
	f.Sim.Inject(pvesim.Fault{Method: "PUT", Path: "/config", Status: 403, Times: pvesim.Always})
	f.Apply("--all").Refused("simulated fault")
	f.Sim.ClearFaults()
	says(t, f.Plan("--all").OK(), "that guest is finished")
	f.Apply("--all").OK()
	g := f.Guest("app")
	if !g.Running || !strings.Contains(g.Config["cicustom"], snippet) || g.Config["description"] != "Its own." {
		t.Errorf("got %+v", g)
	}
	f.TofuPlansNoChange()
}
