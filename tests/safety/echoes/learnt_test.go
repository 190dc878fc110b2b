package echoes_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const (
	vmid       = 200
	domainPath = "initialization[0].dns[0].domain"
)

// lowerDomain makes a Proxmox that keeps a search domain in lower case, which is an echo that nothing mends.
func lowerDomain(f *testkit.Fleet) func(pvesim.Request) {
	return func(pvesim.Request) {
		if g, _ := f.Sim.Guest(vmid); g.Config["searchdomain"] != "" {
			f.Sim.Edit(vmid, func(g *pvesim.Guest) {
				g.Config["searchdomain"] = strings.ToLower(g.Config["searchdomain"])
			})
		}
	}
}

func withDomain(domain, more string) string {
	return vm("a", `vm_id = 200; initialization { dns { domain = "`+domain+`" } } `+more)
}

// echoingFleet returns a fleet whose one VM was made with an echo.
func echoingFleet(t *testing.T) *testkit.Fleet {
	t.Helper()
	f := newFleet(t)
	f.Sim.SetHooks(pvesim.Hooks{Before: lowerDomain(f)})
	configure(f, withDomain("Example.org", ""))
	f.Apply("--all").OK()
	f.Sim.Reset()
	return f
}

func warnsOf(t *testing.T, o *testkit.Outcome, path string) {
	t.Helper()
	if !slices.ContainsFunc(o.Warnings, func(w string) bool {
		return strings.Contains(w, "in vain") && strings.Contains(w, path) && strings.Contains(w, "ignore_changes")
	}) {
		t.Errorf("want a warning of %s from %v", path, o)
	}
}

// kept returns all that lies in the state's folder, by path.
func kept(t *testing.T, f *testkit.Fleet) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(filepath.Dir(f.StateFile), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		files[path] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func memos(f *testkit.Fleet) string { return filepath.Join(f.StateFile+".fleet-vms", "memos") }

func TestAnEchoIsToldAndNotRepeated(t *testing.T) {
	f := echoingFleet(t)
	before := kept(t, f)
	f.Sim.Reset()
	warnsOf(t, f.Plan("--all").Unchanged(), domainPath)
	f.Sim.Reset()
	warnsOf(t, f.Apply("--all").Unchanged(), domainPath)
	requests := f.Sim.Requests()
	f.NoWrites()
	if !maps.Equal(before, kept(t, f)) {
		t.Error("an idle run wrote beside the state")
	}

	for _, wayOn := range []string{
		withDomain("Example.org", "lifecycle { ignore_changes = [initialization[0].dns[0].domain] }"),
		withDomain("example.org", ""),
	} {
		configure(f, wayOn)
		if o := f.Apply("--all").Unchanged(); len(o.Warnings) > 0 || f.Sim.Requests() != requests {
			t.Errorf("got %q after %d requests; with the echo it made %d", o.Warnings, f.Sim.Requests(), requests)
		}
	}
	f.TofuPlansNoChange()
}

func TestRealChangesGoPastAnEcho(t *testing.T) {
	f := echoingFleet(t)
	configure(f, withDomain("Example.org", `tags = ["web"]`))
	if o := f.Apply("--all").OK(); o.Changes[0].Impact != "live" || f.Guest("a").Config["tags"] != "web" {
		t.Errorf("got %v", o)
	}
	felt(t, f, "a")

	// The provider writes all of this block again, and must not take the domain from what it read.
	configure(f, vm("a", `vm_id = 200; initialization { dns { domain = "Example.org"; servers = ["192.0.2.1"] } }`))
	f.Apply("--all").OK()
	sent := f.Sim.Writes()[0].Params
	if sent["searchdomain"] != "Example.org" || sent["nameserver"] != "192.0.2.1" {
		t.Errorf("it sent %v", sent)
	}
	warnsOf(t, f.Apply("--all").Unchanged(), domainPath)
	felt(t, f, "a", "stop", "start")
}

func TestAnEditOfTheEchoingValueIsAppliedOnce(t *testing.T) {
	f := echoingFleet(t)
	// The second reads back just as the first does.
	for _, domain := range []string{"Other.org", "OTHER.org", "Other.org"} {
		configure(f, withDomain(domain, ""))
		warnsOf(t, f.Apply("--all").OK(), domainPath)
		f.Apply("--all").Unchanged()
		felt(t, f, "a", "stop", "start")
	}
}

func TestDriftOfTheEchoingValueIsPlannedBack(t *testing.T) {
	f := echoingFleet(t)
	setByHand := func(domain string) { f.Sim.Set(vmid, map[string]string{"searchdomain": domain}) }
	has := func(want string) {
		t.Helper()
		if got := f.Guest("a").Config["searchdomain"]; got != want {
			t.Errorf("the domain is %q, want %q", got, want)
		}
	}
	setByHand("hand.org")
	f.Apply("--all").OK()
	has("example.org")
	f.Apply("--all").Unchanged()

	// Once Proxmox has been seen to keep the value, what was an echo is drift.
	f.Sim.SetHooks(pvesim.Hooks{})
	setByHand("Example.org")
	f.Apply("--all").Unchanged()
	setByHand("example.org")
	f.Apply("--all").OK()
	has("Example.org")
}

func TestAValueThatIsSetBackIsNoEcho(t *testing.T) {
	f := newFleet(t)
	configure(f, vm("a", "cpu { cores = 2 }"))
	f.Apply("--all").OK()
	configure(f, vm("a", "cpu { cores = 4 }"))
	for range 3 {
		f.Sim.Set(f.Guest("a").VMID, map[string]string{"cores": "2"})
		if o := f.Apply("--all").OK(); !o.Changed || f.Guest("a").Config["cores"] != "4" {
			t.Fatalf("got %v", o)
		}
	}
}

func TestAKillBeforeTheRecordCostsOneMoreRestart(t *testing.T) {
	f := echoingFleet(t)
	configure(f, withDomain("Other.org", ""))
	started := make(chan *testkit.Process, 1)
	kill := sync.OnceFunc(func() { (<-started).Kill() })
	f.Sim.SetHooks(pvesim.Hooks{Before: lowerDomain(f), After: func(r pvesim.Request) {
		if strings.HasSuffix(r.Path, "/start") {
			kill()
		}
	}})
	run := f.StartApply("--all")
	started <- run
	if o := run.Wait(); o.Code != -1 {
		t.Fatalf("it was not killed: %v", o)
	}
	warnsOf(t, f.Apply("--all").OK(), domainPath)
	f.Apply("--all").Unchanged()
	felt(t, f, "a", "stop", "start", "stop", "start")
}

// The provider sends no upgrade = false with a new block, and a clone's create does not remove a card.
func TestWhatASecondUpdateMendsIsNoEcho(t *testing.T) {
	f := newFleet(t)
	f.Sim.AddGuest(pvesim.Guest{VMID: 900, Config: map[string]string{
		"name": "golden", "template": "1", "net0": "virtio,bridge=vmbr0", "scsi0": "local-zfs:4",
	}})
	clone := vm("b", "clone { vm_id = 900 } network_device = []")
	configure(f, vm("a", ""))
	f.Apply("--all").OK()
	configure(f, vm("a", "initialization { upgrade = false }"), clone)
	f.Apply("--all").OK()
	if o := f.Apply("--all").OK(); len(o.Changes) != 2 {
		t.Errorf("want both changed again by %v", o)
	}
	f.TofuPlansNoChange()
}

func TestTheProvidersOwnEchoesAreLearnt(t *testing.T) {
	f := newFleet(t)
	f.Sim.AddGuest(pvesim.Guest{VMID: 900, Config: map[string]string{
		"name": "golden", "template": "1", "scsi0": "local-zfs:4", "ide2": "local-zfs:cloudinit", "ciuser": "builder",
	}})
	resources := func(key string) []string {
		return []string{
			vm("numa", `cpu { numa = true } numa { device = "numa0"; cpus = "0"; memory = 512 }`),
			vm("live", `network_device { rate_limit = 1.23456789 }`),
			vm("clone", "clone { vm_id = 900 } "+keys(key)),
			container("box", `initialization { hostname = "box"; ip_config {} ip_config { ipv4 { address = "dhcp" } } }
				network_interface { name = "eth0" } network_interface { name = "eth1" }`),
		}
	}
	configure(f, resources(keyOne)...)
	f.Apply("--all").OK()
	if o := f.CLI("drift"); o.Code != 0 {
		t.Errorf("what the provider reads back is no drift: %v", o)
	}
	f.Sim.Reset()
	f.Apply("--all").OK() // a live change is tried once more
	o := f.Apply("--all").Unchanged()
	for _, path := range []string{"for numa.", "rate_limit", "username", "ip_config"} {
		warnsOf(t, o, path)
	}
	if power := f.Sim.Events(pvesim.Power); len(power) > 0 {
		t.Errorf("got %v", power)
	}

	configure(f, resources(keyTwo)...)
	f.Apply("--all").OK()
	if got := f.Guest("clone").Config["sshkeys"]; !strings.Contains(got, "BBBB") {
		t.Errorf("the clone has the keys %q", got)
	}
}

func TestAnEchoFollowsItsGuestAndEndsWithIt(t *testing.T) {
	f := echoingFleet(t)
	const old, renamed = "proxmox_virtual_environment_vm.a", "proxmox_virtual_environment_vm.b"
	resource := strings.Replace(withDomain("Example.org", ""), `"a" {`, `"b" {`, 1)
	configure(f, resource, "moved {\nfrom = "+old+"\nto = "+renamed+"\n}")
	f.Apply("--all").OK()
	f.CLI("state", "rekey").OK()
	f.Tofu(testkit.TofuVersions[0]).Apply("-refresh-only")
	f.NewHome()
	warnsOf(t, f.Apply("--all").Unchanged(), domainPath)
	f.NoWrites()

	configure(f)
	f.Apply("--all", "--allow="+renamed+":destroy").OK()
	if _, err := os.Stat(memos(f)); !os.IsNotExist(err) {
		t.Errorf("the memos are still there: %v", err)
	}
}

func TestTheMemosHoldNoValueAndMayBeLost(t *testing.T) {
	f := newFleet(t)
	delete(f.Env, "TF_ENCRYPTION")
	f.Sim.SetHooks(pvesim.Hooks{Before: lowerDomain(f)})
	configure(f, withDomain("Example.org", ""))
	f.Apply("--all").OK()
	text := kept(t, f)[memos(f)]
	if !strings.Contains(text, domainPath) || strings.Contains(text, "xample") {
		t.Errorf("the memos are %q", text)
	}

	f.WriteFile(memos(f), "damaged\n")
	f.Sim.Reset()
	if o := f.Apply("--all").OK(); !strings.Contains(o.Stdout, "learnt is lost") {
		t.Errorf("got %v", o)
	}
	if o := f.Apply("--all").Unchanged(); len(o.Warnings) != 1 {
		t.Errorf("got %q", o.Warnings)
	}
	felt(t, f, "a", "stop", "start")
}

// That file was written once and must never be written again: later releases have to honour it.
func TestMemosInFormatOneHold(t *testing.T) {
	f := newFleet(t)
	delete(f.Env, "TF_ENCRYPTION")
	f.Sim.SetHooks(pvesim.Hooks{Before: lowerDomain(f)})
	configure(f, withDomain("Example.org", `cpu { numa = true } numa { device = "numa0"; cpus = "0"; memory = 512 }
		network_device { mac_address = "02:00:00:00:00:01"; rate_limit = 1.23456789 }`))
	f.Apply("--all").OK()
	stored, err := os.ReadFile("testdata/memos-format1")
	if err != nil {
		t.Fatal(err)
	}
	endpoint := strings.TrimSuffix(f.Sim.Endpoint(), "/")
	f.WriteFile(memos(f), strings.Replace(string(stored), "https://127.0.0.1:34567", endpoint, 1))
	o := f.Plan("--all").Unchanged()
	for _, path := range []string{domainPath, "rate_limit", "numa"} {
		warnsOf(t, o, path)
	}
}
