package ready

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"time"

	"github.com/cenkalti/backoff/v5"

	"fleet.vms/internal/fault"
)

const (
	firstPause = 50 * time.Millisecond
	lastPause  = time.Second

	longestDial    = 5 * time.Second
	longestRequest = 10 * time.Second
	shortestTry    = 2 * time.Second // even at the deadline, so that the last answer is a real one
)

// Guest is what only the hypervisor can tell of a guest. Each call asks anew.
// An error may be a *fault.Fault, whose Detail is the answer and whose Next is the advice.
type Guest interface {
	// Address returns where to connect to, or why that is not known.
	Address(context.Context) (string, error)
	// Agent returns nil if the guest's agent answers.
	Agent(context.Context) error
}

// Hopeless marks an answer that no wait can change.
type Hopeless struct{ Err error }

func (h Hopeless) Error() string { return h.Err.Error() }

func (h Hopeless) Unwrap() error { return h.Err }

// Wait is the wait for one guest.
type Wait struct {
	Name    string
	Guest   Guest
	Since   time.Time
	Timeout time.Duration // counts from Since. Whatever is left of it, each check gets one try
	// Awaiting is told what has not answered, after each try in vain. It may be nil.
	Awaiting func(what string)
}

// miss is the first thing that did not answer in one round of the checks.
type miss struct {
	awaited string // as short as can be
	tried   string
	answer  error
}

// Await returns nil once all checks answer in one round, and else what was tried. It ends with ctx.
func (c Checks) Await(ctx context.Context, w Wait) error {
	deadline := w.Since.Add(w.Timeout)
	tries := context.WithValue(ctx, deadlineKey{}, deadline)
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: firstPause, RandomizationFactor: 0.2, Multiplier: 2, MaxInterval: lastPause,
	}
	for {
		m := c.round(tries, w)
		switch {
		case m == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.As(m.answer, &Hopeless{}) || !time.Now().Before(deadline):
			return notReady(w, m)
		case w.Awaiting != nil:
			w.Awaiting(m.awaited)
		}
		select {
		case <-time.After(min(pauses.NextBackOff(), time.Until(deadline))):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// round asks for the address each time, since a guest may get another while it boots.
func (c Checks) round(ctx context.Context, w Wait) *miss {
	address := ""
	for _, one := range c {
		awaited := one.shown(w.Name, "")
		if one.needsAddress() && address == "" {
			var err error
			if address, err = w.Guest.Address(ctx); err != nil {
				return &miss{"address", "its address, to try " + awaited, err}
			}
		}
		if err := one.try(ctx, w.Guest, w.Name, address); err != nil {
			return &miss{awaited, one.shown(w.Name, address), err}
		}
	}
	return nil
}

type deadlineKey struct{}

// within bounds one try, so that it outlasts the wait by little.
func within(ctx context.Context, longest time.Duration) (context.Context, context.CancelFunc) {
	deadline, _ := ctx.Value(deadlineKey{}).(time.Time)
	return context.WithTimeout(ctx, min(longest, max(shortestTry, time.Until(deadline))))
}

func notReady(w Wait, m *miss) error {
	answer := lastAnswer(m.answer)
	next := "Look at its console and its firewall. If it only starts slowly, raise vms_ready_timeout."
	if f, ok := errors.AsType[*fault.Fault](m.answer); ok {
		answer, next = f.Detail, cmp.Or(f.Next, next)
	}
	f := fault.New(fault.Remote, "Guest is not ready", "%s was started. Waited %s for %s. The last answer: %s.",
		w.Name, time.Since(w.Since).Round(time.Second), m.tried, answer).
		Then("%s The guest is kept, and the next run waits for it again, unless you give it up with vms_allow=%s:down.",
			next, w.Name)
	f.Cause = m.answer
	return f
}

// lastAnswer returns the gist of an error of the network, whose address is told already.
func lastAnswer(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return "the name was not found (" + lookup.Err + ")"
	}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return call.Err.Error()
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		return "none in time"
	}
	return err.Error()
}
