package engine

import (
	"context"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
)

// Survey is a look at the whole configuration that plans nothing, from which a caller picks a plan's targets.
// It evaluates nothing until it is asked, and is safe for concurrent use.
type Survey struct {
	Config *config.Config
	State  *state.State // after the moves
	// Root gives instances and their arguments. An object that does not exist is unknown.
	Root *eval.Scope
	// Tracer tells what each instance depends on. Its instances are not those of Root.
	Tracer func() *eval.Tracer

	moved map[string]route
}

// Survey looks at the configuration over s, and starts no provider.
func (e *Engine) Survey(s *state.State) *Survey {
	w := e.Inspect(s)
	w.move()
	return w.survey(w.current)
}

// SurveyAfresh is like Survey, but reads a data source where an answer depends on it.
func (e *Engine) SurveyAfresh(ctx context.Context, s *state.State) *Survey {
	context.AfterFunc(ctx, e.end) // It evaluates only later, and may then call a provider's function.
	w := e.Inspect(s)
	w.move()
	return w.survey(func(i *eval.Instance) (cty.Value, error) { return w.reread(ctx, i) })
}

// Survey is like SurveyAfresh, but knows what the plan knows of the objects that it makes or changes.
func (w *Work) Survey(ctx context.Context) *Survey {
	scratch := w.scratch()
	return scratch.survey(func(i *eval.Instance) (cty.Value, error) {
		if w.item(i.Addr) != nil {
			return w.expected(i)
		}
		return scratch.reread(ctx, i)
	})
}

func (w *Work) survey(world eval.World) *Survey {
	s := &Survey{Config: w.engine.Program.Config, State: w.base, Root: w.view(world, true), moved: w.moved}
	s.Tracer = sync.OnceValue(func() *eval.Tracer {
		deciders := s.Config.Deciders()
		// Only what decides which instances there are is worth a read.
		traced := func(i *eval.Instance) (cty.Value, error) {
			if deciders[i.Block] {
				if same, _ := s.Root.Instance(i.Addr); same != nil {
					return same.Value()
				}
			}
			return w.current(i)
		}
		return w.engine.Program.Trace(w.engine.options(eval.Options{World: traced, Budget: w.planBudget()}, true))
	})
	return s
}

// Origin returns the address at which the state had an object before the moves.
func (s *Survey) Origin(a addr.Instance) addr.Instance {
	if r, moved := s.moved[a.String()]; moved {
		return r.from()
	}
	return a
}
