package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"fleet.vms/internal/importer"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
)

func init() { register(discoverCommand) }

func discoverCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "discover",
		Short: "List the guests that the state does not hold",
		Long: `List the VMs and containers that Proxmox has and the state does not, and say of each
whether it can be imported, and as which host. It takes no lock and writes nothing.`,
		Example: `  fleet-vms discover
  fleet-vms discover --json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	req := requestFlags(cmd, request.OtherCommand|request.RuledCommand)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		res := importer.Discover(cmd.Context(), *req, a.progress)
		return a.printGuests(res, "IMPORTABLE", func(g importer.Guest) string {
			switch {
			case !g.Importable:
				return "no"
			case g.Template:
				return "if named"
			}
			return "yes"
		})
	}
	return cmd
}

// printGuests prints the result of a discovery or an import, with one more column, and returns the exit code.
func (a *app) printGuests(res *importer.Result, column string, cell func(importer.Guest) string) error {
	if a.json {
		if err := a.printJSON(res); err != nil {
			return err
		}
	} else {
		a.warn(res.Warnings...)
		a.sayGuests(res, column, cell)
		if len(res.Errors) > 0 {
			a.printErrors(report.Errors(res.Errors))
		}
		if !res.Failed {
			a.say(res.Msg)
		}
	}
	switch {
	case res.Failed:
		return exitFailed
	case len(res.Errors) > 0:
		return exitHostsFailed
	}
	return nil
}

func (a *app) sayGuests(res *importer.Result, column string, cell func(importer.Guest) string) {
	a.table([]string{"VMID", "NAME", "TYPE", "NODE", "HOST", column}, len(res.Guests), func(i int) []any {
		g := res.Guests[i]
		kind, node := g.Type, g.Node
		if g.Template {
			kind = "template"
		}
		if g.Server != "" {
			node = g.Server + "/" + node
		}
		return []any{g.VMID, g.Name, kind, node, g.Host, cell(g)}
	})
	for _, g := range res.Guests {
		name := fmt.Sprintf("%s (%d)", cmp.Or(g.Name, g.Host), g.VMID)
		if g.Reason != "" && !g.Failed {
			a.say(name + ": " + g.Reason)
		}
		if len(g.LeftAlone) > 0 {
			a.say(name + ", left alone:")
		}
		for _, note := range g.LeftAlone {
			a.say("  " + note)
		}
	}
}
