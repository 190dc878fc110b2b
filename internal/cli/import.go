package cli

import (
	"github.com/spf13/cobra"

	"fleet.vms/internal/importer"
	"fleet.vms/internal/request"
)

func init() { register(importCommand) }

func importCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import [NAME|VMID...]",
		Short: "Write the configuration of existing guests, and adopt them",
		Long: `Write a resource block for each of these guests into a new file in the root module, and take
the guest into the state. A guest is kept only if its block plans no change and the rules allow it.
Nothing is written to Proxmox. A template is imported only if it is named.`,
		Example: `  fleet-vms import --all --check
  fleet-vms import web1 105`,
	}
	req := requestFlags(cmd, request.OtherCommand|request.RuledCommand)
	addCheckFlag(cmd, req)
	all := cmd.Flags().Bool("all", false, "import every guest that the state does not hold, but no template")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var names []string
		for _, host := range hostsNamed(args) {
			names = append(names, host.Name)
		}
		switch {
		case *all && len(args) > 0:
			return usagef("give names or --all, not both")
		case !*all && len(names) == 0:
			return usagef("name the guests, or use --all")
		}
		res := importer.Import(cmd.Context(), *req, names, a.progress)
		err := a.printGuests(res, "FILE", func(g importer.Guest) string {
			switch {
			case g.Failed:
				return "(failed)"
			case g.File == "":
				return "(skipped)"
			}
			return g.File
		})
		if err == nil && req.Check && res.Changed {
			return exitChanges
		}
		return err
	}
	return cmd
}
