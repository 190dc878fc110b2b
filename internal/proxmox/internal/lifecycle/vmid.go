package lifecycle

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

const (
	highestVMID = 999_999_999
	vmidTries   = 1000 // guests that the token can't list are found one request at a time

	// spread is among how many of the lowest VMIDs a run chooses once it has lost one. Each loss of a guest adds as many.
	spread = 50

	// The provider's range for random_vm_ids, where its settings give none.
	usualRandomStart = 10_000
	usualRandomEnd   = 99_999
)

// vmidRange is where VMIDs are chosen. As in the provider, end itself is never taken.
type vmidRange struct {
	random     bool
	start, end int
}

// vmidRangeOf reads a provider instance's settings for choosing VMIDs. The range counts only with random_vm_ids.
func (a *Adapter) vmidRangeOf(ctx context.Context, provider addr.ProviderConfig) (vmidRange, error) {
	block, err := a.opts.Configuration.Settings(ctx, provider)
	settings := guest.Of(block)
	if !settings.Get("random_vm_ids").Bool() {
		return vmidRange{end: highestVMID + 1}, err
	}
	r := vmidRange{
		random: true,
		start:  cmp.Or(settings.Get("random_vm_id_start").Int(), usualRandomStart),
		end:    cmp.Or(settings.Get("random_vm_id_end").Int(), usualRandomEnd),
	}
	if r.start >= r.end && settings.Cty().IsWhollyKnown() {
		return r, fault.New(fault.Configuration, "The range of VMIDs is empty",
			"%s chooses VMIDs from %d up to %d, and takes none from there on.", provider, r.start, r.end).
			Then("Set random_vm_id_start below random_vm_id_end. Their defaults are %d and %d.",
				usualRandomStart, usualRandomEnd)
	}
	return r, nil
}

// CheckVMIDRanges refuses the creates that would have no VMID to choose from.
func (a *Adapter) CheckVMIDRanges(ctx context.Context, items []*review.Item) error {
	wanted := map[addr.ProviderConfig]bool{}
	var faults fault.List
	for _, it := range items {
		creates := it.Action == plan.Create || it.Action == plan.Replace
		at, isGuest := guest.Locate(it.Addr.Resource.Type, it.After)
		if creates && isGuest && at.VMID == 0 && !it.LateProvider && !wanted[it.Provider] {
			wanted[it.Provider] = true
			_, err := a.vmidRangeOf(ctx, it.Provider)
			faults.Add(err)
		}
	}
	return faults.Err()
}

// allocator hands out a cluster's VMIDs, each once. Proxmox's nextid reserves
// nothing, and would give every create of a run the same one.
type allocator struct {
	mu     sync.Mutex
	lowest int          // what nextid says; 0 until that is needed
	avoid  map[int]bool // nil until the first is asked for

	contested bool // another run is taking VMIDs too
	end       int  // of the cluster's range, once contested; 0 if the token may not read it
}

// contest notes that a VMID was lost. To take the next lowest would be to meet the same runs again.
func (ids *allocator) contest(ctx context.Context, pve *api.Client) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if !ids.contested {
		ids.end, _ = pve.NextIDEnd(ctx) // Proxmox itself holds no create to that range.
	}
	ids.contested = true
	ids.lowest = 0
}

// chooseVMID returns a VMID that is free now, and that the configuration does not pin, no
// state records, no unsettled create claims and this run has not handed out.
func (in *instance) chooseVMID(ctx context.Context, g guest.Guest) (int, error) {
	within, err := in.vmidRangeOf(ctx, in.provider)
	if err != nil {
		return 0, err
	}
	for range vmidTries {
		vmid, err := in.candidate(ctx, g, within)
		if err != nil {
			return 0, err
		}
		if ours, err := in.reserve(ctx, vmid); err != nil {
			return 0, err
		} else if !ours {
			continue
		}
		free, err := in.pve.Free(ctx, vmid)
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

// reserve reports false if another run of this state is about to take the VMID.
func (in *instance) reserve(ctx context.Context, vmid int) (bool, error) {
	if in.opts.Reserve == nil {
		return true, nil
	}
	return in.opts.Reserve(ctx, in.address, review.VMIDOn(in.pve.Endpoint(), vmid))
}

func (r vmidRange) exhausted(g guest.Guest) error {
	f := fault.New(fault.Remote, "No free VMID",
		"Each VMID up to %d that %s could get is in use or spoken for.", r.end-1, label(g))
	if r.random {
		return f.Then("Widen the range from random_vm_id_start to random_vm_id_end, or set its vm_id.")
	}
	return f.Then("Set its vm_id.")
}

// candidate hands out a VMID for g that is not known to be in use.
func (in *instance) candidate(ctx context.Context, g guest.Guest, within vmidRange) (vmid int, err error) {
	ids := in.pve.vmids
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if !within.random && ids.lowest == 0 {
		if ids.lowest, err = in.pve.NextID(ctx); err != nil {
			return 0, unanswered(g, "choose a VMID for", err)
		}
	}
	if ids.avoid == nil {
		if ids.avoid, err = in.reservedIDs(ctx); err != nil {
			return 0, unanswered(g, "choose a VMID for", err)
		}
	}
	first, choices := 0, 1
	if within.random {
		first = rand.IntN(within.end - within.start) //nolint:gosec // A VMID is no secret.
	} else {
		within.start = ids.lowest
		within.end = cmp.Or(ids.end, within.end)
	}
	if ids.contested {
		choices = spread * max(1, in.losses)
	}
	var open []int
	for step, size := 0, within.end-within.start; step < size && len(open) < choices; step++ {
		if vmid = within.start + (first+step)%size; !ids.avoid[vmid] {
			open = append(open, vmid)
		}
	}
	if len(open) == 0 {
		return 0, within.exhausted(g)
	}
	vmid = open[rand.IntN(len(open))] //nolint:gosec // Likewise.
	ids.avoid[vmid] = true
	return vmid, nil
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
	for _, vmid := range in.opts.Pinned() {
		taken[vmid] = true
	}
	for _, it := range in.items { // The plan may know a VMID that the state alone does not lead to.
		if at, isGuest := guest.Locate(it.Addr.Resource.Type, it.After); isGuest {
			taken[at.VMID] = true
		}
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
