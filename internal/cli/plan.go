package cli

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"fleet.vms/internal/fleet"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
	"fleet.vms/internal/review"
)

func init() { register(planCommand, applyCommand) }

func planCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan [NAME...]",
		Short: "Show what an apply would do to these VMs, and its digest",
		Long: `Show what an apply would do to these VMs, and its digest. Nothing is changed.

Every guard is checked as in an apply. The exit code is 0 with nothing to change,
and 2 with changes. No inventory is checked: only the role does that.`,
		Example: `  fleet-vms plan id01 km01 --starter --var-file opentofu/prod.tfvars
  fleet-vms plan id01 --diff
  fleet-vms plan --all --markdown
  fleet-vms plan --all --config-dir ../fleet-opentofu --json`,
	}
	runFlags(a, cmd).Check = true
	cmd.Flags().BoolVar(&a.markdown, "markdown", false,
		"print a comment for a pull request; with --json, it is the member markdown")
	return cmd
}

func applyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply [NAME...]",
		Short: "Make or change these VMs",
		Long: `Make or change these VMs. It asks no question: read a plan first, and pass its
digest to --approve to apply exactly that. No inventory is checked: only the role does that.`,
		Example: `  fleet-vms apply id01 --approve DIGEST
  fleet-vms apply id01 km01 --restart defer
  fleet-vms apply id01 --state adopted
  fleet-vms apply id01 --state rebuilt --keep-disks scsi2 --allow id01:rebuild
  fleet-vms apply id01 --state absent --allow id01:destroy`,
	}
	req := runFlags(a, cmd)
	cmd.Flags().BoolVar(&req.Check, "check", false, "change nothing: the same as plan")
	return cmd
}

// runFlags makes cmd a command that plans or applies.
func runFlags(a *app, cmd *cobra.Command) *request.Request {
	req := requestFlags(cmd, request.PlanCommand)
	diff := cmd.Flags().Bool("diff", false, "show every difference on a line of its own, with its source and impact")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		req.Hosts = hostsNamed(names)
		countErr := checkCounts(req.Options(request.PlanCommand))
		switch {
		case req.All && len(names) > 0:
			return usagef("give VM names or --all, not both")
		case !req.All && len(req.Hosts) == 0 && len(req.ExtraTargets) == 0:
			return usagef("name the VMs, or use --all for the whole configuration")
		case countErr != nil:
			return countErr
		case cmd.Flags().Changed("approve") && strings.TrimSpace(req.Approve) == "":
			// Most likely a script's variable came out empty. To go on would apply an unread plan.
			return usagef("--approve has no digest")
		case req.Values && !a.json:
			return usagef("--values needs --json")
		}
		return a.planOrApply(cmd.Context(), *req, *diff)
	}
	return req
}

// hostsNamed returns a host for each VM name, once however often it is typed.
// Commas separate names, as in Ansible's --limit.
func hostsNamed(names []string) []fleet.Host {
	var hosts []fleet.Host
	seen := map[string]bool{}
	for name := range strings.SplitSeq(strings.Join(names, ","), ",") {
		if vm := strings.ToLower(strings.TrimSpace(name)); vm != "" && !seen[vm] {
			seen[vm] = true
			hosts = append(hosts, fleet.Host{Name: vm, VM: vm})
		}
	}
	return hosts
}

func (a *app) planOrApply(ctx context.Context, req request.Request, diff bool) error {
	if req.ProjectFile == "" { // A project's inventory is made from the configuration, and can't disagree with it.
		a.progress("No inventory was checked: the command line does not compare the VMs' networks with one.")
	}
	result := a.Run(ctx, req, func(line string) { a.progress(paintImpact(a.Stderr, line)) })
	var err error
	switch {
	case a.markdown:
		err = a.printComment(ctx, req, result)
	case a.json:
		err = a.printJSON(result)
	default:
		a.printResult(result, req.Check, diff)
	}
	if err != nil {
		return err
	}
	hostFailed := false
	for _, h := range result.Hosts {
		hostFailed = hostFailed || h.Failed
	}
	switch {
	case result.Failed:
		return exitFailed
	case hostFailed || len(result.Errors) > 0:
		return exitHostsFailed
	case req.Check && result.Changed:
		return exitChanges
	}
	return nil
}

func (a *app) printResult(r *report.Result, check, diff bool) {
	a.warn(r.Warnings...)
	if diff {
		for line := range strings.Lines(r.Diff) {
			a.say(strings.TrimSuffix(line, "\n"))
		}
	} else {
		a.printTable(r.Changes, check)
	}
	if r.Failed {
		a.printErrors(r.Msg)
		return
	}
	if len(r.Errors) > 0 {
		a.printErrors(report.Errors(r.Errors))
	}
	a.say(r.Msg)
	if check && r.Digest != "" {
		a.say("Digest: " + r.Digest)
	}
}

func (a *app) printTable(changes []report.Change, check bool) {
	if !check && sameFile(a.Stdout, a.Stderr) {
		// The reader saw the plan among the progress lines, so only what went otherwise is news.
		changes = slices.DeleteFunc(slices.Clone(changes), func(c report.Change) bool {
			return c.Status == report.Applied && !c.Unready
		})
	}
	for _, line := range report.Table(changes) {
		a.say(paintImpact(a.Stdout, line))
	}
}

// impactColours marks what loses data in red, and what takes a guest down in yellow.
var impactColours = map[string][]review.Impact{
	green:  {review.ImpactCreate, review.ImpactLive, review.ImpactStart, review.ImpactMigrate},
	yellow: {review.ImpactRestart, review.ImpactUnknown, review.ImpactStop},
	red:    {review.ImpactDetach, review.ImpactReplace, review.ImpactDestroy},
}

// paintImpact colours the second column of a line of the table.
func paintImpact(w io.Writer, line string) string {
	columns := strings.Fields(line)
	for colour, impacts := range impactColours {
		if len(columns) > 1 && slices.Contains(impacts, review.Impact(strings.ToLower(columns[1]))) {
			return strings.Replace(line, "  "+columns[1], "  "+paint(w, colour, columns[1]), 1)
		}
	}
	return line
}
