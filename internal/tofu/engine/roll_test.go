package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"fleet.vms/internal/tofu/plan"
	"fleet.vms/tests/kit/testkit"
)

// pacer is a supervisor with one place, which a paced change or a group holds from its turn to its end.
type pacer struct {
	*bed
	groups map[*plan.Change][]*plan.Change // has each paced change
	place  chan struct{}

	lock    sync.Mutex
	holders map[*plan.Change]bool
	ended   map[*plan.Change]bool
}

func (p *pacer) Admit(ctx context.Context, c *plan.Change) error {
	p.lock.Lock()
	needs := p.groups[c] != nil && !p.holders[c] && !p.ended[c]
	p.lock.Unlock()
	if !needs {
		return nil
	}
	select {
	case p.place <- struct{}{}:
	case <-ctx.Done():
		return errors.New("its turn never came")
	}
	p.lock.Lock()
	defer p.lock.Unlock()
	for _, member := range p.groups[c] {
		if !p.ended[member] {
			p.holders[member] = true
		}
	}
	return nil
}

func (p *pacer) free(c *plan.Change) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.ended[c] = true
	if p.holders[c] {
		delete(p.holders, c)
		if len(p.holders) == 0 {
			<-p.place
		}
	}
}

func (p *pacer) Confirm(_ context.Context, c *plan.Change) error {
	p.free(c)
	return nil
}

func (p *pacer) Done(ctx context.Context, c *plan.Change, err error) {
	p.free(c)
	p.bed.Done(ctx, c, err)
}

// randomRoll returns a configuration before and after an edit. Its blocks named vm are the ones to pace.
func randomRoll(random *rand.Rand) (before, after string) {
	var names []string
	var text strings.Builder
	for n := range 3 + random.IntN(4) {
		name := fmt.Sprintf("%s%d", []string{"vm", "other"}[random.IntN(2)], n)
		var refs []string
		for _, earlier := range names {
			forms := []string{"thing.%s[each.key].id", `thing.%s["b"].id`, "values(thing.%s)[*].id"}
			if pick := random.IntN(7); pick < 4 {
				refs = append(refs, fmt.Sprintf(forms[max(pick-1, 0)], earlier))
			}
		}
		if random.IntN(3) > 0 {
			refs = append(refs, "VERSION")
		}
		fmt.Fprintf(&text, "resource \"thing\" %q {\nfor_each = toset([\"a\", \"b\", %s])\n%s = [%s]\n"+
			"lifecycle { create_before_destroy = %t }\n}\n",
			name, []string{`"c"`, `"c"`, `"cVERSION"`}[random.IntN(3)*min(1, max(0, 1-len(refs)))],
			[]string{"triggers_replace", "triggers_replace", "input"}[random.IntN(3)], strings.Join(refs, ", "),
			random.IntN(7) == 0)
		if !strings.Contains(text.String()[strings.LastIndex(text.String(), "for_each"):], "cVERSION") {
			names = append(names, name)
		}
	}
	return strings.ReplaceAll(text.String(), "VERSION", "1"), strings.ReplaceAll(text.String(), "VERSION", "2")
}

// withAllNeeds returns all that a change needs, however indirectly.
func withAllNeeds(c *plan.Change) []*plan.Change {
	all := slices.Clone(c.Needs)
	for i := 0; i < len(all); i++ {
		for _, needed := range all[i].Needs {
			if !slices.Contains(all, needed) {
				all = append(all, needed)
			}
		}
	}
	return all
}

func TestNoRollWaitsForItself(t *testing.T) {
	seeds := []uint64{474} // a create that fails, with its old object's destroy among those that go last
	rounds := 15
	if testkit.Whole() {
		rounds = 1500
	}
	for seed := range uint64(rounds) {
		seeds = append(seeds, seed+400)
	}
	for _, seed := range seeds {
		random := rand.New(rand.NewPCG(seed, 0))
		before, after := randomRoll(random)
		b := newBed(t)
		b.apply(before)
		w, err := b.plan(after)
		if err != nil {
			t.Fatalf("seed %d: %v\n%s", seed, err, after)
		}
		p := &pacer{
			bed: b, place: make(chan struct{}, 1), groups: map[*plan.Change][]*plan.Change{},
			holders: map[*plan.Change]bool{}, ended: map[*plan.Change]bool{},
		}
		var directives []Directive
		vets, fails, last := random.IntN(3) > 0, random.IntN(3) == 0, random.IntN(4*len(w.Plan.Changes))
		for i, c := range w.Plan.Changes {
			d := Directive{Change: c, Last: i == last && c.Action == plan.Update}
			d.Paced = strings.HasPrefix(short(c.Addr), "vm") && (c.Action == plan.Replace || c.Action == plan.Update)
			d.Confirm = d.Paced && c.Action == plan.Replace
			if d.Paced {
				p.groups[c] = []*plan.Change{c}
			}
			if d.Confirm && !c.CreateFirst && vets {
				d.Vet, d.After = true, withAllNeeds(c)
			}
			if fails && random.IntN(6) == 0 {
				b.broken = append(b.broken, []string{"create ", "destroy ", "update "}[random.IntN(3)]+short(c.Addr))
			}
			directives = append(directives, d)
		}
		unvettable := w.Unvettable(directives)
		for i, d := range directives {
			if slices.Contains(unvettable, d.Change) {
				directives[i].Vet, directives[i].After = false, nil
			}
		}
		for _, group := range w.Groups(directives) {
			for _, c := range group {
				p.groups[c] = group
			}
		}

		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		err = errors.Join(w.Apply(ctx, directives, b, p), ctx.Err())
		cancel()
		if err != nil || len(b.failed) > 0 && !fails {
			t.Fatalf("seed %d: %v, %v after %q of\n%s", seed, err, b.failed, b.calls, after)
		}
		if !fails { // Each has seen the new values of all that it uses.
			b.apply(after)
			b.wantCalls()
		}
	}
}
