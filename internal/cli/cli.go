// Package cli is the command line. It turns flags into a request and a result
// into text and an exit code, and decides nothing else.
//
// Each command lives in a file of its own and adds itself with register.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
)

// exitCode is how the process ends. As an error, it means that the command has said all there is to say.
type exitCode int

const (
	exitOK          exitCode = 0
	exitFailed      exitCode = 1
	exitChanges     exitCode = 2
	exitHostsFailed exitCode = 3
	exitUsage       exitCode = 64
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// usageError is a mistake in the command line itself.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Options are what the process gives the command line.
type Options struct {
	Version        string
	Stdout, Stderr io.Writer
	Run            func(ctx context.Context, req request.Request, progress func(string)) *report.Result
}

// commands makes each command under the root.
var commands []func(*app) *cobra.Command

// register adds commands to the root. Call it from init.
func register(makers ...func(*app) *cobra.Command) { commands = append(commands, makers...) }

// Main runs one command line, without the program's name, and returns the exit code.
func Main(ctx context.Context, args []string, options Options) int {
	a := &app{Options: options}
	root := a.root()
	root.SetArgs(append([]string{}, args...)) // with nil, cobra would read os.Args
	cmd, err := root.ExecuteContextC(ctx)

	var code exitCode
	switch {
	case err == nil:
		return int(exitOK)
	case errors.As(err, &code):
		return int(code)
	case a.flags == nil || errors.As(err, new(usageError)):
		next := fmt.Sprintf("See %s --help.", cmd.CommandPath())
		a.fail(fault.List{{Summary: err.Error(), Blame: fault.Request, Next: next}})
		return int(exitUsage)
	}
	a.fail(fault.All(err))
	return int(exitFailed)
}

// Crashed tells of the crash of the process that ran Main on args.
func Crashed(f *fault.Fault, args []string, options Options) {
	a := &app{Options: options, flags: &pflag.FlagSet{}}
	a.json = slices.Contains(args, "--json") || slices.Contains(args, "--json=true")
	a.markdown = slices.Contains(args, "--markdown") || slices.Contains(args, "--markdown=true")
	a.fail(fault.List{f})
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "fleet-vms",
		Short: "Plan and apply a fleet's Proxmox VMs from an OpenTofu configuration",
		Long: `Plan and apply a fleet's Proxmox VMs from an OpenTofu configuration, without tofu.

Secrets come from the environment: TF_ENCRYPTION, PROXMOX_VE_*, TF_VAR_*, PG_CONN_STR, AWS_* and TF_HTTP_*.
A flag whose help names a FLEET_VMS_* variable takes its default from there, or else from
fleet-vms.yml in the current folder.

Exit codes:
  0   done; for a plan, there is nothing to change
  1   refused, failed or interrupted
  2   a plan or a check has changes, or there is drift
  3   some VMs failed, and the others went on
  64  the command line is wrong
  70  an internal error`,
		Example: `  fleet-vms init
  fleet-vms plan web1
  fleet-vms apply web1
  fleet-vms doctor`,
		Version:       a.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(applyEnvironment(cmd.Flags()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
			if err != nil {
				return err
			}
			a.flags = cmd.Flags()
			return a.applyProjectFile(cmd)
		},
	}
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.SetVersionTemplate("fleet-vms {{.Version}}\n")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print one JSON value on stdout instead of text")
	for _, command := range commands {
		root.AddCommand(refuseUnknownSubcommand(command(a)))
	}
	return root
}

// refuseUnknownSubcommand is for a command that only groups others.
// Without it, cobra answers an unknown one with help and exits with 0.
func refuseUnknownSubcommand(cmd *cobra.Command) *cobra.Command {
	if cmd.HasSubCommands() && !cmd.Runnable() {
		cmd.Args = cobra.NoArgs
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	return cmd
}
