// Package budget bounds what evaluating a configuration may take: steps, the size of
// a value, memory, instances and nesting. It knows nothing of modules or providers.
//
// HCL has no hook for this, so the package's parsers put meters into the syntax tree, and
// Budget.Run evaluates under them. It promises three things:
//
//  1. Within the budget, an expression has the value and the errors that HCL gives it.
//  2. Past it, Run returns one fault, at the line that went too far.
//  3. No expression can catch that fault: to try and can, the value is merely unknown.
//
// Work that grows in step with the fleet stays far inside. A validation that loops over all VMs for each of several
// thousand fits too, but is slow: distinct, or a map by the key that is looked for, does the same in one pass.
//
// docs/language.md states the main limits. The constants of this package are the rest.
package budget

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
)

const (
	// MaxInstances is how many instances of resources, modules and providers there may be together.
	MaxInstances = 100_000

	// A step is one piece of syntax in one turn of a loop, or one part of a value that is made or handed on.
	freeSteps   = 100_000    // each evaluation has these to itself, so the budget grows with the fleet
	sharedSteps = 25_000_000 // for what all of them take beyond that
	stepsByPart = 5_000      // and these for each part of the input, so that a large fleet may compare its VMs in pairs
	bytesByPart = 8          // of a file, which count as one part of the input
	quickSteps  = 4_000      // an evaluation that takes more is done again under watch
	quickLength = 200        // and so is one with a longer collection, before a conditional takes quadratic time on it

	maxMemory      = 512 << 20 // that evaluation may add to the heap
	memoryByObject = 256 << 10 // and this for each resource instance, for its provider's answers

	// stallLimit bounds one step. cty takes quadratic time for some conversions, and can't be interrupted.
	stallLimit = time.Minute
	watchEvery = 20 * time.Millisecond
)

// ErrExceeded is the cause of every fault of this package. A function that wraps it in its error ends the evaluation.
var ErrExceeded = errors.New("over budget")

// Budget is what one pass over a configuration may take. It is safe for concurrent use.
type Budget struct {
	planning    bool
	heap        int64        // live bytes when the pass began
	input       func() int64 // its parts; nil if there is none
	largestFile atomic.Int64 // that an expression has read

	spent, instances, objects, runs atomic.Int64
	first                           atomic.Pointer[fault.Fault]
}

// ForPlan returns the budget of a plan over a state with that many objects.
// Once it is exceeded, every further evaluation fails at once with the same fault.
func ForPlan(objects int) *Budget {
	b := &Budget{planning: true, heap: liveHeap()}
	b.objects.Store(int64(objects))
	return b
}

// New returns a budget under which an evaluation that goes too far fails alone. An apply needs
// that: another resource's expression must not stop a replacement between its destroy and its create.
func New() *Budget { return &Budget{} }

// SetInput makes room for the steps that a configuration of that many bytes, with
// those variables, may need. Call it before any evaluation.
func (b *Budget) SetInput(bytes int, variables map[string]cty.Value) {
	b.input = sync.OnceValue(func() int64 {
		parts := int64(bytes / bytesByPart)
		for _, v := range variables {
			if v.Type() != cty.NilType {
				parts += sizeOf(v)
			}
		}
		return parts
	})
}

// spend takes n of the shared steps. It returns how many there are, and whether they suffice.
func (b *Budget) spend(n int64) (limit int64, within bool) {
	spent := b.spent.Add(n)
	limit = sharedSteps
	// Few plans come this far, and the others need not measure their input.
	if spent > limit && b.input != nil {
		limit += stepsByPart * (b.input() + b.largestFile.Load()/bytesByPart)
	}
	return limit, spent <= limit
}

// noteFile counts a file of that many bytes as input, if it is the largest so far.
func (b *Budget) noteFile(bytes int64) {
	for largest := b.largestFile.Load(); bytes > largest; largest = b.largestFile.Load() {
		b.largestFile.CompareAndSwap(largest, bytes)
	}
}

// Err returns the fault of the first evaluation that went too far, or nil.
func (b *Budget) Err() error {
	if f := b.first.Load(); f != nil {
		return f
	}
	return nil
}

// AddInstances counts the n instances of the block at r.
func (b *Budget) AddInstances(n int, r hcl.Range) error {
	if b.instances.Add(int64(n)) <= MaxInstances {
		return nil
	}
	return b.record(exceeded(r, "Resources and modules may have %d instances together.", MaxInstances))
}

// Check refuses a value at r that is too large to be used.
func (b *Budget) Check(v cty.Value, r hcl.Range) error {
	if f := checkSize(v, r); f != nil {
		return b.record(f)
	}
	return nil
}

// AddObject makes room in the memory for one more resource instance.
func (b *Budget) AddObject() { b.objects.Add(1) }

// Evaluation computes a value in a context. It must have no side effect, since it may be begun twice.
type Evaluation func(*hcl.EvalContext) (cty.Value, hcl.Diagnostics)

// Run evaluates what stands at r, and returns its errors as faults.
func (b *Budget) Run(r hcl.Range, ctx *hcl.EvalContext, evaluate Evaluation) (cty.Value, error) {
	v, diags, over := b.run(r, ctx, evaluate)
	if over != nil {
		return cty.DynamicVal, b.record(over)
	}
	return v, fault.FromHCL(diags)
}

// Value evaluates an expression, and returns its errors as faults.
func (b *Budget) Value(e hcl.Expression, ctx *hcl.EvalContext) (cty.Value, error) {
	// Most arguments of a module only hand a value on, which costs nothing.
	if _, reference := e.(*hclsyntax.ScopeTraversalExpr); reference {
		v, diags := e.Value(ctx)
		return v, fault.FromHCL(diags)
	}
	return b.Run(e.Range(), ctx, e.Value)
}

func (b *Budget) record(f *fault.Fault) error {
	if !b.first.CompareAndSwap(nil, f) && b.planning {
		return b.Err()
	}
	return f
}

func (b *Budget) run(
	r hcl.Range, ctx *hcl.EvalContext, evaluate Evaluation,
) (cty.Value, hcl.Diagnostics, *fault.Fault) {
	if f := b.first.Load(); f != nil && b.planning {
		return cty.DynamicVal, nil, f
	}
	// Nearly all evaluations are small, and a goroutine for each would slow a plan.
	m := &meter{budget: b, quick: true, turns: 1}
	v, diags := m.run(ctx, evaluate)
	over := m.stopped.Load()
	if over == notQuick {
		return b.watch(r, ctx, evaluate)
	}
	if over == nil && b.runs.Add(1)%64 == 0 {
		over = b.checkMemory(r)
	}
	return v, diags, over
}

// slots keeps a thousand instances from each filling the memory at once, and the stall limit fair.
var slots = make(chan struct{}, min(runtime.GOMAXPROCS(0), 4))

// watch evaluates in a goroutine, while this one looks at the memory and the time.
func (b *Budget) watch(
	r hcl.Range, ctx *hcl.EvalContext, evaluate Evaluation,
) (cty.Value, hcl.Diagnostics, *fault.Fault) {
	slots <- struct{}{}
	defer func() { <-slots }()
	if f := b.first.Load(); f != nil && b.planning {
		return cty.DynamicVal, nil, f
	}
	var v cty.Value
	var diags hcl.Diagnostics
	m, done, heap := &meter{budget: b, turns: 1}, make(chan struct{}), liveHeap()
	// After a stop nobody waits for this goroutine. It ends at its next step.
	go func() {
		defer close(done)
		v, diags = m.run(ctx, evaluate)
	}()
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	// Ticks are counted rather than the clock read, as a suspended machine has not stalled.
	var stalled time.Duration
	for steps := int64(0); m.stopped.Load() == nil; {
		select {
		case <-done:
			if over := m.stopped.Load(); over != nil {
				return cty.DynamicVal, nil, over
			}
			return v, diags, b.checkMemory(r)
		case <-ticker.C:
			stalled += watchEvery
		}
		if now := m.steps.Load(); now != steps || m.reading.Load() {
			steps, stalled = now, 0
		}
		switch {
		case stalled > stallLimit:
			m.stop(exceeded(r, "One operation in it takes more than a minute."))
		case liveHeap()-heap > maxMemory:
			m.stop(exceeded(r, "It takes more than %d MiB of memory.", maxMemory>>20))
		}
	}
	return cty.DynamicVal, nil, m.stopped.Load()
}

// checkMemory holds all the values of a plan to its memory.
func (b *Budget) checkMemory(r hcl.Range) *fault.Fault {
	limit := maxMemory + memoryByObject*b.objects.Load()
	if !b.planning || liveHeap()-b.heap <= limit {
		return nil
	}
	return exceeded(r, "With this one, the configuration's values take more than %d MiB of memory.", limit>>20)
}

// liveHeap returns the bytes that the last garbage collection found in use.
func liveHeap() int64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

func exceeded(r hcl.Range, format string, args ...any) *fault.Fault {
	f := fault.Config(r, "Evaluation is over budget", format, args...)
	f.Cause = ErrExceeded
	return f.Then("Look there for a slip in a range, a loop, a count or a recursion, or split the configuration.")
}

// Exceeded returns the error with which a function ends the evaluation. The text is a sentence, and quotes no value.
func Exceeded(format string, args ...any) error { return functionError(fmt.Sprintf(format, args...)) }

type functionError string

func (e functionError) Error() string { return string(e) }
func (e functionError) Unwrap() error { return ErrExceeded }
