package pvesim_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
)

func TestAWrongTokenAndADeadServer(t *testing.T) {
	t.Parallel()
	c := connect(t, pvesim.Options{})
	c.sim.SetDown(true)
	c.play(`GET /version => connection refused`)
	c.sim.SetDown(false)
	c.token += "0"
	c.play(`GET /version => 401 invalid token value!`)
}

func TestATaskOutlivesItsRequest(t *testing.T) {
	t.Parallel()
	c := connect(t, pvesim.Options{})
	release := make(chan struct{})
	c.sim.SetHooks(pvesim.Hooks{Task: func(pvesim.Event) { <-release }})
	upid := c.send("POST /nodes/pve1/qemu vmid=100 name=slow")
	during := c.send("GET VM/config")
	close(release)
	if exit := c.finish(upid); exit != "task: OK" || !strings.Contains(during, `"lock":"create"}`) {
		t.Fatalf("during the task: %s\nafter it: %s", during, exit)
	}
	c.play(`
		GET VM/config => "name":"slow"
		GET VM/config => !lock`)
}

func TestRivalsForAStoreTimeOut(t *testing.T) {
	t.Parallel()
	c := connect(t, pvesim.Options{AllocTime: time.Hour, LockWait: time.Millisecond})
	c.send("POST /nodes/pve1/qemu vmid=100 scsi0=ceph:1")
	c.send("POST /nodes/pve2/qemu vmid=101 scsi0=ceph:1")
	for len(c.sim.Guests()) > 1 {
		time.Sleep(time.Millisecond)
	}
	if tasks := c.send("GET /nodes/pve1/tasks") + c.send("GET /nodes/pve2/tasks"); !strings.Contains(tasks, "cfs-lock 'storage-ceph' error") {
		t.Errorf("finished tasks: %s", tasks)
	}
}

func TestHooksSeeEachStepAsItHappens(t *testing.T) {
	t.Parallel()
	c := connect(t, pvesim.Options{})
	c.sim.AddVM(100, "old")
	seen := make(chan string, 10)
	note := func(step string) {
		g, _ := c.sim.Guest(100)
		seen <- fmt.Sprint(step, " running=", g.Running, " boots=", g.Boots)
	}
	c.sim.SetHooks(pvesim.Hooks{
		Before: func(pvesim.Request) { note("before") },
		Power:  func(e pvesim.Event) { note(e.Action) },
		After:  func(pvesim.Request) { note("after") },
	})
	c.send("POST VM/status/reboot")
	got := []string{<-seen, <-seen, <-seen, <-seen}
	want := []string{"before running=true boots=1", "reboot running=false boots=1", "start running=true boots=2", "after running=true boots=2"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if writes := c.sim.Writes(); len(writes) != 1 || writes[0].Status != http.StatusOK || writes[0].Name != "old" {
		t.Errorf("writes = %v", writes)
	}
}

func TestADiskKeepsItsDataFromVMToVM(t *testing.T) {
	t.Parallel()
	sim := pvesim.Start(t, pvesim.Options{})
	from, to := sim.AddVM(0, "from"), sim.AddVM(0, "to")
	before, _ := sim.Disk(from, "scsi1")
	sim.Reassign(from, "scsi1", to, "scsi2")
	sim.Remove(from)
	if after, _ := sim.Disk(to, "scsi2"); after.Data != before.Data || after.ID != "local-zfs:vm-101-disk-2" {
		t.Errorf("%+v became %+v", before, after)
	}
	if events := sim.Events(); len(events) > 0 {
		t.Errorf("work by hand left events: %v", events)
	}
}

func TestControl(t *testing.T) {
	t.Parallel()
	control := pvesim.Start(t, pvesim.Options{}).Control()
	for _, step := range []struct{ method, path, body, want string }{
		{"POST", "/guests", `{"running": true, "config": {"name": "old", "scsi0": "ceph:8"}}`, `200 {"vmid":100}`},
		{"PATCH", "/guests/100", `{"node": "pve2", "config": {"cores": "4"}}`, "200"},
		{"GET", "/guests", "", `"node":"pve2","running":true`},
		{"GET", "/guests", "", `"pending":{"cores":"4"}`},
		{"POST", "/faults", `{"path": "/config"}`, "200"},
		{"GET", "/faults", "", `"times":1`},
		{"POST", "/faults", `{"pth": "/config"}`, `400 {"error":"reading the request's JSON`},
		{"POST", "/faults", `{"when": "in_task"}`, `Use before, after, in-task or kill-task`},
		{"POST", "/guests", `{"type": "vm"}`, `Use qemu or lxc`},
		{"PATCH", "/guests/100", `{"shutdown_ms": -1}`, `400 {"error":"reading the request's JSON`},
		{"PATCH", "/guests/100", `{"shutdown_ms": 90000}`, "200"},
		{"GET", "/guests", "", `"shutdown_ms":90000`},
		{"PATCH", "/guests/100", `{"replicated_to": ["pve2"]}`, "Replicate it to another node"},
		{"DELETE", "/guests/999", "", `400 {"error":"no guest 999"}`},
		{"DELETE", "/guests/100", "", "200"},
		{"GET", "/volumes", "", "200 []"},
	} {
		w := httptest.NewRecorder()
		control.ServeHTTP(w, httptest.NewRequest(step.method, step.path, strings.NewReader(step.body)))
		if got := fmt.Sprint(w.Code, " ", w.Body); !strings.Contains(got, step.want) {
			t.Fatalf("%s %s: got %s, want %s", step.method, step.path, got, step.want)
		}
	}
}

// BenchmarkClusterList is the request that the provider makes once for each VM.
func BenchmarkClusterList(b *testing.B) {
	c := connect(b, pvesim.Options{})
	for i := range 2000 {
		c.sim.AddVM(100+i, fmt.Sprint("vm", i))
	}
	for b.Loop() {
		c.send("GET /cluster/resources type=vm")
	}
}
