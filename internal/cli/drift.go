package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
)

func init() { register(driftCommand) }

func driftCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drift [NAME...]",
		Short: "List what was changed behind our back",
		Long: `List what was changed behind our back: each attribute that is not as the last apply left it.
Edits that are not applied yet are left out. With no name, everything is checked. Nothing is changed.

The exit code is 0 with no drift, 2 with drift, and 3 if some guests could not be read.
What ignore_changes covers is listed, but does not count.`,
		Example: `  fleet-vms drift
  fleet-vms drift id01 km01 --json`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	req := projectFlags(cmd)
	for _, o := range req.Options(request.PlanCommand) {
		if o.Name == "enforce" || o.Name == "parallelism" { // They bear on how Proxmox is read.
			addFlag(cmd, o)
			takeFromEnvironment(cmd.Flags(), o.FlagName(), o.EnvName())
		}
	}
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		req.Hosts = hostsNamed(names)
		if len(names) > 0 && len(req.Hosts) == 0 {
			return usagef("a name is empty: give none to check everything")
		}
		if req.Parallelism < 1 {
			return usagef("--parallelism must be at least 1")
		}
		req.All, req.Check, req.OnlyDrift = len(names) == 0, true, true
		req.Rules = nil // They judge changes, and none is made.
		return a.listDrift(cmd.Context(), *req)
	}
	return cmd
}

func (a *app) listDrift(ctx context.Context, req request.Request) error {
	result := a.Run(ctx, req, a.progress)
	a.warn(result.Warnings...)
	// Once there is a plan, its refusals are about an apply. Only a name that leads nowhere is this command's concern.
	drift := result.Drift
	slips := slices.DeleteFunc(slices.Clone(result.Errors), func(f *fault.Fault) bool {
		return f.Blame != fault.Request
	})
	switch {
	case drift == nil && !result.Failed:
		return fault.New(fault.Request, "Nothing was compared", "%s", result.Msg)
	case drift == nil || ctx.Err() != nil && result.Failed:
		return result.Errors.Err()
	case len(slips) > 0:
		return slips.Err()
	case a.json:
		if err := a.printJSON(drift); err != nil {
			return err
		}
	default:
		a.say(drift.Table...)
		a.say(drift.Summary())
	}
	switch {
	case slices.ContainsFunc(drift.Unchecked, func(u report.Unchecked) bool { return u.Failed }):
		return exitHostsFailed
	case len(drift.Found) > 0:
		return exitChanges
	}
	return nil
}
