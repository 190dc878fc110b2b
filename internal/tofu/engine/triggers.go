package engine

import (
	"context"

	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/plan"
)

// A trigger fires only in the plan that changes it. OpenTofu destroys what it replaces before that change, but a roll
// changes it first, and may stop before each replace has had its turn. A taint carries those over to the next plan.

// noteTriggers tells each operation that uses up a trigger which of the roll's replaces are then still to begin.
func (r *roll) noteTriggers(changes []*changeOperations) {
	for _, h := range changes {
		by := h.item.trigger
		if by == nil || r.of[by.Change] == nil || h.item.Action != plan.Replace || len(r.leadersOf(h)) == 0 {
			continue
		}
		if spends := r.of[by.Change].first(); h.first().ancestors()[spends] {
			spends.taints = append(spends.taints, h.item)
		}
	}
}

// first returns the operation with which a change first touches its object.
func (h *changeOperations) first() *operation {
	if h.destroy != nil && !h.item.CreateFirst {
		return h.destroy
	}
	return h.write
}

func (a *applier) taint(ctx context.Context, items []*item) error {
	if len(items) == 0 {
		return nil
	}
	var edits []state.Edit
	for _, it := range items {
		edit, _, err := it.priorEdit()
		if err != nil {
			return err
		}
		edit.Object.Tainted = true
		edits = append(edits, edit)
	}
	return a.Recorder.Record(ctx, edits...)
}
