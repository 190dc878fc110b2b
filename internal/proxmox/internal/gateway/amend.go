package gateway

import (
	"net/url"
	"strconv"

	"fleet.vms/internal/proxmox/internal/api"
)

// Amend lets a function change the options that the provider writes to a guest, while that guest's Pass is open.
// The write is judged afterwards, as it is sent.
func (g *Gateway) Amend(endpoint string, vmid int, amend func(url.Values)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range g.passesOf(endpoint, vmid) {
		p.amend = amend
	}
}

func (g *Gateway) amend(endpoint string, r *api.Request) {
	route := guestRoute.FindStringSubmatch(pathOf(r))
	if route == nil || route[4] != "config" || r.Header.Get("Content-Type") != "application/x-www-form-urlencoded" {
		return
	}
	vmid, _ := strconv.Atoi(route[3]) // 0 has no passes
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range g.passesOf(endpoint, vmid) {
		if form, err := url.ParseQuery(string(r.Body)); err == nil && p.amend != nil {
			p.amend(form)
			r.Body = []byte(form.Encode())
		}
	}
}
