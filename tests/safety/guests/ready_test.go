package guests

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const withAgent = "agent { enabled = true }"

// cloud is a VM with a system, and so with an agent that can be expected to answer.
func cloud(name, address string, arguments ...string) string {
	return vm(name, cloneOf(template), card(""), at(address), strings.Join(arguments, ";"))
}

// service is a web server that answers for each guest by its name, unless the test says that it is sick.
type service struct {
	flag string
	sick sync.Map
}

func newService(t *testing.T) *service {
	t.Helper()
	s := &service{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, sick := s.sick.Load(r.URL.Path[1:]); sick {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	s.flag = "--ready=" + server.URL + "/{name}?key=hunter,2"
	return s
}

// listen takes connections at each of the addresses, on one port, which it returns.
func listen(t *testing.T, addresses ...string) (port string) {
	t.Helper()
	port = "0"
	for _, address := range addresses {
		l, err := net.Listen("tcp", net.JoinHostPort(address, port))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = l.Close() })
		_, port, _ = net.SplitHostPort(l.Addr().String())
	}
	return port
}

func failed(t *testing.T, o *testkit.Outcome, hosts ...string) {
	t.Helper()
	if o.Code != 3 || !slices.Equal(o.FailedHosts(), hosts) {
		t.Fatalf("want exit code 3 and only %v failed, got %v", hosts, o)
	}
}

func TestEachGuestIsProbedAtItsOwnAddressAndFailsAlone(t *testing.T) {
	t.Parallel()
	s := newSetting(t, pvesim.Options{})
	s.Sim.AddGuest(pvesim.Guest{VMID: 9002, Config: map[string]string{"template": "1", "scsi0": "local-zfs:4"}})
	s.configure(cloud("static", "127.0.0.11/8", withAgent), cloud("leased", "dhcp", withAgent), cloud("heir", "dhcp"),
		vm("localhost", cloneOf(9002), card(""), at("dhcp")), cloud("off", "127.0.0.20/8", "started = false"),
		cloud("closed", "127.0.0.21/8"), cloud("debian", "dhcp", withAgent), cloud("unserved", "dhcp", withAgent))
	s.Sim.SetAgent("static", pvesim.Agent{Silent: true})
	s.Sim.SetAgent("debian", pvesim.Agent{Silent: true})
	s.Sim.SetAgent("unserved", pvesim.Agent{LeaseDelay: time.Hour})
	s.Sim.SetAgent("leased", pvesim.Agent{Lease: netip.MustParseAddr("127.0.0.12")})
	s.Sim.SetAgent("heir", pvesim.Agent{Lease: netip.MustParseAddr("127.0.0.13")})
	port := listen(t, "127.0.0.1", "127.0.0.11", "127.0.0.12", "127.0.0.13")
	args := []string{"static,leased,heir,localhost,off,closed,debian,unserved", "--ready=tcp:" + port, "--ready-timeout=1s"}

	s.Apply(append(args, "--ready=ssh")...).Refused("Invalid vms_ready")
	s.NoWrites()
	s.Plan(args...).OK()
	for range 2 { // The rerun has nothing to change, and must not end well for that.
		o := s.Apply(args...)
		failed(t, o, "closed", "debian", "unserved")
		has(t, o.Hosts["closed"].Msg, "Waited 1s for tcp:"+port+" at 127.0.0.21", "connection refused")
		has(t, o.Hosts["debian"].Msg, "enabled, but silent", "no qemu-guest-agent", "static address", "name in DNS")
		has(t, o.Hosts["unserved"].Msg, "tells of no lease")
	}
	s.Plan("--all").Unchanged()
}

func TestALateLeaseReachesTheState(t *testing.T) {
	t.Parallel()
	s := newSetting(t, pvesim.Options{Agent: pvesim.Agent{LeaseDelay: 2500 * time.Millisecond}})
	s.configure(cloud("web", "dhcp", withAgent), cloud("read", "dhcp", withAgent), container("box", "dhcp"),
		`output "read" { value = `+vmType+`.read.ipv4_addresses[1][0] }`)
	o := s.Apply("--all", "--ready=agent").OK()
	stored := s.Module(values{"_ansible_module_name": "vms_info"}).OK()
	for _, name := range []string{"web", "read", "box"} {
		if want := s.lease(name); addressOf(o.Guests[name]) != want || addressOf(stored.Guests[name]) != want {
			t.Errorf("want %s at %s, got %s and stored %s", name, want, asJSON(o.Guests[name]), asJSON(stored.Guests[name]))
		}
	}
	has(t, asJSON(o.Outputs), s.lease("read"))
	drift := s.Tofu("1.11.5").Run("plan", "-refresh-only", "-no-color").Stdout
	if !strings.Contains(drift, "Refreshing state") || strings.Contains(drift, "198.51.100.") {
		t.Errorf("tofu stores other addresses:\n%s", drift)
	}
}

func TestAllWaitAtOnceWithNoLockUntilInterrupted(t *testing.T) {
	t.Parallel()
	waitAtOnce(t, testkit.FleetOptions{}, 4)
	if testkit.Whole() {
		waitAtOnce(t, testkit.FleetOptions{Database: testkit.Postgres(t)}, 200)
		waitAtOnce(t, testkit.FleetOptions{Bucket: testkit.MinIO(t)}, 4)
	}
}

func waitAtOnce(t *testing.T, options testkit.FleetOptions, count int) {
	t.Helper()
	f := testkit.NewFleet(t, options)
	web := newService(t)
	for i := range count {
		f.AddVM(fmt.Sprint("vm", i))
	}
	web.sick.Store("vm0", true)
	p := f.StartApply("--all", web.flag, fmt.Sprint("--parallelism=", max(2, count/20)))
	for i := 1; i < count; i++ {
		p.WaitFor(fmt.Sprintf("vm%d: ready after", i))
	}
	f.Plan("--all", "--lock-timeout=20s").Unchanged()
	p.Signal(os.Interrupt)
	began := time.Now()
	p.Wait().Refused("Run was interrupted")
	if took := time.Since(began); took > 5*time.Second {
		t.Errorf("the interrupt took %s", took)
	}

	o := f.Apply("--all", web.flag, "--ready-timeout=1ms")
	if o.Code != 3 || len(o.Errors) != 1 || o.Errors[0].VM != "vm0" || strings.Contains(o.Stdout+o.Stderr, "hunter") {
		t.Errorf("want vm0 alone not ready, and no secret: %v", o)
	}
	web.sick.Clear()
	has(t, f.Apply("--all", web.flag).Unchanged().Stderr, "vm0: ready after")
	web.sick.Store("vm0", true) // Having answered, it is not asked again.
	f.Apply("--all", web.flag, "--ready-timeout=1ms").Unchanged()
}

func TestARestartedGuestKeepsItsPlaceUntilItAnswers(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	web := newService(t)
	f.AddVM("a")
	f.AddVM("b")
	f.Apply("--all").OK()
	f.VMs["a"]["cores"], f.VMs["b"]["cores"] = 3, 3
	f.Sim.Reset()
	web.sick.Store("a", true)
	web.sick.Store("b", true)
	args := []string{"a,b", web.flag, "--ready-timeout=200ms"}
	for range 2 {
		failed(t, f.Apply(args...), "a", "b")
		if events := f.Sim.Events(pvesim.Power); len(events) != 2 {
			t.Fatalf("want one guest restarted, and the other spared: %v", events)
		}
	}
	first, second := "a", "b"
	if len(f.Sim.PowerActions("a")) == 0 {
		first, second = second, first
	}
	web.sick.Delete(second)
	alone := append([]string{second}, args[1:]...) // The first holds its place from outside the run too.
	o := f.Apply(alone...)
	failed(t, o, second)
	has(t, o.Hosts[second].Msg, first+" did not come back")
	if o := f.Apply(append(args, "--allow="+first+":down")...).OK(); strings.Contains(o.Stdout, "was not used") {
		t.Errorf("the consent was used: %v", o)
	}
	f.Apply(args...).Unchanged() // It was given up.

	// A reboot after the unlock is waited for too.
	web.sick.Clear()
	web.sick.Store(second, true)
	f.VMs[second]["cores"] = 4
	o = f.Apply(append(args, "--last="+second)...)
	failed(t, o, second)
	has(t, o.Stderr, "Rebooting it now")
	has(t, o.Hosts[second].Msg, "503 Service Unavailable")
}

func TestTheRecordOfAnUnreadyGuestFollowsItAndEnds(t *testing.T) {
	t.Parallel()
	s := newSetting(t, pvesim.Options{})
	web := newService(t)
	for _, name := range []string{"a", "b", "c", "gone"} {
		web.sick.Store(name, true)
	}
	labelled := func(name, label string) string {
		return strings.Replace(vm(name), fmt.Sprintf("%q", name), fmt.Sprintf("%q", label), 1)
	}
	apply := func(hosts string) *testkit.Outcome { return s.Apply(hosts, web.flag, "--ready-timeout=1ms") }
	s.configure(vm("a"), vm("b"), vm("c"), vm("gone"))
	failed(t, apply("a,b,c,gone"), "a", "b", "c", "gone")

	s.Apply("gone", "--state=forgotten", "--allow=gone:forget").OK()
	s.configure(labelled("a", "a2"), labelled("b", "b2"), vm("c"),
		"moved {\nfrom = "+vmType+".b\nto = "+vmType+".b2\n}")
	s.CLI("state", "mv", vmType+".a", vmType+".a2").OK()
	s.Apply("c").Unchanged() // With no vms_ready, it counts as up.
	for range 2 {
		failed(t, apply("a,b,c"), "a", "b")
	}

	web.sick.Clear()
	apply("a,b").Unchanged()
	if left, _ := filepath.Glob(filepath.Join(s.Dir, "state", "*", "memos")); len(left) > 0 {
		t.Errorf("%s is left", left)
	}
}

func TestALostLeaseIsNoAddress(t *testing.T) {
	t.Parallel()
	s := newSetting(t, pvesim.Options{})
	s.configure(cloud("lost", "dhcp", withAgent), cloud("busy", "dhcp", withAgent))
	lease := addressOf(s.Apply("--all").OK().Guests["busy"])
	s.Sim.SetAgent("lost", pvesim.Agent{LeaseDelay: time.Hour})
	s.Sim.SetAgent("busy", pvesim.Agent{Silent: true})
	guests := s.Apply("--all").Unchanged().Guests
	if strings.Contains(asJSON(guests["lost"]), "198.51.100.") || addressOf(guests["busy"]) != lease {
		t.Errorf("want no address for lost, and %s for busy: %s", lease, asJSON(guests))
	}
}
