// Package review says what a plan means for the guests, as plain data. It does no I/O.
//
// Package proxmox makes a Review, and decides each Item once. From then on it is only read:
// by the guards, the digest, the throttle and the apply, and by package report, which makes
// every sentence from it. None of them decides again what an Item already says.
package review

import (
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// Review is a plan, together with what Proxmox and the journal say about it.
type Review struct {
	Items    []*Item        // sorted by address; those with nothing to do too
	Failures []plan.Failure // what could not be planned or checked, and so has no Item
	Orphans  []plan.Orphan

	Refusals fault.List // what Proxmox would refuse, or fail at halfway
	Warnings fault.List

	Stored    []Stored                       // every object of the state, targeted or not
	Unsettled []*Unsettled                   // changes that earlier runs began
	Rebuilds  []UnfinishedRebuild            // those of earlier runs that this one does not finish
	Outsiders []*Outsider                    // guests outside the plan that have a restart open
	Endpoints map[addr.ProviderConfig]string // of the servers on which a guest changes
}

// Changing returns the items that there is anything to tell of.
func (r *Review) Changing() []*Item {
	return slices.DeleteFunc(slices.Clone(r.Items), func(it *Item) bool { return !it.Changes() })
}

// Stored is an object of the state.
type Stored struct {
	Addr  addr.Instance
	Guest bool
}
