package ansible

import (
	"context"
	"maps"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/stateops"
	"fleet.vms/internal/storage/ledger"
)

// chore is the work on the state itself that the module vms_state is asked for.
type chore struct {
	operation string
	from, to  string
	version   int
	file      string
}

// choreOptions are the options of each operation.
var choreOptions = map[string]struct{ required, optional []string }{
	"move":    {required: []string{"from", "to"}},
	"migrate": {required: []string{"to"}},
	"history": {},
	"restore": {optional: []string{"version", "file", "allow"}},
	"rekey":   {},
}

func (a *arguments) stateOptions() options {
	return options{
		"operation":    into(&a.chore.operation, oneOf(slices.Sorted(maps.Keys(choreOptions))...)),
		"from":         into(&a.chore.from, text),
		"to":           into(&a.chore.to, text),
		"version":      into(&a.chore.version, count),
		"file":         into(&a.chore.file, text),
		"allow":        into(&a.Allow, list),
		"lock_timeout": into(&a.LockTimeout, duration),
	}
}

// check refuses options that the operation lacks or would ignore.
func (c chore) check(given map[string]any) error {
	own, ok := choreOptions[c.operation]
	if !ok {
		return fault.New(fault.Request, "No operation given", "vms_state does not guess.").
			Then("Set operation to move, migrate, history, restore or rekey.")
	}
	var faults fault.List
	for _, name := range []string{"from", "to", "version", "file", "allow"} {
		switch required := slices.Contains(own.required, name); {
		case required && blank(given[name]):
			faults.Add(fault.New(fault.Request, "Missing option", "The operation %s needs the option %s.", c.operation, name))
		case !required && !slices.Contains(own.optional, name) && !blank(given[name]):
			faults.Add(fault.New(fault.Request, "Option does not apply", "The operation %s takes no option %s.", c.operation, name).Then("Remove it."))
		}
	}
	return faults.Err()
}

// stateResult is the result of the module vms_state.
type stateResult struct{ *stateops.Result }

func (r stateResult) failed() bool { return r.Failed }

// stateAnswer does the chore, unless reading its options gave err.
func stateAnswer(ctx context.Context, args *arguments, err error, progress func(string)) stateResult {
	var r *stateops.Result
	switch c := args.chore; {
	case err != nil:
		refused := refusal(err)
		r = &stateops.Result{Failed: true, Msg: refused.Msg, Errors: refused.Errors}
	case c.operation == "move":
		r = stateops.Move(ctx, args.Request, c.from, c.to, progress)
	case c.operation == "migrate":
		r = stateops.Migrate(ctx, args.Request, c.to, progress)
	case c.operation == "restore":
		r = stateops.Restore(ctx, args.Request, c.version, c.file, progress)
	case c.operation == "rekey":
		r = stateops.Rekey(ctx, args.Request, progress)
	default:
		r = stateops.History(ctx, args.Request, progress)
		r.Versions = append([]ledger.Version{}, r.Versions...)
	}
	r.Details, r.Warnings = append([]string{}, r.Details...), append([]string{}, r.Warnings...)
	r.Errors = append(fault.List{}, r.Errors...)
	return stateResult{r}
}
