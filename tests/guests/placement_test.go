package guests

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// cluster returns the nodes pve1 and up, with so many GiB each. Only pve1 has vmbr1, for VLAN 10.
func cluster(gibibytes ...int) *pvesim.Layout {
	layout := &pvesim.Layout{Nodes: map[string]pvesim.NodeLayout{}}
	for i, size := range gibibytes {
		node := pvesim.NodeLayout{CPUs: 8, MemoryMB: size << 10, Bridges: []pvesim.Bridge{{Name: "vmbr0"}}}
		if i == 0 {
			node.Bridges = append(node.Bridges, pvesim.Bridge{Name: "vmbr1", VLANAware: true, VIDs: "10"})
		}
		layout.Nodes["pve"+string(rune('1'+i))] = node
	}
	return layout
}

func faultOn(path string) pvesim.Fault {
	return pvesim.Fault{Method: http.MethodPost, Path: path, Status: http.StatusBadRequest}
}

func (p project) addLoad(node, memoryMB string) {
	p.Sim.AddGuest(pvesim.Guest{Node: node, Running: true, Config: map[string]string{"memory": memoryMB}})
}

func TestPlacement(t *testing.T) {
	p := newProject(t, cluster(12, 20, 16, 64))
	p.Sim.SetNodeDown("pve4", true)
	p.addLoad("pve2", "2048")
	p.Sim.AddStore(pvesim.Store{Name: "fast", Type: "zfspool", Content: []string{"images"}, Nodes: []string{"pve1"}})
	p.Sim.AddFile("local:iso/rare.iso", "pve1")
	p.write(usual, `
		a = { memory_mb = 8192 }, b = { memory_mb = 8192 }, c = { type = "container" }
		bridged = { bridge = "vmbr1", vlan = 10 }
		stored  = { disks = { scsi1 = { size_gb = 1, datastore = "fast" } } }
		iso     = { iso = "local:iso/rare.iso" }
		nowhere = { bridge = "vmbr1", vlan = 11 }
		lost    = { template = "gone" }`)
	o := p.Apply("a", "b", "c", "bridged", "stored", "iso", "nowhere", "lost")
	if got := o.FailedHosts(); !slices.Equal(got, []string{"lost", "nowhere"}) {
		t.Fatalf("failed hosts: %v\n%s", got, o)
	}
	says(t, o, "No node fits", "but without VLAN 11", "pve2 shows this token no bridge", "pve4 is offline",
		"Template was not found")
	p.areOn(map[string]string{
		"a": "pve2", "b": "pve3", "c": "pve2", "bridged": "pve1", "stored": "pve1", "iso": "pve1",
	})
}

func TestSharedStoreGetsOneDownload(t *testing.T) {
	p := newProject(t, cluster(16, 16))
	p.Sim.AddStore(pvesim.Store{Name: "share", Type: "nfs", Shared: true, Content: []string{"import"}})
	p.write(usual+`, image_datastore = "share"`, "a = {}, b = {}")
	p.Apply("--all").OK()
	p.areOn(map[string]string{"a": "pve1", "b": "pve2"})
	if got := p.downloads(); got != 1 {
		t.Errorf("%d downloads", got)
	}
	if testkit.Whole() {
		p.TofuPlansNoChange()
	}
}

func TestGuestsStayWhereTheyAreMoved(t *testing.T) {
	p := newProject(t, cluster(32, 16, 8))
	p.write(usual, `web = {}, box = { type = "container" }`)
	p.Apply("--all").OK()
	p.Sim.Move(p.Guest("web").VMID, "pve3")
	p.Sim.Move(p.Guest("box").VMID, "pve3")

	p.Sim.Reset()
	p.Apply("--all").Unchanged()
	p.NoWrites()
	for route := range p.Sim.Counts() {
		if strings.HasSuffix(route, "/network") || strings.HasSuffix(route, "/storage") {
			t.Errorf("a run with nothing to place asked %s", route)
		}
	}
	p.TofuPlansNoChange()

	// The provider loses a moved container that no run of ours has seen yet, and must find it again.
	box := p.Guest("box")
	p.Sim.Move(box.VMID, "pve2")
	p.Tofu(testkit.TofuVersions[0]).Apply().OK()
	p.has("box", "rootfs", box.Volume("rootfs"))

	p.write(usual, `web = { node = "pve1" }, box = { type = "container", node = "pve1" }`)
	p.Apply("box").Refused("can't move a container")
	p.Apply("web").OK()
	p.areOn(map[string]string{"web": "pve1", "box": "pve2"})
}

func TestDigestHoldsTheSourceButNotTheChosenNode(t *testing.T) {
	p := newProject(t, cluster(32, 16))
	p.addTemplate(9000, "small", map[string]string{"scsi0": "nfs:8"})
	p.Sim.AddFile("local:import/"+imageFile, "pve1")
	const guests = "web = {}, clone = { template = 9000 }"
	p.write(usual, guests)
	digest := p.Plan("web", "clone").OK().Digest

	for _, edited := range []string{
		`web = { image = "https://images.example.com/other.img" }, clone = { template = 9000 }`,
		`web = { node = "pve2" }, clone = { template = 9000 }`,
	} {
		p.write(usual, edited)
		p.Apply("web", "clone", "--approve", digest).Refused("the changes")
	}
	p.write(usual, guests)
	p.addLoad("pve1", "24576")
	p.Apply("web", "clone", "--approve", digest).OK()
	p.areOn(map[string]string{"web": "pve2", "clone": "pve2"})
}

func TestTofuNeitherMovesNorDoublesAGuestThatItCannotFind(t *testing.T) {
	p := newProject(t, cluster(32, 16))
	p.write(usual, `web = {}, box = { type = "container" }`)
	p.Apply("--all").OK()
	p.Sim.Move(p.Guest("web").VMID, "pve2")
	p.Sim.Move(p.Guest("box").VMID, "pve2")
	p.CLI("state", "mv", "web", "www").OK()
	p.CLI("state", "mv", "box", "bin").OK()
	p.Sim.AddGuest(pvesim.Guest{Node: "pve1", Config: map[string]string{"name": "taken"}})
	p.write(usual, `www = {}, bin = { type = "container" }, taken = {}`)

	p.Sim.Reset()
	o := p.Tofu(testkit.TofuVersions[0]).Run("apply", "-auto-approve")
	for _, want := range []string{"does not list www", "does not list bin", "named taken already"} {
		if !strings.Contains(o.Stderr, want) {
			t.Errorf("tofu does not say %q:\n%s", want, o.Stderr)
		}
	}
	p.NoWrites()
}

func TestRerunAfterAKillStaysOnItsNode(t *testing.T) {
	for entry, path := range map[string]string{"{}": "/qemu", "{ template = 9000 }": "/clone"} {
		t.Run(entry, func(t *testing.T) {
			p := newProject(t, cluster(8, 32, 16))
			p.addTemplate(9000, "small", map[string]string{"scsi0": "local-lvm:8"})
			p.write(usual, "web = "+entry)
			reached, killed := make(chan struct{}), make(chan struct{})
			p.Sim.SetHooks(pvesim.Hooks{After: func(r pvesim.Request) {
				if r.Method == http.MethodPost && strings.HasSuffix(r.Path, path) {
					close(reached)
					<-killed
				}
			}})
			run := p.StartApply("web")
			run.Reaches(reached)
			run.Kill()
			close(killed)
			p.Sim.SetHooks(pvesim.Hooks{})

			p.addLoad("pve2", "24576")
			p.Apply("web").OK()
			p.areOn(map[string]string{"web": "pve2"})
			p.Plan("web").Unchanged()
		})
	}
}

func TestVanishedGuestIsPlacedAnew(t *testing.T) {
	p := newProject(t, cluster(32, 16))
	p.write(usual, "web = {}")
	p.Apply("web").OK()
	p.addLoad("pve1", "24576")
	p.Sim.Remove(p.Guest("web").VMID)
	p.Apply("web").Refused("VM has vanished")
	p.Apply("web", "--allow", "web:recreate").OK()
	p.areOn(map[string]string{"web": "pve2"})
}
