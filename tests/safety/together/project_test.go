package together_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// newProject returns a fleet with the configuration that init writes, whose guests are all made from one image.
func newProject(t *testing.T, options testkit.FleetOptions, names ...string) *testkit.Fleet {
	t.Helper()
	options.Config = testkit.GeneralConfig(t)
	f := testkit.NewFleet(t, options)
	f.Env["FLEET_VMS_PROJECT_DIR"] = "envs/prod"
	f.Env["PROXMOX_VE_API_TOKEN"] = f.Sim.Token()
	f.Env["PROXMOX_VE_INSECURE"] = "true"
	var guests strings.Builder
	for i, name := range names {
		fmt.Fprintf(&guests, "%s = { ipv4 = \"192.0.2.%d/24\" }\n", name, 10+i)
	}
	f.WriteVarFile(fmt.Sprintf(`
endpoint = %q
defaults = {
  image    = "https://images.example.com/noble-server-cloudimg-amd64.img"
  ssh_keys = ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl ada@example.com"]
  gateway  = "192.0.2.1"
}
guests = {
%s}
`, f.Sim.Endpoint(), guests.String()))
	return f
}

func TestRunsWaitForTheDownloadOfTheirImageAndNoLonger(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		names := []string{"a", "b", "c"}
		f := newProject(t, options, names...)
		isDownload := func(r pvesim.Request) bool { return strings.HasSuffix(r.Path, "/download-url") }
		downloading, downloaded := f.HoldRequests(isDownload)
		runs := []*testkit.Process{f.StartApply("a", "--who=ada")}
		runs[0].Reaches(downloading)
		for _, name := range names[1:] {
			run := f.StartApply(name, "--lock-timeout=25s")
			run.WaitFor("held by ada")
			runs = append(runs, run)
		}
		held := holdStarts(t, f, names...)
		downloaded()
		for i, name := range names {
			runs[i].Reaches(held.reached[name])
		}
		for i, name := range names {
			held.release[name]()
			runs[i].Wait().OK()
		}
		others := func(e pvesim.Event) bool { return !strings.HasSuffix(e.Path, "/download-url") }
		if downloads := slices.DeleteFunc(f.Sim.Writes(), others); len(downloads) != 1 {
			t.Errorf("want one download, got %v", downloads)
		}
		f.Plan("--all").Unchanged()
	})
}

func TestRunsDoNotOverfillANodeThatBothChose(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		small := pvesim.NodeLayout{CPUs: 8, MemoryMB: 3 << 10, Bridges: []pvesim.Bridge{{Name: "vmbr0"}}}
		options.Sim.Layout = &pvesim.Layout{Nodes: map[string]pvesim.NodeLayout{"pve1": small, "pve2": small}}
		f := newProject(t, options, "a", "b")
		held := holdStarts(t, f, "a")
		first := f.StartApply("a", "--who=ada")
		first.Reaches(held.reached["a"])
		second := f.StartApply("b")
		second.WaitFor("for memory on node pve1")
		held.release["a"]()
		first.Wait().OK()
		second.Wait().OK()
		if a, b := f.Guest("a").Node, f.Guest("b").Node; a == b {
			t.Errorf("both guests are on %s", a)
		}
	})
}
