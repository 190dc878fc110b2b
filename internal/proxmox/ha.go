package proxmox

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// haWish is what an entry of the HA manager asks for. It is no guest, but its state is a power call by another route.
type haWish struct {
	vmid  int // 0 if the value is no such entry, or only the apply knows its guest
	stops bool
}

func haWishOf(v cty.Value) haWish {
	entry := guest.Of(v)
	id := entry.Get("resource_id").Text()
	vmid, _ := strconv.Atoi(id[strings.LastIndexByte(id, ':')+1:])
	state := entry.Get("state")
	return haWish{vmid, state.Unknown() || state.Text() == "stopped" || state.Text() == "disabled"}
}

// announceHAStops marks each entry of the HA manager that has a running guest shut down.
func (s *Session) announceHAStops(ctx context.Context, items []*review.Item) {
	for _, it := range items {
		writes := it.Action == plan.Create || it.Action == plan.Update || it.Action == plan.Replace
		if !writes || it.Guest || !IsProvider(it.Provider.Provider) {
			continue
		}
		if wish := haWishOf(it.After); wish.vmid != 0 && wish.stops && s.mayRun(ctx, it, wish.vmid) {
			it.Stops = true
			it.Impact = it.Impact.Worse(review.ImpactStop)
			note := review.Note{Kind: review.StoppedByHA, Subjects: []string{"the running guest with VMID " + strconv.Itoa(wish.vmid)}}
			it.Notes = append(it.Notes, note)
		}
	}
}

// mayRun reports false only if Proxmox shows that no guest with this VMID runs.
func (s *Session) mayRun(ctx context.Context, it *review.Item, vmid int) bool {
	client, err := s.servers.Client(ctx, it.Provider)
	if err != nil {
		return true
	}
	list, _ := client.Resources(ctx) // Without a list, the VMID is asked about.
	i := slices.IndexFunc(list, func(l api.Listed) bool { return int(l.VMID) == vmid })
	if i < 0 {
		free, _ := client.Free(ctx, vmid)
		return !free
	}
	status, err := client.Status(ctx, list[i].Ref()) // The list lags.
	return err != nil || status.Running()
}
