// Package records_test opens what earlier releases stored, and finishes the work that they left.
//
// Each folder of testdata is one moment: the state and its records, sealed with testkit.Encryption, and the simulated
// cluster at that moment. Those named format-2-* are from the first binary that could rebuild, log is from the first
// that kept a log, and the rest are from that of commit a0be83b. record_test.go made them. They stand for what users
// have, so they must never be made again.
package records_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/jackc/pgx/v5"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

type values = testkit.Values

// The parts of a fixture. It has either the folder of the state file or a dump of the database.
const (
	clusterFile = "cluster.json"
	entriesFile = "vms.json"
	stateFolder = "state"
	dumpFile    = "database.sql"
	configFile  = "main.tf" // without it, the configuration is the starter
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open returns a fleet as the release left it, on a control node that has not run before.
func open(t *testing.T, name string) *testkit.Fleet {
	t.Helper()
	t.Parallel()
	dir := filepath.Join("testdata", name)
	dump := readPart(t, dir, dumpFile)
	f := newFleet(t, string(readPart(t, dir, configFile)), dump != nil)
	if dump != nil {
		loadDump(t, f.Database, string(dump))
	} else {
		must(t, os.CopyFS(filepath.Dir(f.StateFile), os.DirFS(filepath.Join(dir, stateFolder))))
	}
	var cluster pvesim.Snapshot
	must(t, json.Unmarshal(readPart(t, dir, clusterFile), &cluster))
	f.Sim.Restore(cluster)
	must(t, json.Unmarshal(readPart(t, dir, entriesFile), &f.VMs))
	return f
}

func newFleet(t *testing.T, config string, postgres bool) *testkit.Fleet {
	t.Helper()
	var options testkit.FleetOptions
	if config != "" {
		options.Config = fstest.MapFS{"envs/prod/main.tf": {Data: []byte(config)}}
	}
	if postgres {
		options.Database = testkit.Postgres(t)
	}
	return testkit.NewFleet(t, options)
}

// readPart returns nil if the fixture has no such part.
func readPart(t *testing.T, dir, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	return data
}

func loadDump(t *testing.T, url, dump string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), dump)
	must(t, err)
}
