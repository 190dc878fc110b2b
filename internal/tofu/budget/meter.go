package budget

import (
	"reflect"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
)

// meter counts the steps of one evaluation. Once it is stopped, every metered expression is unknown.
// Only the evaluating goroutine uses the fields that are not atomic.
type meter struct {
	budget *Budget
	quick  bool // it is not watched, and stops at quickSteps

	steps   atomic.Int64
	stopped atomic.Pointer[fault.Fault]
	reading atomic.Bool // a function is hashing a file, which may take any time

	ended bool       // the evaluation has returned, though its errors still hold its contexts
	turns int64      // the product of the lengths of the loops under way
	depth int        // how many metered expressions are under way
	call  *hcl.Range // the call in the configuration whose template is being rendered
}

// notQuick stops a quick meter, so that the evaluation is begun again.
var notQuick = &fault.Fault{}

// A meter travels in the context, under a name that no expression can write.
const meterName = " meter"

var meterType = cty.Capsule("meter", reflect.TypeFor[meter]())

func (m *meter) run(ctx *hcl.EvalContext, evaluate Evaluation) (cty.Value, hcl.Diagnostics) {
	defer func() { m.ended = true }()
	return evaluate(m.context(ctx))
}

// context returns a child of ctx that holds m.
func (m *meter) context(ctx *hcl.EvalContext) *hcl.EvalContext {
	child := ctx.NewChild()
	child.Variables = map[string]cty.Value{meterName: cty.CapsuleVal(meterType, m)}
	return child
}

func meterOf(ctx *hcl.EvalContext) *meter {
	for ; ctx != nil; ctx = ctx.Parent() {
		if v, ok := ctx.Variables[meterName]; ok {
			if m := v.EncapsulatedValue().(*meter); !m.ended {
				return m
			}
		}
	}
	return nil
}

func (m *meter) stop(f *fault.Fault) { m.stopped.CompareAndSwap(nil, f) }

func (m *meter) running() bool { return m.stopped.Load() == nil }

// refuse stops m at r. In a template it names the call instead, since the template's path may be sensitive.
func (m *meter) refuse(r hcl.Range, format string, args ...any) {
	if m.call != nil {
		r = *m.call
	}
	m.stop(exceeded(r, format, args...))
}

// spend counts n steps at r, and reports whether the evaluation may go on.
func (m *meter) spend(n int64, r hcl.Range) bool {
	total := m.steps.Add(n)
	switch {
	case m.quick && total > quickSteps:
		m.stop(notQuick)
	case total > freeSteps:
		if limit, within := m.budget.spend(min(n, total-freeSteps)); !within {
			m.refuse(r, "With this expression, the configuration takes more than %d steps.", limit)
		}
	}
	return m.running()
}

// produce counts a value of that size, which is made or handed on at r.
func (m *meter) produce(size int64, r hcl.Range) bool {
	if size > maxSize {
		m.refuse(r, tooLarge)
		return false
	}
	return m.spend(size, r)
}

// measure counts all of v.
func (m *meter) measure(v cty.Value, r hcl.Range) bool {
	if !m.running() {
		return false
	}
	limit := int64(maxSize)
	if m.quick {
		limit = quickSteps
	}
	s := sizer{limit: limit}
	s.value(v, 0)
	if s.problem != "" {
		m.refuse(r, "%s", s.problem)
		return false
	}
	return m.produce(s.size, r)
}

// Admit counts a value that is about to be converted or copied at r, and reports whether that may be done.
// Outside Budget.Run it always may.
func Admit(ctx *hcl.EvalContext, v cty.Value, r hcl.Range) bool {
	m := meterOf(ctx)
	return m == nil || m.measure(v, r)
}

func checkSize(v cty.Value, r hcl.Range) *fault.Fault {
	s := sizer{limit: maxSize}
	s.value(v, 0)
	switch {
	case s.problem != "":
		return exceeded(r, "%s", s.problem)
	case s.size > maxSize:
		return exceeded(r, tooLarge)
	}
	return nil
}

// renderSteps is what parsing and setting up the smallest template costs, in steps.
const renderSteps = 500

// Render counts a template's text, and returns a context for it that is empty but for ctx's meter.
// It returns false if the template must not be rendered.
func Render(ctx *hcl.EvalContext, text string) (*hcl.EvalContext, bool) {
	m := meterOf(ctx)
	if m == nil {
		return &hcl.EvalContext{}, true
	}
	return m.context(nil), m.spend(renderSteps+int64(len(text)), hcl.Range{})
}
