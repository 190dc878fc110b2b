package eval

import (
	"slices"
	"sync"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
)

// cell is one computation, done once. It records the cells that it used, so
// that what a value depends on is known exactly. Waiting on a cell can't
// deadlock, since package config has refused every cycle.
type cell struct {
	once   sync.Once
	result any
	err    error

	instance  *Instance        // set if this is the value of a resource instance
	validates *config.Variable // set if this checks a variable, which it must then see unchecked

	mu   sync.Mutex
	uses []*cell
}

func (c *cell) use(other *cell) {
	if other != nil {
		c.mu.Lock()
		c.uses = append(c.uses, other)
		c.mu.Unlock()
	}
}

// remember returns the result for key in s, computing it the first time.
func remember[T any](s *Scope, key any, from *cell, compute func(*cell) (T, error)) (T, error) {
	stored, ok := s.cells.Load(key)
	if !ok {
		stored, _ = s.cells.LoadOrStore(key, &cell{})
	}
	c := stored.(*cell)
	c.once.Do(func() {
		c.use(s.origin)
		c.result, c.err = compute(c)
	})
	from.use(c)
	return c.result.(T), c.err
}

// upstream returns the resource instances that c used, without looking past them.
// It does look past an ephemeral one, which is in no plan to pass its own dependencies on.
func (c *cell) upstream() []*Instance {
	var found []*Instance
	seen := map[*cell]bool{c: true}
	for queue := []*cell{c}; len(queue) > 0; queue = queue[1:] {
		queue[0].mu.Lock()
		uses := queue[0].uses
		queue[0].mu.Unlock()
		for _, used := range uses {
			switch {
			case seen[used]:
			case used.instance != nil:
				found = append(found, used.instance)
				if used.instance.Addr.Resource.Mode == addr.Ephemeral {
					queue = append(queue, used)
				}
			default:
				queue = append(queue, used)
			}
			seen[used] = true
		}
	}
	slices.SortFunc(found, func(a, b *Instance) int { return a.Addr.Compare(b.Addr) })
	return found
}

// unavailable returns why some of what c used could not be known, or nil.
func (c *cell) unavailable() error { return failuresOf(c.upstream()) }

// unavailableTo is like unavailable, but passes over the bystanders of the instance that c was evaluated for.
func (s *Scope) unavailableTo(each repetition, c *cell) error {
	failed := slices.DeleteFunc(c.upstream(), func(i *Instance) bool { return i.failure == nil })
	if user, ok := each.subject.(addr.Instance); ok && len(failed) > 0 && s.Bystanders != nil {
		bystander := s.Bystanders(user)
		failed = slices.DeleteFunc(failed, func(i *Instance) bool { return bystander(i.Addr) })
	}
	return failuresOf(failed)
}

func failuresOf(instances []*Instance) error {
	var faults fault.List
	for _, i := range instances {
		faults.Add(i.failure)
	}
	if len(faults) == 0 {
		return nil
	}
	return Unavailable{faults.Err()}
}
