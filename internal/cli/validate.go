package cli

import (
	"github.com/spf13/cobra"

	"fleet.vms/internal/request"
	"fleet.vms/internal/validate"
)

func init() { register(validateCommand) }

// needsNoSecret is the annotation of a command that goes on without the settings that only Ansible can read.
const needsNoSecret = "needs no secret"

func validateCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate",
		Short: "Check the configuration, tfvars and rules, without secrets",
		Long: `Check the configuration, the tfvars and the rules. It needs no state, no Proxmox and no secret,
so it can run on a fork's pull request and as a pre-commit hook.

A variable that is sensitive or has no value counts as unknown, as do all resources and data sources.
The backend's and the encryption's settings are left to doctor. A provider or a module that is missing
is fetched into the cache. If that fails, the result says what was not checked.
Like tofu validate, it starts the providers that the configuration names, so it is no sandbox.

The exit code is 1 if there is a fault. Warnings, and what was not checked, give 0.`,
		Example: `  fleet-vms validate
  fleet-vms validate --starter --var-file opentofu/prod.tfvars --json`,
		Args:        cobra.NoArgs,
		Annotations: map[string]string{needsNoSecret: "true"},
	}
	req := requestFlags(cmd, request.OtherCommand|request.RuledCommand)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		res := validate.Run(cmd.Context(), *req, a.progress)
		if !a.json {
			a.printValidation(res)
		} else if err := a.printJSON(res); err != nil {
			return err
		}
		if res.Failed {
			return exitFailed
		}
		return nil
	}
	return cmd
}

func (a *app) printValidation(res *validate.Result) {
	a.warn(res.Warnings...)
	if res.Failed {
		a.printErrors(res.Msg)
	} else {
		a.say(res.Msg)
	}
	for _, what := range res.Unchecked {
		a.say("Not checked: " + what + ".")
	}
}
