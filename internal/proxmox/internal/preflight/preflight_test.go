package preflight

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/guest/guesttest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// Each guard is tested through the real provider in tests/safety/guards. These tests
// cover counts of requests, and faults that strike between the plan and its check.

// vm plans a VM with the attributes after, laid over those of before; with no before, it is a create.
func vm(t *testing.T, name, before, after string) *review.Item {
	t.Helper()
	base := fmt.Sprintf(`name = %q, node_name = "pve1", cdrom = [{file_id = %q}]`, name, pvesim.SharedISO)
	c := &plan.Change{
		Addr:   addr.Instance{Resource: addr.Resource{Mode: addr.Managed, Type: guest.VMType, Name: name}},
		Action: plan.Create, After: guesttest.Value(t, base, before, after),
	}
	if before != "" {
		c.Action, c.Before = plan.Update, guesttest.Value(t, base, before)
		if c.Stored = c.Before; after == "" {
			c.Action = plan.Keep
		}
	}
	return &review.Item{Change: c, VM: name, Effect: impact.Assess(c)}
}

func check(t *testing.T, sim *pvesim.Server, p *review.Review) (refusals, warnings string) {
	t.Helper()
	settings := guesttest.Value(t, fmt.Sprintf(`endpoint = %q, api_token = %q, insecure = true`, sim.Endpoint(), sim.Token()))
	client, err := new(api.Connector).Connect(settings)
	if err != nil {
		t.Fatal(err)
	}
	Check(t.Context(), p, oneServer{client})
	if writes := sim.Writes(); len(writes) > 0 {
		t.Errorf("the checks wrote: %v", writes)
	}
	text := func(l fault.List) string { return strings.TrimPrefix(fmt.Sprint(l.Err()), "<nil>") }
	return text(p.Refusals), text(p.Warnings)
}

func changes(list ...*review.Item) *review.Review { return &review.Review{Items: list} }

// oneServer answers for every provider instance.
type oneServer struct{ client *api.Client }

func (s oneServer) Client(context.Context, addr.ProviderConfig) (*api.Client, error) {
	return s.client, nil
}

func (oneServer) MayBeOne(context.Context, addr.ProviderConfig, addr.ProviderConfig) bool {
	return true
}

func TestRequestsDoNotGrowWithThePlan(t *testing.T) {
	t.Parallel()
	sim := pvesim.Start(t, pvesim.Options{})
	requests := func(count int, before string) int {
		sim.Reset()
		p := changes()
		for i := range count {
			p.Items = append(p.Items, vm(t, fmt.Sprint("vm", i), before, ""))
		}
		if refusals, warnings := check(t, sim, p); refusals+warnings != "" || len(p.Failures) > 0 {
			t.Fatal(refusals, warnings, p.Failures)
		}
		return sim.Requests()
	}
	if n := requests(200, `vm_id = 100`); n != 0 {
		t.Errorf("%d requests for a plan with nothing to do", n)
	}
	if one, many := requests(1, ""), requests(2000, ""); many != one || many > 10 {
		t.Errorf("%d requests for one create, and %d for 2000", one, many)
	}
}

func TestVMIDCheckFailsClosed(t *testing.T) {
	t.Parallel()
	sim := pvesim.Start(t, pvesim.Options{})
	sim.Inject(pvesim.Fault{Path: "/cluster/nextid", Status: 403, Times: pvesim.Always})
	if refusals, _ := check(t, sim, changes(vm(t, "a", "", `vm_id = 100`))); !strings.Contains(refusals, "VMID could not be checked") {
		t.Error(refusals)
	}
}

func TestTwoCreatesWithOneVMID(t *testing.T) {
	t.Parallel()
	refusals, _ := check(t, pvesim.Start(t, pvesim.Options{}), changes(vm(t, "a", "", `vm_id = 100`), vm(t, "b", "", `vm_id = 100`)))
	if !strings.Contains(refusals, `VM "a" and VM "b" would both be created as VMID 100`) {
		t.Error(refusals)
	}
}

func TestSilenceFailsAChangeAndWhatNeedsIt(t *testing.T) {
	t.Parallel()
	sim := pvesim.Start(t, pvesim.Options{})
	sim.SetNodeDown("pve2", true)
	needy, down, fine := vm(t, "needy", "", ""), vm(t, "down", "", `node_name = "pve2"`), vm(t, "fine", "", "")
	needy.Needs = []*plan.Change{down.Change}
	p := changes(needy, down, fine)
	if refusals, _ := check(t, sim, p); refusals != "" || len(p.Failures) != 2 || len(p.Items) != 1 || p.Items[0] != fine {
		t.Errorf("refusals %q, failures %v", refusals, p.Failures)
	}
	sim.SetDown(true)
	if refusals, _ := check(t, sim, p); refusals != "" || len(p.Failures) != 3 || len(p.Items) != 0 {
		t.Errorf("with the server down: refusals %q, failures %v", refusals, p.Failures)
	}
}

func TestISOThatThePlanDownloadsIsNotMissing(t *testing.T) {
	t.Parallel()
	download := &plan.Change{
		Addr:   addr.Instance{Resource: addr.Resource{Mode: addr.Managed, Type: "proxmox_virtual_environment_download_file"}},
		Action: plan.Create, After: guesttest.Value(t, `datastore_id = "local"`),
	}
	p := changes(&review.Item{Change: download}, vm(t, "a", "", `cdrom = [{file_id = "local:iso/new.iso"}]`), vm(t, "b", "", `cdrom = [{file_id = "nfs:iso/new.iso"}]`))
	if refusals, _ := check(t, pvesim.Start(t, pvesim.Options{}), p); strings.Contains(refusals, `"a"`) || !strings.Contains(refusals, `VM "b" needs nfs:iso/new.iso`) {
		t.Error(refusals)
	}
}

func TestPoolsPrivilegesServeACreate(t *testing.T) {
	t.Parallel()
	sim := pvesim.Start(t, pvesim.Options{})
	sim.AddPool("fleet")
	sim.SetToken(sim.Token(), pvesim.ACL{"/pool/fleet": sim.Privileges(), "/storage": sim.Privileges()})
	if _, warnings := check(t, sim, changes(vm(t, "a", "", `pool_id = "fleet"`))); warnings != "" {
		t.Error(warnings)
	}
	if _, warnings := check(t, sim, changes(vm(t, "a", "", ""))); !strings.Contains(warnings, "needs VM.Allocate on /vms.") {
		t.Error(warnings)
	}
}

func TestEachListIsReadOnceForANodeAndOnlyIfNeeded(t *testing.T) {
	t.Parallel()
	node := pvesim.NodeLayout{CPUs: 4, Bridges: []pvesim.Bridge{{Name: "vmbr0"}, {Name: "vmbr1"}}}
	sim := pvesim.Start(t, pvesim.Options{Layout: &pvesim.Layout{Nodes: map[string]pvesim.NodeLayout{"pve1": node}}})
	for i := range 30 {
		sim.AddVM(100+i, fmt.Sprint("vm", i))
	}
	for after, want := range map[string][3]int{
		`tags = ["a"]`:                          {0, 0, 0},
		`network_device = [{bridge = "vmbr1"}]`: {1, 0, 0},
		`cpu = [{cores = 4}]`:                   {1, 1, 1},
	} {
		sim.Reset()
		p := changes()
		for i := range 30 {
			before := fmt.Sprintf(`vm_id = %d, tags = ["b"], cpu = [{cores = 2}], network_device = [{bridge = "vmbr0"}]`, 100+i)
			p.Items = append(p.Items, vm(t, fmt.Sprint("vm", i), before, after))
		}
		if refusals, warnings := check(t, sim, p); refusals+warnings != "" || len(p.Failures) > 0 {
			t.Fatal(refusals, warnings, p.Failures)
		}
		counts := sim.Counts()
		got := [3]int{
			counts["GET /nodes/{node}/network"], counts["GET /nodes/{node}/storage"],
			counts["GET /nodes/{node}/storage/{store}/content"],
		}
		if got != want || counts["GET /nodes"] != 1 {
			t.Errorf("%s: want %v reads of bridges, stores and files, got %v", after, want, counts)
		}
	}
}

func TestWhatThePlanMakesIsNotMissing(t *testing.T) {
	t.Parallel()
	sim := pvesim.Start(t, pvesim.Options{})
	sim.SetNode("pve1", pvesim.NodeLayout{Bridges: []pvesim.Bridge{{Name: "vmbr0"}}})
	const needs = `network_device = [{bridge = "vmbr5"}], pool_id = "prod", disk = [{interface = "scsi0", datastore_id = "tank"}]`
	makers := map[string]string{
		"proxmox_network_linux_bridge": `name = "vmbr5"`, "proxmox_virtual_environment_pool": `pool_id = "prod"`,
		"proxmox_storage_zfspool": `id = "tank"`,
	}
	p := changes(vm(t, "a", "", needs))
	if refusals, _ := check(t, sim, p); len(p.Refusals) != len(makers) {
		t.Errorf("with none of them made: %s", refusals)
	}
	p = changes(vm(t, "a", "", needs))
	for typ, after := range makers {
		at := addr.Instance{Resource: addr.Resource{Mode: addr.Managed, Type: typ}}
		p.Items = append(p.Items, &review.Item{Change: &plan.Change{Addr: at, Action: plan.Create, After: guesttest.Value(t, after)}})
	}
	if refusals, _ := check(t, sim, p); refusals != "" {
		t.Error(refusals)
	}
}

func TestAStoreThatIsOfflineStopsARestartAndAMigration(t *testing.T) {
	t.Parallel()
	sim := pvesim.Start(t, pvesim.Options{})
	sim.AddVM(100, "a")
	sim.AddStore(pvesim.Store{Name: "local-zfs", Type: "zfspool", Content: []string{"images"}, Offline: true})
	for after, node := range map[string]string{`cpu = [{cores = 4}]`: "pve1", `node_name = "pve2"`: "pve2"} {
		refusals, _ := check(t, sim, changes(vm(t, "a", `vm_id = 100, cpu = [{cores = 2}]`, after)))
		if !strings.Contains(refusals, `"local-zfs", which on node `+node+" is not active") {
			t.Errorf("%s: %q", after, refusals)
		}
	}
}

func TestADeviceOfItsNodeKeepsAVMThere(t *testing.T) {
	t.Parallel()
	for option, stays := range map[[2]string]bool{
		{"hostpci0", "0000:01:00.0"}: true, {"usb0", "host=1234:5678"}: true, {"ide3", "cdrom,media=cdrom"}: true,
		{"usb0", "mapping=key"}: false, {"usb0", "spice"}: false, {"ide3", "none,media=cdrom"}: false,
	} {
		sim := pvesim.Start(t, pvesim.Options{})
		sim.Edit(sim.AddVM(100, "a"), func(g *pvesim.Guest) { g.Config[option[0]] = option[1] })
		refusals, _ := check(t, sim, changes(vm(t, "a", `vm_id = 100`, `node_name = "pve2"`)))
		if strings.Contains(refusals, option[0]+" is a d") != stays || !stays && refusals != "" {
			t.Errorf("%s: %q", option, refusals)
		}
	}
}

// Up to 0.63 every cpu block has x86_64, unless it names another.
func TestAnArchitectureThatAnOldProviderSkipsNeedsNoRoot(t *testing.T) {
	t.Parallel()
	sim := pvesim.Start(t, pvesim.Options{})
	for _, c := range []struct {
		release, architecture string
		refused               bool
	}{
		{"0.46.0", "x86_64", false}, {"0.63.0", "aarch64", true}, {"0.64.0", "aarch64", false},
		{"0.68.1", "x86_64", false}, {"0.69.0", "x86_64", true}, {"0.111.1", "x86_64", true}, {"", "x86_64", true},
	} {
		it := vm(t, "a", "", fmt.Sprintf("cpu = [{architecture = %q}]", c.architecture))
		it.Release = c.release
		if refusals, _ := check(t, sim, changes(it)); strings.Contains(refusals, "root alone") != c.refused {
			t.Errorf("%+v: got %q", c, refusals)
		}
	}
}

func TestNestingNeedsNoRootWhereTheProviderSendsNoOtherFeature(t *testing.T) {
	t.Parallel()
	const box = `vm_id = 100, node_name = "pve1", unprivileged = true`
	for release, refused := range map[string]bool{"0.105.0": false, "0.106.0": true} {
		c := &plan.Change{
			Addr:   addr.Instance{Resource: addr.Resource{Mode: addr.Managed, Type: guest.ContainerType, Name: "a"}},
			Action: plan.Update, Before: guesttest.Value(t, box, `features = [{nesting = false}]`),
			After: guesttest.Value(t, box, `features = [{nesting = true}]`),
		}
		s := newSubject(&review.Item{Change: c, Release: release})
		s.rootFeatures()
		if (len(s.refusals) > 0) != refused {
			t.Errorf("%s: got %v", release, s.refusals)
		}
	}
}
