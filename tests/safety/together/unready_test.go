package together_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// sickly returns the flag for a service at which every guest answers but a, until that is healed.
func sickly(t *testing.T) (flag string, heal func()) {
	t.Helper()
	var healthy atomic.Bool
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/a" && !healthy.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(service.Close)
	return "--ready=" + service.URL + "/{name}", func() { healthy.Store(true) }
}

// The first run has written all that it ever will before the second begins, so only its claim tells of its end.
func TestAGuestKeepsItsPlaceIfItsRunEndsDuringAnothersPlan(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		f := madeFleet(t, options, "a", "b")
		ready, _ := sickly(t)
		a := f.StartApply("a", ready)
		a.WaitFor("Waiting up to")
		f.Tofu(testkit.TofuVersions[0]).Run("plan", "-refresh=false", "-lock-timeout=1m") // So it has unlocked.
		vmid := f.Guest("b").VMID
		planning, goOn := f.HoldRequests(func(r pvesim.Request) bool { return r.VMID == vmid })
		b := f.StartApply("b", ready)
		b.Reaches(planning)
		a.Kill()
		goOn()
		wantBSpared(t, f, b.Wait())
	})
}

func TestAGuestThatDoesNotAnswerKeepsItsPlaceWhileItIsMended(t *testing.T) {
	onBoth(t, func(t *testing.T, options testkit.FleetOptions) {
		f := madeFleet(t, options, "a", "b")
		ready, heal := sickly(t)
		f.Apply("a", ready, "--ready-timeout=1s").HostFailed("not ready")
		f.VMs["a"]["tags"] = []string{"mended"}
		vmid := f.Guest("a").VMID
		writing, goOn := f.HoldRequests(func(r pvesim.Request) bool {
			return r.VMID == vmid && r.Method != http.MethodGet && strings.HasSuffix(r.Path, "/config")
		})
		a := f.StartApply("a", ready, "--who=ada")
		a.Reaches(writing)
		f.Apply("b", ready, "--lock-timeout=0").Refused(waitsForAPlace + "ada")
		heal()
		goOn()
		a.Wait().OK()
		f.Apply("b", ready).OK()
	})
}
