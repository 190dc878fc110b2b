package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"fleet.vms/internal/doctor"
)

func init() { register(doctorCommand) }

func doctorCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check everything that a run needs",
		Long: `Check the environment, git, the configuration, the providers, the state and its lock,
and each server's reachability, certificate and token. Then check every entry, changed or not,
against its node's bridges, stores, CPUs and files. Each fault comes with a next step.

It installs a provider that is missing, and changes nothing else. The exit code is 1
if a check failed; warnings alone give 0.`,
		Example: `  fleet-vms doctor --starter --var-file opentofu/prod.tfvars`,
		Args:    cobra.NoArgs,
	}
	req := projectFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		findings := doctor.Examine(cmd.Context(), *req, a.progress)
		failed := slices.ContainsFunc(findings, doctor.Finding.Failed)
		if !a.json {
			a.printFindings(findings)
		} else if err := a.printJSON(map[string]any{"failed": failed, "checks": findings}); err != nil {
			return err
		}
		if failed {
			return exitFailed
		}
		return nil
	}
	return cmd
}

func (a *app) printFindings(findings []doctor.Finding) {
	const statusWidth = len(doctor.Doubtful)
	colours := map[doctor.Health]string{
		doctor.Healthy: green, doctor.Doubtful: yellow, doctor.Faulty: red, doctor.Unchecked: yellow,
	}
	width := 0
	for _, f := range findings {
		width = max(width, len(f.Check))
	}
	margin := "\n" + strings.Repeat(" ", width+statusWidth+4)
	for _, f := range findings {
		text := f.Detail
		if f.Next != "" {
			text += "\nNext: " + f.Next
		}
		status := paint(a.Stdout, colours[f.Status], fmt.Sprintf("%-*s", statusWidth, f.Status))
		a.say(fmt.Sprintf("%-*s  %s  %s", width, f.Check, status, strings.ReplaceAll(text, "\n", margin)))
	}
}
