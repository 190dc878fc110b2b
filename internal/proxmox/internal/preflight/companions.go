package preflight

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// companionsByVMID returns the items whose objects Proxmox keeps with a guest.
func companionsByVMID(r *review.Review) map[int][]*review.Item {
	found := map[int][]*review.Item{}
	for _, it := range r.Items {
		if vmid := guest.Bearer(it.Addr.Resource, it.Before); vmid != 0 {
			found[vmid] = append(found[vmid], it)
		}
	}
	return found
}

// claimCompanions tells each of the guest's companions whose it is.
func (s *subject) claimCompanions() {
	for _, it := range s.companions {
		it.PartOf = s.Change
	}
}

// managedByHA refuses what fails for a guest under HA, and only after the provider has shut it down.
func (s *subject) managedByHA(ctx context.Context) {
	leavesHAFirst := slices.ContainsFunc(s.companions, func(it *review.Item) bool {
		return guest.IsHAEntry(it.Addr.Resource) && it.Destroys()
	})
	var what string
	next := "Take it out of HA first."
	if s.Action == plan.Replace {
		next += " If a resource makes its HA entry, give that " + s.trigger() + "."
	}
	switch {
	case s.Running && s.verdict.LeavesDevices:
		what, next = "change its hostpci, usb or numa devices and its node at once",
			"Make the two changes in separate runs."
	case !s.Destroys() || leavesHAFirst || s.late: // The late check comes before its entry is destroyed.
		return
	case s.before.Container:
		what = "be destroyed, since the provider purges no container's entry"
	case !s.before.Value.Get("purge_on_destroy").BoolOr(true):
		what = "be destroyed with purge_on_destroy = false"
	default:
		return
	}
	status, err := s.server.Status(ctx, s.before.Ref())
	if s.answered("HA", err) && (status.HA.Managed != 0 || s.Destroys() && s.hasHAEntry(ctx)) {
		s.refuse(fault.New(fault.Guard, "VM is managed by HA", "%s is under HA, so it can't %s.", s.name(), what).
			Then("%s", next))
	}
}

// hasHAEntry also finds an entry whose state is ignored, which the guest's status does not show.
// Few have one, so a token that may not list them is not warned of that.
func (s *subject) hasHAEntry(ctx context.Context) bool {
	sids, _ := s.server.HAEntries(ctx)
	return slices.ContainsFunc(sids, func(sid string) bool {
		return strings.HasSuffix(sid, ":"+strconv.Itoa(s.before.VMID))
	})
}

// trigger returns the setting that has another resource replaced along with the guest.
func (s *subject) trigger() string {
	block := s.Addr.Resource.String()
	if _, counted := s.Addr.Key.AsInt(); counted {
		block += "[count.index]"
	} else if !s.Addr.Key.IsZero() {
		block += "[each.key]"
	}
	return "lifecycle { replace_triggered_by = [" + block + ".id] }"
}

// outlivingCompanions warns of what Proxmox deletes with a replaced guest, though the plan keeps it.
// That happens under tofu too, where the new guest gets the old one's VMID.
func (s *subject) outlivingCompanions() {
	var lost []string
	for _, it := range s.companions {
		if it.Action == plan.Keep || it.Action == plan.Update {
			lost = append(lost, it.Key())
		}
	}
	if s.Action == plan.Replace && len(lost) > 0 {
		s.warn(fault.New(fault.Guard, "New VM would lack what goes with it",
			"Proxmox deletes a guest's firewall, HA entry and place in a pool with it. "+
				"So the new %s is without %s until the next run.", s.name(), strings.Join(lost, ", ")).
			Then("Run again afterwards, or give each of them %s.", s.trigger()))
	}
}
