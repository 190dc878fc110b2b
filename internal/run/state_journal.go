package run

import (
	"context"
	"errors"

	"fleet.vms/internal/engine"
	"fleet.vms/internal/journal"
	"fleet.vms/internal/plan"
)

// strikeMoot closes what the journal holds for objects that have since left the
// state, as when a run died just after it recorded a removal. Only a create can
// have made something that the state lacks. In check mode nothing is written.
func (r *run) strikeMoot(ctx context.Context) (err error) {
	j := r.ledger.Journal()
	intents, owed := j.Unsettled(), j.Owed()
	if len(intents)+len(owed) == 0 {
		return nil
	}
	held := map[string]bool{}
	for _, o := range r.ledger.State().Objects() {
		held[(&plan.Change{Addr: o.Addr, Deposed: o.Deposed}).Key()] = true
	}
	for _, intent := range intents {
		if action := plan.Action(intent.Action); !held[intent.Address] && (action == plan.Delete || action == plan.Update) {
			err = errors.Join(err, j.Settle(ctx, intent.Address))
		}
	}
	// A restart outlives a lost state, for the adoption that follows. It ends when its VM is given up.
	for _, restart := range owed {
		if !held[restart.Address] && r.mode == engine.Forget && r.aimsAt(journal.Intent{Address: restart.Address}) {
			err = errors.Join(err, j.Pay(ctx, restart.Address))
		}
	}
	return err
}
