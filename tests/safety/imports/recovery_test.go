package imports

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

func addPair(sim *pvesim.Server) {
	vm := small(100, "old")
	vm.Config["ide2"] = "none,media=cdrom"
	sim.AddGuest(vm)
	sim.AddGuest(pvesim.Guest{VMID: 200, Type: pvesim.Container, Config: options{
		"hostname": "box", "memory": "256", "ostype": "debian", "rootfs": "local-zfs:4", "mp0": "local-zfs:1,mp=/data",
	}})
}

// Between these two moments lies the only write that is not to the configuration's folder.
func TestAKillAroundTheSaveHarmsNothing(t *testing.T) {
	for _, saved := range []bool{false, true} {
		t.Run(fmt.Sprint("saved=", saved), func(t *testing.T) {
			r := newRig(t, "terraform {\n  backend \"http\" {}\n}\n")
			addPair(r.Sim)
			server := testkit.NewStateServer(t, testkit.GitLab)
			maps.Copy(r.Env, server.Env())
			delete(r.Env, "FLEET_VMS_BACKEND")
			started := make(chan *testkit.Process, 1)
			server.SetHook(func(w http.ResponseWriter, req *http.Request, serve http.HandlerFunc) {
				written, _ := filepath.Glob(r.path("imported-*")) // The pattern is valid.
				if len(written) == 0 || req.Method != http.MethodPost || strings.HasSuffix(req.URL.Path, "lock") {
					serve(w, req)
					return
				}
				if saved {
					serve(httptest.NewRecorder(), req)
				}
				(<-started).Kill()
			})
			process := r.Start("import", "--all")
			started <- process
			process.Wait()
			server.SetHook(nil)
			server.SetLock("another-run")
			r.has(r.run(0, "discover").guest(100).Reason, "not finished")
			r.has(r.run(1, "import", "--all", "--lock-timeout", "0s").Msg, "another-run")
			server.SetLock("")
			r.has(r.read("imported-old.tf"), "Unfinished")

			// Neither a run of tofu's nor one of ours, on a machine with no journal, does anything to a guest.
			r.NewHome()
			r.Env["FLEET_VMS_LOCAL_STATE_DIR"] = filepath.Join(r.Home, "state")
			r.Sim.Reset()
			r.Apply("old").OK()
			r.has(r.Tofu(testkit.TofuVersions[0]).Apply().Stdout, "0 added, 0 changed, 0 destroyed")
			r.NoWrites()

			if o := r.run(0, "import", "--all"); len(o.Guests) != 2 {
				t.Errorf("the rerun finished %+v", o.Guests)
			}
			left, _ := filepath.Glob(r.path("*import*"))
			if len(left) != 2 || strings.Contains(r.read("imported-old.tf")+r.read("imported-box.tf"), "import") {
				t.Errorf("the rerun left %v:\n%s", left, r.read("imported-old.tf"))
			}
			r.Plan("--all").Unchanged()
			r.TofuPlansNoChange()
		})
	}
}

func TestAFullDiskLeavesNothingHalfWritten(t *testing.T) {
	r := newRig(t, "")
	addPair(r.Sim)
	r.Sim.Set(100, options{"description": strings.Repeat("long ", 1000)})
	r.run(0, "discover") // It installs the provider.
	limited := func(blocks string) *testkit.Outcome {
		const script = `ulimit -f "$1" && exec "$0" import --all --lock-timeout 1s`
		return r.StartProgram("/bin/sh", "-c", script, testkit.Binary(t), blocks).Wait()
	}
	o := limited("4")
	r.has(o.Stderr, "files can't be written", "Nothing was imported")
	if left, _ := filepath.Glob(r.path("*import*")); o.Code != 1 || len(left) > 0 {
		t.Fatalf("%v is left by %v", left, o)
	}

	// Now the guests' files fit, and the state does not.
	r.Sim.Set(100, options{"description": ""})
	r.has(limited("4").Stderr, "Import is not finished")
	r.has(r.read("imported-box.tf"), "import {")
	r.run(0, "import", "old")
	r.hostsAre("old=100", "box=200")
	r.Plan("--all").Unchanged()
}
