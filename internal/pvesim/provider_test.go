package pvesim_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

type values = testkit.Values

func TestTofuAppliesTheStarter(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	tofu := f.Tofu(testkit.TofuVersions[0])
	f.Servers["pve"]["installer_iso"] = pvesim.SharedISO
	id01 := f.AddVM("id01", values{
		"vm_id": 7131, "vlan_id": 7, "dns_servers": []string{"192.0.2.53"}, "tags": []string{"auth"},
		"extra_disks": values{"data": values{"interface": "scsi2", "size_gb": 100}},
	})
	km01 := f.AddVM("km01")
	db01 := f.AddVM("db01", values{"started": false, "node_name": "pve2"})
	tofu.Apply()
	tofu.PlansNoChange()

	made := f.Guest("id01")
	for key, want := range map[string]string{
		"tags": "auth;nixos;tofu", "boot": "order=scsi0;ide2", "ipconfig0": "gw=192.0.2.1,ip=192.0.2.11/24",
		"ide0": "local-zfs:vm-7131-cloudinit,media=cdrom", "nameserver": "192.0.2.53", "vga": "memory=16,type=serial0",
	} {
		if got := made.Config[key]; got != want {
			t.Errorf("%s = %q, want %q", key, got, want)
		}
	}
	if data, _ := f.Sim.Disk(7131, "scsi2"); data.Size != 100<<30 || !made.Running || f.Guest("db01").Running {
		t.Errorf("made %+v with the data disk %+v", f.Sim.Guests(), data)
	}

	f.Sim.Reset()
	id01["cores"], id01["os_disk_gb"], id01["extra_disks"] = 4, 30, values{}
	km01["node_name"], km01["tags"] = "pve3", []string{"moved"}
	db01["datastore_id"], db01["started"] = "ceph", true
	tofu.Apply()
	tofu.PlansNoChange()

	for name, want := range map[string][]string{"id01": {"shutdown", "start"}, "km01": nil, "db01": {"start"}} {
		if diff := cmp.Diff(want, f.Sim.PowerActions(name)); diff != "" {
			t.Errorf("power events of %s (-want +got):\n%s", name, diff)
		}
	}
	if g := f.Guest("id01"); g.Config["cores"] != "4" || g.Config["unused0"] != made.Volume("scsi2") || !strings.Contains(g.Config["scsi0"], "size=30G") {
		t.Errorf("id01 = %v", g.Config)
	}
	if node, volume := f.Guest("km01").Node, f.Guest("db01").Volume("scsi1"); node != "pve3" || !strings.HasPrefix(volume, "ceph:") {
		t.Errorf("km01 is on %s, and db01 has %s", node, volume)
	}
}

const container = `
resource "proxmox_virtual_environment_container" "this" {
  for_each = var.containers
  provider = proxmox.server["pve"]

  node_name    = "pve1"
  description  = "A cache"
  tags         = ["cache"]
  unprivileged = true
  memory { dedicated = each.value }
  operating_system {
    template_file_id = "local:vztmpl/debian.tar.zst"
    type             = "debian"
  }
  disk { datastore_id = "local-zfs" }
  network_interface { name = "eth0" }
  initialization {
    hostname = each.key
    ip_config {
      ipv4 { address = "192.0.2.9/24" }
    }
  }
}

variable "containers" { type = map(number) }
`

func TestTofuKeepsAContainer(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	tofu := f.Tofu(testkit.TofuVersions[1])
	f.WriteFile("config/envs/prod/container.tf", container)
	f.Vars["containers"] = values{"cache": 512}
	tofu.Apply()
	tofu.PlansNoChange()

	f.Vars["containers"] = values{"cache": 1024}
	tofu.Apply()
	if g := f.Guest("cache"); g.Type != pvesim.Container || g.Config["memory"] != "1024" {
		t.Errorf("cache = %+v", g)
	}

	f.Vars["containers"] = values{}
	tofu.Apply()
	if got, want := f.Sim.PowerActions("cache"), []string{"start", "reboot", "start", "shutdown"}; !slices.Equal(got, want) {
		t.Errorf("power events = %v, want %v", got, want)
	}
	if guests, volumes := f.Sim.Guests(), f.Sim.Volumes(); len(guests)+len(volumes) > 0 {
		t.Errorf("left behind: %v %v", guests, volumes)
	}
}
