package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/inputs"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
)

// bed runs configurations of terraform_data on one state. As their adapter, it
// notes each call to apply and fails those that it is told to.
type bed struct {
	Direct
	t       *testing.T
	state   *state.State
	foreign string // the start of the addresses that are other hosts'
	last    string

	mu     sync.Mutex
	broken []string // as in calls, or "refresh ADDRESS"
	failed map[string]error
	calls  []string // "create NAME", "update NAME" or "destroy NAME"
}

func newBed(t *testing.T) *bed { return &bed{t: t, state: state.New()} }

func short(a addr.Instance) string { return strings.Replace(a.String(), "terraform_data.", "", 1) }

func (b *bed) fails(call string) error {
	if slices.Contains(b.broken, call) {
		return fault.New(fault.Remote, "Broken", "%s fails.", call)
	}
	return nil
}

func (b *bed) Refresh(ctx context.Context, r *Remote, stored provider.Object) (provider.Object, error) {
	if err := b.fails("refresh " + short(r.Addr)); err != nil {
		return stored, err
	}
	return r.Read(ctx, stored)
}

func (b *bed) Apply(ctx context.Context, r *Remote, s Step) (provider.Object, error) {
	call := "update "
	if s.Prior.IsNull() {
		call = "create "
	} else if s.Planned.Value.IsNull() {
		call = "destroy "
	}
	call += short(r.Addr)
	b.mu.Lock()
	b.calls = append(b.calls, call)
	b.mu.Unlock()
	got, err := b.Direct.Apply(ctx, r, s)
	return got, errors.Join(err, b.fails(call))
}

func (b *bed) Stage(edits ...state.Edit) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.state.Apply(edits...)
}

func (b *bed) Record(_ context.Context, edits ...state.Edit) error {
	b.Stage(edits...)
	return nil
}

func (b *bed) Ready(context.Context) error { return nil }

func (b *bed) Admit(context.Context, *plan.Change) error   { return nil }
func (b *bed) Begin(context.Context, *plan.Change) error   { return nil }
func (b *bed) Made(context.Context, *plan.Change) error    { return nil }
func (b *bed) Confirm(context.Context, *plan.Change) error { return nil }
func (b *bed) Output(*plan.Change, string)                 {}
func (b *bed) Release(*plan.Change)                        {}
func (b *bed) Warn(*fault.Fault)                           {}

func (b *bed) Done(_ context.Context, c *plan.Change, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err != nil {
		b.failed[short(c.Addr)] = err
	}
}

// plan plans main.tf, in which "thing" stands for terraform_data, and the txtar files after it.
func (b *bed) plan(text string, targets ...string) (*Work, error) {
	b.t.Helper()
	dir := b.t.TempDir()
	if err := txtar.Write(txtar.Parse([]byte("-- main.tf --\n"+strings.ReplaceAll(text, "thing", "terraform_data"))),
		dir); err != nil {
		b.t.Fatal(err)
	}
	c, err := config.Load(dir, ".", "default", nil, nil)
	if err != nil {
		return nil, err
	}
	set, err := inputs.Read(c.Root, inputs.Sources{})
	if err != nil {
		return nil, err
	}
	goal := Goal{
		State: b.state.Clone(), Adapters: map[string]Adapter{"terraform_data": b}, Targets: []addr.Target{{}},
		Foreign: func(i addr.Instance) bool { return b.foreign != "" && strings.HasPrefix(short(i), b.foreign) },
	}
	for n, text := range targets {
		t, _ := addr.ParseTarget("terraform_data." + text)
		goal.Targets = append(goal.Targets[:n], t)
	}
	e := New(Options{
		Program: eval.Program{Config: c, Inputs: set.Values, Place: set.Place}, Parallelism: 4,
		Secret:  func(addr.Instance, cty.Value, []cty.Path) {},
		Explain: func(*fault.Fault, addr.ProviderConfig, cty.Value) {},
	})
	b.t.Cleanup(e.Close)
	return e.Plan(b.t.Context(), goal)
}

// apply returns the plan, and the error of each change that had one.
func (b *bed) apply(text string, targets ...string) (*plan.Plan, map[string]error) {
	b.t.Helper()
	w, err := b.plan(text, targets...)
	if err != nil {
		b.t.Fatal(err)
	}
	b.calls = nil
	b.failed = map[string]error{}
	var directives []Directive
	for _, c := range w.Plan.Changes {
		directives = append(directives, Directive{Change: c, Last: short(c.Addr) == b.last})
	}
	err = w.Apply(b.t.Context(), directives, b, b)
	if err != nil {
		b.t.Fatal(err)
	}
	return w.Plan, b.failed
}

func (b *bed) wantCalls(want ...string) {
	b.t.Helper()
	if !slices.Equal(b.calls, want) {
		b.t.Errorf("got the calls %q, want %q", b.calls, want)
	}
}
