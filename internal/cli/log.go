package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"fleet.vms/internal/stateops"
	"fleet.vms/internal/storage/ledger"
)

func init() { register(logCommand) }

func logCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "log [NAME|ADDRESS]",
		Short: "Show who changed what, and when",
		Long: fmt.Sprintf(`Show the last %d runs that set out to change something, oldest first: when, who, from which commit,
each attribute, and how it ended. With a name, show only that VM, also under its other names.

It takes no lock and does not ask Proxmox.`, ledger.KeptRuns),
		Example: `  fleet-vms log
  fleet-vms log id01 --json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	req := projectFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		res := stateops.Log(cmd.Context(), *req, strings.Join(args, ""), a.progress)
		return a.printStateResult(res, func() {
			for _, e := range res.Runs {
				a.say(append(e.Lines(), "")...)
			}
			a.say(res.Msg)
		})
	}
	return cmd
}
