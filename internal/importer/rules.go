package importer

import (
	"strconv"

	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// applyRules fails each guest that the team's rules refuse. They see what they would of an import block.
func (j *job) applyRules() {
	for _, c := range j.ready() {
		value := c.description.Value
		it := &review.Item{
			Change: &plan.Change{
				Addr: c.Addr, Action: plan.Keep, ImportID: strconv.Itoa(c.VMID), Before: value, After: value,
			},
			VM: c.host, Effect: review.Effect{Guest: true},
		}
		c.err = j.rules.Check([]*review.Item{it}, func(*review.Item) (name, old string) { return c.host, "" }).Err()
	}
}
