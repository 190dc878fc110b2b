package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"fleet.vms/internal/stateops"
)

func init() { register(listCommand) }

func listCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [NAME|ADDRESS...]",
		Short: "List the VMs and other resources in the state",
		Long: `List the VMs and other resources in the state, with any restart that is owed and any change
that a run left unsettled. It takes no lock and does not ask Proxmox, so it shows what the last run saw.`,
		Example: `  fleet-vms list
  fleet-vms list id01 km01 --json`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	req := projectFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		res := stateops.List(cmd.Context(), *req, names, a.progress)
		return a.printStateResult(res, func() {
			head := []string{"VM", "SERVER", "NODE", "VMID", "ADDRESS", "NOTES"}
			a.table(head, len(res.Resources), func(i int) []any {
				r := res.Resources[i]
				return []any{r.VM, r.Server, r.Node, r.VMID, r.Address, strings.Join(r.Notes, ", ")}
			})
			a.progress(res.Msg)
		})
	}
	return cmd
}
