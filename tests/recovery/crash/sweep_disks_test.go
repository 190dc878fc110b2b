package crash_test

import (
	"os"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

var withData = values{"extra_disks": values{"data": values{"interface": "scsi2", "size_gb": 50}}}

// clones has a guest for each entry, from a template on pve1. Its vm_id is pinned, so a replace keeps that.
const clones = testkit.OneServer + `
resource "proxmox_virtual_environment_vm" "vm" {
  for_each  = var.vms
  name      = each.key
  node_name = each.value.node
  vm_id     = 300
  agent { enabled = true }
  network_device {}
  clone {
    vm_id     = each.value.template
    node_name = "pve1"
  }
  dynamic "disk" {
    for_each = { scsi0 = 8, scsi2 = 50 }
    content {
      interface    = disk.key
      size         = disk.value
      datastore_id = "local-zfs"
    }
  }
}`

func cloned(t *testing.T, f *testkit.Fleet, node string) values {
	t.Helper()
	if err := os.RemoveAll(f.ConfigDir); err != nil {
		t.Fatal(err)
	}
	if err := os.CopyFS(f.ConfigDir, fstest.MapFS{"envs/prod/main.tf": {Data: []byte(clones)}}); err != nil {
		t.Fatal(err)
	}
	if f.Database != "" {
		f.SetBackend("terraform {\n  backend \"pg\" {}\n}\n")
	}
	for _, vmid := range []int{900, 901} {
		f.Sim.AddGuest(pvesim.Guest{VMID: vmid, Config: map[string]string{
			"name": "golden", "template": "1", "scsi0": "local-zfs:4", "boot": "order=scsi0",
		}})
	}
	f.VMs["a"] = values{"node": node, "template": 900}
	f.Apply("a").OK()
	return f.VMs["a"]
}

// keepingData returns a story in which each guest must end with a new scsi0, and with the very data of its scsi2.
func keepingData(name string, prepare func(*testing.T, *testkit.Fleet) []string) story {
	var before sync.Map // by fleet
	return story{
		name: name,
		prepare: func(t *testing.T, f *testkit.Fleet) []string {
			args, disks := prepare(t, f), map[string]map[string]int{}
			for vm := range f.VMs {
				disks[vm] = f.Disks(vm)
			}
			before.Store(f, disks)
			return append(args, "--keep-disks=scsi2")
		},
		check: func(t *testing.T, f *testkit.Fleet) {
			disks, _ := before.LoadAndDelete(f)
			for vm, was := range disks.(map[string]map[string]int) {
				now := f.Disks(vm)
				if now["scsi2"] != was["scsi2"] || now["scsi0"] == was["scsi0"] || len(now) != len(was) {
					t.Errorf("%s had the data %v, and has %v", vm, was, now)
				}
				if order := f.Guest(vm).Config["boot"]; !strings.HasPrefix(order, "order=scsi0") {
					t.Errorf("%s boots by %q", vm, order)
				}
			}
			f.NoStrayVolumes()
			for _, template := range f.Sim.Named("golden") { // so that only the entries' guests are left
				f.Sim.Remove(template.VMID)
			}
		},
	}
}

// onlyOnce adds to a rebuild's story that no guest gets a second set of disks. The same command would rebuild again
// once the run has made its last write. That comes after the history has its result, and leaves nothing on record.
func onlyOnce(s story) story {
	s.ended = func(f *testkit.Fleet) bool {
		history := f.CLI("state", "history").OK().Stdout
		return strings.Contains(history, "2 versions") && !strings.Contains(f.CLI("list").OK().Stdout, "rebuild")
	}
	check := s.check
	s.check = func(t *testing.T, f *testkit.Fleet) {
		for vm := range f.VMs {
			erased := 0
			for _, e := range f.Sim.Events(pvesim.Effect) {
				if e.Name == vm && e.Action == "detach" {
					erased++
				}
			}
			if once := len(f.Disks(vm)) - 1; erased != once {
				t.Errorf("%s lost %d disks, want %d", vm, erased, once)
			}
		}
		check(t, f)
	}
	return s
}

var diskStories = []story{
	onlyOnce(keepingData("rebuild", func(_ *testing.T, f *testkit.Fleet) []string {
		entry := f.AddVM("a", withData)
		f.AddVM("b", withData)
		f.Apply("a", "b").OK()
		entry["cores"], entry["os_disk_gb"] = 4, 10
		return []string{"apply", "a", "b", "--state=rebuilt", "--allow=a:rebuild,b:rebuild"}
	})),
	onlyOnce(keepingData("rebuild-from-template", func(t *testing.T, f *testkit.Fleet) []string {
		cloned(t, f, "pve1")
		return []string{"apply", "a", "--state=rebuilt", "--allow=a:rebuild"}
	})),
	onlyOnce(keepingData("rebuild-by-donor", func(t *testing.T, f *testkit.Fleet) []string {
		cloned(t, f, "pve2")
		return []string{"apply", "a", "--state=rebuilt", "--allow=a:rebuild"}
	})),
	keepingData("replace", func(_ *testing.T, f *testkit.Fleet) []string {
		entry := f.AddVM("a", withData)
		f.Apply("a").OK()
		entry["vm_id"] = 200
		return []string{"apply", "a", "--allow=a:replace"}
	}),
	keepingData("replace-under-one-vmid", func(t *testing.T, f *testkit.Fleet) []string {
		cloned(t, f, "pve1")["template"] = 901
		return []string{"apply", "a", "--allow=a:replace"}
	}),
}

// With a file, the rerun is on the same control node. With Postgres it is on another.
func TestKillAnywhereWithAKeptDisk(t *testing.T) {
	t.Parallel()
	if testkit.Whole() {
		sweep(t, diskStories, "file", "postgres")
		return
	}
	sweep(t, diskStories[:1], "postgres")
	sweep(t, diskStories[3:4], "file")
}
