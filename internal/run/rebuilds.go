package run

import "context"

// closeRoll ends the record of the run's rebuilds, after which the same command rebuilds again. So it comes
// as late as can be: after the play's last batch, when every guest has answered and the state is saved.
func (r *run) closeRoll(ctx context.Context) {
	s := r.supervisor
	finished := r.proxmox.FinishedRoll()
	if len(finished) == 0 || r.Request.MoreBatches || s.failed() {
		return
	}
	s.arrivals.waits.Wait()
	if len(s.unready()) == 0 && ctx.Err() == nil {
		s.saveAwaited(ctx)
		r.ledger.CloseLast(finished...)
	}
}
