package fleet

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
)

var diskName = regexp.MustCompile(`^((ide|sata|scsi|virtio|mp)\d+|efidisk0|tpmstate0|rootfs)$`)

// ParseKeepDisks reads vms_keep_disks, and returns its interfaces sorted and each once.
func ParseKeepDisks(items []string) ([]string, error) {
	var names []string
	var faults fault.List
	for name := range strings.FieldsFuncSeq(strings.ToLower(strings.Join(items, ",")), isSeparator) {
		if !diskName.MatchString(name) {
			faults.Add(fault.New(fault.Request, "Invalid vms_keep_disks",
				"%.80q is not the interface of a disk.", name).
				Then("Name each disk as Proxmox does, as in scsi2, virtio1 or efidisk0."))
		}
		names = append(names, name)
	}
	return set(names), faults.Err()
}

func isSeparator(r rune) bool { return r == ',' || unicode.IsSpace(r) }

// rebuilt refuses a rebuild that has no consent. One that is passed over has needed its consent before.
func (j *judge) rebuilt(it *review.Item) {
	if it.Rebuild == nil && !it.WasRebuilt || j.allows(it, rebuild) || it.WasRebuilt {
		return
	}
	j.refuse(it, fault.New(fault.Guard, "Rebuild needs consent",
		"%s would get new disks. That erases %s, and keeps %s.", subject(it), volumes(it.Erases), volumes(it.Keeps)).
		Then("Name each disk that is to stay in vms_keep_disks, and consent with vms_allow=%s.",
			j.lacks(it, rebuild)))
}

func volumes(list []review.Volume) string {
	if len(list) == 0 {
		return "no volume"
	}
	names := make([]string, len(list))
	for i, v := range list {
		names[i] = report.Volume(v)
	}
	return and(names)
}

// openRebuilds tells of the rebuilds that a rerun passes over, and of those that it leaves unfinished.
func openRebuilds(r *review.Review, policy review.Policy) (v Verdict) {
	for _, it := range r.Items {
		if it.WasRebuilt {
			text := fmt.Sprintf("%s is not rebuilt again: %s has done that, in a run that was not finished. "+
				"Once it is, the same command rebuilds it anew.", it.Name(), it.OpenRebuild.Who)
			v.Remarks = append(v.Remarks, Remark{Text: text, ByVM: map[string]string{it.VM: text}})
		}
	}
	for _, open := range r.Rebuilds {
		const finish = "Run that command again, which passes over the guests that are done."
		f := fault.New(fault.State, "Rebuild is not finished", "%s began to rebuild %s at %s.",
			open.Who, open.Name, open.Time.Format(time.RFC3339)).Then(finish)
		if it := open.Item; it != nil && it.OpenRebuild != nil && it.OpenRebuild.Stage == review.Due {
			f = fault.New(fault.State, "Rebuild is given up", "A run of %s was to rebuild %s, which has its old disks.",
				open.Who, open.Name).Then("Applying this plan gives that up. To rebuild it, run that command again.")
		} else if open.Stage == review.Due {
			f = fault.New(fault.State, "Rebuild is not finished",
				"A run of %s was to rebuild %s, and did not get to it.", open.Who, open.Name).
				Then(finish + " An apply for it with vms_state=present gives that up.")
		}
		f.VM = open.Name
		// A later batch of the play may still get to it, and a guest that fails has been told of already.
		if !policy.MoreBatches && (open.Item == nil || slices.Contains(r.Items, open.Item)) {
			v.Warnings.Add(f)
		}
	}
	return v
}
