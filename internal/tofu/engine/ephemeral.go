package engine

import (
	"context"
	"slices"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/funcs"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// An ephemeral resource is no part of a plan. It is opened when a value needs it, once for planning and once more
// for the apply, and stays open until then or until the engine is closed: a provider may hold its token all along.

const (
	// closeLimit bounds a close, which is also made for a run that was interrupted.
	closeLimit = 5 * time.Second
	// soonestRenewal keeps a provider that always asks for a renewal at once from taking all the time.
	soonestRenewal = 100 * time.Millisecond
)

// leaseKey lets all the evaluations before an apply share one lease.
type leaseKey struct {
	address, arguments string
	through            *link
	applying           bool
}

// lease is an open ephemeral resource. One goroutine renews it, and closes it.
type lease struct {
	leaseKey
	block  *config.Resource
	value  cty.Value
	end    context.CancelFunc
	closed chan struct{}
}

// ephemeral answers for an ephemeral resource in any World that does work. It takes none of the
// engine's slots, since the step that needs its value may hold the last one.
func (w *Work) ephemeral(ctx context.Context, i *eval.Instance) (cty.Value, error) {
	it := newItem(i)
	config, marks, err := w.configure(ctx, it, i)
	if err == nil {
		err = checkPaths(i.Block, it.schema.Block)
	}
	if err == nil {
		err = w.validate(ctx, it, config)
	}
	if err != nil {
		return cty.DynamicVal, err
	}
	value := change.PlannedData(it.schema.Block, config)
	if config.IsWhollyKnown() && !it.LateProvider && (i.Applying() || !w.awaitsChange(i)) {
		key := leaseKey{address: i.Addr.String(), arguments: config.GoString(), through: it.link, applying: i.Applying()}
		l, err := shared(w.engine, w.engine.leases, key, func() (*lease, error) { return w.open(ctx, it, key, config) })
		if err != nil {
			return cty.DynamicVal, eval.Unavailable{Err: err}
		}
		value = l.value
	}
	value = mark(value, union(marks, it.schema.Block.SensitivePaths(value))).Mark(funcs.Ephemeral)
	return value, i.Check(value)
}

// awaitsChange reports whether what a data source or an ephemeral resource must wait for has changes pending.
func (w *Work) awaitsChange(i *eval.Instance) bool {
	return slices.ContainsFunc(i.Awaited(), func(other *eval.Instance) bool {
		pending := w.item(other.Addr)
		if pending == nil || pending.Action == plan.Keep {
			return false
		}
		return pending.Action != plan.Read || i.Addr.Resource.Mode == addr.Ephemeral
	})
}

func (w *Work) open(ctx context.Context, it *item, key leaseKey, config cty.Value) (*lease, error) {
	e := w.engine
	if key.applying { // Two of it may not be possible at once, as with a tunnel on one port.
		e.closeLeases(func(l *lease) bool {
			return !l.applying && (l.address == key.address || slices.Contains(l.block.Reaches(), it.block))
		})
	}
	ctx, cancel := withReadLimit(ctx)
	defer cancel()
	value, held, warnings, err := it.link.Open(ctx, it.Addr.Resource.Type, config)
	w.remote(it).warnAll(warnings)
	if err != nil {
		return nil, it.origin().place(explainTimeout(ctx, err))
	}
	e.learn(value, computedPaths(value, config))
	life, end := context.WithCancel(context.Background())
	l := &lease{leaseKey: key, block: it.block, value: value, end: end, closed: make(chan struct{})}
	go func() {
		defer close(l.closed)
		e.hold(life, held, it.origin())
	}()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.open = append(e.open, l)
	return l, nil
}

// openAhead opens the ephemeral resources that a create needs. If one failed only when its value is used,
// the old object would be gone by then, or the new one tainted for want of its commands.
func (a *applier) openAhead(it *item, root *eval.Scope) error {
	if !a.engine.Program.Config.HasEphemeral || !it.writeOnly && len(it.createProvisioners()) == 0 {
		return nil
	}
	i, err := instanceIn(root, it)
	if err == nil {
		err = i.PullProvisioners()
	}
	if err == nil && it.writeOnly {
		_, err = i.Config(it.schema.Block)
	}
	if err != nil {
		return err
	}
	var faults fault.List
	needed, _ := a.sortUpstream(it.Addr, i.Upstream())
	for _, other := range needed {
		if isEphemeral(other.Block) && !a.foreign(other.Addr) {
			faults.Add(other.Failure())
		}
	}
	return faults.Err()
}

// openBeforeDestroy is openAhead for a replace whose destroy goes first, unless that may precede what those need.
func (a *applier) openBeforeDestroy(it *item) error {
	if it.Action != plan.Replace || it.CreateFirst || it.needsChange() {
		return nil
	}
	// The apply's own evaluation would keep the values of bystanders that are still to change.
	return a.openAhead(it, a.newRoot(a.root.World))
}

// computedPaths returns the attributes that the provider has filled in. Any of them may be a secret.
func computedPaths(value, config cty.Value) (paths []cty.Path) {
	for name, part := range value.AsValueMap() {
		if !part.RawEquals(config.GetAttr(name)) {
			paths = append(paths, cty.GetAttrPath(name))
		}
	}
	return paths
}

// hold renews a lease until ctx ends, and then closes it.
// What fails is a warning: whatever needs the lease fails by itself.
func (e *Engine) hold(ctx context.Context, held provider.Lease, where origin) {
	tell := func(summary string, warnings fault.List, err error) {
		for _, f := range fault.All(err) {
			warnings.Add(fault.New(f.Blame, summary, "%s: %s", f.Summary, f.Detail))
		}
		for _, f := range fault.All(where.place(warnings.Err())) {
			e.Warn(f)
		}
	}
	for !held.RenewAt().IsZero() && ctx.Err() == nil {
		select {
		case <-ctx.Done():
			continue
		case <-time.After(max(time.Until(held.RenewAt()), soonestRenewal)):
		}
		// A renewal that is under way is waited for, since the close needs its answer.
		call, cancel := context.WithCancel(context.WithoutCancel(ctx))
		unwatch := context.AfterFunc(ctx, func() { time.AfterFunc(closeLimit, cancel) })
		warnings, err := held.Renew(call)
		unwatch()
		cancel()
		tell("Ephemeral resource was not renewed", warnings, err)
		if err != nil {
			break
		}
	}
	<-ctx.Done()
	call, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeLimit)
	defer cancel()
	warnings, err := held.Close(call)
	tell("Ephemeral resource was not closed", warnings, err)
}

// closeLeases closes those that are picked, the latest first, as that may depend on an earlier one.
func (e *Engine) closeLeases(picked func(*lease) bool) {
	e.mu.Lock()
	open := slices.Clone(e.open)
	e.mu.Unlock()
	for _, l := range slices.Backward(open) {
		if picked(l) {
			l.end()
			<-l.closed
		}
	}
}

// admitEphemeral refuses an ephemeral value in an argument that would be stored. It tells the run of
// the others, and of every write-only value, and returns the paths that are sensitive.
func (w *Work) admitEphemeral(it *item, marked, config cty.Value, secrets []cty.Path) ([]cty.Path, error) {
	writeOnly := it.schema.Block.WriteOnlyPaths(config)
	it.writeOnly = len(writeOnly) > 0
	var ephemeral, sensitive []cty.Path
	if len(secrets) > 0 {
		ephemeral, sensitive = pathsWith(marked, funcs.Ephemeral), pathsWith(marked, funcs.Sensitive)
	}
	if len(ephemeral)+len(writeOnly) > 0 {
		w.engine.learn(config, slices.Concat(ephemeral, writeOnly))
	}
	var faults fault.List
	for _, path := range ephemeral {
		if it.Addr.Resource.Mode != addr.Ephemeral && !it.schema.Block.IsWriteOnly(path) {
			f := fault.New(fault.Configuration, "Ephemeral value is not allowed",
				"%s would be stored, but its value is ephemeral.", change.Format(path))
			f.Cause = provider.PathError{Path: path}
			faults.Add(f.Then("Give it only to a write-only argument, a provider, a provisioner " +
				"or an ephemeral block."))
		}
	}
	return sensitive, it.origin().place(faults.Err())
}

func pathsWith(v cty.Value, mark any) (paths []cty.Path) {
	_, marked := v.UnmarkDeepWithPaths()
	for _, m := range marked {
		if _, has := m.Marks[mark]; has {
			paths = append(paths, m.Path)
		}
	}
	return paths
}

func isEphemeral(r *config.Resource) bool { return r.Addr.Mode == addr.Ephemeral }
