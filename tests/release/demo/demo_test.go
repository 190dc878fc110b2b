// Package demo_test keeps `make demo` working.
package demo_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

// The script itself fails unless three VMs are made and a rerun changes nothing.
func TestDemoRunsAndCleansUp(t *testing.T) {
	t.Parallel()
	testkit.Mirror(t)
	ansible := filepath.Dir(testkit.Tool(t, "ansible-2.20/bin/ansible-playbook"))
	scratch, err := os.MkdirTemp("", "a demo") //nolint:usetesting // A space in the path is part of the test.
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(scratch)

	demo := exec.CommandContext(t.Context(), "./run")
	// What a user has set for a real fleet must not reach the demo.
	demo.Env = append(os.Environ(), "PATH="+ansible+":"+os.Getenv("PATH"), "TMPDIR="+scratch)
	demo.Env = append(demo.Env, "TF_ENCRYPTION=the user's own")
	out, err := demo.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "db01 is VM 7012 on pve1") {
		t.Fatalf("%v\n%s", err, out)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("the demo left %v", left)
	}
}
