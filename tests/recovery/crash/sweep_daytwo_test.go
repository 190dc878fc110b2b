package crash_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/seal"
	"fleet.vms/internal/storage/store"
	"fleet.vms/tests/kit/testkit"
)

// owingARestart makes the VM a, and leaves it with a restart that no task may lose.
func owingARestart(f *testkit.Fleet, args ...string) {
	entry := f.AddVM("a")
	f.Apply(append(args, "a")...).OK()
	entry["cores"] = 4
	f.Apply(append(args, "a", "--restart=defer")...).OK()
}

func madeAndForgotten(f *testkit.Fleet) {
	f.AddVM("a")
	f.Apply("a").OK()
	f.Apply("a", "--state=forgotten", "--allow=a:forget").OK()
}

func paysTheRestart(t *testing.T, f *testkit.Fleet) {
	t.Helper()
	f.Apply("--all").OK()
	powered(t, f, f.Sim.Guests()[0].Name(), "shutdown", "start")
}

// owesNothing also reads the journal itself, since doctor leaves out a restart whose VM the state lacks.
func owesNothing(t *testing.T, f *testkit.Fleet) {
	t.Helper()
	if o := f.CLI("doctor").OK(); strings.Contains(o.Stdout, "owed") {
		t.Errorf("a restart is still reported: %v", o)
	}
	backend := store.Backend{Arguments: map[string]cty.Value{"path": cty.StringVal(f.StateFile)}}
	if f.Database != "" {
		backend = store.Backend{Type: "pg", Arguments: map[string]cty.Value{"conn_str": cty.StringVal(f.Database)}}
	}
	if f.Bucket != nil {
		backend = store.Backend{Type: "s3", Arguments: f.Bucket.Arguments()}
	}
	place, placeErr := store.Locate(backend)
	s, sealErr := seal.Parse(nil, f.Env["TF_ENCRYPTION"], nil)
	if err := errors.Join(placeErr, sealErr); err != nil {
		t.Fatal(err)
	}
	l, err := ledger.Open(t.Context(), ledger.Options{Location: place, Seal: s, NoLock: true})
	if err != nil {
		t.Fatal(err)
	}
	if owed, err := l.Journal().Operations(), l.Close(t.Context()); len(owed) > 0 || err != nil {
		t.Errorf("the journal still owes %d restarts (%v)", len(owed), err)
	}
}

// bothBackends lets a fleet reach both kinds of store, and returns its own and the other.
func bothBackends(t *testing.T, f *testkit.Fleet) (own, other string) {
	t.Helper()
	if ownBackend(f) == "local" {
		f.Env["PG_CONN_STR"] = testkit.Postgres(t)
		return "local", "pg"
	}
	f.Env["FLEET_VMS_LOCAL_STATE_DIR"] = filepath.Dir(f.StateFile)
	return ownBackend(f), "local"
}

func ownBackend(f *testkit.Fleet) string {
	switch {
	case f.Database != "":
		return "pg"
	case f.Bucket != nil:
		return "s3"
	}
	return "local"
}

var nextEncryption, bothEncryptions = testkit.NextEncryption()

var dayTwoStories = []story{
	{
		name: "replace",
		prepare: func(_ *testing.T, f *testkit.Fleet) []string {
			entry := f.AddVM("a")
			f.Apply("a").OK()
			entry["vm_id"] = 200
			return []string{"apply", "a", "--allow=a:replace"}
		},
		check: func(t *testing.T, f *testkit.Fleet) {
			if vmid := f.Guest("a").VMID; vmid != 200 {
				t.Errorf("a has VMID %d", vmid)
			}
		},
	},
	{
		name: "forget", stateOnly: true,
		prepare: func(_ *testing.T, f *testkit.Fleet) []string {
			owingARestart(f)
			delete(f.VMs, "a")
			return []string{"apply", "a", "--state=forgotten", "--allow=a:forget"}
		},
		check: func(t *testing.T, f *testkit.Fleet) {
			owesNothing(t, f)
			f.NoWrites()
			f.Sim.Remove(f.Guest("a").VMID)
		},
	},
	{
		name: "adopt", stateOnly: true,
		prepare: func(_ *testing.T, f *testkit.Fleet) []string {
			madeAndForgotten(f)
			return []string{"apply", "a", "--state=adopted"}
		},
		check: func(_ *testing.T, f *testkit.Fleet) { f.NoWrites() },
	},
	{
		name: "move", stateOnly: true,
		prepare: func(_ *testing.T, f *testkit.Fleet) []string {
			owingARestart(f)
			f.VMs["b"] = f.VMs["a"]
			delete(f.VMs, "a")
			return []string{"state", "mv", "a", "b"}
		},
		check: func(t *testing.T, f *testkit.Fleet) {
			paysTheRestart(t, f)
			owesNothing(t, f)
		},
	},
	{
		name: "restore", stateOnly: true,
		prepare: func(_ *testing.T, f *testkit.Fleet) []string {
			madeAndForgotten(f)
			return []string{"state", "restore", "1"}
		},
		check: func(_ *testing.T, f *testkit.Fleet) { f.NoWrites() },
	},
	{
		name: "rekey", stateOnly: true,
		prepare: func(_ *testing.T, f *testkit.Fleet) []string {
			owingARestart(f)
			f.Env["TF_ENCRYPTION"] = bothEncryptions
			return []string{"state", "rekey"}
		},
		check: func(t *testing.T, f *testkit.Fleet) {
			f.Env["TF_ENCRYPTION"] = nextEncryption
			if o := f.CLI("state", "history", "--json").OK(); strings.Contains(o.Stdout, "unreadable") {
				t.Errorf("a version kept the old key: %v", o)
			}
			paysTheRestart(t, f)
		},
	},
	{
		name: "migrate-in", stateOnly: true,
		prepare: func(t *testing.T, f *testkit.Fleet) []string {
			own, other := bothBackends(t, f)
			owingARestart(f, "--backend="+other)
			return []string{"state", "migrate", "--to=" + own}
		},
		check: paysTheRestart,
	},
	{
		name: "migrate-out", stateOnly: true,
		prepare: func(t *testing.T, f *testkit.Fleet) []string {
			_, other := bothBackends(t, f)
			owingARestart(f)
			return []string{"state", "migrate", "--to=" + other}
		},
		check: func(t *testing.T, f *testkit.Fleet) {
			f.Plan("a").Refused("The state is retired")
			f.CLI("state", "migrate", "--to="+ownBackend(f)).OK()
			paysTheRestart(t, f)
		},
	},
}

func TestKillAnywhereInADayTwoTask(t *testing.T) {
	if !testkit.Whole() {
		t.Skip("a part of the whole suite alone")
	}
	t.Parallel()
	sweep(t, dayTwoStories, "file", "postgres", "s3")
}
