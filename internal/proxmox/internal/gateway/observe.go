package gateway

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"fleet.vms/internal/proxmox/internal/api"
)

// Observer is told of a write of a guest's options that has passed its judgement. An error keeps it from being sent.
// Else answered is called once Proxmox has taken or refused it.
type Observer func(ctx context.Context, guest api.Ref, options url.Values) (answered func(), err error)

// Observe has the writes to a guest's options observed while its Pass is open, be they the provider's or ours.
// A nil Observer ends that.
func (g *Gateway) Observe(endpoint string, vmid int, o Observer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range g.passesOf(endpoint, vmid) {
		p.observer = o
	}
}

// observe tells of a write, if it is one that has an Observer. answered is never nil without an error.
func (g *Gateway) observe(ctx context.Context, endpoint string, c call) (answered func(), err error) {
	var observer Observer
	guest, route := guestOf(c.path)
	g.mu.Lock()
	if passes := g.passesOf(endpoint, guest.VMID); len(passes) > 0 && route == "config" {
		observer = passes[0].observer
	}
	g.mu.Unlock()
	if observer == nil {
		return func() {}, nil
	}
	return observer(ctx, guest, c.params)
}

// guestOf returns the guest that a path is of, and the rest of the path. The VMID is 0 if there is none.
func guestOf(path string) (guest api.Ref, route string) {
	m := guestRoute.FindStringSubmatch(path)
	if m == nil {
		return guest, ""
	}
	vmid, _ := strconv.Atoi(m[3])
	return api.Ref{Node: m[1], VMID: vmid, Container: m[2] == "lxc"}, m[4]
}

// longestRebootGap is how long the provider may see a guest off after the task of its reboot.
const longestRebootGap = 10 * time.Second

// unlessStaysOff returns the answer to a read of the provider's, or a refusal if that shows a guest which will not
// come up. A reboot's task ends well even if no start succeeds, and so does a start under HA. The provider would
// then wait for half an hour, with the guest off.
func (g *Gateway) unlessStaysOff(endpoint string, r *api.Request, answer *api.Answer) *api.Answer {
	guest, route := guestOf(pathOf(r))
	var body struct{ Data api.Status }
	if route != "status/current" || json.Unmarshal(answer.Body, &body) != nil || body.Data.Running() {
		return answer
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range g.passesOf(endpoint, guest.VMID) {
		if p.lastPower == reboot && p.seenOff.IsZero() {
			p.seenOff = time.Now()
		}
		switch {
		case body.Data.GivenUpByHA() && (p.lastPower == start || p.lastPower == reboot):
			return refusal(http.StatusFailedDependency, "the HA manager could not start the guest")
		case p.lastPower == reboot && time.Since(p.seenOff) > longestRebootGap:
			return refusal(http.StatusFailedDependency, "the guest stays off after its reboot")
		}
	}
	return answer
}
