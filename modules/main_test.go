package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// holdPlan keeps Proxmox from answering until the test ends, and returns what is closed at the first request.
func holdPlan(t *testing.T, f *testkit.Fleet) <-chan struct{} {
	planning := make(chan struct{})
	begun := sync.OnceFunc(func() { close(planning) })
	f.Sim.SetHooks(pvesim.Hooks{Before: func(pvesim.Request) {
		begun()
		<-t.Context().Done()
	}})
	return planning
}

func TestAHangUpStopsTheRun(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("id01")
	planning := holdPlan(t, f)
	apply := f.StartApply("id01")
	apply.Reaches(planning)
	apply.Signal(syscall.SIGHUP)
	apply.Wait().Refused("interrupted")
	f.NoWrites()
}

func TestAClosedPipeStopsTheRun(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("id01")
	f.Save()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	apply := exec.CommandContext(t.Context(), testkit.Binary(t), "apply", "id01", "--json")
	apply.Env, apply.Stderr = f.Environ(), writer
	out, err := apply.Output()
	if apply.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), "interrupted") {
		t.Errorf("want an orderly end, got %v: %s", err, out)
	}
	f.NoWrites()
}

func TestACrashIsToldInTheCallersForm(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"command line", "module"} {
		f := testkit.NewFleet(t, testkit.FleetOptions{})
		f.AddVM("id01")
		planning := holdPlan(t, f)
		args := []string{"plan", "id01", "--json"}
		if way == "module" {
			options, _ := json.Marshal(map[string]any{
				"config_dir": f.ConfigDir, "var_file": f.VarFile, "hosts": []string{"id01"},
				"backend": "local", "local_state_dir": filepath.Dir(f.StateFile),
			})
			args = []string{f.WriteFile("args.json", string(options))}
		}
		run := f.StartProgram(testkit.Binary(t), args...)
		run.Reaches(planning)
		run.Signal(syscall.SIGABRT)
		got := run.Wait()
		if got.Code != 70 || !got.Failed || !strings.Contains(got.Msg, "Internal error") {
			t.Errorf("%s: %v", way, got)
		}
	}
}
