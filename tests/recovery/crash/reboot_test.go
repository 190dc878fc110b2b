package crash_test

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// slowGuests have no agent. The simulator judges each timeout, and lets a thousandth of the time pass.
const slowGuests = testkit.OneServer + `
variable "value" {}
resource "proxmox_virtual_environment_vm" "a" {
  name                = "a"
  node_name           = "pve1"
  timeout_shutdown_vm = 240
  cpu { cores = var.value }
}
resource "terraform_data" "other" {}`

const vmA = "proxmox_virtual_environment_vm.a"

func slowFleet(t *testing.T, shutdown time.Duration) *testkit.Fleet {
	t.Helper()
	f := ownFleet(t, slowGuests, pvesim.Options{TimeScale: 0.001})
	f.Vars["value"] = 1
	f.Apply("--all").OK()
	f.Sim.Edit(f.Guest("a").VMID, func(g *pvesim.Guest) { g.ShutdownTime = shutdown })
	f.Sim.Reset()
	return f
}

// runBatch calls the binary as the plugin does for one batch of a play, in which vmA goes last.
func runBatch(t *testing.T, f *testkit.Fleet, target string, more bool) {
	t.Helper()
	f.Save()
	cmd := exec.CommandContext(t.Context(), testkit.Binary(t), "--ansible-plugin")
	cmd.Dir = f.Dir
	cmd.Env = f.Environ()
	stdin, err := cmd.StdinPipe() // it stays open, since its end stops the run
	if err == nil {
		err = json.NewEncoder(stdin).Encode(values{"caller": "vms", "play": "one", "more_batches": more, "options": values{
			"config_dir": f.ConfigDir, "var_file": f.VarFile, "backend": "local",
			"local_state_dir": filepath.Dir(f.StateFile), "extra_targets": []string{target}, "last": []string{vmA},
		}})
	}
	if err != nil {
		t.Fatal(err)
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

func TestASlowGuestGetsItsShutdownTimeout(t *testing.T) {
	f := slowFleet(t, 75*time.Second)
	f.Vars["value"] = 2
	f.Apply("--all", "--last="+vmA).OK()

	f.Vars["value"] = 3
	f.Apply("--all", "--restart=defer").OK()
	f.Apply("--all").OK()

	// The last batch of a play takes the reboot over, and does not have the guest in its plan.
	f.Vars["value"] = 4
	runBatch(t, f, vmA, true)
	runBatch(t, f, "terraform_data.other", false)

	powered(t, f, "a", "reboot", "start", "shutdown", "start", "reboot", "start")
	for _, e := range f.Sim.Writes() {
		if strings.Contains(e.Path, "/status/") && !strings.HasSuffix(e.Path, "/start") && e.Params["timeout"] != "240" {
			t.Errorf("%s has the timeout %q", e.Path, e.Params["timeout"])
		}
	}
}

func TestARebootThatTimesOutLeavesNoGuestOff(t *testing.T) {
	f := slowFleet(t, 10*time.Minute)
	f.Vars["value"] = 2
	// The run dies with the guest, so only the next one can start it.
	killAfter(t, f, 1, "/reboot", "--all", "--last="+vmA)
	for f.Guest("a").Running {
		time.Sleep(10 * time.Millisecond)
	}
	says(t, f.Apply("--all", "--last="+vmA).OK(), "an earlier run left it down")
	if g := f.Guest("a"); !g.Running || g.Config["cores"] != "2" {
		t.Errorf("got %+v", g)
	}
}

func TestARunThatGoesDownWithItsVMHasNotFailed(t *testing.T) {
	f := madeFleet(t, "a")
	f.VMs["a"]["cores"] = 4
	hook, _, release := holdTask(t, "qmreboot")
	asked := make(chan struct{}, 1)
	f.Sim.SetHooks(pvesim.Hooks{Task: hook, Before: func(r pvesim.Request) {
		if strings.Contains(r.Path, ":qmreboot:") && len(asked) == 0 {
			asked <- struct{}{}
		}
	}})
	p := f.StartApply("a", "--last=a")
	p.Reaches(asked)
	p.Signal(syscall.SIGTERM)
	p.Wait().OK()
	release()
	sound(t, f)
}

func TestARebootWhoseStartFailsFailsItsHost(t *testing.T) {
	f := madeFleet(t, "a", "b")
	f.VMs["a"]["cores"] = 4
	f.Sim.SetHooks(pvesim.Hooks{Before: onWrite(1, "/reboot", func() {
		f.Sim.SetNode("pve1", pvesim.NodeLayout{CPUs: 3, Bridges: []pvesim.Bridge{{Name: "vmbr0"}}})
	})})
	was := f.Guest("a")
	failsAlone(t, f.Apply("a", "--last=a"), "a", reverted, "MAX 3 vcpus allowed")
	runsAsBefore(t, f, was)

	f.Sim.SetNode("pve1", pvesim.NodeLayout{Bridges: []pvesim.Bridge{{Name: "vmbr0"}}})
	f.Sim.SetHooks(pvesim.Hooks{Before: onWrite(1, "/reboot", func() {
		f.Sim.SetNode("pve1", pvesim.NodeLayout{CPUs: 1, Bridges: []pvesim.Bridge{{Name: "vmbr0"}}})
	})})
	failsAlone(t, f.Apply("a", "--last=a"), "a", "VM did not start", "did not start it either", "MAX 1 vcpus allowed")
	f.Sim.SetNode("pve1", pvesim.NodeLayout{CPUs: 3, Bridges: []pvesim.Bridge{{Name: "vmbr0"}}})

	f.VMs["b"]["cores"] = 3
	notBack := func(warning string) bool { return strings.Contains(warning, "An earlier run took a down") }
	if o := f.Plan("b").OK(); !slices.ContainsFunc(o.Warnings, notBack) {
		t.Errorf("want a counted as down by %v", o)
	}
	f.VMs["a"]["cores"] = 3
	f.Apply("a", "b").OK()
	sound(t, f)
}
