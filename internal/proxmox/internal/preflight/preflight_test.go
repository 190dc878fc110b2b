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
	client, err := api.New(settings)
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
