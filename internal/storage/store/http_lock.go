package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/google/uuid"

	"fleet.vms/internal/fault"
)

// releaseTimeout bounds the unlock at the end of a run, which an interrupt must not cut short.
const releaseTimeout = 10 * time.Second

// takeLock writes its claim first, so that a run which dies at any point leaves proof that the lock was its own.
func (s *httpStore) takeLock(ctx context.Context, access Access) (err error) {
	me := holder{
		ID: uuid.NewString(), Operation: "OperationTypeApply", Info: ourName,
		Who: access.Who, Version: ourName, Created: time.Now().UTC(),
	}
	if access.ReadOnly {
		me.Operation = "OperationTypePlan"
	}
	if s.lock.url == nil {
		return s.takeLocalLock(me)
	}
	if s.unlock.url == nil {
		return fault.New(fault.Configuration, "Invalid backend argument",
			"The http backend has a lock_address and no unlock_address, so its lock could never be released.").
			Then("Set unlock_address, or TF_HTTP_UNLOCK_ADDRESS.")
	}
	c, err := s.claims().add(me.ID, me)
	if err != nil {
		return err
	}
	held, unanswered, err := s.acquire(ctx, me)
	if err == nil && held != nil {
		held, unanswered, err = s.acquireFromDead(ctx, me, held)
	}
	switch {
	case err == nil && held == nil:
		s.claim = c
		s.claims().removeDead()
		return nil
	case err == nil:
		c.remove()
		return held
	case unanswered && ctx.Err() != nil:
		s.withdraw(ctx, c)
	case unanswered:
		c.abandon() // The server may have given us the lock.
	default:
		c.remove()
	}
	return err
}

// withdraw frees a lock that the server may have granted just as the run was interrupted.
func (w *web) withdraw(ctx context.Context, c *claim) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	held, err := w.askForLock(ctx, c.holder)
	if err == nil && (held == nil || held.ID == c.ID) {
		err = w.free(ctx, c.holder)
	}
	if err != nil {
		c.abandon()
		return
	}
	c.remove()
}

// takeLocalLock keeps this machine's runs apart, since they share one journal.
func (s *httpStore) takeLocalLock(me holder) (err error) {
	s.claim, err = s.claims().add("local", me)
	if err == nil {
		s.warn(fault.New(fault.State, "The state has no lock",
			"The http backend has no lock_address, so nothing keeps tofu or another machine from running at once.").
			Then("Set lock_address and unlock_address, if the server has them."))
	}
	return err
}

func (w *web) claims() claims { return claimsOn(w, w.localDir) }

// acquire returns nil if the lock is now ours, and else its holder. unanswered says that a request may have arrived.
func (w *web) acquire(ctx context.Context, me holder) (held *HeldError, unanswered bool, err error) {
	err = w.client.retry(ctx, func() (err error) {
		held, err = w.askForLock(ctx, me)
		unanswered = unanswered || errors.Is(err, ErrLost)
		return err
	})
	switch {
	case held == nil || held.ID != me.ID:
		return held, unanswered, err
	case unanswered:
		return nil, true, nil
	}
	// We never held it, so the server only repeats what it was sent.
	return &HeldError{Who: "another process", Outlives: true}, false, nil
}

// acquireFromDead frees the lock and asks again, if a claim proves that its holder was a run here that has ended.
func (w *web) acquireFromDead(ctx context.Context, me holder, held *HeldError) (*HeldError, bool, error) {
	dead, _ := w.claims().take(held.ID)
	if dead == nil {
		return held, false, nil
	}
	if err := w.free(ctx, dead.holder); err != nil {
		dead.abandon()
		return nil, false, err
	}
	dead.remove()
	return w.acquire(ctx, me)
}

// askForLock makes one request. It returns nil if the server granted it.
func (w *web) askForLock(ctx context.Context, me holder) (*HeldError, error) {
	a, err := w.client.send(ctx, w.lock, me.text())
	switch {
	case err != nil || a.status == http.StatusOK:
		return nil, err
	case a.status != http.StatusConflict && a.status != http.StatusLocked:
		return nil, w.lock.refused(a)
	}
	// Its other fields say nothing: GitLab fills them from our own request.
	var other struct{ ID, Who, Created string }
	_ = json.Unmarshal(a.body, &other) // Not every server names the holder.
	held := &HeldError{Who: "another process", ID: other.ID, Outlives: true}
	if other.Who != "" {
		held.Who = fmt.Sprintf("%.200s", Printable(other.Who))
	}
	if since, err := time.Parse(time.RFC3339, other.Created); err == nil {
		held.Since = since.UTC()
	}
	return held, nil
}

func (h holder) text() []byte {
	text, _ := json.Marshal(h) // Strings and a time of ours always encode.
	return text
}

// confirmLock asks for the lock that we hold, which is the protocol's only way to see it.
// unbroken says that the server named us as its holder.
func (s *httpStore) confirmLock(ctx context.Context) (unbroken bool, err error) {
	if s.lock.url == nil {
		return false, nil
	}
	held, err := s.askForLock(ctx, s.claim.holder)
	if err == nil && held == nil {
		// Either this server grants a lock to its holder again, or ours had been freed.
		held, err = s.askForLock(ctx, s.claim.holder)
		if held != nil {
			return false, fmt.Errorf("%w: the lock on %s was freed by someone else", errOvertaken, s.web)
		}
	}
	if held == nil || held.ID == "" {
		return false, err
	}
	if held.ID != s.claim.ID {
		s.displaced = true
		return false, fmt.Errorf("%w: the lock on %s is now %s", errOvertaken, s.web, held.Error())
	}
	return true, nil
}

// Regain keeps the claim locked throughout, or a waiter on this machine would take this run for dead.
func (s *httpStore) Regain(ctx context.Context) error {
	if s.lock.url != nil {
		s.displaced = false // A request whose answer is lost may get us the lock.
		held, err := s.askForLock(ctx, s.claim.holder)
		if s.isAnothers(held) {
			held, _, err = s.acquireFromDead(ctx, s.claim.holder, held)
		}
		if err != nil {
			return err
		}
		if s.displaced = s.isAnothers(held); s.displaced {
			return held
		}
	}
	s.lost, s.checked = false, time.Now()
	return nil
}

// isAnothers is false for a holder that the server does not name.
func (s *httpStore) isAnothers(held *HeldError) bool {
	return held != nil && held.ID != "" && held.ID != s.claim.ID
}

// free releases the lock that h holds.
func (w *web) free(ctx context.Context, h holder) error {
	return w.client.retry(ctx, func() error {
		a, err := w.client.send(ctx, w.unlock, h.text())
		if err == nil && a.status != http.StatusOK && a.status != http.StatusNoContent {
			return w.unlock.refused(a)
		}
		return err
	})
}

// releaseLock leaves the claim behind if the lock may be too.
func (s *httpStore) releaseLock(ctx context.Context) {
	if s.lock.url == nil || s.displaced { // Some servers free the lock whatever ID is sent.
		s.claim.remove()
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	var held *HeldError
	var err error
	if s.lost { // After an outage the lock may be another's.
		held, err = s.askForLock(ctx, s.claim.holder)
	}
	if err == nil && !s.isAnothers(held) {
		err = s.free(ctx, s.claim.holder)
	}
	if err == nil {
		s.claim.remove()
		return
	}
	s.claim.abandon()
	s.warn(fault.New(fault.State, "The lock may not have been released", "%s", fault.All(err)[0].Detail).
		Then("The next run on this machine frees it. So does: fleet-vms state unlock %s", s.claim.ID))
}

// Unlock looks at the lock first, since not every server compares the ID.
func (w *web) Unlock(ctx context.Context, id string) error {
	if w.lock.url == nil {
		return ErrNotLocked
	}
	own, running := w.claims().take(id)
	if running {
		return fault.New(fault.Guard, "The lock's holder is still running",
			"A run on this machine holds the lock %s.", id).
			Then("Nothing was changed. Wait for that run, or stop it.")
	}
	if own != nil {
		own.abandon()
	}
	s, err := w.Try(ctx, Access{Who: ourName + " state unlock", ReadOnly: true})
	if err == nil {
		s.Close(ctx)
		if own != nil {
			return nil // Try has freed it.
		}
		return ErrNotLocked
	}
	if held, ok := errors.AsType[*HeldError](err); !ok || (held.ID != "" && held.ID != id) {
		return err
	}
	return w.free(ctx, holder{ID: id})
}
