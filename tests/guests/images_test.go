package guests

import (
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// imageFile is the name that imageURL is downloaded under.
const imageFile = "991d6d4e-noble-server-cloudimg-amd64.qcow2"

func TestImageIsDownloadedOnceForAStore(t *testing.T) {
	p := newProject(t, nil)
	const guests = `a = { node = "pve1" }, b = { node = "pve1" }, c = { node = "pve2" }`
	p.write(usual, guests)
	made := p.Apply("a").OK()
	if len(made.Changes) != 2 || len(p.Sim.Guests()) != 1 || p.downloads() != 1 {
		t.Errorf("want one guest and its image, got %d downloads and:\n%s", p.downloads(), made)
	}
	p.Apply("b", "c").OK()
	if got := p.downloads(); got != 2 {
		t.Errorf("%d downloads for two nodes' own stores", got)
	}

	p.write(strings.Replace(usual, "noble", "plucky", 1), guests)
	for _, hosts := range []string{"a", "--all"} {
		if warnings := p.Apply(hosts).Unchanged().Warnings; len(warnings) > 0 {
			t.Errorf("an image that no entry names gives warnings: %v", warnings)
		}
	}
}

func TestImageThatIsThereIsTakenIn(t *testing.T) {
	p := newProject(t, nil)
	p.Sim.SetToken(p.Sim.Token(), pvesim.ACL{"/": p.Sim.Privileges("Datastore.Allocate")}) // all but that
	p.Sim.AddFile("local:import/"+imageFile, "pve1")
	p.write(usual, `web = { node = "pve1" }`)
	p.Apply("web").OK()
	if got := p.downloads(); got != 0 {
		t.Errorf("%d downloads", got)
	}
	if testkit.Whole() {
		p.TofuPlansNoChange()
	}
}

func TestOthersImagesAndNeedsStopNoGuest(t *testing.T) {
	p := newProject(t, cluster(32, 16))
	p.write(usual, "old = {}")
	p.Apply("old").OK()
	p.Sim.SetNodeDown("pve1", true)
	p.Sim.Inject(faultOn("/download-url"))
	p.write(usual, `old = {}, unlucky = {}, half = { cores = 1.5 }, box = { type = "container" }`)
	if o := p.Apply("--all"); o.Code == 0 {
		t.Fatalf("the fault had no effect:\n%s", o)
	}
	p.areOn(map[string]string{"box": "pve2"})

	p.write(usual, `old = {}, unlucky = {}, box = { type = "container" }, tied = { type = "container", node = "pve1" }`)
	o := p.Apply("--all")
	if len(o.Errors) != 2 || len(o.Changes) != 2 {
		t.Errorf("want the two guests of the node that is down to fail, and one made with its image:\n%s", o)
	}
	p.areOn(map[string]string{"unlucky": "pve2"})
}
