package engine

import (
	"context"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// Amendment returns an object's value with what has become known of it since it was stored.
type Amendment func(context.Context, *Remote, provider.Object) (cty.Value, error)

// Amend stores that value for a change that has succeeded. The outputs then see it too.
func (w *Work) Amend(ctx context.Context, c *plan.Change, r Recorder, amend Amendment) error {
	it := w.item(c.Addr)
	object, marks := it.prior, it.marks
	if it.written != nil {
		object, marks = *it.written, it.writtenMarks
	}
	if object.Value.IsNull() { // The plan has not read it.
		return nil
	}
	err := w.engine.inSlot(ctx, func() (err error) {
		object.Value, err = amend(ctx, w.remote(it), object)
		return err
	})
	if err != nil {
		return err
	}
	object.Value = change.Normalize(it.schema.Block, object.Value)
	stored, err := it.encode(object, marks, false)
	if err != nil {
		return err
	}
	if it.Action == plan.Create || it.Action == plan.Replace {
		stored = stored.WithoutIdentity()
	}
	w.setCurrent(it.Addr, mark(object.Value, marks))
	r.Stage(state.Edit{Addr: it.Addr, Object: stored})
	return nil
}
