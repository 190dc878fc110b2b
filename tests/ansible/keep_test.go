package ansible_test

import (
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
		recap("a b", "").has(s.factsOf("a", "a"), s.factsOf("b", "b")).lacks("WARNING")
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
