package gateway

import (
	"encoding/json"
	"regexp"

	"fleet.vms/internal/proxmox/internal/api"
)

var diskKey = regexp.MustCompile(`^(ide|sata|scsi|virtio)\d+$`)

// noteDisks keeps the disks in the options of a VM that the provider reads. It reports only those that it tracks.
func (g *Gateway) noteDisks(endpoint string, r *api.Request, answer *api.Answer) {
	guest, route := guestOf(pathOf(r))
	var body struct{ Data api.Config }
	if route != "config" || guest.Container || !answer.OK() || json.Unmarshal(answer.Body, &body) != nil {
		return
	}
	disks := api.Config{}
	for key, option := range body.Data {
		if diskKey.MatchString(key) && body.Data.HasDisk(key) {
			disks[key] = option
		}
	}
	g.disks.Store(guestKey{endpoint, guest.VMID}, disks)
}

// SeenDisks returns the options of a VM's disks as a provider last read them, at no further request.
func (g *Gateway) SeenDisks(endpoint string, vmid int) api.Config {
	seen, _ := g.disks.Load(guestKey{endpoint, vmid})
	disks, _ := seen.(api.Config)
	return disks
}
