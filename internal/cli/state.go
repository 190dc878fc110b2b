package cli

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
	"fleet.vms/internal/stateops"
	"fleet.vms/internal/storage/ledger"
)

func init() { register(stateCommand) }

func stateCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "state",
		Short: "Move, migrate, restore, rekey, export or unlock the state",
		Long: `Work on the state itself. None of these commands asks Proxmox anything, or changes a VM.

Each that changes the state takes --check, which writes nothing and exits with 2 if there is something to do.`,
		Example: `  fleet-vms state history
  fleet-vms state mv id01 auth01 --check`,
	}
	cmd.AddCommand(moveCommand(a), migrateCommand(a), historyCommand(a), restoreCommand(a), rekeyCommand(a))
	cmd.AddCommand(exportCommand(a), unlockCommand(a))
	return cmd
}

// changingFlags gives cmd the flags of a command that changes the state.
func changingFlags(cmd *cobra.Command) *request.Request {
	req := projectFlags(cmd)
	addCheckFlag(cmd, req)
	return req
}

func addCheckFlag(cmd *cobra.Command, req *request.Request) {
	cmd.Flags().BoolVar(&req.Check, "check", false, "say what would be done, and write nothing")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
}

func moveCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mv FROM TO",
		Short: "Follow a renamed entry, so that its VM is kept",
		Long: `Give a VM, a module or a resource another address in the state. Use it when you rename
a key in the tfvars: the next run then renames the VM instead of making a new one.

It stops if the new address is taken, or if a change at either address is unfinished.`,
		Example: `  fleet-vms state mv id01 auth01
  fleet-vms state mv 'module.vm["id01"]' 'module.database["id01"]' --check`,
		Args: cobra.ExactArgs(2),
	}
	req := changingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.printStateChange(stateops.Move(cmd.Context(), *req, args[0], args[1], a.progress), req.Check)
	}
	return cmd
}

func migrateCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate --to local|pg|s3|http",
		Short: "Move the state to another backend",
		Long: `Move the state, its journal, its history and its log to another backend.

The source is the backend that runs use or, if that is already the destination, the one that they used
before. Each --backend-config goes to the one of the two that has such a setting. If both are of one kind,
give the source's settings by --from-backend-config.

The copy is read back before the source is marked as retired, and a later run on the source is refused.
A destination that holds another lineage or a newer serial is never overwritten.`,
		Example: `  fleet-vms state migrate --to pg --check
  fleet-vms state migrate --to s3 --backend-config backend.hcl
  fleet-vms state migrate --to s3 --backend-config new.hcl --from-backend-config old.hcl
  fleet-vms state migrate --from terraform.tfstate --to local --local-state-dir /srv/state`,
		Args: cobra.NoArgs,
	}
	var to string
	choice(cmd, &to, "to", "the backend to move to", request.Backends...)
	_ = cmd.MarkFlagRequired("to") // the flag is new
	from := cmd.Flags().String("from", "", "the `SOURCE`: a backend, or the path of a state file")
	req := changingFlags(cmd)
	cmd.Flags().Var(entries{&req.StateOp.FromConfig}, "from-backend-config",
		"a setting of the source as `NAME=VALUE`, or a file of them, in place of every --backend-config; repeatable")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.printStateChange(stateops.Migrate(cmd.Context(), *req, *from, to, a.progress), req.Check)
	}
	return cmd
}

func historyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history",
		Short: "List the versions of the state that can be restored",
		Long: `List the last 50 versions of the state, oldest first. Each run that changed the state left one.
A version by "(found)" is one that tofu, or a run that died, had written; its time is when a run found it.`,
		Example: `  fleet-vms state history
  fleet-vms state history --json`,
		Args: cobra.NoArgs,
	}
	req := projectFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		res := stateops.History(cmd.Context(), *req, a.progress)
		return a.printStateResult(res, func() {
			head := []string{"VERSION", "TIME (UTC)", "SERIAL", "RESOURCES", "BY"}
			a.table(head, len(res.Versions), func(i int) []any { return versionRow(res.Versions[i]) })
			a.say(res.Msg)
		})
	}
	return cmd
}

func versionRow(v ledger.Version) []any {
	if v.Unreadable != "" {
		return []any{v.Number, nil, nil, nil, "(" + v.Unreadable + ")"}
	}
	if v.Who == "" {
		v.Who = "(found)"
	}
	return []any{v.Number, v.Time.UTC().Format("2006-01-02 15:04:05"), v.Serial, v.Resources, v.Who}
}

func restoreCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore VERSION",
		Short: "Make an earlier version the current state",
		Long: `Make a version from the history, or a copy in a file, the current state. No VM is changed.

What it replaces goes into the history. A VM that the earlier state lacks would live on
unmanaged, so each of those needs --allow NAME:forget.`,
		Example: `  fleet-vms state restore 12 --check
  fleet-vms state restore 12 --allow km01:forget
  fleet-vms state restore --file prod.tfstate.backup`,
		Args: cobra.MaximumNArgs(1),
	}
	req := changingFlags(cmd)
	file := cmd.Flags().String("file", "", "restore the state in `FILE`, such as a rescue copy, and not a version")
	cmd.Flags().StringArrayVar(&req.Allow, "allow", nil, "consent as `NAME:forget`; repeatable")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		version, err := strconv.Atoi(strings.Join(args, ""))
		if (len(args) == 1) == (*file != "") || (len(args) == 1 && (err != nil || version < 1)) {
			return usagef("give either a version's number, from fleet-vms state history, or --file")
		}
		return a.printStateChange(stateops.Restore(cmd.Context(), *req, version, *file, a.progress), req.Check)
	}
	return cmd
}

func rekeyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rekey",
		Short: "Seal the state and its records with a new key",
		Long: `Seal the state, its journal, its history and its log anew, with the first method and a new salt.

To change the passphrase, add a key provider and a method under new names to TF_ENCRYPTION, make
the old method the fallback, and run this. After that the old ones can go.`,
		Example: `  fleet-vms state rekey --check
  fleet-vms state rekey`,
		Args: cobra.NoArgs,
	}
	req := changingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.printStateChange(stateops.Rekey(cmd.Context(), *req, a.progress), req.Check)
	}
	return cmd
}

func exportCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [FILE]",
		Short: "Write a copy of the state that tofu opens",
		Long: `Write a copy of the state, sealed as the state is, to a new file that only you can read.
With no file, an encrypted state is printed.

The copy has what a run that died had finished. A file that exists is never replaced.`,
		Example: `  fleet-vms state export backup.tfstate
  tofu show backup.tfstate`,
		Args: cobra.MaximumNArgs(1),
	}
	req := changingFlags(cmd)
	cmd.ValidArgsFunction = nil
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch file := strings.Join(args, ""); {
		case file != "" && file != "-":
			return a.printStateChange(stateops.Export(cmd.Context(), *req, file, a.progress), req.Check)
		case a.json || req.Check:
			return usagef("--json and --check need a file to export to")
		}
		return a.printStateResult(stateops.ExportTo(cmd.Context(), *req, a.Stdout, a.progress), func() {})
	}
	return cmd
}

func unlockCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unlock ID",
		Short: "Free a lock whose holder has died",
		Long: `Free the lock of an s3 or http backend, ours or tofu's, if it has this ID. A run that is locked
out shows the ID, and so does fleet-vms doctor.

Be sure that the holder has died: two runs at once can make a VM twice.`,
		Example: `  fleet-vms state unlock 0b6f4a1e-5c1d-4f0a-9d57-3f2a7c9e8b41 --check
  fleet-vms state unlock 0b6f4a1e-5c1d-4f0a-9d57-3f2a7c9e8b41`,
		Args: cobra.ExactArgs(1),
	}
	req := changingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.printStateChange(stateops.Unlock(cmd.Context(), *req, args[0], a.progress), req.Check)
	}
	return cmd
}

// printStateResult prints a result as JSON, or else its errors, or else calls asText.
func (a *app) printStateResult(res *stateops.Result, asText func()) error {
	if a.json {
		if err := a.printJSON(res); err != nil {
			return err
		}
	} else {
		a.warn(res.Warnings...)
		if res.Failed {
			a.printErrors(res.Msg)
		} else {
			asText()
		}
	}
	if res.Failed {
		return exitFailed
	}
	return nil
}

func (a *app) printStateChange(res *stateops.Result, check bool) error {
	err := a.printStateResult(res, func() { a.say(append(res.Details, res.Msg)...) })
	if err == nil && check && res.Changed {
		return exitChanges
	}
	return err
}

// table prints rows in columns under a head, or nothing if there are none. An empty cell shows as a dash.
func (a *app) table(head []string, rows int, row func(int) []any) {
	if rows == 0 {
		return
	}
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	lines := []string{strings.Join(head, "\t")}
	for i := range rows {
		var cells []string
		for _, cell := range row(i) {
			if cell == nil || cell == "" {
				cell = "-"
			}
			cells = append(cells, report.Visible(fmt.Sprint(cell)))
		}
		lines = append(lines, strings.Join(cells, "\t"))
	}
	_, _ = w.Write([]byte(strings.Join(lines, "\n"))) // it writes to memory
	_ = w.Flush()
	a.say(text.String())
}
