package engine

import (
	"context"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// storePrior stores what the plan found: moves and imports at once, refreshed values with the next save.
func (a *applier) storePrior(ctx context.Context) error {
	var vacated, recorded []state.Edit
	staged := slices.Clone(a.dataEdits)
	saving := slices.ContainsFunc(a.Plan.Changes, func(c *plan.Change) bool {
		return c.Changes() || a.directives[c].Resume
	})
	for _, c := range a.Plan.Changes {
		it := a.items[c.Key()]
		if _, directed := a.directives[c]; !directed || it.unchanged(saving) {
			continue
		}
		edit, differs, err := it.priorEdit()
		switch {
		case err != nil:
			return it.origin().place(err)
		case c.MovedFrom != nil:
			vacated = append(vacated, state.Edit{Addr: *c.MovedFrom, Deposed: c.Deposed})
			recorded = append(recorded, edit)
		case c.ImportID != "":
			recorded = append(recorded, edit)
		case differs:
			staged = append(staged, edit)
		}
	}
	a.Recorder.Stage(staged...)
	if len(recorded) == 0 {
		return nil
	}
	return a.Recorder.Record(ctx, append(vacated, recorded...)...)
}

// priorEdit returns what the state should hold for the item before its change is made.
func (it *item) priorEdit() (edit state.Edit, differs bool, err error) {
	edit = state.Edit{Addr: it.Addr, Deposed: it.Deposed, Object: it.stored}
	switch {
	case it.schema == nil || it.Action == plan.Forget || it.Action == plan.Read:
		return edit, false, nil
	case it.prior.Value.IsNull():
		// An object that vanished stays on record until its successor is made.
		if it.Action == plan.Keep {
			edit.Object = nil
		}
		return edit, it.Action == plan.Keep, nil
	}
	marks := it.priorMarks
	if it.Action == plan.Keep {
		marks = it.marks
	}
	edit.Object, err = it.encode(it.prior, marks, it.tainted || it.Unfinished)
	if err == nil && it.Action != plan.Keep && it.stored != nil && it.ImportID == "" {
		// Until the change is made, the object still depends on what it was made with.
		edit.Object.Dependencies = it.stored.Dependencies
	}
	return edit, true, err
}

// unchanged reports, without encoding anything, whether the state already has the object as it is.
// Unless exact, a null that has become an empty collection is no difference: a
// provider's first refresh often brings that, and it is not worth a save.
func (it *item) unchanged(exact bool) bool {
	s := it.stored
	if s == nil || it.prior.Value.IsNull() || it.Addr.Resource.Mode == addr.Data || it.MovedFrom != nil ||
		it.ImportID != "" {
		return false
	}
	return s.SchemaVersion == it.schema.Version && s.AttributesFlat == nil &&
		state.SameProvider(s.Provider, it.Provider) &&
		slices.Equal(s.Private, it.prior.Private) &&
		(it.block == nil || it.Deposed != "" || s.SkipDestroy == it.block.SkipDestroy) &&
		(it.Action != plan.Keep ||
			(slices.Equal(s.Dependencies, it.block.Dependencies) && s.CreateBeforeDestroy == it.block.CreateFirst)) &&
		(it.Stored.RawEquals(it.prior.Value) || (!exact && equalButForEmpty(it.Stored, it.prior.Value)))
}

// equalButForEmpty reports whether two values of one type differ at most in null for empty.
func equalButForEmpty(a, b cty.Value) bool {
	t := a.Type()
	empty := func(v cty.Value) bool { return v.IsNull() || v.LengthInt() == 0 }
	switch {
	case a.RawEquals(b): // as most parts are, and much quicker than taking them apart
		return true
	case !t.Equals(b.Type()):
		return false
	case t.IsCollectionType() && empty(a) && empty(b):
		return true
	case a.IsNull() || b.IsNull() || (!t.IsObjectType() && !t.IsListType()):
		return false
	}
	return slices.EqualFunc(a.AsValueSlice(), b.AsValueSlice(), equalButForEmpty)
}

// sharing returns the object v, made of like's attributes wherever those are the same. A run keeps several values of
// each object, which seldom differ, and they are most of a large run's memory.
func sharing(v, like cty.Value) cty.Value {
	plain := func(v cty.Value) bool { return v.IsKnown() && !v.IsNull() && !v.IsMarked() && v.Type().IsObjectType() }
	if !plain(v) || !plain(like) {
		return v
	}
	attributes := v.AsValueMap()
	for name, own := range attributes {
		if like.Type().HasAttribute(name) && own.RawEquals(like.GetAttr(name)) {
			attributes[name] = like.GetAttr(name)
		}
	}
	return cty.ObjectVal(attributes)
}
