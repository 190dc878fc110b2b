// Package s3_test runs the real binary and real tofu on one state in a real MinIO.
package s3_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const lockKey = testkit.S3Key + ".tflock"

const unencrypted = `terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}`

// newFleet gets its bucket before the test pauses, so that all share one server.
func newFleet(t *testing.T) (*testkit.Fleet, *testkit.Bucket) {
	t.Helper()
	b := testkit.MinIO(t)
	t.Parallel()
	return testkit.NewFleet(t, testkit.FleetOptions{Bucket: b}), b
}

func tofu(f *testkit.Fleet) *testkit.TofuRunner { return f.Tofu(testkit.TofuVersions[0]) }

func lockID(t *testing.T, b *testkit.Bucket) string {
	t.Helper()
	var lock struct{ ID string }
	if err := json.Unmarshal([]byte(b.Get(lockKey)), &lock); err != nil {
		t.Fatal(err)
	}
	return lock.ID
}

// holdTask keeps each task of one type from its effect, until release is called.
func holdTask(t *testing.T, f *testkit.Fleet, kind string) (reached <-chan struct{}, release func()) {
	arrived, open := make(chan struct{}), make(chan struct{})
	arrive, release := sync.OnceFunc(func() { close(arrived) }), sync.OnceFunc(func() { close(open) })
	t.Cleanup(release)
	f.Sim.SetHooks(pvesim.Hooks{Task: func(e pvesim.Event) {
		if e.Detail == kind {
			arrive()
			<-open
		}
	}})
	return arrived, release
}

func powered(t *testing.T, f *testkit.Fleet, want ...string) {
	t.Helper()
	if got := f.Sim.PowerActions("a"); !slices.Equal(got, want) {
		t.Errorf("a felt %q, want %q", got, want)
	}
}

func TestTakingTurnsWithTofu(t *testing.T) {
	const customerKey = `sse_customer_key = "MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDE="`
	for name, tc := range map[string]struct {
		sealed, whole  bool
		workspace, key string
		more           []string
	}{
		"encrypted": {sealed: true, key: testkit.S3Key, more: []string{"use_lockfile = true"}},
		"plain, in a workspace, with no lock for tofu": {workspace: "dev", key: "env:/dev/" + testkit.S3Key},
		"under a prefix, with a customer's key": {
			whole: true, workspace: "dev", key: "w/dev/" + testkit.S3Key,
			more: []string{"use_lockfile = true", `workspace_key_prefix = "w"`, "encrypt = true", customerKey},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if tc.whole && !testkit.Whole() {
				t.Skip("a part of the whole suite alone")
			}
			f, b := newFleet(t)
			f.SetBackend(b.Backend(tc.more...))
			if !tc.sealed {
				delete(f.Env, "TF_ENCRYPTION")
				f.WriteFile("config/envs/prod/versions.tf", unencrypted)
			}
			if tc.workspace != "" {
				f.Env["TF_WORKSPACE"] = tc.workspace
			}
			f.AddVM("a")
			o := f.Apply("a").OK()
			if warned := len(o.Warnings) > 0; warned != (tc.more == nil) {
				t.Errorf("got the warnings %q", o.Warnings)
			}
			f.AddVM("b")
			if o := tofu(f).Apply(); !strings.Contains(o.Stdout, "1 added, 0 changed, 0 destroyed") {
				t.Fatalf("want only b made by %v", o)
			}
			if o := f.Apply("--all").Unchanged(); len(o.Warnings) > 0 {
				t.Errorf("a run with nothing to do warns: %q", o.Warnings)
			}
			f.VMs["b"]["cores"] = 4
			f.Apply("b").OK()
			f.TofuPlansNoChange()
			for _, key := range b.Keys() {
				if key != tc.key && !strings.HasPrefix(key, tc.key+".fleet-vms/") {
					t.Errorf("%s is in the bucket", key)
				}
				if tc.sealed && !strings.Contains(b.Get(key), "encrypted_data") {
					t.Errorf("%s is not sealed", key)
				}
			}
		})
	}
}

func TestEachOnesLockKeepsTheOtherOut(t *testing.T) {
	f, b := newFleet(t)
	f.AddVM("a")
	tofu(f).Run("init").OK()
	reached, release := holdTask(t, f, "qmcreate")
	ours := f.StartApply("a", "--who=alice")
	ours.Reaches(reached)
	o := tofu(f).Run("plan")
	if o.Code != 1 || !strings.Contains(o.Stderr, lockID(t, b)) || !strings.Contains(o.Stderr, "alice") {
		t.Errorf("want our lock named by %v", o)
	}
	release()
	ours.Wait().OK()

	f.AddVM("b")
	reached, release = holdTask(t, f, "qmcreate")
	theirs := tofu(f).Start("apply", "-auto-approve")
	theirs.Reaches(reached)
	f.Apply("b", "--lock-timeout=0").Refused("(tofu)", "state unlock "+lockID(t, b))
	waiter := f.StartApply("b")
	waiter.WaitFor("Waiting up to")
	release()
	theirs.Wait().OK()
	waiter.Wait().Unchanged()
}

func TestARunWithNothingToDoMakesFewRequests(t *testing.T) {
	f, b := newFleet(t)
	f.AddVM("a")
	f.Apply("a").OK()
	f.Apply("a").Unchanged()
	var mu sync.Mutex
	var got []string
	b.Intercept(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		got = append(got, r.Method+" "+strings.TrimPrefix(r.URL.Path, "/"+b.Name+"/"))
		mu.Unlock()
		b.Forward(w, r)
	})
	f.Apply("a").Unchanged()
	want := []string{"GET " + lockKey, "PUT " + lockKey, "GET " + testkit.S3Key, "GET ", "GET " + lockKey, "DELETE " + lockKey}
	mu.Lock()
	defer mu.Unlock()
	for len(got) > len(want) && slices.Equal(got[4:6], want[:2]) { // A slow run renews its lock.
		got = slices.Delete(got, 4, 6)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// cutOffInARestart returns a run that has shut a down, and has found that it can't renew its lock.
func cutOffInARestart(t *testing.T, f *testkit.Fleet, b *testkit.Bucket, args ...string) *testkit.Process {
	t.Helper()
	f.AddVM("a")
	f.Apply("a").OK()
	f.VMs["a"]["cores"] = 4
	f.Sim.Reset()
	reached, release := holdTask(t, f, "qmshutdown")
	p := f.StartApply(append(args, "a")...)
	p.Reaches(reached)
	b.CutOff()
	p.WaitFor("to save the state")
	// The provider polls until it has seen the guest off, so no other run may start it before that.
	seenOff := make(chan struct{})
	see := sync.OnceFunc(func() { close(seenOff) })
	f.Sim.SetHooks(pvesim.Hooks{After: func(r pvesim.Request) {
		if strings.HasSuffix(r.Path, "/status/current") {
			see()
		}
	}})
	release()
	p.Reaches(seenOff)
	f.Sim.WaitIdle()
	return p
}

func TestAHolderThatIsCutOffWaitsAndGoesOn(t *testing.T) {
	f, b := newFleet(t)
	p := cutOffInARestart(t, f, b)
	id := lockID(t, b)
	time.Sleep(4 * time.Second) // The provider has long since asked for the start.
	powered(t, f, "shutdown")
	b.Intercept(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut && lockID(t, b) != id {
			t.Error("the lock was given up")
		}
		b.Forward(w, r)
	})
	p.Wait().OK()
	b.Intercept(nil)
	powered(t, f, "shutdown", "start")
	f.Plan("--all").Unchanged()
}

func TestAHolderThatStaysCutOffSaysWhatItLeft(t *testing.T) {
	f, b := newFleet(t)
	o := cutOffInARestart(t, f, b, "--lock-timeout=5s", "--enforce=false").Wait()
	for _, want := range []string{"was held back", "switched off", "state unlock " + lockID(t, b)} {
		if o.Code == 0 || !strings.Contains(o.Stdout, want) {
			t.Errorf("want %q from %v", want, o)
		}
	}
	powered(t, f, "shutdown")
	b.Intercept(nil)
	b.ShortenLease(100 * time.Millisecond)
	f.Apply("a").OK()
	powered(t, f, "shutdown", "start")
	f.Plan("--all").Unchanged()
}

func TestAHolderThatWasReplacedWritesNothingMore(t *testing.T) {
	f, b := newFleet(t)
	old := cutOffInARestart(t, f, b)

	door := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { b.Forward(w, r) }))
	defer door.Close()
	f.SetBackend(strings.Replace(b.Backend("use_lockfile = true"), b.Endpoint, door.URL, 1))
	f.NewHome()
	b.ShortenLease(100 * time.Millisecond)
	f.VMs["a"]["cores"] = 6
	if o := f.Apply("a").OK(); !strings.Contains(strings.Join(o.Warnings, ""), "A lock was taken over") {
		t.Errorf("want the takeover told by %v", o)
	}
	f.Sim.Reset()
	state := b.Get(testkit.S3Key)

	b.Intercept(nil)
	if o := old.Wait(); o.Code == 0 || !strings.Contains(o.Stdout, "another run wrote") {
		t.Errorf("want a failure from %v", o)
	}
	f.NoWrites()
	if b.Get(testkit.S3Key) != state {
		t.Error("the newer state was overwritten")
	}
	if o := f.Plan("--all").Unchanged(); len(o.Warnings) > 0 {
		t.Errorf("a plan still warns: %q", o.Warnings)
	}
}

func TestARunnerUnlocksBeforeItRebootsItself(t *testing.T) {
	f, b := newFleet(t)
	f.AddVM("a")
	f.Apply("a").OK()
	f.VMs["a"]["cores"] = 4
	f.Sim.Reset()
	f.Sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
		if strings.HasSuffix(r.Path, "/reboot") && b.Get(lockKey) != "" {
			t.Error("the lock is still there")
		}
	}})
	f.Apply("a", "--last=a").OK()
	powered(t, f, "reboot", "start")
}

func TestTheRealLeaseRunsOutAfterAMinute(t *testing.T) {
	if !testkit.Whole() {
		t.Skip("a part of the whole suite alone")
	}
	f, _ := newFleet(t)
	f.AddVM("a")
	reached, release := holdTask(t, f, "qmcreate")
	p := f.StartApply("a")
	p.Reaches(reached)
	p.Kill()
	killed := time.Now()
	release()
	f.NewHome()
	f.Apply("a").OK()
	if took := time.Since(killed); took < 55*time.Second || took > 80*time.Second {
		t.Errorf("the next run ended after %s", took)
	}
	f.Guest("a")
	f.TofuPlansNoChange()
}

func TestTheDoctorTellsOfALockThatKeepsNobodyOut(t *testing.T) {
	f, b := newFleet(t)
	b.Intercept(func(w http.ResponseWriter, r *http.Request) { b.Forward(w, r, "If-Match", "If-None-Match") })
	if o := f.CLI("doctor").OK(); !strings.Contains(o.Stdout, "lock is not reliable") || len(b.Keys()) > 0 {
		t.Errorf("the bucket has %q after %v", b.Keys(), o)
	}
}

func TestRefusalsComeFirstAndShowNoKey(t *testing.T) {
	f, b := newFleet(t)
	f.AddVM("a")
	f.SetBackend(b.Backend(`dynamodb_table = "locks"`))
	f.Apply("a").Refused("dynamodb_table", "backend_override.tf")
	f.SetBackend(b.Backend(`dynamodb_table = "locks"`, "use_lockfile = true"))
	f.Plan("a").Refused("dynamodb_table")
	f.CLI("state", "migrate", "--to=local", "--json").Refused("dynamodb_table")
	f.SetBackend(b.Backend(`allowed_account_ids = ["123456789012"]`))
	f.Apply("a").Refused("allowed_account_ids")

	f.SetBackend(b.Backend())
	b.Intercept(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "no such key: "+testkit.S3AccessKey+" "+testkit.S3SecretKey, http.StatusBadRequest)
	})
	o := f.Apply("a").Refused("no such key")
	if strings.Contains(o.String(), testkit.S3AccessKey) || strings.Contains(o.String(), testkit.S3SecretKey) {
		t.Errorf("a key is shown by %v", o)
	}
	f.NoWrites()
	if keys := b.Keys(); len(keys) > 0 {
		t.Errorf("the bucket has %q", keys)
	}
}
