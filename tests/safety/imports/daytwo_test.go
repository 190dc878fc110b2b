package imports

import (
	"os"
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const newMount = `  mount_point {
    volume = "local-zfs"
    size   = "3G"
    path   = "/new"
  }
`

// insert adds lines to a guest's block, after all its other blocks.
func (r *rig) insert(host, lines string) {
	r.t.Helper()
	r.edit("imported-"+host+".tf", "  lifecycle {", lines+"\n  lifecycle {")
}

func TestAnOldClusterIsImported(t *testing.T) {
	r := newRig(t, "")
	r.addCluster()
	done := r.run(3, "import", "--all")
	for _, g := range done.Guests {
		if g.Imported == (g.Name == "ranges") {
			t.Errorf("%s came to %+v", g.Name, g)
		}
	}
	r.has(done.guest(309).Reason, "The provider can't read it", "10-20")
	for vmid, words := range map[int]string{304: "ISO as a disk", 400: "mp0, mp2, mp5: edit", 402: "net0, net2: edit"} {
		r.has(strings.Join(done.guest(vmid).LeftAlone, "\n"), words)
	}
	r.TofuPlansNoChange()
	for _, g := range done.Guests {
		if g.Imported && g.VMID != 301 { // That one has a description already.
			r.insert(g.Host, `  description = "edited"`)
		}
	}
	r.keepsAllBut([]string{"description"}, "--all", "--restart", "refuse")
}

func TestAContainersCardsKeepTheirSlots(t *testing.T) {
	r := newRig(t, "")
	r.addCluster(402)
	r.run(0, "import", "--all")
	r.edit("imported-cardgap.tf", `"vmbr0"`, "\"vmbr0\"\nmtu = 1400")
	r.keepsAllBut(nil, "--all")
}

func TestAMountKeepsItsACLsAndMayGrowInProxmox(t *testing.T) {
	r := newRig(t, "")
	r.addCluster(401)
	r.run(0, "import", "--all")
	r.edit("imported-from-pve5-ct.tf", `"/srv"`, "\"/srv\"\nbackup = true")
	r.Apply("--all").OK()
	has := r.Guest("from-pve5-ct").Config
	if !strings.Contains(has["mp0"], "backup=1") || strings.Contains(has["mp0"], "acl") {
		t.Errorf("an edit of its backup left %s", has["mp0"])
	}
	r.has(has["mp1"], "acl=1", "size=500M")
	r.Sim.Edit(401, func(g *pvesim.Guest) { g.Config["mp1"] = strings.Replace(has["mp1"], "500M", "2G", 1) })
	r.Plan("--all").Unchanged()
	r.TofuPlansNoChange()

	r.edit("imported-from-pve5-ct.tf", `"/srv"`, "\"/srv\"\nacl = false\nread_only = true")
	r.Apply("--all").OK()
	r.has(r.Guest("from-pve5-ct").Config["mp0"], "acl=0", "ro=1")
}

func TestADiskKeepsItsTotalLimitUntilItGetsAnother(t *testing.T) {
	r := newRig(t, "")
	r.addCluster(306)
	r.run(0, "import", "--all")
	r.insert("from-pve5", "disk {\ninterface = \"scsi7\"\ndatastore_id = \"local-zfs\"\nsize = 3\n}")
	volumes := r.Sim.Volumes()
	o := r.Apply("from-pve5").OK()
	if strings.Contains(o.Stdout, "loses") || strings.Contains(o.Stdout, "cuts the power") {
		t.Errorf("the plan has a false note: %v", o)
	}
	if felt := r.Sim.PowerActions("from-pve5"); !slices.Equal(felt, []string{"shutdown", "start"}) {
		t.Errorf("a VM with no agent felt %v", felt)
	}
	for _, v := range volumes {
		if !slices.Contains(r.Sim.Volumes(), v) {
			t.Errorf("%+v was changed", v)
		}
	}
	r.has(r.Guest("from-pve5").Config["virtio0"], "mbps=50", "size=1536G")
	r.has(r.Guest("from-pve5").Config["sata1"], "size=500M")

	r.edit("imported-from-pve5.tf", `"virtio0"`, "\"virtio0\"\nspeed {\nread = 20\n}")
	r.has(r.Apply("from-pve5").OK().Stdout, "virtio0 loses its option mbps")
	r.has(r.Guest("from-pve5").Config["virtio0"], "mbps_rd=20")
	r.Plan("from-pve5").Unchanged()
}

func TestNoEditReplacesAnImportedContainer(t *testing.T) {
	r := newRig(t, "")
	r.addCluster(404)
	r.run(0, "import", "--all")
	r.insert("unlimited", newMount)
	r.has(r.Tofu(testkit.TofuVersions[0]).Run("apply", "-auto-approve").Stderr, "prevent_destroy")
	r.Apply("unlimited", "--allow", "unlimited:replace").Refused("Container has no template")
	r.NoWrites()

	// As the refusal advises.
	r.Sim.SetRunning(404, false)
	r.Sim.Set(404, options{"mp0": "local-zfs:3,mp=/new"})
	r.Sim.SetRunning(404, true)
	r.Plan("unlimited").Unchanged()
}

func TestADeletedFileCanBeWrittenAgain(t *testing.T) {
	r := newRig(t, "")
	r.Sim.AddGuest(small(100, "web"))
	r.run(0, "import", "web")
	if err := os.Remove(r.path("imported-web.tf")); err != nil {
		t.Fatal(err)
	}
	r.Apply("--all").Refused("has left the configuration")
	r.has(strings.Join(r.run(0, "import", "web").Warnings, "\n"), "apply web --state forgotten --allow web:forget")
	r.Apply("web", "--state", "forgotten", "--allow", "web:forget").OK()
	r.run(0, "import", "web")
	r.Plan("--all").Unchanged()
}

func TestAMadeGuestWithNoVMIDHidesNoNamesake(t *testing.T) {
	r := newRig(t, "resource \"VM\" \"web\" {\nname = \"web\"\nnode_name = \"pve1\"\nstarted = false\n}\n")
	r.Apply("web").OK()
	r.Sim.AddGuest(pvesim.Guest{VMID: 500, Config: options{"name": "web"}})
	if g := r.run(0, "import", "--all").guest(500); !g.Imported || g.Host != "web-500" {
		t.Errorf("the namesake came to %+v", g)
	}
}
