package crash_test

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// successor makes a running VM by hand, with the VMID, the name and the disk of one that is gone.
func successor(f *testkit.Fleet, gone pvesim.Guest, more map[string]string) {
	config := map[string]string{"name": gone.Name(), "scsi0": "local-zfs:20", "net0": "virtio,bridge=vmbr0"}
	maps.Copy(config, more)
	f.Sim.AddGuest(pvesim.Guest{VMID: gone.VMID, Running: true, Config: config})
	f.Sim.Reset()
}

func TestTheRerunOfADestroySparesASuccessor(t *testing.T) {
	t.Parallel()
	for _, mac := range []string{"its own MAC", "the old MAC"} {
		t.Run(mac, func(t *testing.T) {
			f, destroy := madeFleet(t, "a"), []string{"a", "--state=absent", "--allow=a:destroy"}
			old, more := f.Guest("a"), map[string]string{}
			if mac == "the old MAC" {
				more["net0"], more["smbios1"] = old.Config["net0"], "uuid=5b0c1f0e-6d0a-4a53-9d5e-0c8f6a1b7e42"
			}
			killAfter(t, f, 1, "/100", destroy...)
			f.Sim.WaitIdle()
			successor(f, old, more)
			says(t, f.Apply(destroy...).OK(), "VMID has a new guest")
			f.NoWrites()
			says(t, f.CLI("list"), "0 objects")
		})
	}
}

func TestANameAloneProvesNoGuest(t *testing.T) {
	f := madeFleet(t, "a")
	old := f.Guest("a")
	f.Sim.Remove(old.VMID)
	successor(f, old, nil)
	f.Apply("a").Refused("Another guest has this VMID")
	f.Apply("a", "--state=absent", "--allow=a:destroy").Refused("Another guest has this VMID")
	f.NoWrites()
}

func TestAGuestThatIsExchangedAfterThePlanIsLeftAlone(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"update": {"a"}, "destroy": {"a", "--state=absent", "--allow=a:destroy"}} {
		t.Run(name, func(t *testing.T) {
			f := madeFleet(t, "a")
			old := f.Guest("a")
			f.VMs["a"]["cores"] = 4
			// The privileges are the last thing that the review asks about.
			f.Sim.SetHooks(pvesim.Hooks{After: firstTo("/access/permissions", func() {
				f.Sim.Remove(old.VMID)
				successor(f, old, nil)
			})})
			failsAlone(t, f.Apply(args...), "a", "Another guest has this VMID")
			f.NoWrites()
		})
	}
}

func TestATwinByTofuDoesNotSettleOurCreate(t *testing.T) {
	f := newFleet(t, "a")
	killAfter(t, f, 1, "/start", "a")
	f.Tofu(testkit.TofuVersions[0]).Apply()

	f.VMs["a"]["cores"] = 4 // the twin's own operations must not take the record's place
	says(t, f.Apply("a").OK(), "VM is in no state", "VMID 100")
	says(t, f.Apply("a").Unchanged(), "VM is in no state", "VMID 100")
	says(t, f.CLI("list"), "unsettled create of another guest, VMID 100")

	f.Sim.Remove(100)
	f.Apply("a").Unchanged()
	sound(t, f)
}

func TestTheGuardsSeeAnUnsettledCreate(t *testing.T) {
	f := newFleet(t, "old")
	killAfter(t, f, 1, "/qemu", "old")
	f.Sim.WaitIdle()
	f.Sim.Reset()
	f.Apply("old", "--state=forgotten").Refused("Forgetting needs consent", "VMID 100", "old:forget")

	entry := f.VMs["old"]
	f.VMs = map[string]values{"new": entry}
	f.Apply("new").Refused("Address is taken", "never settled")
	f.RenameServer("pve", "lab")
	f.Apply("new").Refused("Address is taken", "never settled")
	f.Sim.Inject(pvesim.Fault{Path: "/config", VMID: 100, Status: 403, Times: pvesim.Always})
	f.Apply("new").Refused("Address is taken", "never settled")
	f.Sim.ClearFaults()
	f.NoWrites()

	f.VMs = map[string]values{"old": entry}
	f.Apply("old").OK()
	sound(t, f)
}

func TestACreateThatNeverArrivedGoesOnUnderARenamedServer(t *testing.T) {
	f := newFleet(t, "a")
	killBefore(t, f, "/qemu", "a")
	f.RenameServer("pve", "lab")
	f.Apply("a").OK()
	sound(t, f)
}

func TestAnUnsettledCreateIsNotClosedOnAnotherClustersWord(t *testing.T) {
	f := newFleet(t, "a")
	killAfter(t, f, 1, "/qemu", "a")
	other := f.AddServer("pve", pvesim.Options{}) // the same key, for another cluster
	f.Apply("a").Refused("VM may exist on another server", "VMID 100")
	if writes := other.Writes(); len(writes) > 0 {
		t.Errorf("the other cluster got %v", writes)
	}
}

func TestAnUnsettledCreateFollowsAMovedBlock(t *testing.T) {
	t.Parallel()
	const vm = "proxmox_virtual_environment_vm"
	declare := func(name string) string {
		return testkit.OneServer + fmt.Sprintf("resource %q %q {\nname = \"a\"\nnode_name = \"pve1\"\n}\n", vm, name)
	}
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: fstest.MapFS{"envs/prod/main.tf": {Data: []byte(declare("old"))}}})
	killAfter(t, f, 1, "/qemu", "--all")
	f.WriteFile("config/envs/prod/main.tf", declare("new")+fmt.Sprintf("moved {\nfrom = %[1]s.old\nto = %[1]s.new\n}", vm))
	f.Apply("--all").OK()
	if o := f.Plan("--all").Unchanged(); len(o.Warnings) > 0 || !f.Guest("a").Running {
		t.Errorf("got %v", o)
	}
}

func TestAStrangerWithAClonesOrAContainersNameIsLeftAlone(t *testing.T) {
	t.Parallel()
	for ending, stranger := range map[string]pvesim.Guest{
		"/clone": {VMID: 100, Config: map[string]string{"name": "clone"}},
		"/lxc":   {VMID: 100, Type: pvesim.Container, Config: map[string]string{"hostname": "box"}},
	} {
		t.Run(ending[1:], func(t *testing.T) {
			t.Parallel()
			f, target := newOtherGuests(t), "--extra-target=proxmox_virtual_environment_vm.clone"
			if ending == "/lxc" {
				target = "--extra-target=proxmox_virtual_environment_container.box"
			}
			killBefore(t, f, ending, target)
			f.Sim.AddGuest(stranger)
			f.Sim.Reset()
			f.Apply(target).Refused("Name is taken")
			f.NoWrites()
		})
	}
}

// firstTo returns a hook that acts on the first request whose path has this ending.
func firstTo(ending string, do func()) func(pvesim.Request) {
	var once sync.Once
	return func(r pvesim.Request) {
		if strings.HasSuffix(r.Path, ending) {
			once.Do(do)
		}
	}
}

func TestAKilledDestroyDoesNotDisownWhatTofuMadeSince(t *testing.T) {
	f := madeFleet(t, "a")
	killAfter(t, f, 1, "/100", "a", "--state=absent", "--allow=a:destroy")
	f.Sim.WaitIdle()
	f.VMs["a"]["vm_id"] = 100
	f.Tofu(testkit.TofuVersions[0]).Apply()
	f.Apply("a").Unchanged()
	sound(t, f)
}

// Each simulator hands out the same first VMID and the same first MAC, as two clusters with one configuration may.
func TestAnOperationStaysWithItsOwnCluster(t *testing.T) {
	f := newFleet(t, "a")
	other := f.AddServer("other", pvesim.Options{})
	f.AddVM("b", values{"server": "other"})
	f.Apply("a").OK()
	killOnOther := func(ending string, args ...string) {
		t.Helper()
		v := newVictim()
		other.SetHooks(pvesim.Hooks{After: onWrite(1, ending, v.kill)})
		if !v.run(f, append([]string{"apply"}, args...)...) {
			t.Fatalf("the run never wrote to %s", ending)
		}
		other.WaitIdle()
		other.SetHooks(pvesim.Hooks{})
	}
	killOnOther("/qemu", "b")
	f.Apply("b").OK()
	if a, b := f.Guest("a"), other.Named("b")[0]; a.VMID != b.VMID || a.MAC("net0") != b.MAC("net0") {
		t.Fatalf("the two have nothing in common: %+v and %+v", a, b)
	}

	f.Sim.Reset()
	f.VMs["b"]["cores"] = 4
	f.Apply("b", "--restart=defer").OK()
	if o := f.Apply("--all").OK(); len(o.Changes) != 1 || o.Change("b").Action != "restart" {
		t.Errorf("want b alone restarted, from %v", o)
	}
	killOnOther("/100", "b", "--state=absent", "--allow=b:destroy")
	f.Apply("a").Unchanged()
	f.NoWrites()
}

func TestAKilledReplaceGoesOnUnderARenamedServer(t *testing.T) {
	f := madeFleet(t, "a")
	f.VMs["a"]["vm_id"] = 200
	killAfter(t, f, 1, "/100", "a", "--allow=a:replace")
	f.RenameServer("pve", "lab")
	f.Apply("a", "--allow=a:replace").OK()
	sound(t, f)
}
