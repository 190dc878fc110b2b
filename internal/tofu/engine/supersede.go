package engine

import (
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// With destroy = false, a replacement leaves the old object alive. It is planned as two changes, a forget and
// a create, so that consent, the checks and the recovery of each are what they are for any other.

// supersede turns a replace into a create, and puts the old object into a forget of its own.
func (it *item) supersede() {
	it.supersedes = &item{
		block: it.block, schema: it.schema, stored: it.stored, prior: it.prior, priorMarks: it.priorMarks,
		Change: &plan.Change{
			Addr: it.Addr, Deposed: plan.Replaced, Place: it.Place, Action: plan.Forget, Cause: plan.Superseded,
			Provider: it.Provider, StoredProvider: it.StoredProvider,
			Stored: it.Stored, Before: it.Before, After: it.null(), Config: it.null(),
		},
	}
	it.Action, it.Cause, it.CreateFirst = plan.Create, plan.Superseded, false
	it.ForcedBy, it.KeptBy, it.ImportID = nil, nil, ""
	it.Stored, it.Before = it.null(), it.null()
	it.prior, it.priorMarks, it.tainted = provider.Object{Value: it.null()}, nil, false
}

// addSuperseded puts the forget that goes before an item's create into the plan, if there is one.
// It waits for all that the create needs, so that the old object is not given up for a create that can't begin.
func (w *Work) addSuperseded(it *item) {
	if old := it.supersedes; old != nil {
		old.upstream = it.upstream
		w.add(old)
	}
}
