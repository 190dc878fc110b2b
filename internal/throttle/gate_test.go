package throttle_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"fleet.vms/internal/throttle"
	"fleet.vms/internal/tofu/plan"
)

func change(vm string, e plan.Effect) *plan.Change {
	e.Guest = true
	return &plan.Change{VM: vm, Action: plan.Update, Effect: e}
}

func restart(vm string) *plan.Change { return change(vm, plan.Effect{Running: true, Restarts: true}) }

func noneHeld(*plan.Change) bool { return false }

// visit is one call of Enter, which may still wait.
type visit struct {
	leave func(error)
	err   error
}

func (v *visit) admitted() bool { synctest.Wait(); return v.leave != nil }

func enter(ctx context.Context, g *throttle.Gate, c *plan.Change) *visit {
	v := &visit{}
	go func() { v.leave, v.err = g.Enter(ctx, c) }()
	synctest.Wait()
	return v
}

func TestOnlySoManyAreDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := throttle.NewGate(2, func(c *plan.Change) bool { return c.VM == "held" })
		a, b, c := enter(t.Context(), g, restart("a")), enter(t.Context(), g, restart("b")), enter(t.Context(), g, restart("c"))
		if !a.admitted() || !b.admitted() || c.admitted() {
			t.Fatalf("admitted: %v %v %v; want the first two", a.admitted(), b.admitted(), c.admitted())
		}
		for _, free := range []*plan.Change{
			restart("held"), change("stop", plan.Effect{Running: true, Stops: true}), change("live", plan.Effect{Running: true}),
		} {
			if !enter(t.Context(), g, free).admitted() {
				t.Errorf("%s had to wait", free.VM)
			}
		}
		a.leave(nil)
		if !c.admitted() {
			t.Error("c still waits after a came back")
		}
	})
}

type stillUp struct{ error }

func (stillUp) StillUp() bool { return true }

func TestAfterAFailedRestart(t *testing.T) {
	for name, tc := range map[string]struct {
		first  *plan.Change
		err    error
		goesOn bool
	}{
		"it did not come back":        {restart("a"), errors.New("no start"), false},
		"it never went down":          {restart("a"), fmt.Errorf("apply: %w", stillUp{errors.New("403")}), true},
		"it was down, and stays down": {change("a", plan.Effect{Owed: true}), errors.New("no start"), false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := throttle.NewGate(1, noneHeld)
				a, b := enter(t.Context(), g, tc.first), enter(t.Context(), g, restart("b"))
				if b.admitted() {
					t.Fatal("b went down beside a")
				}
				a.leave(tc.err)
				if b.admitted() != tc.goesOn {
					t.Fatalf("b admitted: %v, %v", b.admitted(), b.err)
				}
				if !tc.goesOn && !strings.Contains(b.err.Error(), "a did not come back") {
					t.Errorf("b was told: %v", b.err)
				}
				if !enter(t.Context(), g, change("live", plan.Effect{Running: true})).admitted() {
					t.Error("a live change was kept out")
				}
			})
		})
	}
}

func TestAGuestThatWasLeftDownGoesFirst(t *testing.T) {
	for _, comes := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			g, down := throttle.NewGate(1, noneHeld), change("a", plan.Effect{Owed: true})
			g.Expect(&plan.Plan{Changes: []*plan.Change{down}})
			b := enter(t.Context(), g, restart("b"))
			if b.admitted() {
				t.Fatal("b went down beside a")
			}
			if comes {
				enter(t.Context(), g, down).leave(nil)
			} else {
				time.Sleep(time.Minute)
			}
			if !b.admitted() {
				t.Errorf("b still waits; a came: %v", comes)
			}
		})
	}
}

func TestCreatesShareAPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := throttle.NewGate(1, noneHeld)
		create := func(pools ...string) *plan.Change { return change("new", plan.Effect{Pools: pools}) }
		first := create("x")
		inside := enter(t.Context(), g, first)
		for range throttle.CreatesPerPool - 1 {
			enter(t.Context(), g, create("x"))
		}
		both := enter(t.Context(), g, create("y", "x"))
		if both.admitted() || !enter(t.Context(), g, create("y")).admitted() {
			t.Fatal("a full pool must keep out its own creates, and no others")
		}
		g.Allocated(first)
		if !both.admitted() {
			t.Fatal("Allocated made no room")
		}
		inside.leave(nil)
		ctx, cancel := context.WithCancel(t.Context())
		late := enter(ctx, g, create("x"))
		if late.admitted() {
			t.Error("one create made room twice")
		}
		cancel()
		if late.admitted() || !errors.Is(late.err, context.Canceled) {
			t.Errorf("after a cancel: %v", late.err)
		}
	})
}
