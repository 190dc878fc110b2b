package run

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/fleet"
	"fleet.vms/internal/request"
	"fleet.vms/tests/kit/testkit"
)

// countStarts puts a script before the real provider, and returns how often it has run.
func countStarts(t *testing.T, f *testkit.Fleet) func() int {
	t.Helper()
	real, _ := filepath.Glob(filepath.Join(testkit.Mirror(t), "*", "bpg", "proxmox", "*", "*", "terraform-provider-*"))
	tally := f.WriteFile("starts", "")
	script := f.WriteFile("override/terraform-provider-proxmox", fmt.Sprintf("#!/bin/sh\necho >>'%s'\nexec '%s'\n", tally, real[0]))
	if err := os.Chmod(script, 0o700); err != nil {
		t.Fatal(err)
	}
	f.Env["TF_CLI_CONFIG_FILE"] = f.WriteFile("tofurc", fmt.Sprintf("provider_installation {\n dev_overrides { \"bpg/proxmox\" = %q }\n}\n", filepath.Dir(script)))
	return func() int {
		text, _ := os.ReadFile(tally)
		return strings.Count(string(text), "\n")
	}
}

func TestARunWithNothingToDoCostsTheLeast(t *testing.T) {
	f := testkit.NewFleet(t, testkit.FleetOptions{Database: testkit.Postgres(t)})
	starts := countStarts(t, f)
	names := []string{"a", "b", "c", "d"}
	for _, name := range names {
		f.AddVM(name)
	}
	f.Apply(names...).OK()
	for name, value := range f.Env {
		t.Setenv(name, value)
	}
	// Any write to any table of this database changes a row's xmin, or the count of rows.
	rows := func() (all []string) {
		for _, table := range testkit.PostgresQuery(t, f.Database, "SELECT format('%I.%I', schemaname, relname) FROM pg_stat_user_tables ORDER BY 1") {
			all = append(all, testkit.PostgresQuery(t, f.Database, "SELECT xmin::text FROM "+table+" ORDER BY 1")...)
		}
		return all
	}
	for _, hosts := range []int{1, len(names)} {
		req := request.Defaults()
		req.ConfigDir, req.VarFile, req.NoInventory = f.ConfigDir, f.VarFile, true
		for _, name := range names[:hosts] {
			req.Hosts = append(req.Hosts, fleet.Host{Name: name, VM: name})
		}
		f.Sim.Reset()
		startsBefore, rowsBefore := starts(), rows()
		r := newRun(req, nil)
		res := r.result(r.do(t.Context()))
		r.Close()
		if len(res.Errors) > 0 || res.Changed {
			t.Fatalf("want nothing to do: %s", res.Msg)
		}
		// The VM list asks for the nodes, and each of them. The provider's refresh of a VM with two disks takes five,
		// besides the cluster's list and its pools, which all share.
		if got, want := f.Sim.Requests(), 1+len(f.Sim.Nodes())+2+5*hosts; got != want {
			t.Errorf("%d hosts: %d requests, want %d: %v", hosts, got, want, f.Sim.Counts())
		}
		if derived, started := r.Seal.Derivations(), starts()-startsBefore; derived != 1 || started != 1 {
			t.Errorf("%d hosts: %d key derivations and %d provider starts, want one of each", hosts, derived, started)
		}
		if hints, _ := filepath.Glob(filepath.Join(f.Env["HOME"], ".cache", "fleet-vms", "salts", "*")); runtime.GOOS == "linux" && len(hints) != 1 {
			t.Errorf("%d hosts: the next run finds %d salts to begin with, want one", hosts, len(hints))
		}
		if f.NoWrites(); len(rowsBefore) == 0 || !slices.Equal(rows(), rowsBefore) {
			t.Errorf("%d hosts: the database was written to", hosts)
		}
	}
}
