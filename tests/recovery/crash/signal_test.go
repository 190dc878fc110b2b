package crash_test

import (
	"os"
	"syscall"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// stops fails the test unless the signal ends the run in good order. The waits
// that it cuts short are of minutes, so the bound can be generous.
func stops(t *testing.T, f *testkit.Fleet, p *testkit.Process, signal os.Signal) *testkit.Outcome {
	t.Helper()
	sent := time.Now()
	p.Signal(signal)
	o := p.Wait()
	t.Logf("ended %s after %v", time.Since(sent).Round(time.Millisecond), signal)
	if time.Since(sent) > 30*time.Second || o.Code <= 0 || o.Msg == "" {
		t.Errorf("after %s: %v", time.Since(sent), o)
	}
	noProcessLeft(t, f)
	return o
}

func TestASignalInAnAgentWait(t *testing.T) {
	f := madeFleet(t, "a", "b")
	f.VMs["a"]["cores"], f.VMs["b"]["cores"] = 4, 4
	f.Sim.SetHooks(pvesim.Hooks{Power: func(e pvesim.Event) { f.Sim.SetAgent(e.Name, pvesim.Agent{Silent: true}) }})
	p := f.StartApply("a", "b")
	p.WaitFor("waiting for its guest agent")
	stops(t, f, p, syscall.SIGTERM)
	if events := f.Sim.Events(pvesim.Power); len(events) != 2 {
		t.Errorf("want one restart and nothing new, got %v", events)
	}

	f.Sim.SetHooks(pvesim.Hooks{})
	f.Sim.SetAgent("a", pvesim.Agent{})
	f.Sim.SetAgent("b", pvesim.Agent{})
	f.Apply("a", "b", "--lock-timeout=5s").OK()
	powered(t, f, "a", "shutdown", "start")
	powered(t, f, "b", "shutdown", "start")
	sound(t, f)
}

func TestASignalWhileProxmoxWorks(t *testing.T) {
	f := newFleet(t, "a")
	for _, kind := range []string{"qmcreate", "qmshutdown"} {
		hook, reached, release := holdTask(t, kind)
		f.Sim.SetHooks(pvesim.Hooks{Task: hook})
		p := f.StartApply("a")
		p.Reaches(reached)
		stops(t, f, p, syscall.SIGINT)
		release()
		f.Apply("a", "--lock-timeout=5s").OK()
		sound(t, f)
		f.VMs["a"]["cores"] = 4
	}
	powered(t, f, "a", "start", "shutdown", "start")
}

func TestASignalInTheCreateOfAReplaceLeavesNoPlaceholder(t *testing.T) {
	f := newFleet(t)
	kept := withADataDisk(f, "scsi2")
	f.VMs["a"]["vm_id"] = 500
	args := []string{"a", "--allow=a:replace", "--keep-disks=scsi2", "--lock-timeout=5s"}
	reached, signalled := make(chan struct{}), make(chan struct{})
	f.Sim.SetHooks(pvesim.Hooks{After: onWrite(2, "/qemu", func() { // the first makes the holder
		close(reached)
		<-signalled
	})})
	p := f.StartApply(args...)
	p.Reaches(reached)
	p.Signal(syscall.SIGTERM)
	close(signalled)
	p.Wait()
	f.Apply(args...).OK()
	holds(t, f, "scsi2", kept)
	if unused := f.Guest("a").Config["unused0"]; unused != "" {
		t.Errorf("%s is left", unused)
	}
	sound(t, f)
}
