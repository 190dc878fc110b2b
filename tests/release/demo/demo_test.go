package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

func TestDemoRunsAndCleansUp(t *testing.T) {
	if !testkit.Whole() {
		t.Skip("TestFromTheTarballToALogin takes the same steps; FLEET_TEST_WHOLE=1 also runs make demo itself")
	}
	scratch, err := os.MkdirTemp("", "demo") //nolint:usetesting // The paths of sockets in it must be short.
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(scratch)

	demo := exec.CommandContext(t.Context(), "make", "-C", testkit.Root(), "demo")
	demo.Env = append(os.Environ(), "MAKEFLAGS=", "TMPDIR="+scratch)
	out, err := demo.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "Logged in to web1 at 127.0.0.") {
		t.Fatalf("%v\n%s", err, out)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("the demo left %v", left)
	}
}
