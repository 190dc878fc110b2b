package guests

import (
	"slices"
	"strings"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

const everyKind = `
	bare  = {}
	full  = {
		ipv4 = "192.0.2.11/24", uefi = true, tags = ["Web", "a"], pool = "lab", user = "ada", dns = ["192.0.2.53"]
		disks = { scsi1 = { size_gb = 5 }, scsi2 = { size_gb = 6, datastore = "ceph" } }
		cards = { net1 = { vlan = 7 }, net2 = { bridge = "vmbr1", ipv4 = "198.51.100.2/24" } }
	}
	there = { image = "local:import/there.qcow2", ipv4 = "198.51.100.3/24", vendor_data = "local:snippets/agent.yml" }
	clone = { template = "small", node = "pve2" }
	blank = { iso = "nfs:iso/fleet-nixos-installer.iso", ipv4 = "192.0.2.12/24" }
	box   = { type = "container", ipv4 = "192.0.2.13/24", disks = { mp0 = { size_gb = 3, path = "/srv" } } }
`

func withEveryKind(t *testing.T) project {
	t.Helper()
	p := newProject(t, nil)
	p.Sim.AddPool("lab")
	p.Sim.AddFile("local:import/there.qcow2")
	p.addTemplate(9000, "small", map[string]string{"scsi0": "local-lvm:8", "ide2": "local-lvm:cloudinit"})
	p.write(usual, everyKind)
	return p
}

func (p project) hasEveryKind() {
	p.t.Helper()
	p.has("bare", "ipconfig0", "ip=dhcp")
	p.has("bare", "agent", "enabled=1")
	p.has("bare", "serial0", "socket")
	p.has("bare", "sshkeys", "ssh-ed25519")
	p.has("full", "ipconfig0", "ip=192.0.2.11/24", "gw=192.0.2.1")
	p.has("full", "agent", "enabled=0")
	p.has("full", "bios", "ovmf")
	p.has("full", "efidisk0", "local-lvm:")
	p.has("full", "scsi30", "cloudinit")
	p.has("full", "scsi2", "ceph:", "size=6G")
	p.has("full", "net1", "tag=7")
	p.has("full", "ipconfig2", "ip=198.51.100.2/24")
	p.has("full", "ciuser", "ada")
	p.has("full", "tags", "a;web")
	p.has("there", "cicustom", "vendor=local:snippets/agent.yml")
	p.has("clone", "scsi0", "size=20G")
	p.has("blank", "ide0", "fleet-nixos-installer.iso")
	p.has("box", "ostype", "debian")
	p.has("box", "mp0", "mp=/srv", "backup=1")
	p.areOn(map[string]string{"clone": "pve2"})
	if got := p.Guest("there").Config["ipconfig0"]; strings.Contains(got, "gw=") {
		p.t.Errorf("a guest of another network got the default gateway: %s", got)
	}
	if got := p.Guest("full").Pool; got != "lab" {
		p.t.Errorf("the pool is %q", got)
	}
}

func TestEveryKindByUs(t *testing.T) {
	p := withEveryKind(t)
	p.Apply("--all").OK()
	p.hasEveryKind()
	p.Plan("--all").Unchanged()
	p.TofuPlansNoChange()
	if testkit.Whole() {
		p.Tofu(testkit.TofuVersions[len(testkit.TofuVersions)-1]).PlansNoChange()
	}

	// No edit of these defaults reaches a guest that exists.
	p.Sim.Reset()
	p.write(`template = 9000, datastore = "ceph", node = "pve3", vendor_data = "local:snippets/new.yml"
		container_image = "local:vztmpl/alpine.tar.xz", ssh_keys = ["`+key+`"], gateway = "192.0.2.1"`, everyKind)
	p.Apply("bare", "full", "there", "clone", "blank", "box").Unchanged()
	p.NoWrites()
	if plan := p.Tofu(testkit.TofuVersions[0]).Run("plan").OK().Stdout; strings.Contains(plan, "# module.vm") {
		t.Errorf("tofu would change a guest:\n%s", plan)
	}
}

func TestEveryKindByTofu(t *testing.T) {
	p := withEveryKind(t)
	oldest := p.Tofu(testkit.TofuVersions[len(testkit.TofuVersions)-1])
	oldest.Apply().OK()
	p.hasEveryKind()
	oldest.PlansNoChange()
	p.Plan("--all").Unchanged()
}

func TestCloneKeepsItsTemplatesDisks(t *testing.T) {
	p := newProject(t, nil)
	p.addTemplate(9001, "big", map[string]string{"virtio0": "ceph:32", "scsi1": "ceph:5", "boot": "order=virtio0"})
	p.write("template = 9001", `db = { node = "pve3" }`)
	p.Apply("db").OK()
	p.has("db", "virtio0", "local-lvm:", "size=32G")

	p.Sim.Remove(9001)
	p.write(usual, `db = { disks = { scsi2 = { size_gb = 1 } } }`)
	p.Apply("db").OK()
	p.has("db", "scsi1", "local-lvm:", "size=5G")
	p.has("db", "scsi2", "size=1G")
}

func TestCloneKeepsItsTemplatesFirmwareKeysAndDomain(t *testing.T) {
	p := newProject(t, nil)
	p.addTemplate(9000, "secure", map[string]string{
		"scsi0": "local-lvm:8", "bios": "ovmf", "efidisk0": "local-lvm:1,efitype=4m,pre-enrolled-keys=1",
		"searchdomain": "example.com",
	})
	p.write("template = 9000", `web = { uefi = true, dns = ["192.0.2.53"] }`)
	p.Apply("web").OK()
	p.Plan("web").Unchanged()
	if testkit.Whole() {
		p.TofuPlansNoChange()
	}
}

func TestDiskMovesAndGrowsAtOnce(t *testing.T) {
	p := newProject(t, nil)
	p.write(usual, `stays = { datastore = "nfs" }, goes = { node = "pve1" }`)
	p.Apply("--all").OK()
	p.write(usual, `stays = { datastore = "local-lvm", disk_gb = 30 }
		goes = { node = "pve2", datastore = "ceph", disk_gb = 25 }`)
	p.Apply("--all").OK()
	p.has("stays", "scsi0", "local-lvm:", "size=30G")
	p.has("goes", "scsi0", "ceph:", "size=25G")
	p.Plan("--all").Unchanged()
}

func TestCardsLoseTheirAddresses(t *testing.T) {
	p := newProject(t, nil)
	const third = `net2 = { ipv4 = "203.0.113.2/24" }`
	p.write(usual, `web = { cards = { net1 = { ipv4 = "198.51.100.2/24" }, `+third+`, net3 = { ipv4 = "dhcp" } } }`)
	p.Apply("web").OK()
	p.write(usual, `web = { cards = { net1 = {}, `+third+` } }`)
	says(t, p.Apply("web").OK(), "new ssh host keys")
	if config := p.Guest("web").Config; config["ipconfig1"]+config["ipconfig3"]+config["net3"] != "" {
		t.Errorf("something is left: %v", config)
	}
	p.has("web", "ipconfig2", "203.0.113.2")
	p.Plan("web").Unchanged()
}

func TestDayTwo(t *testing.T) {
	p := newProject(t, nil)
	p.write(usual, `box = { type = "container" }, other = {}
		web = {
			ipv4 = "192.0.2.11/24", iso = "nfs:iso/fleet-nixos-installer.iso"
			disks = { scsi1 = { size_gb = 5 }, scsi2 = { size_gb = 6 } }
		}`)
	p.Apply("--all").OK()
	p.Apply("other", "--state", "absent", "--allow", "other:destroy").OK()
	before := p.Guest("web")

	p.Sim.Reset()
	p.write(strings.Replace(usual, "ada@", "grace@", 1), `box = { type = "container" }
		web = { ipv4 = "192.0.2.11/24", disks = { scsi2 = { size_gb = 6 } } }`)
	applied := p.Apply("web", "box", "--allow", "web:detach").OK()
	if len(applied.Changes) != 1 || strings.Contains(applied.Stdout, "cuts the power") {
		t.Errorf("want a clean restart of web alone:\n%s", applied)
	}
	if got := p.Sim.PowerActions("web"); !slices.Equal(got, []string{"shutdown", "start"}) {
		t.Errorf("a VM with no agent was restarted by %v", got)
	}
	p.has("web", "sshkeys", "grace")
	p.has("web", "ide0", "none")
	p.has("web", "scsi0", before.Volume("scsi0"))
	p.has("web", "scsi2", before.Volume("scsi2"))
	p.Plan("web", "box").Unchanged()
}

func TestFailedCreateTakesCorrectedDefaults(t *testing.T) {
	p := newProject(t, nil)
	p.write(usual, "web = {}")
	p.Sim.Inject(faultOn("/download-url"))
	if o := p.Apply("web"); o.Code == 0 {
		t.Fatalf("the fault had no effect:\n%s", o)
	}
	p.write(usual+`, datastore = "ceph"`, "web = {}")
	p.Apply("web").OK()
	p.has("web", "scsi0", "ceph:")
	p.Plan("web").Unchanged()
}

func TestMistakesAreNamed(t *testing.T) {
	p := newProject(t, nil)
	p.write("", `
		none   = {}
		two    = { image = "local:import/a.qcow2", iso = "local:iso/a.iso" }
		packed = { image = "https://images.example.com/a.qcow2.xz" }
		bare   = { iso = "local:iso/a.iso", ipv4 = "192.0.2.11" }
		disk   = { iso = "local:iso/a.iso", disks = { data = { size_gb = 1 } } }
		gap    = { iso = "local:iso/a.iso", cards = { net2 = {} } }
		box    = { type = "container", image = "local:vztmpl/mine.tar.zst", uefi = true }
		typo   = { iso = "local:iso/fleet-nixos-installer.iso", corse = 4 }`)
	p.Plan("--all").Refused(
		"none: It has nothing to be made from", "two: Give it only one of", "packed: Its image must be",
		"bare: Write ipv4", "disk: The keys of its disks", "gap: The keys of its cards",
		"box: These fields are only for VMs: uefi", "does not tell the distribution")
	p.Plan("typo").Refused("corse", "cores")
	p.NoWrites()
}

func TestAnAdoptedGuestIsNotToldAsANewOne(t *testing.T) {
	p := newProject(t, nil)
	p.write(usual, "bare = {}")
	p.Apply("bare").OK()
	p.Apply("bare", "--state", "forgotten", "--allow", "bare:forget").OK()
	p.Apply("bare", "--state", "adopted").OK()
	writes := len(p.Sim.Writes())
	says(t, p.CLI("apply", "bare").OK(), "bare  LIVE  only the state's record of it changes")
	if len(p.Sim.Writes()) != writes {
		t.Errorf("it wrote to Proxmox: %v", p.Sim.Writes()[writes:])
	}
	p.Plan("bare").Unchanged()
}
