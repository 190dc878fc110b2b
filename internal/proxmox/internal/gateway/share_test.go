package gateway

import (
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/pvesim"
)

const list = "GET /cluster/resources"

func TestAListIsReadOnceForAllWhoAsk(t *testing.T) {
	t.Parallel()
	r, sim := simulated(t)
	sim.AddVM(100, "web")
	sim.SetLatency(50 * time.Millisecond)
	var all sync.WaitGroup
	for range 10 {
		all.Go(func() { r.want(r.call(list+"?type=vm"), `"web"`) })
	}
	all.Wait()
	r.call("GET /nodes/pve1/qemu/100/agent/network-get-interfaces")
	r.call(list + "?type=vm")
	r.call(list + "?type=node")
	if n := sim.Counts()[list]; n != 2 {
		t.Errorf("%d reads, want one for each query", n)
	}
}

func TestWhatEndsTheSharing(t *testing.T) {
	t.Parallel()
	for name, between := range map[string]func(*rig){
		"a write, though blocked": func(r *rig) { r.call("PUT /nodes/pve1/qemu/100/config cores=2") },
		"a guest that has moved":  func(r *rig) { r.call("GET /nodes/pve2/qemu/100/config") },
		"a look of our own":       func(r *rig) { _, _ = r.own().Free(r.t.Context(), 100) },
		"a new plan":              func(r *rig) { r.BeginPlan() },
		"the apply":               func(r *rig) { r.BeginApply() },
	} {
		r, sim := simulated(t)
		sim.AddVM(100, "web")
		r.call(list)
		between(r)
		if r.call(list); sim.Counts()[list] != 2 {
			t.Errorf("the list was shared across %s", name)
		}
	}
}

func TestNoPollNoErrorAndNothingInTheApplyIsShared(t *testing.T) {
	t.Parallel()
	r, sim := simulated(t)
	sim.AddVM(100, "web")
	twice := func(line string) {
		t.Helper()
		sim.Reset()
		r.call(line)
		if r.call(line); sim.Requests() != 2 {
			t.Errorf("%s: %v", line, sim.Counts())
		}
	}
	for _, poll := range []string{"qemu/100/status/current", "qemu/100/config", "tasks?source=active"} {
		twice("GET /nodes/pve1/" + poll)
	}
	twice("GET /cluster/nextid")
	sim.Inject(pvesim.Fault{Path: "/pools", Status: 403, Times: 2})
	twice("GET /pools")
	r.BeginApply()
	twice(list)
}

func TestASharedAnswerGrowsOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := &sharedReads{on: true}
		request := &api.Request{Method: http.MethodGet, Path: "/pools"}
		shared.join(nil, request)
		time.Sleep(shareFor - time.Second)
		_, early := shared.join(nil, request)
		time.Sleep(time.Second)
		if _, late := shared.join(nil, request); early || !late {
			t.Errorf("read anew: %v before its time, %v after", early, late)
		}
	})
}
