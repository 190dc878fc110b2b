package proxmox

import (
	"context"
	"slices"
	"strconv"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// haWish is what an entry of the HA manager asks for. It is no guest, but its state is a power call by another route.
type haWish struct {
	vmid          int  // 0 if the value is no such entry, or only the apply knows its guest
	starts, stops bool // both, if only the apply knows its state
}

func haWishOf(r addr.Resource, v cty.Value) haWish {
	if !guest.IsHAEntry(r) {
		return haWish{}
	}
	vmid, state := guest.Bearer(r, v), guest.Of(v).Get("state")
	stops := state.Text() == "stopped" || state.Text() == "disabled"
	return haWish{vmid: vmid, starts: !stops && state.Text() != "ignored", stops: stops || state.Unknown()}
}

// announceHA marks each entry of the HA manager that has a guest started or shut down, beyond that guest's own change.
func (s *Session) announceHA(ctx context.Context, items []*review.Item) {
	for _, it := range items {
		writes := it.Action == plan.Create || it.Action == plan.Update || it.Action == plan.Replace
		if !writes || !IsProvider(it.Provider.Provider) || !guest.IsHAEntry(it.Addr.Resource) {
			continue
		}
		wish := haWishOf(it.Addr.Resource, it.After)
		planned := s.guestsUnder(ctx, it, wish.vmid, items)
		for _, own := range planned {
			s.announcePlanned(ctx, it, wish, own)
		}
		if len(planned) == 0 && (wish.starts || wish.stops) {
			s.announceOutside(ctx, it, wish)
		}
	}
}

// announcePlanned is for an entry whose guest the plan has, and brings into the power that it is configured with.
func (s *Session) announcePlanned(ctx context.Context, it *review.Item, wish haWish, own *review.Item) {
	at, _ := guest.Locate(own.Addr.Resource.Type, own.After)
	runs := own.Running && own.Action != plan.Replace
	if at.Power == guest.EitherPower && own.Action != plan.Create && own.Action != plan.Replace {
		runs, _ = s.power(ctx, it, at.VMID)
	}
	switch {
	case wish.stops && runs && at.Power != guest.Off:
		it.Stops = true
		announce(it, review.ImpactStop, review.StoppedByHA, runningGuest(at.VMID))
	case wish.stops && at.Power == guest.On:
		announce(it, review.ImpactStop, review.StoppedByHA, own.Name())
	case wish.starts && (at.Power == guest.Off || at.Power == guest.EitherPower && !runs):
		announce(it, review.ImpactStart, review.StartedByHA, own.Name())
	}
}

// announceOutside is for an entry whose guest the plan does not have.
func (s *Session) announceOutside(ctx context.Context, it *review.Item, wish haWish) {
	mayRun, mayBeOff := true, true
	running, stopped := "the guest that it names, if that runs", "the guest that it names, if that is off"
	if wish.vmid != 0 {
		mayRun, mayBeOff = s.power(ctx, it, wish.vmid)
		running, stopped = runningGuest(wish.vmid), "the stopped guest with VMID "+strconv.Itoa(wish.vmid)
	}
	if wish.stops && mayRun {
		it.Stops = true
		announce(it, review.ImpactStop, review.StoppedByHA, running)
	}
	if wish.starts && mayBeOff {
		announce(it, review.ImpactStart, review.StartedByHA, stopped)
	}
}

func runningGuest(vmid int) string { return "the running guest with VMID " + strconv.Itoa(vmid) }

func announce(it *review.Item, impact review.Impact, kind review.NoteKind, subject string) {
	it.Impact = it.Impact.Worse(impact)
	it.Notes = append(it.Notes, review.Note{Kind: kind, Subjects: []string{subject}})
}

// guestsUnder returns the planned guest that an entry is for. If only the apply knows its VMID,
// it returns the new guests that the entry refers to, and of these its own VM's or its own key's if there is one.
func (s *Session) guestsUnder(ctx context.Context, entry *review.Item, vmid int, items []*review.Item) []*review.Item {
	var found, nearest []*review.Item
	for _, it := range items {
		at, stays := guest.Locate(it.Addr.Resource.Type, it.After)
		if !stays || at.VMID != vmid || vmid == 0 && !slices.Contains(entry.Needs, it.Change) ||
			!s.servers.MayBeOne(ctx, entry.Provider, it.Provider) {
			continue
		}
		found = append(found, it)
		if entry.VM != "" && it.VM == entry.VM || entry.VM == "" && it.Addr.Key == entry.Addr.Key {
			nearest = append(nearest, it)
		}
	}
	if len(nearest) > 0 {
		return nearest
	}
	return found
}

// power tells what Proxmox leaves possible for a VMID: both if it does not answer, and neither if it has no such guest.
func (s *Session) power(ctx context.Context, it *review.Item, vmid int) (mayRun, mayBeOff bool) {
	client, err := s.servers.Client(ctx, it.Provider)
	if err != nil {
		return true, true
	}
	list, _ := client.Resources(ctx) // Without a list, the VMID is asked about.
	i := slices.IndexFunc(list, func(l api.Listed) bool { return int(l.VMID) == vmid })
	if i < 0 {
		free, _ := client.Free(ctx, vmid)
		return !free, !free
	}
	status, err := client.Status(ctx, list[i].Ref()) // The list lags.
	return err != nil || status.Running(), err != nil || !status.Running()
}
