package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/ready"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
)

// arrivals waits for the guests that a run has started: for the lease of each, and until vms_ready answers.
type arrivals struct {
	*run
	connectTo map[string]string // by VM: where Ansible would connect to, if the guest can't tell

	waits  sync.WaitGroup
	cancel context.CancelFunc

	mu     sync.Mutex
	over   map[string]bool // by address: the waits that have ended
	faults fault.List
}

func newArrivals(r *run) *arrivals {
	a := &arrivals{run: r, connectTo: map[string]string{}, cancel: func() {}, over: map[string]bool{}}
	for _, h := range r.goal.Hosts {
		a.connectTo[h.VM] = h.Address
		if h.FollowsGuest { // Its address is a lease of the past.
			a.connectTo[h.VM] = h.Name
		}
	}
	return a
}

func (a *arrivals) fallback(name string) string { return cmp.Or(a.connectTo[name], name) }

func (a *arrivals) probe(ctx context.Context, it *review.Item) (*proxmox.Probe, error) {
	return a.proxmox.Probe(ctx, it, a.work.Value(it.Addr), a.fallback(it.Name()))
}

// awaitAll begins the waits for these items' guests, and returns when none needs the lock any more.
func (a *arrivals) awaitAll(ctx context.Context, items []*review.Item) {
	if len(a.checks) > 0 {
		_ = a.ledger.Save(ctx) // The journal has it all. The unlock tries once more, and tells of a failure.
	}
	ctx, a.cancel = context.WithCancel(ctx)
	var names []string
	for _, it := range items {
		if proxmox.MeantToRun(it.Addr.Resource, a.work.Value(it.Addr)) {
			names = append(names, it.Name())
		}
	}
	if len(a.checks) > 0 && len(names) > 0 {
		a.announce(report.Few(names))
	}
	var storing sync.WaitGroup
	for _, it := range items {
		storing.Add(1)
		a.waits.Go(func() { a.await(ctx, it, storing.Done) })
	}
	storing.Wait()
}

func (a *arrivals) announce(who string) {
	a.Say(fmt.Sprintf("Waiting up to %s for %s: %s", a.Request.ReadyTimeout, a.checks, who))
}

// await reports whether an item's guest came up, or is not meant to. It calls stored once it needs no lock any more.
func (a *arrivals) await(ctx context.Context, it *review.Item, stored func()) bool {
	stored = sync.OnceFunc(stored)
	defer stored()
	probe, err := a.probe(ctx, it)
	if probe == nil {
		return a.end(ctx, it.Addr, err)
	}
	since := time.Now().Add(-probe.Waited())
	progress := waiting{log: a.Log, name: it.Name()}
	defer progress.end()
	if !probe.StoresLease() {
		stored()
	}
	var warning *fault.Fault
	if probe.NeedsLease() {
		progress.on("address")
		warning = a.awaitLease(ctx, it, probe, since)
	}
	stored()
	err = a.awaitChecks(ctx, probe, since, &progress)
	if err == nil && warning != nil {
		a.Warn(warning)
	}
	return a.end(ctx, it.Addr, err)
}

// awaitLease stores a guest's lease once it tells of one. It returns what to warn of, if anything.
func (a *arrivals) awaitLease(ctx context.Context, it *review.Item, p *proxmox.Probe, since time.Time) *fault.Fault {
	bound := p.LeaseWait()
	if left := a.Request.ReadyTimeout - time.Since(since); a.checks.NeedAddress() {
		bound = left
	} else if len(a.checks) > 0 {
		bound = min(bound, left)
	}
	news, warning := p.AwaitLease(ctx, bound)
	if !news || !p.StoresLease() {
		return warning
	}
	if err := a.work.Amend(ctx, it.Change, a.ledger, p.WithLease); err != nil && ctx.Err() == nil {
		return fault.New(fault.Remote, "Lease was not stored", "%s has one, but was not read again: %w", it.Name(), err).
			Then("The next run stores it.")
	}
	return nil
}

func (a *arrivals) awaitChecks(ctx context.Context, p *proxmox.Probe, since time.Time, progress *waiting) error {
	if len(a.checks) == 0 {
		return nil
	}
	err := a.checks.Await(ctx, ready.Wait{
		Name: progress.name, Guest: p, Since: since, Timeout: a.Request.ReadyTimeout, Awaiting: progress.on,
	})
	took := time.Since(since).Round(time.Second / 10)
	if err == nil {
		a.Say(fmt.Sprintf("%s: ready after %s", progress.name, took))
	} else if ctx.Err() == nil {
		a.Say(fmt.Sprintf("%s: not ready after %s", progress.name, took))
	}
	return err
}

// answersNow gives each check one try.
func (a *arrivals) answersNow(ctx context.Context, it *review.Item) bool {
	probe, err := a.probe(ctx, it)
	if probe != nil {
		err = a.checks.Await(ctx, ready.Wait{Name: it.Name(), Guest: probe, Since: time.Now()})
	}
	return err == nil
}

// awaitRebooted is await for a guest that was rebooted after the unlock. Its lease is left to the next run to store.
func (a *arrivals) awaitRebooted(ctx context.Context, name string, at addr.Instance) bool {
	probe := a.proxmox.ProbeRebooted(at, a.fallback(name))
	if probe == nil || len(a.checks) == 0 || ctx.Err() != nil {
		return true
	}
	a.announce(name)
	progress := waiting{log: a.Log, name: name}
	defer progress.end()
	up := a.end(ctx, at, a.awaitChecks(ctx, probe, time.Now(), &progress))
	a.finish(ctx)
	return up
}

// end notes how a wait went, and reports whether that was well. One that was cut short has no fault of its own.
func (a *arrivals) end(ctx context.Context, at addr.Instance, err error) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.over[at.String()] = true
	if err == nil {
		a.awaited.remove(at)
	} else if ctx.Err() == nil && len(a.checks) > 0 {
		for _, f := range fault.All(err) {
			own := *f
			own.VM, own.Address = a.goal.Targets.VM(at), at.String()
			a.faults = append(a.faults, &own)
		}
	}
	return err == nil
}

func (a *arrivals) isOver(at addr.Instance) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.over[at.String()]
}

// failed reports whether a guest was waited for, and did not come up.
func (a *arrivals) failed(at addr.Instance) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.ContainsFunc(a.faults, func(f *fault.Fault) bool { return f.Address == at.String() })
}

// finish returns when all waits have ended. It is for after the unlock.
func (a *arrivals) finish(ctx context.Context) {
	a.Log.Doing("waiting for the guests")
	a.waits.Wait()
	a.awaited.saveUnlocked(ctx, a.ledger.Again())
}

func (a *arrivals) abandon() {
	a.cancel()
	a.waits.Wait()
}

// waiting tells the log's heartbeat what a guest is waited for. That gives one line for all guests.
type waiting struct {
	log   *report.Log
	name  string
	shown string
}

func (w *waiting) on(what string) {
	if shown := w.name + "'s " + what; shown != w.shown {
		w.end()
		w.shown = shown
		w.log.Begin(shown)
	}
}

func (w *waiting) end() { w.log.End(w.shown) }
