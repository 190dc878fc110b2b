// Package gate tests the digest and its gate through the real binary and the real provider.
package gate

import (
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// pending returns a fleet whose VM id01 exists and has a change waiting, and the digest of that plan.
func pending(t *testing.T, options testkit.FleetOptions) (f *testkit.Fleet, digest string) {
	t.Helper()
	f = testkit.NewFleet(t, options)
	f.AddVM("id01")
	f.AddVM("km01")
	f.Apply("id01").OK()
	f.VMs["id01"]["cores"] = 4
	f.Sim.Reset()
	return f, f.Plan("id01").OK().Digest
}

func wantCores(t *testing.T, f *testkit.Fleet, want string) {
	t.Helper()
	if got := f.Guest("id01").Config["cores"]; got != want {
		t.Errorf("id01 has %s cores, want %s", got, want)
	}
}

func TestOnlyTheApprovedPlanIsApplied(t *testing.T) {
	t.Parallel()
	f, digest := pending(t, testkit.FleetOptions{})
	refused := func(words string, args ...string) {
		t.Helper()
		f.Apply(append([]string{"id01", "--approve", digest}, args...)...).Refused(words)
		f.NoWrites()
	}
	refused("What differs: the targets; the changes.", "km01")
	refused("What differs: the consents or the mode.", "--allow", "id01:detach")
	refused("the consents or the mode", "--restart", "defer")
	refused("too old", "--plan-max-age", "1ms")
	refused("is not a digest", "--approve", digest[:20])
	refused("mistyped or altered", "--approve", digest[:len(digest)-8]+"00000000")

	f.VMs["id01"]["cores"] = 8
	refused("What differs: the changes.")
	refused("What differs: the changes.", "--check")
	f.VMs["id01"]["cores"] = 4

	added := f.WriteFile(filepath.Join(f.ConfigDir, "modules", "vm", "added.tf"), "locals {\n  added = true\n}\n")
	refused("What differs: the configuration.")
	if err := os.Remove(added); err != nil {
		t.Fatal(err)
	}

	// Neither a refusal nor check mode has spent it.
	f.Plan("id01", "--approve", digest).OK()
	f.Apply("id01", "--approve", digest).OK()
	wantCores(t, f, "4")
}

func TestAChangeByHandSpoilsADigest(t *testing.T) {
	t.Parallel()
	f, digest := pending(t, testkit.FleetOptions{})
	f.Sim.Set(f.Guest("id01").VMID, map[string]string{"onboot": "0"})
	f.Apply("id01", "--approve", digest).Refused("What differs: the changes.")
	f.NoWrites()
}

func TestADigestHoldsForOneServerAndWhatItErases(t *testing.T) {
	t.Parallel()
	f, _ := pending(t, testkit.FleetOptions{})
	destroy := []string{"id01", "--state=absent", "--allow=id01:destroy"}
	digest := f.Plan(destroy...).OK().Digest
	f.Sim.Set(f.Guest("id01").VMID, map[string]string{"scsi5": "local-zfs:9"})
	f.Apply(append(destroy, "--approve", digest)...).Refused("What differs: the changes.")

	digest = f.Plan("km01").OK().Digest
	other := f.AddServer("pve", pvesim.Options{})
	f.Apply("km01", "--approve", digest).Refused("What differs: the changes.")
	if f.NoWrites(); len(other.Writes()) > 0 {
		t.Errorf("the other server was written to: %v", other.Writes())
	}
}

func TestWhatDoesNotSpoilADigest(t *testing.T) {
	t.Parallel()
	f, update := pending(t, testkit.FleetOptions{Database: testkit.Postgres(t)})
	create := f.Plan("km01").OK().Digest

	// Another host gets an entry and a VM, which takes the next VMID and raises the state's serial.
	f.AddVM("db01")
	f.Apply("db01").OK()
	f.Sim.Move(f.Guest("id01").VMID, "pve2")
	const token = "fleet@pve!new=0b7e1d52-64a9-4f3c-8d20-93c5e7a1f6b4"
	f.Sim.SetToken(token, pvesim.ACL{"/": f.Sim.Privileges()})
	f.SetToken("pve", token)
	f.NewHome()

	f.Apply("km01", "--approve", create).OK()
	f.Apply("id01", "--approve", update).OK()
	f.Guest("km01")
	wantCores(t, f, "4")
}

func TestADigestIsSpentBeforeTheFirstWrite(t *testing.T) {
	t.Parallel()
	f, digest := pending(t, testkit.FleetOptions{Database: testkit.Postgres(t)})
	writing, killed := make(chan struct{}), make(chan struct{})
	var first atomic.Bool
	f.Sim.Inject(pvesim.Fault{Method: "PUT", Path: "/config"})
	f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
		if r.IsWrite() && !first.Swap(true) {
			close(writing)
			<-killed
		}
	}})
	apply := f.StartApply("id01", "--approve", digest)
	apply.Reaches(writing)
	apply.Kill()
	close(killed)

	// The write was refused, so the plan is still the same. Another control node must know of the digest all the same.
	f.NewHome()
	f.Apply("id01", "--approve", strings.ToUpper(digest)).Refused("used before")
	wantCores(t, f, "2")
	if writes := f.Sim.Writes(); len(writes) > 1 {
		t.Errorf("Proxmox was written to again: %v", writes)
	}
}

func TestRequireApproval(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("id01")
	run := func(options testkit.Values) *testkit.Outcome {
		options["hosts"], options["require_approval"] = []any{f.Host("id01")}, true
		return f.Module(options)
	}
	run(testkit.Values{}).Refused("needs approval", "--check")
	digest := run(testkit.Values{"_ansible_check_mode": true}).OK().Digest
	f.NoWrites()
	run(testkit.Values{"approve": digest}).OK()
	f.Guest("id01")

	f.Sim.Reset()
	run(testkit.Values{}).Unchanged()
	run(testkit.Values{"approve": digest}).Refused("used before")
	f.NoWrites()
}

func TestThePlanPrintsItsDigest(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("id01")
	o := f.CLI("plan", "id01")
	_, digest, _ := strings.Cut(o.Stdout, "Digest: ")
	if o.Code != 2 || !strings.HasPrefix(o.Stdout, "id01  CREATE") || len(digest) > 60 {
		t.Fatalf("got %v", o)
	}
	f.Apply("id01", "--approve", digest).OK()
	if o := f.CLI("plan", "id01"); o.Code != 0 {
		t.Errorf("got %v", o)
	}
}
