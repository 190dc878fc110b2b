package gateway

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"

	"fleet.vms/internal/proxmox/internal/api"
)

var hardStop = regexp.MustCompile(`^(/nodes/[^/]+/qemu/(\d+)/status)/stop$`)

// softened returns a shutdown in place of a stop, if the VM's permit grants it the time. Both answer with a task.
func (g *Gateway) softened(endpoint string, r *api.Request) *api.Request {
	m := hardStop.FindStringSubmatch(r.Path)
	if m == nil || r.Method != http.MethodPost {
		return r
	}
	vmid, _ := strconv.Atoi(m[2])
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range g.passesOf(endpoint, vmid) {
		if p.Grace > 0 {
			return &api.Request{
				Method: r.Method, Path: m[1] + "/shutdown",
				Header: http.Header{"Content-Type": {"application/x-www-form-urlencoded"}},
				Body:   fmt.Appendf(nil, "forceStop=1&timeout=%d", int(p.Grace.Seconds())),
			}
		}
	}
	return r
}
