package impact

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// Rebuilding gives an item the effect that any rebuild has: its guest goes off, and comes back if it is to run.
func Rebuilding(it *review.Item) {
	it.Impact = it.Impact.Worse(review.ImpactRebuild)
	if it.Rebuild.Swapped {
		return
	}
	it.NeedsOff = it.Running
	if it.Running && !it.Stops {
		it.Restart = review.Now
	}
}

// Rebuilt tells of a rebuild's new disks, once they are decided. Its update is written while the guest is off,
// and copies no disk that is new, so what the plan alone says of that does not hold.
func Rebuilt(it *review.Item) {
	if slices.ContainsFunc(it.Rebuild.Disks, func(d review.NewDisk) bool { return d.Made == "" }) {
		it.Rebuild.Swapped = false // whatever the journal says
		Rebuilding(it)
	}
	void := []review.NoteKind{
		review.StaysPending, review.RestartLeft, review.HardStop, review.OffForCopy, review.NewHostKeys,
		review.OtherNetwork, review.Replugged, review.Stopped, review.ComesBackBlank, review.TakenBack,
	}
	if !it.Rebuild.Swapped {
		it.Notes = slices.DeleteFunc(it.Notes, func(n review.Note) bool { return slices.Contains(void, n.Kind) })
	}
	var reasons []review.Reason
	for _, d := range it.Rebuild.Disks {
		if d.Made == "" {
			reasons = append(reasons, review.Reason{Kind: review.Renewed, Subject: d.Drive, Details: outlineOf(d)})
		}
	}
	if len(reasons) < len(it.Rebuild.Disks) {
		reasons = append(reasons, review.Reason{Kind: review.RebuildBegun})
	}
	it.Reasons = append(reasons, it.Reasons...)
}

func outlineOf(d review.NewDisk) (details []string) {
	if d.SizeGB > 0 {
		details = append(details, strconv.Itoa(d.SizeGB)+"G")
	}
	if d.Origin == review.Blank {
		return append(details, "blank")
	}
	return append(details, "from "+cmp.Or(d.From, "an image that only the apply knows"))
}

// AfterSwap returns a rebuild's update as the provider will get it: of a guest that is off, and whose new disks
// have the size, the store and the format that are planned. keep names the disks that stay.
func AfterSwap(c *plan.Change, keep []string) *plan.Change {
	disks := guest.Of(c.Before).Get("disk").List()
	attributes := c.Before.AsValueMap()
	attributes["started"] = cty.False
	swapped := make([]cty.Value, len(disks))
	for i, was := range disks {
		swapped[i] = was.Cty()
		iface := was.Get("interface").Text()
		if will := guest.DiskBlock(c.After, iface); will.Set() && !slices.Contains(keep, iface) {
			swapped[i] = will.Cty()
		}
	}
	if len(swapped) > 0 {
		attributes["disk"] = cty.ListVal(swapped)
	}
	change := *c
	change.Before = cty.ObjectVal(attributes)
	return &change
}
