package lifecycle

import (
	"context"
	"errors"
	"slices"
	"sync"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/storage/state"
)

const (
	highestVMID = 999_999_999
	vmidTries   = 1000 // guests that the token can't list are found one request at a time
)

// allocator hands out a cluster's VMIDs, each once. Proxmox's nextid reserves
// nothing, and would give every create of a run the same one.
type allocator struct {
	mu    sync.Mutex
	next  int
	avoid map[int]bool // nil until the first is asked for
}

// chooseVMID returns a VMID that is free now, and that no entry pins, no
// state records, no unsettled create claims and this run has not handed out.
func (in *instance) chooseVMID(ctx context.Context, g guest.Guest) (int, error) {
	for range vmidTries {
		vmid, err := in.candidate(ctx)
		free := false
		if err == nil {
			free, err = in.pve.Free(ctx, vmid)
		}
		if err != nil {
			return 0, unanswered(g, "choose a VMID for", err)
		}
		if free {
			return vmid, nil
		}
	}
	return 0, fault.New(fault.Remote, "No free VMID",
		"The %d VMIDs that were tried for %s are all in use.", vmidTries, label(g)).
		Then("Set its vm_id.")
}

func (in *instance) candidate(ctx context.Context) (int, error) {
	ids := in.pve.vmids
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if ids.avoid == nil {
		lowest, err := in.pve.NextID(ctx)
		if err != nil {
			return 0, err
		}
		if ids.avoid, err = in.reservedIDs(ctx); err != nil {
			return 0, err
		}
		ids.next = lowest
	}
	for ids.avoid[ids.next] {
		ids.next++
	}
	if ids.next > highestVMID {
		return 0, errors.New("the highest VMID is in use")
	}
	ids.next++
	return ids.next - 1, nil
}

func (in *instance) reservedIDs(ctx context.Context) (map[int]bool, error) {
	list, err := in.pve.Resources(ctx)
	if err != nil {
		return nil, err
	}
	taken := map[int]bool{}
	for _, l := range list {
		taken[int(l.VMID)] = true
	}
	for _, vmid := range in.opts.Pinned {
		taken[vmid] = true
	}
	for _, claim := range in.claims {
		if claim.Cluster == "" || claim.Cluster == in.pve.Endpoint() {
			taken[claim.VMID] = true
		}
	}
	// A guest that has vanished keeps its VMID, for when it is restored from a backup.
	here := func(o *state.Object) bool { return in.opts.Servers.MayBeOne(ctx, in.ServerOf(ctx, o), in.provider) }
	for vmid, holders := range in.stored() {
		taken[vmid] = taken[vmid] || slices.ContainsFunc(holders, here)
	}
	return taken, nil
}
