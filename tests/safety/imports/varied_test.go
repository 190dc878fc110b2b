package imports

import (
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const plainBlock = `resource "proxmox_virtual_environment_vm" "plain" {
  name          = "plain"
  node_name     = "pve1"
  vm_id         = 100
  on_boot       = false
  migrate       = true
  scsi_hardware = "virtio-scsi-single"
  boot_order    = ["scsi0", "ide2", "net0"]

  # It has no agent. With these, fleet-vms shuts it down cleanly.
  timeout_shutdown_vm = 300
  timeout_stop_vm     = 420

  operating_system {
    type = "l26"
  }

  cpu {
    cores = 2
    type  = "x86-64-v2-AES"
  }

  memory {
    dedicated = 2048
  }

  disk {
    interface    = "scsi0"
    datastore_id = "local-lvm"
    size         = 32
    iothread     = true
  }

  cdrom {
    interface = "ide2"
    file_id   = "none"
  }

  network_device {
    bridge      = "vmbr0"
    firewall    = true
    mac_address = %q
  }

  lifecycle {
    prevent_destroy = true
  }
}
`

func TestVariedGuestsAreImportedAndPlanNoChange(t *testing.T) {
	r := newProject(t, "")
	hosts := addVaried(r.Sim)
	before := r.files()
	found := r.run(0, "discover")
	if !maps.Equal(before, r.files()) {
		t.Error("discover wrote a file")
	}
	for _, g := range found.Guests {
		if !g.Importable {
			t.Errorf("%d can't be imported: %s", g.VMID, g.Reason)
		}
	}
	if len(found.Guests) != len(hosts)+1 || !found.guest(900).Template {
		t.Fatalf("discover found %+v", found.Guests)
	}

	done := r.run(0, "import", "--all")
	if done.guest(900).Imported {
		t.Error("a template was imported without being named")
	}
	r.run(0, "import", "golden")
	r.hostsAre(hosts...)
	var names []string
	for _, host := range hosts {
		name, _, _ := strings.Cut(host, "=")
		names = append(names, name)
	}
	r.Plan(append(names, "--strict")...).Unchanged()
	r.Plan("--all").Unchanged()
	for _, version := range testkit.TofuVersions {
		r.Tofu(version).PlansNoChange()
	}
	r.NoWrites()
	format := exec.Command(testkit.Tofu(t, testkit.TofuVersions[0]), "fmt", "-check", r.path(""))
	if out, err := format.CombinedOutput(); err != nil {
		t.Errorf("tofu fmt would change %s", out)
	}

	for vmid, words := range map[int][]string{
		102: {"hidden=1", "localtime", "ide2: one more CD drive"}, 103: {"legacy-igd", "usb5", "wwn="},
		104: {"bootdisk"}, 106: {"cipassword"}, 107: {"unused0", "snapshots", "pending: cores", "512M"},
		108: {"link to a template"}, 109: {"HA"}, 200: {"timezone"}, 201: {"lxc.mount.entry", "pool: lab"},
	} {
		g := done.guest(vmid)
		comment, _, _ := strings.Cut(r.read("imported-"+g.Host+".tf"), "\nresource ")
		r.has(comment, words...)
		r.has(strings.Join(g.LeftAlone, "\n"), words...)
	}
	r.has(r.read("imported-pihole.tf"), "<<-EOT\n    <div align='center'>\n")
	if got := r.read("imported-plain.tf"); got != fmt.Sprintf(plainBlock, r.Guest("plain").MAC("net0")) {
		t.Errorf("the web UI's VM is\n%s", got)
	}
	for path, text := range r.files() {
		for _, unwanted := range []string{password, "*****", "timeout_create", "ipv4_addresses", "import {", "= null"} {
			if strings.Contains(path, "imported-") && strings.Contains(text, unwanted) {
				t.Errorf("%s has %q", path, unwanted)
			}
		}
	}
	if again := r.run(0, "import", "--all"); again.Changed {
		t.Errorf("a second import found %+v", again.Guests)
	}
}

// editMemory sets the memory in a guest's block, whether or not it has any.
func (r *rig) editMemory(host string) {
	name := "imported-" + host + ".tf"
	text := regexp.MustCompile(`(?m)^ *(dedicated += \d+|memory\[0]\.dedicated,)\n`).ReplaceAllString(r.read(name), "")
	if !strings.Contains(text, "  memory {") {
		text = strings.Replace(text, "\n\n  disk {", "\n\n  memory {\n  }\n\n  disk {", 1)
	}
	r.WriteFile(r.path(name), strings.Replace(text, "  memory {\n", "  memory {\n    dedicated = 3072\n", 1))
}

// keepsAllBut fails the test if an apply changes any option but these, as each guest will have them after a restart.
func (r *rig) keepsAllBut(changed []string, args ...string) {
	r.t.Helper()
	wanted := func(g pvesim.Guest) options {
		all := maps.Clone(g.Config)
		maps.Copy(all, g.Pending)
		maps.DeleteFunc(all, func(key, _ string) bool { return slices.Contains(changed, key) })
		return all
	}
	before := r.Sim.Guests()
	r.Apply(args...).OK()
	for i, g := range r.Sim.Guests() {
		if diff := cmp.Diff(wanted(before[i]), wanted(g)); diff != "" {
			r.t.Errorf("the edit did more to %d:\n%s", g.VMID, diff)
		}
	}
	r.Plan("--all").Unchanged()
}

func TestAnEditChangesNothingElse(t *testing.T) {
	r := newRig(t, "")
	hosts := addVaried(r.Sim)
	r.run(0, "import", "--all")
	for _, host := range hosts {
		name, _, _ := strings.Cut(host, "=")
		r.editMemory(name)
	}
	r.keepsAllBut([]string{"memory"}, "--all", "--restart", "allow", "--max-down", "20")
	for _, g := range r.Sim.Guests() {
		if g.Config["memory"] != "3072" && g.VMID != 900 {
			t.Errorf("%d has %s MB", g.VMID, g.Config["memory"])
		}
	}

	r.edit("imported-win11.example.com.tf", "cores = 2", "cores = 3")
	r.edit("imported-ancient.tf", "  memory {", "  cpu {\n    cores = 2\n  }\n  memory {")
	r.edit("imported-db.tf", "= 16\n", "= 17\n")
	r.edit("imported-router.tf", "= 20\n", "= 21\n")
	r.edit("imported-pihole.tf", "= 8\n", "= 9\n")
	r.Apply("--all", "--max-down", "20").OK()
	for name, want := range map[string][2]string{
		"Win11.example.com": {"cpu", "hidden=1"}, "db": {"scsi0", "werror=stop"}, "router": {"net1", "tag=21"},
	} {
		r.has(r.Guest(name).Config[want[0]], want[1])
	}
	if ancient := r.Guest("ancient").Config; ancient["cores"] != "2" || ancient["cpu"] != "" {
		t.Errorf("an edit of the cores left %v", ancient)
	}

	r.Apply("pihole").OK() // Proxmox holds the new line back until a restart.
	if root := r.Guest("pihole").Config["rootfs"]; !strings.Contains(root, "9G") || strings.Contains(root, "replicate") {
		t.Errorf("a root disk that grew is %s", root)
	}

	r.Sim.Move(109, "pve3")
	r.TofuPlansNoChange()
	r.Sim.Move(200, "pve3") // tofu takes a container that has moved for deleted.
	r.Plan("--all").Unchanged()
}
