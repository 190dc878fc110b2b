package ansible_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

func TestNoHostKeepsTheDisksOfAnother(t *testing.T) {
	t.Parallel()
	s := newSite(t, newest)
	s.add("a", "b")
	s.hosts["b"]["vms_keep_disks"] = []string{"scsi1"}
	s.vars["vms_state"], s.vars["vms_allow"] = "rebuilt", "a:rebuild,b:rebuild"
	s.play(usesRole).recap("", "a").has("a and b differ in vms_keep_disks")
	s.play(usesRole, "--limit", "a", "-e", "vms_all=true").recap("", "a").has("b has a vms_keep_disks of its own")
	if n := s.Sim.Requests(); n > 0 {
		t.Errorf("Proxmox got %d requests", n)
	}
}

func TestRebuildsRollWithOneDigest(t *testing.T) {
	t.Parallel()
	onlyInTheWholeSuite(t)
	s := newSite(t, newest)
	s.add("a", "b")
	for _, entry := range s.VMs {
		entry["extra_disks"] = testkit.Values{"data": testkit.Values{"interface": "scsi2", "size_gb": 4}}
	}
	s.Apply("--all").OK()
	s.vars["vms_state"], s.vars["vms_allow"] = "rebuilt", "{{ inventory_hostname }}:rebuild"
	data := func() map[string]int {
		found := map[string]int{}
		for name := range s.VMs {
			for _, drive := range []string{"scsi0", "scsi1", "scsi2"} {
				volume, _ := s.Sim.Disk(s.Guest(name).VMID, drive)
				found[name+" "+drive] = volume.Data
			}
		}
		return found
	}
	keeps := func(before map[string]int, kept ...string) {
		t.Helper()
		for disk, now := range data() {
			if now == 0 || (now == before[disk]) != slices.Contains(kept, disk) {
				t.Errorf("%s held %d and holds %d, and only %v were to be kept", disk, before[disk], now, kept)
			}
		}
	}

	before := data()
	digest := s.play(inBatches, "--check", "-e", "vms_keep_disks=scsi1,scsi2").digest()
	s.play(inBatches, "-e", "vms_keep_disks=scsi2 vms_approve="+digest).recap("", "a").has("not the approved plan")
	s.play(inBatches+printsFacts, "-e", `{"vms_keep_disks": ["scsi2", "scsi1"]}`, "-e", "vms_approve="+digest).
		recap("a b", "").has(s.factsOf("a", "a"), s.factsOf("b", "b")).lacks("Consent was not used")
	keeps(before, "a scsi1", "a scsi2", "b scsi1", "b scsi2")

	// With a run each, each host keeps its own.
	before = data()
	s.hosts["a"]["vms_keep_disks"], s.hosts["b"]["vms_keep_disks"] = "scsi1", "scsi2"
	s.play(inBatches).recap("a b", "")
	keeps(before, "a scsi1", "b scsi2")

	s.hosts["a"]["network_gateway"] = "192.0.2.2"
	s.play(inBatches).recap("", "a").has("Make the two agree.")
	s.Plan("--all").Unchanged()
}

func TestRebuildsRollOntoAnImageThatTheFirstBatchDownloads(t *testing.T) {
	t.Parallel()
	onlyInTheWholeSuite(t)
	s := newSite(t, newest)
	must(t, os.RemoveAll(s.ConfigDir))
	s.WriteFile(filepath.Join(s.ConfigDir, "envs/prod/main.tf"), requiresProxmox+`
provider "proxmox" { insecure = true }
variable "release" {}
resource "proxmox_download_file" "image" {
  node_name    = "pve1"
  datastore_id = "local"
  content_type = "import"
  url          = "https://images.example.com/${var.release}.qcow2"
}
resource "proxmox_virtual_environment_vm" "guest" {
  for_each  = toset(["a", "b"])
  name      = each.key
  node_name = "pve1"
  disk {
    interface    = "scsi0"
    datastore_id = "local-zfs"
    size         = 20
    import_from  = proxmox_download_file.image.id
  }
}
`)
	s.Env["PROXMOX_VE_ENDPOINT"], s.Env["PROXMOX_VE_API_TOKEN"] = s.Sim.Endpoint(), s.Sim.Token()
	s.hosts["a"], s.hosts["b"] = testkit.Values{}, testkit.Values{}
	s.WriteVarFile(`release = "old"`)
	s.Apply("--all").OK()
	before, _ := s.Sim.Disk(s.Guest("b").VMID, "scsi0")

	s.WriteVarFile(`release = "new"`)
	s.vars["vms_state"], s.vars["vms_allow"] = "rebuilt", "a:rebuild,b:rebuild,proxmox_download_file.image:replace"
	s.play(inBatches, "-e", "vms_approve="+s.play(inBatches, "--check").digest()).
		recap("a b", "").lacks("Consent was not used")
	if now, _ := s.Sim.Disk(s.Guest("b").VMID, "scsi0"); now.Data == before.Data {
		t.Errorf("b still has %v", now)
	}
	s.Plan("--all").Unchanged()
}
