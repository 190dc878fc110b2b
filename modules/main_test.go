package main

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

func TestAHangUpStopsTheRun(t *testing.T) {
	t.Parallel()
	f := testkit.NewFleet(t, testkit.FleetOptions{})
	f.AddVM("id01")
	planning, ended := make(chan struct{}), make(chan struct{})
	defer close(ended)
	begun := sync.OnceFunc(func() { close(planning) })
	f.Sim.SetHooks(pvesim.Hooks{Before: func(pvesim.Request) {
		begun()
		<-ended
	}})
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
