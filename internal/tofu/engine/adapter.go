package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
	"fleet.vms/internal/tofu/schema"
)

// Adapter stands between the engine and the provider for one resource type. It
// may alter what is sent and restore what comes back.
//
// An error from Refresh or Find fails that instance alone, unless it blames a
// guard or the configuration, which refuses the plan.
type Adapter interface {
	// Refresh returns the object as it is now, or null if it is gone.
	Refresh(ctx context.Context, r *Remote, stored provider.Object) (provider.Object, error)
	// Find looks for an object that exists, although the state lacks it, has lost
	// it or has it tainted. An id of "" means that there is none. An id with a null
	// object means one that is half made: it is planned as a create, which the adapter resumes.
	Find(ctx context.Context, r *Remote, config cty.Value) (found provider.Object, id string, err error)
	// Extend returns an object that exists, with whatever more can be read of it once its arguments are known.
	Extend(ctx context.Context, r *Remote, prior provider.Object, config cty.Value) (provider.Object, error)
	Plan(ctx context.Context, r *Remote, prior provider.Object, config cty.Value) (provider.Planned, error)
	// Vet is asked about the create of a replace before its destroy, if the directive says so. An error stops both.
	Vet(ctx context.Context, r *Remote, create Step) error
	// Apply is also called for a change that keeps the object but is to be resumed,
	// or is unfinished. A value that comes with an error is stored; a null one is not.
	Apply(ctx context.Context, r *Remote, s Step) (provider.Object, error)
}

// ErrWhole, within the error of a create, says that the object is sound and must not be tainted.
var ErrWhole = errors.New("the object was created whole")

// Step is one call to apply. A null Prior creates and a null Planned destroys, so a replacement is two steps.
type Step struct {
	Change  *plan.Change
	Prior   cty.Value
	Planned provider.Object
	Config  cty.Value
	// Written evaluates the arguments as a create would get them now, without ignore_changes. It is nil for a destroy.
	Written func() (cty.Value, error)
}

// Direct is the Adapter that changes nothing.
type Direct struct{}

// Refresh reads the object.
func (Direct) Refresh(ctx context.Context, r *Remote, stored provider.Object) (provider.Object, error) {
	return r.Read(ctx, stored)
}

// Find finds nothing.
func (Direct) Find(context.Context, *Remote, cty.Value) (provider.Object, string, error) {
	return provider.Object{}, "", nil
}

// Extend adds nothing.
func (Direct) Extend(_ context.Context, _ *Remote, prior provider.Object, _ cty.Value) (provider.Object, error) {
	return prior, nil
}

// Plan asks the provider.
func (Direct) Plan(ctx context.Context, r *Remote, prior provider.Object, config cty.Value) (provider.Planned, error) {
	return r.Plan(ctx, prior, config)
}

// Vet passes everything.
func (Direct) Vet(context.Context, *Remote, Step) error { return nil }

// Apply asks the provider, unless nothing differs.
func (Direct) Apply(ctx context.Context, r *Remote, s Step) (provider.Object, error) {
	if same(s.Prior, s.Planned.Value) {
		return s.Planned, nil
	}
	return r.Apply(ctx, s.Prior, s.Planned, s.Config)
}

// Remote calls the provider for one instance.
type Remote struct {
	Addr     addr.Instance
	Provider addr.ProviderConfig
	Settings cty.Value // the provider block's arguments
	Schema   *schema.Block

	link   *link
	warn   func(*fault.Fault)
	follow Follower // may be nil
	slots  chan struct{}
}

// Aside lets another step have this one's share of the parallelism during a wait that needs no provider.
// It is only for an Adapter's Apply.
func (r *Remote) Aside(wait func()) {
	<-r.slots
	defer func() { r.slots <- struct{}{} }()
	wait()
}

// Follower is told of each Apply as it begins. It may call abandon at any time, which
// fails that call at once if it still runs, and leaves the provider's other calls alone.
type Follower func(planned cty.Value, abandon func(why error))

// Followed returns a Remote that tells follow of each Apply.
func (r *Remote) Followed(follow Follower) *Remote {
	followed := *r
	followed.follow = follow
	return &followed
}

// Warn tells the operator of something about this instance.
func (r *Remote) Warn(f *fault.Fault) { r.warn(f) }

// Without returns a Remote that keeps quiet about the warnings that drop picks.
func (r *Remote) Without(drop func(*fault.Fault) bool) *Remote {
	quiet := *r
	quiet.warn = func(f *fault.Fault) {
		if !drop(f) {
			r.warn(f)
		}
	}
	return &quiet
}

func (r *Remote) warnAll(warnings fault.List) {
	for _, f := range warnings {
		r.warn(f)
	}
}

// Read returns the object as the provider finds it, or null if it is gone.
func (r *Remote) Read(ctx context.Context, prior provider.Object) (provider.Object, error) {
	ctx, cancel := withReadLimit(ctx)
	defer cancel()
	got, warnings, err := r.link.Read(ctx, r.Addr.Resource.Type, prior)
	r.warnAll(warnings)
	if err == nil {
		got.Value = change.Normalize(r.Schema, got.Value)
	}
	return got, explainTimeout(ctx, err)
}

// Plan returns what the provider would make of prior, given config.
func (r *Remote) Plan(ctx context.Context, prior provider.Object, config cty.Value) (provider.Planned, error) {
	idle := r.link.idle
	if len(r.Schema.WriteOnlyPaths(config)) > 0 {
		idle = forgetful{}
	}
	known, learn := idle.Knows(r, prior, config)
	if known {
		prior.Legacy = true
		return provider.Planned{Object: prior}, nil
	}
	planned, warnings, err := r.link.Plan(ctx, r.Addr.Resource.Type, prior,
		change.Proposed(r.Schema, prior.Value, config), config)
	r.warnAll(warnings)
	if learn != nil && err == nil && len(warnings) == 0 && repeats(planned, prior) {
		learn()
	}
	return planned, err
}

// Apply has the provider make a planned change. It may return both a value and an error.
func (r *Remote) Apply(
	ctx context.Context, prior cty.Value, planned provider.Object, config cty.Value,
) (provider.Object, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if r.follow != nil {
		r.follow(planned.Value, func(why error) { cancel(provider.Abandoned{Why: why}) })
	}
	got, warnings, err := r.link.Apply(ctx, r.Addr.Resource.Type, prior, planned, config)
	r.warnAll(warnings)
	return got, err
}

// Import returns the object that the provider knows by id.
func (r *Remote) Import(ctx context.Context, id string) (provider.Object, error) {
	stub, warnings, err := r.link.Import(ctx, r.Addr.Resource.Type, id)
	r.warnAll(warnings)
	if err != nil {
		return stub, err
	}
	return r.Read(ctx, stub)
}

func same(a, b cty.Value) bool {
	if a.RawEquals(b) {
		return true
	}
	equal := a.Equals(b)
	return equal.IsKnown() && equal.True()
}

func samePaths(a, b []cty.Path) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(p cty.Path) bool {
		return !slices.ContainsFunc(b, p.Equals)
	})
}
