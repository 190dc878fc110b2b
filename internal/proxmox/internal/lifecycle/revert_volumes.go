package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
)

// vetVolumes bars each unused volume from the way back that another guest has taken since we detached it, or whose
// name has gone to another. Each comes with the bytes that it had. A question with no answer bars none.
func (v *revert) vetVolumes(ctx context.Context, volumes map[string]int64) {
	borrowers := sync.OnceValue(func() map[string]api.Listed {
		found, _ := v.pve.Borrowers(ctx, v.guest.VMID)
		return found
	})
	for volume, had := range volumes {
		if slices.Contains(v.vetted, volume) {
			continue
		}
		v.vetted = append(v.vetted, volume)
		store, _, _ := strings.Cut(volume, ":")
		has, err := v.pve.DiskSize(ctx, v.guest.Node, store, volume)
		if other, taken := borrowers()[volume]; taken {
			v.op.Undo.Bar(volume, fmt.Sprintf("is attached to VMID %d now", other.VMID))
		} else if name := v.plannedFor(volume); name != "" {
			v.op.Undo.Bar(volume, "is to be attached to "+name)
		} else if err == nil && had > 0 && has>>30 != had>>30 {
			v.op.Undo.Bar(volume, "has another size now, and may be another disk")
		}
	}
}

// plannedFor returns the other guest to which this run is to attach a volume, or "". It may do so at any moment.
func (v *revert) plannedFor(volume string) string {
	for _, it := range v.items {
		if !it.Supported || it.Key() == v.address {
			continue
		}
		disks := guest.Read(it.Addr.Resource.Type, it.After).Disks
		if slices.ContainsFunc(disks, func(d guest.Disk) bool { return d.ID() == volume }) {
			return it.Name()
		}
	}
	return ""
}
