package eval

import (
	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
)

// CheckFilter picks some of the check blocks of a module's instance.
type CheckFilter func(addr.Module, *config.Check) bool

// Checks evaluates the check blocks of s and of the modules below it, or those that wanted picks if it is not nil.
// It returns a fault with that summary for each assertion that is false, and passes over one that is unknown.
// The error is of those that can't be evaluated.
func (s *Scope) Checks(summary string, wanted CheckFilter) (failed fault.List, err error) {
	var faults fault.List
	for _, name := range config.Names(s.Module.Checks) {
		c := s.Module.Checks[name]
		if wanted != nil && !wanted(s.Addr, c) {
			continue
		}
		if c.Data != nil {
			_, err := s.resource(c.Data, &cell{})
			faults.Add(err)
		}
		_, err := s.check(c.Asserts, summary, repetition{}, &cell{})
		for _, f := range fault.All(err) {
			if f.Summary != summary {
				faults.Add(f)
				continue
			}
			named := *f
			named.Address, named.Detail = "", s.Addr.Join("check."+name)+": "+f.Detail
			failed.Add(&named)
		}
	}
	for _, name := range config.Names(s.Module.Calls) {
		call := s.Module.Calls[name]
		if !call.Child.HasChecks() {
			continue
		}
		x, err := s.children(call, &cell{})
		if err != nil {
			faults.Add(err)
			continue
		}
		for _, child := range x.items {
			more, err := child.Checks(summary, wanted)
			failed = append(failed, more...)
			faults.Add(err)
		}
	}
	return failed, faults.Err()
}
