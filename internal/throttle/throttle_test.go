package throttle_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"fleet.vms/internal/review"
	"fleet.vms/internal/throttle"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

func change(vm string, e review.Effect) *review.Item {
	e.Guest = true
	at := addr.Instance{Resource: addr.Resource{Type: "vm", Name: vm}}
	return &review.Item{VM: vm, Change: &plan.Change{Addr: at, Action: plan.Update}, Effect: e}
}

func restart(vm string) *review.Item {
	return change(vm, review.Effect{Running: true, Restart: review.Now})
}

// visit is one call of Admit, which may still wait.
type visit struct {
	throttle *throttle.Throttle
	item     *review.Item
	answer   chan error
}

func (v visit) admitted() bool { return v.ended() && v.err() == nil }

func (v visit) ended() bool {
	synctest.Wait()
	return len(v.answer) > 0
}

func (v visit) err() error {
	err := <-v.answer
	v.answer <- err
	return err
}

func (v visit) leave(down bool) {
	v.throttle.Release(v.item)
	v.throttle.Done(v.item, down)
}

func enter(ctx context.Context, th *throttle.Throttle, it *review.Item) visit {
	v := visit{th, it, make(chan error, 1)}
	go func() { v.answer <- th.Admit(ctx, it) }()
	synctest.Wait()
	return v
}

func wantSkipped(t *testing.T, v visit, words string) {
	t.Helper()
	if !v.ended() || !strings.Contains(fmt.Sprint(v.err()), words) {
		t.Errorf("want %s skipped with %q", v.item.VM, words)
	}
}

func TestOnlySoManyAreDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th, ctx := throttle.New(2, &review.Review{}), t.Context()
		a, b, c := enter(ctx, th, restart("a")), enter(ctx, th, restart("b")), enter(ctx, th, restart("c"))
		time.Sleep(time.Hour)
		if !a.admitted() || !b.admitted() || c.ended() {
			t.Fatalf("admitted: %v %v %v; want the first two", a.admitted(), b.admitted(), c.admitted())
		}
		for _, free := range []*review.Item{
			change("deferred", review.Effect{Running: true, Restart: review.Deferred}),
			change("stop", review.Effect{Running: true, Stops: true}), change("live", review.Effect{Running: true}),
		} {
			if !enter(ctx, th, free).admitted() {
				t.Errorf("%s had to wait", free.VM)
			}
		}
		a.leave(false)
		if !c.admitted() {
			t.Error("c still waits after a came back")
		}
	})
}

func TestAfterAFailedRestart(t *testing.T) {
	for name, tc := range map[string]struct {
		first *review.Item
		down  bool
	}{
		"it did not come back":        {restart("a"), true},
		"it never went down":          {restart("a"), false},
		"it was down, and stays down": {change("a", review.Effect{Down: true}), true},
		"it was down, and is back":    {change("a", review.Effect{Down: true}), false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				th := throttle.New(1, &review.Review{Items: []*review.Item{tc.first}})
				a, b := enter(t.Context(), th, tc.first), enter(t.Context(), th, restart("b"))
				if !a.admitted() || b.ended() {
					t.Fatal("b did not wait for a")
				}
				a.leave(tc.down)
				if tc.down {
					wantSkipped(t, b, "a did not come back")
				} else if !b.admitted() {
					t.Error("b was not admitted")
				}
				if !enter(t.Context(), th, change("live", review.Effect{Running: true})).admitted() {
					t.Error("a live change was kept out")
				}
			})
		})
	}
}

func TestAGuestThatWasLeftDownGoesFirst(t *testing.T) {
	for _, comes := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			down := change("a", review.Effect{Down: true})
			th := throttle.New(1, &review.Review{Items: []*review.Item{down}})
			b := enter(t.Context(), th, restart("b"))
			if b.ended() {
				t.Fatal("b did not wait for a")
			}
			if !comes {
				time.Sleep(time.Minute)
				wantSkipped(t, b, "a did not come back")
				return
			}
			enter(t.Context(), th, down).leave(false)
			if !b.admitted() {
				t.Error("b still waits")
			}
		})
	}
}

func TestCreatesShareAPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th := throttle.New(1, &review.Review{})
		create := func(pools ...string) *review.Item { return change("new", review.Effect{Pools: pools}) }
		first := create("x")
		inside := enter(t.Context(), th, first)
		for range throttle.CreatesPerPool - 1 {
			enter(t.Context(), th, create("x"))
		}
		both := enter(t.Context(), th, create("y", "x"))
		if both.admitted() || !enter(t.Context(), th, create("y")).admitted() {
			t.Fatal("a full pool must keep out its own creates, and no others")
		}
		th.Allocated(first)
		if !both.admitted() {
			t.Fatal("Allocated made no room")
		}
		inside.leave(false)
		ctx, cancel := context.WithCancel(t.Context())
		late := enter(ctx, th, create("x"))
		if late.admitted() {
			t.Error("one create made room twice")
		}
		cancel()
		if !late.ended() || !errors.Is(late.err(), context.Canceled) {
			t.Error("it still waits after a cancel")
		}
	})
}

func TestAGuestOutsideThePlanHoldsItsPlaceUntilItIsSeenBack(t *testing.T) {
	for _, back := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			outsider := &review.Outsider{VM: "a", Down: true}
			th := throttle.New(1, &review.Review{Outsiders: []*review.Outsider{outsider}})
			last := enter(t.Context(), th, change("b", review.Effect{Running: true, Restart: review.AfterUnlock}))
			time.Sleep(time.Hour)
			if last.ended() || th.HasPlace() {
				t.Fatal("b did not wait")
			}
			th.Seen(outsider, back)
			if !back {
				wantSkipped(t, last, "a:down")
			} else if !last.admitted() {
				t.Error("b still waits")
			}
		})
	}
}

func TestAnExcusedGuestHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th, excused := throttle.New(1, &review.Review{}), restart("a")
		excused.Excused = true
		a, b := enter(t.Context(), th, excused), enter(t.Context(), th, restart("b"))
		a.leave(true)
		if !b.admitted() {
			t.Error("b was held up")
		}
	})
}

func replace(vm string) *review.Item {
	it := change(vm, review.Effect{Running: true, Stops: true})
	it.Action = plan.Replace
	return it
}

func TestAReplaceThatHasBegunIsNeverSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th, ctx := throttle.New(2, &review.Review{}), t.Context()
		a, b, c := enter(ctx, th, replace("a")), enter(ctx, th, replace("b")), enter(ctx, th, replace("c"))
		th.Release(a.item)
		th.Release(b.item)
		time.Sleep(time.Hour)
		if c.ended() {
			t.Fatal("c did not wait between the steps of the others")
		}
		th.Done(a.item, true)
		wantSkipped(t, c, "a did not come back from its replace")
		if !enter(ctx, th, b.item).admitted() {
			t.Error("the create of b was kept out")
		}
	})
}

func TestGuestsThatGoDownTogetherTakeTheirPlacesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		th, ctx := throttle.New(2, &review.Review{}), t.Context()
		group := []*review.Item{replace("b"), replace("c")}
		group[0].Together, group[1].Together = group, group
		a, b := enter(ctx, th, restart("a")), enter(ctx, th, group[0])
		if b.ended() {
			t.Fatal("b began with no place for c")
		}
		a.leave(false)
		if !b.admitted() || enter(ctx, th, restart("d")).ended() || !enter(ctx, th, group[1]).admitted() {
			t.Error("want both places taken by b and c")
		}
	})
}
