package ansible

import (
	"context"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/stateops"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/values"
)

// stateOpOptions are the options of each operation.
var stateOpOptions = map[string]struct{ required, optional []string }{
	"move":    {required: []string{"from", "to"}},
	"migrate": {required: []string{"to"}, optional: []string{"from", "from_backend_config"}},
	"export":  {required: []string{"file"}},
	"unlock":  {required: []string{"lock_id"}},
	"history": {},
	"restore": {optional: []string{"version", "file", "allow"}},
	"rekey":   {},
}

// checkStateOp refuses options that the operation lacks or would ignore.
func checkStateOp(operation string, given map[string]any) error {
	own, ok := stateOpOptions[operation]
	if !ok {
		return fault.New(fault.Request, "No operation given", "vms_state does not guess.").
			Then("Set operation to move, migrate, history, restore, rekey, export or unlock.")
	}
	var faults fault.List
	for _, name := range []string{"from", "from_backend_config", "to", "version", "file", "allow", "lock_id"} {
		switch required := slices.Contains(own.required, name); {
		case required && values.Blank(given[name]):
			faults.Add(fault.New(fault.Request, "Missing option",
				"The operation %s needs the option %s.", operation, name))
		case !required && !slices.Contains(own.optional, name) && !values.Blank(given[name]):
			faults.Add(fault.New(fault.Request, "Option does not apply",
				"The operation %s takes no option %s.", operation, name).
				Then("Remove it."))
		}
	}
	return faults.Err()
}

// stateResult is the result of the module vms_state.
type stateResult struct{ *stateops.Result }

func (r stateResult) failed() bool { return r.Failed }

// stateAnswer does the operation, unless reading its options gave err.
func stateAnswer(ctx context.Context, args *arguments, err error, progress func(string)) stateResult {
	var r *stateops.Result
	switch c := args.StateOp; {
	case err != nil:
		refused := refusal(err)
		r = &stateops.Result{Failed: true, Msg: refused.Msg, Errors: refused.Errors}
	case c.Name == "move":
		r = stateops.Move(ctx, args.Request, c.From, c.To, progress)
	case c.Name == "migrate":
		r = stateops.Migrate(ctx, args.Request, c.From, c.To, progress)
	case c.Name == "export":
		r = stateops.Export(ctx, args.Request, c.File, progress)
	case c.Name == "unlock":
		r = stateops.Unlock(ctx, args.Request, c.LockID, progress)
	case c.Name == "restore":
		r = stateops.Restore(ctx, args.Request, c.Version, c.File, progress)
	case c.Name == "rekey":
		r = stateops.Rekey(ctx, args.Request, progress)
	default:
		r = stateops.History(ctx, args.Request, progress)
		r.Versions = append([]ledger.Version{}, r.Versions...)
	}
	r.Details, r.Warnings = append([]string{}, r.Details...), append([]string{}, r.Warnings...)
	r.Errors = append(fault.List{}, r.Errors...)
	return stateResult{r}
}
