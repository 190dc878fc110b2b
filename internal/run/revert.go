package run

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/ready"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
)

// The supervisor's side of a revert: the wait that may call for one, and the end of the roll.

const revertedMemo = "reverted"

// revertedIn is the memo of the last play in which a guest was reverted. That guest
// runs again, so nothing else would keep the play's later batches from going on.
type revertedIn struct {
	Play string `json:"play"`
	Name string `json:"name"`
}

// Reverting lets no further guest go down, in this run or in a later batch of its play.
func (s *supervisor) Reverting(ctx context.Context, name string) {
	s.throttle.Reverted(name)
	if s.play == "" {
		return
	}
	memo, _ := json.Marshal(revertedIn{s.play, name}) //nolint:errchkjson // It holds only strings.
	if err := s.ledger.Memos(ctx).Set(ctx, revertedMemo, memo); err != nil {
		s.log.Warn(fault.New(fault.State, "The revert is not on record for later batches", "%w", err).
			Then("Stop the play, or its next batch may try the same change."))
	}
}

// heedReverts stops the roll before it begins, if this run finishes a revert or an earlier batch has made one.
func (s *supervisor) heedReverts(ctx context.Context) {
	for _, it := range s.review.Items {
		if it.Reverts {
			s.Reverting(ctx, it.Name())
		}
	}
	if s.play == "" {
		return
	}
	var last revertedIn
	if json.Unmarshal(s.ledger.Memos(ctx).Get(revertedMemo), &last) == nil && last.Play == s.play {
		s.throttle.Reverted(last.Name)
	}
}

// AwaitReady waits for vms_ready within an item's step, whose guest has the value now. One that does not
// answer stays on record as restarted, so that later runs mind it.
func (s *supervisor) AwaitReady(ctx context.Context, it *review.Item, now cty.Value) error {
	a := s.arrivals
	if len(a.checks) == 0 {
		return nil
	}
	probe, err := s.proxmox.Probe(ctx, it, now, a.fallback(it.Name()))
	if probe == nil {
		return err
	}
	a.awaited.add(it.Addr, a.checks.String(), true)
	s.saveAwaited(ctx)
	a.announce(it.Name())
	progress := waiting{log: a.Log, name: it.Name()}
	defer progress.end()
	err = a.checks.Await(ctx, ready.Wait{
		Name: it.Name(), Guest: probe, Since: time.Now(), Timeout: a.Request.ReadyTimeout, Awaiting: progress.on,
	})
	if err == nil {
		a.awaited.remove(it.Addr)
	}
	return err
}

// revertRebooted gives a guest that was rebooted after the unlock its old settings, if it needs them.
// failure is the reboot's. The revert's outcome takes the place of that, or of the wait's fault.
func (s *supervisor) revertRebooted(ctx context.Context, at addr.Instance, failure error) (reverted bool, _ error) {
	a := s.arrivals
	isOthers := func(f *fault.Fault) bool { return f.Address != at.String() }
	unready := slices.DeleteFunc(slices.Clone(a.faults), isOthers)
	reverted, err := s.proxmox.RevertRebooted(ctx, at, failure, unready.Err())
	if reverted {
		a.faults = slices.DeleteFunc(a.faults, func(f *fault.Fault) bool { return !isOthers(f) })
	}
	faults := fault.All(err)
	for _, f := range faults {
		f.Address = at.String()
	}
	return reverted, faults.Err()
}
