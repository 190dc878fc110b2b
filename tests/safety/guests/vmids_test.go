package guests

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const off = "started = false"

// rival makes guests as another run would, just before Proxmox gets our request for the same VMID.
type rival struct {
	s      setting
	mu     sync.Mutex
	guests map[string]pvesim.Guest // by the name of the guest that lost to each
}

// snatch has a rival take the first VMID that is asked for each name, for a guest like this one.
func (s setting) snatch(like func(name string) pvesim.Guest) *rival {
	r := &rival{s: s, guests: map[string]pvesim.Guest{}}
	s.Sim.SetHooks(pvesim.Hooks{Before: func(request pvesim.Request) {
		name := cmp.Or(request.Params["name"], request.Params["hostname"])
		r.mu.Lock()
		defer r.mu.Unlock()
		if _, had := r.guests[name]; !had && testkit.NewVMID(request) != 0 {
			g := like(name)
			g.VMID = testkit.NewVMID(request)
			r.guests[name], _ = s.Sim.Guest(s.Sim.AddGuest(g))
		}
	}})
	return r
}

func (r *rival) untouched(t *testing.T, count int) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.guests) != count {
		t.Errorf("%d VMIDs were snatched, want %d", len(r.guests), count)
	}
	for name, was := range r.guests {
		if now, _ := r.s.Sim.Guest(was.VMID); !reflect.DeepEqual(now, was) {
			t.Errorf("the guest that %s lost to was %+v and is %+v", name, was, now)
		}
		for _, w := range r.s.Sim.Writes() {
			if strings.Contains(w.Path+"/", fmt.Sprintf("/%d/", was.VMID)) {
				t.Errorf("the guest that %s lost to got %v", name, w)
			}
		}
	}
}

// beingMade is a guest whose create does not end, so that a run which waited for it would not end either.
func beingMade(node string) pvesim.Guest {
	return pvesim.Guest{Node: node, Config: map[string]string{"lock": "create"}}
}

func TestEachKindOfGuestLeavesASnatchedVMID(t *testing.T) {
	t.Parallel()
	for kind, like := range map[string]func(string) pvesim.Guest{
		"locked, on another node": func(string) pvesim.Guest { return beingMade("pve2") },
		"of the same name": func(name string) pvesim.Guest {
			if strings.HasPrefix(name, "box") {
				return pvesim.Guest{Type: pvesim.Container, Config: map[string]string{"hostname": name, "rootfs": "local-zfs:1"}}
			}
			return pvesim.Guest{Config: map[string]string{"name": name}}
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newSetting(t, pvesim.Options{})
			s.Sim.AddGuest(pvesim.Guest{
				VMID: 900, Type: pvesim.Container, Config: map[string]string{"template": "1", "rootfs": "local-zfs:4"},
			})
			s.configure(
				vm("blank", off), vm("clone", off, "clone {;vm_id = 9000;retries = 3;}"), container("box", "dhcp", off),
				resource(containerType, "boxclone", `node_name = "pve1"`, off, cloneOf(900), `initialization { hostname = "boxclone" }`),
				resource("proxmox_vm", "keyed", `name = "keyed";node_name = "pve1"`),
				resource("proxmox_cloned_vm", "keyedclone", `name = "keyedclone";node_name = "pve1"`, off, "clone = { source_vm_id = 9000 }"),
			)
			r := s.snatch(like)
			s.Apply("--all").OK()
			r.untouched(t, 6)
			if got := len(s.Sim.Guests()); got != 3+6+6 {
				t.Errorf("there are %d guests, want 3 templates, 6 of the rival's and 6 of ours", got)
			}
			s.Sim.SetHooks(pvesim.Hooks{})
			for g := range maps.Values(r.guests) {
				s.Sim.Remove(g.VMID)
			}
			if o := s.Plan("--all").Unchanged(); len(o.Warnings) > 0 {
				t.Errorf("a plan still warns: %q", o.Warnings)
			}
		})
	}
}

// The provider repeats a create after a 500, and takes "already exists" for the success of the first.
func TestAGuestThatAppearsAfterAnUnclearAnswerIsNotOurs(t *testing.T) {
	t.Parallel()
	s := newSetting(t, pvesim.Options{})
	s.configure(vm("a", "cpu { cores = 3 }"))
	s.Sim.Inject(pvesim.Fault{Method: http.MethodPost, Path: "/qemu", Message: "can't lock file - got timeout"})
	r := s.snatch(func(string) pvesim.Guest { return pvesim.Guest{Config: map[string]string{"name": "theirs"}} })
	s.Apply("a").OK()
	r.untouched(t, 1)
	if g := s.Guest("a"); g.Config["cores"] != "3" || !g.Running {
		t.Errorf("a is %+v", g)
	}
}

// It also repeats a create that Proxmox has accepted, if it can't read the task.
func TestARepeatedCreateIsNoLoss(t *testing.T) {
	t.Parallel()
	s := newSetting(t, pvesim.Options{})
	s.configure(container("box", "dhcp", off), resource("proxmox_vm", "keyed", `name = "keyed";node_name = "pve1"`))
	s.Sim.Inject(pvesim.Fault{Method: http.MethodGet, Path: "/tasks/{upid}/status", Times: 2})
	has(t, s.Apply("--all").Stdout, "no clear answer")
	s.Apply("box").OK()
	if len(s.Sim.Named("box")) != 1 || len(s.Sim.Named("keyed")) != 1 || len(s.Sim.Faults()) > 0 {
		t.Errorf("Proxmox has %v, and the faults %v are left", s.Sim.Guests(), s.Sim.Faults())
	}
}

func TestARunThatDiesAfterLosingItsVMID(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		theirs pvesim.Guest
		killAt string // the first request for this path, once the VMID is lost
	}{
		"before it hears of that":       {pvesim.Guest{Config: map[string]string{"name": "theirs"}}, "/qemu"},
		"with a create on another node": {beingMade("pve2"), "/qemu"},
		"before its next try":           {beingMade("pve1"), "/cluster/nextid"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSetting(t, pvesim.Options{})
			s.configure(vm("a"))
			r := &rival{s: s, guests: map[string]pvesim.Guest{}}
			reached, killed := make(chan struct{}), make(chan struct{})
			reach := sync.OnceFunc(func() { close(reached) })
			s.Sim.SetHooks(pvesim.Hooks{Before: func(request pvesim.Request) {
				r.mu.Lock()
				defer r.mu.Unlock()
				if c.theirs.VMID = testkit.NewVMID(request); c.theirs.VMID == 100 {
					r.guests["a"], _ = s.Sim.Guest(s.Sim.AddGuest(c.theirs))
				}
				if len(r.guests) > 0 && strings.HasSuffix(request.Path, c.killAt) {
					reach()
					<-killed
				}
			}})
			first := s.StartApply("a")
			first.Reaches(reached)
			first.Kill()
			close(killed)
			s.Sim.SetHooks(pvesim.Hooks{})

			s.Apply("a").OK()
			r.untouched(t, 1)
			if g := s.Guest("a"); g.VMID != 101 || !g.Running {
				t.Errorf("a is %+v", g)
			}
		})
	}
}

// Each run has a state of its own, and none hears back from Proxmox until all have asked for the lowest VMID.
func TestRunsOfDifferentStatesAllGetAVMID(t *testing.T) {
	t.Parallel()
	runs := 5
	if testkit.Whole() {
		runs = 32
	}
	const lower, pinned = 500, 501
	var options pvesim.Options
	options.NextID.Lower, options.NextID.Upper = lower, lower+runs+1 // no VMID to spare
	s := newSetting(t, options)
	s.configure(`variable "name" {}`, vm("later", fmt.Sprint("vm_id = ", pinned)),
		resource(vmType, "vm", `name = var.name;node_name = "pve1"`, off))
	var asked sync.WaitGroup
	asked.Add(runs)
	s.Sim.SetHooks(pvesim.Hooks{Before: func(request pvesim.Request) {
		if testkit.NewVMID(request) == lower {
			asked.Done()
			asked.Wait()
		}
	}})
	var started []*testkit.Process
	for n := range runs {
		name := fmt.Sprint("team", n)
		s.Env["TF_VAR_name"], s.Env["FLEET_VMS_LOCAL_STATE_DIR"] = name, filepath.Join(s.Dir, name)
		started = append(started, s.StartApply(name))
	}
	for _, p := range started {
		p.Wait().OK()
	}
	for n := range runs {
		if vmid := s.Guest(fmt.Sprint("team", n)).VMID; vmid < lower || vmid >= options.NextID.Upper || vmid == pinned {
			t.Errorf("team%d got VMID %d, which is pinned or outside the cluster's range", n, vmid)
		}
	}
}
