package crash_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
)

// The outage outlasts the retries of one read, both ours and the provider's.
const outage = 8 * time.Second

func TestAnOutageAfterAShutdownIsSatOut(t *testing.T) {
	t.Parallel()
	for _, restart := range []string{"with its update", "owed"} {
		t.Run(restart, func(t *testing.T) {
			f := madeFleet(t, "a")
			f.VMs["a"]["cores"] = 4
			if restart == "owed" {
				f.Apply("a", "--restart=defer").OK()
			}
			f.Sim.SetHooks(pvesim.Hooks{After: onWrite(1, "/shutdown", func() {
				f.Sim.Inject(pvesim.Fault{Status: 595, Times: pvesim.Always})
				time.AfterFunc(outage, f.Sim.ClearFaults)
			})})
			f.Apply("a").OK()
			powered(t, f, "a", "shutdown", "start")
			sound(t, f)
		})
	}
}

func TestARunThatEndsAfterAShutdownSaysSo(t *testing.T) {
	t.Parallel()
	destroy := []string{"a", "--state=absent", "--allow=a:destroy"}
	for name, tc := range map[string]struct {
		args  []string
		owed  bool
		fault *pvesim.Fault // nil for a signal
	}{
		"a signal in an update":       {args: []string{"a"}},
		"a signal in an owed restart": {args: []string{"a"}, owed: true},
		"a token that expires":        {args: []string{"a"}, fault: &pvesim.Fault{Status: 401}},
		"a destroy that is denied":    {args: destroy, fault: &pvesim.Fault{Method: "DELETE", Status: 403}},
	} {
		t.Run(name, func(t *testing.T) {
			f := madeFleet(t, "a")
			f.VMs["a"]["cores"] = 4
			if tc.owed {
				f.Apply("a", "--restart=defer").OK()
			}
			v := newVictim()
			f.Sim.SetHooks(pvesim.Hooks{Power: func(e pvesim.Event) {
				fault := pvesim.Fault{Path: "/status/start", Status: 595}
				if tc.fault != nil {
					fault = *tc.fault
				} else {
					<-v.started
					v.process.Signal(syscall.SIGTERM)
				}
				fault.Times = pvesim.Always
				f.Sim.Inject(fault)
			}})
			v.process = f.StartApply(tc.args...)
			close(v.started)
			o := v.process.Wait()
			if f.Guest("a").Running || o.Code == 0 || !strings.Contains(o.Stdout, "switched off") {
				t.Errorf("want the VM off, and that told, from %v", o)
			}
		})
	}
}
