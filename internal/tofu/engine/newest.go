package engine

import (
	"maps"

	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
)

// OutputsOver returns the outputs to store in a state that has this work's changes, and those of other runs too.
func (w *Work) OutputsOver(newest *state.State) map[string]state.Output {
	w.mu.Lock()
	now := maps.Clone(w.now)
	w.mu.Unlock()
	for _, edit := range w.base.Diff(newest) {
		// What the run has only read gives way to what another has stored since, unless it is a data source.
		it := w.item(edit.Addr)
		if edit.Addr.Resource.Mode == addr.Managed && (it == nil || !it.Changes()) {
			delete(now, edit.Addr.String())
		}
	}
	over := &Work{
		Plan: w.Plan, engine: w.engine, goal: w.goal, targets: w.targets, own: w.own, needed: w.needed,
		base: newest, moved: w.moved, items: w.items, failures: w.failures, now: now, warn: w.warn,
	}
	outputs, _ := over.Outputs() // One that fails keeps its stored value, and Outputs has told of its fault.
	return outputs.Store
}
