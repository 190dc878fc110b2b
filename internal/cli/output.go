package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"fleet.vms/internal/stateops"
)

func init() { register(outputCommand) }

func outputCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "output [NAME]",
		Short: "Show the outputs in the state",
		Long: `Show the outputs as the last run stored them. A sensitive one is never shown.
One that is named and is a string, a number or a bool is printed bare, for a script to read.`,
		Example: `  fleet-vms output
  fleet-vms output vms --json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	req := projectFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name := strings.Join(args, "")
		res := stateops.Output(cmd.Context(), *req, name, a.progress)
		return a.printStateResult(res, func() {
			switch value := res.Outputs[name].(type) {
			case string:
				a.say(value)
			case nil, map[string]any, []any:
				a.sayOutputs(res.Outputs)
			default:
				a.say(scalar(value))
			}
		})
	}
	return cmd
}

func (a *app) sayOutputs(outputs map[string]any) {
	if len(outputs) == 0 {
		a.progress("The state has no outputs.")
	}
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		lines := valueLines(name, outputs[name])
		if len(lines) == 0 {
			lines = []string{name + " = " + scalar(outputs[name])}
		}
		a.say(lines...)
	}
}
