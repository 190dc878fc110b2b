package testkit

import (
	"net/http"
	"path"
	"strconv"

	"fleet.vms/internal/pvesim"
)

// NewVMID returns the VMID under which a request asks for a new guest, or 0 if it is no create and no clone.
func NewVMID(r pvesim.Request) int {
	parameter := map[string]string{"qemu": "vmid", "lxc": "vmid", "clone": "newid"}[path.Base(r.Path)]
	if r.Method != http.MethodPost || parameter == "" {
		return 0
	}
	vmid, _ := strconv.Atoi(r.Params[parameter])
	return vmid
}
