package guests

import (
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

func TestRebuildTakesTodaysImageOrTemplate(t *testing.T) {
	p := newProject(t, nil)
	p.addTemplate(900, "old", map[string]string{"scsi0": "local-zfs:4", "boot": "order=scsi0"})
	p.addTemplate(901, "new", map[string]string{"scsi0": "local-zfs:6", "boot": "order=scsi0"})
	const guests = `
		idle = { node = "pve2", image = "` + imageURL + `" } # Without it, tofu would delete that image.
		web  = { node = "pve2", uefi = true, disks = { scsi2 = { size_gb = 50 } } }
		copy = { node = "pve3", template = "old", disks = { scsi2 = { size_gb = 50 } } }`
	p.write(usual, guests)
	p.Apply("--all").OK()
	was := map[string]map[string]int{"web": p.Disks("web"), "copy": p.Disks("copy")}
	p.Sim.Reset()

	p.write(strings.Replace(usual, "noble", "plucky", 1), strings.Replace(guests, `"old"`, `"new"`, 1))
	o := p.Apply("web", "copy", "--state=rebuilt", "--keep-disks=scsi2", "--allow=web:rebuild,copy:rebuild").OK()
	says(t, o, "plucky-server-cloudimg-amd64.qcow2)", "scsi0 new (20G, from local-zfs:base-901-disk-0)")
	for name, old := range was {
		if now := p.Disks(name); now["scsi2"] != old["scsi2"] || now["scsi0"] == old["scsi0"] {
			t.Errorf("%s had the data %v, and has %v", name, old, now)
		}
		p.has(name, "scsi0", "size=20G")
	}
	if got := p.downloads(); got != 1 {
		t.Errorf("%d downloads", got)
	}
	p.areOn(map[string]string{"web": "pve2", "copy": "pve3"})
	p.NoStrayVolumes()
	p.Plan("--all").Unchanged()
	if testkit.Whole() {
		p.TofuPlansNoChange()
	}
}

// The new guest is placed where its kept disk waits, though the state has no guest to go by.
func TestAReplaceThatStoppedHalfwayFindsItsKeptDisk(t *testing.T) {
	p := newProject(t, nil)
	p.write(usual, `web = { node = "pve3", uefi = true, disks = { scsi2 = { size_gb = 50 } } }`)
	p.Apply("--all").OK()
	was := p.Disks("web")
	p.write(usual, `web = { vm_id = 500, uefi = true, disks = { scsi2 = { size_gb = 50 } } }`)
	p.Sim.Inject(pvesim.Fault{Method: "POST", Path: "/qemu", Skip: 1, Times: pvesim.Always, Status: 400})
	says(t, p.Apply("web", "--allow=web:replace", "--keep-disks=scsi2,efidisk0"), "The kept disks of web are safe")
	p.Sim.ClearFaults()
	p.Apply("web").OK()
	if now := p.Disks("web"); now["scsi2"] != was["scsi2"] || now["efidisk0"] != was["efidisk0"] {
		t.Errorf("web had the data %v, and has %v", was, now)
	}
	p.areOn(map[string]string{"web": "pve3"})
	p.NoStrayVolumes()
}
