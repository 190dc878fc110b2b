package cli

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"fleet.vms/internal/request"
	"fleet.vms/internal/semaphore"
)

func init() { register(semaphoreCommand) }

func semaphoreCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "semaphore",
		Short: "Set up a Semaphore project for the fleet, and run its templates",
		Long: `Set up a Semaphore project for the fleet, and run its templates.

setup and run take the API token from SEMAPHORE_API_TOKEN.`,
		Example: `  fleet-vms semaphore init --tarball fleet-vms-VERSION.tar.gz
  fleet-vms semaphore setup
  fleet-vms semaphore run plan id01`,
	}
	cmd.AddCommand(semaphoreInit(a), semaphoreSetup(a), semaphoreRun(a))
	return cmd
}

func semaphoreInit(a *app) *cobra.Command {
	o := semaphore.InitOptions{Dir: ".", Warn: a.warn}
	cmd := &cobra.Command{
		Use:   "init [REPO] --tarball FILE|URL",
		Short: "Write the project file, the playbooks and the pinned collection into a repo",
		Long: `Write the project file, the playbooks and the pinned collection into a repo.

If the repo has a fleet-vms.yml, that becomes the inventory, so that Semaphore runs with its settings.
The secrets to copy are filled in from it too, and its last makes semaphore_vm needless.`,
		Example: `  fleet-vms semaphore init --tarball ~/fleet-vms-VERSION.tar.gz
  fleet-vms semaphore init ../playbooks --tarball https://example.com/fleet-vms-VERSION.tar.gz`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				o.Dir = args[0]
			}
			written, err := semaphore.Init(o)
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(map[string]any{"files": written})
			}
			for _, w := range written {
				a.say(fmt.Sprintf("%-9s  %s", w.Status, w.Path))
			}
			const next = "Fill in %s, commit and push these files, then run fleet-vms semaphore setup."
			a.say(fmt.Sprintf(next, semaphore.FileName))
			return nil
		},
	}
	cmd.Flags().StringVar(&o.Tarball, "tarball", "", "the release tarball: a `FILE` to copy in, or a URL to pin")
	cmd.Flags().StringVar(&o.PlaybookDir, "playbook-dir", ".", "the `DIR` within the repo for the playbooks")
	cmd.Flags().BoolVar(&o.Force, "force", false, "overwrite playbooks that differ from this release's")
	_ = cmd.MarkFlagRequired("tarball") // the flag exists
	return cmd
}

// projectFile gives cmd the flag that names the project file, and returns what loads it.
func projectFile(a *app, cmd *cobra.Command) func() (*semaphore.File, error) {
	path := cmd.Flags().StringP("file", "f", semaphore.FileName, "the project `FILE`")
	return func() (*semaphore.File, error) {
		f, err := semaphore.Load(*path)
		if err == nil && f.Unencrypted() {
			a.warn("Semaphore's url is http, so the token and any secrets cross the network unencrypted.")
		}
		return f, err
	}
}

func semaphoreSetup(a *app) *cobra.Command {
	var o semaphore.SetupOptions
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Make the Semaphore project match the project file",
		Long: `Make the Semaphore project match the project file. It can be run again at any
time, leaves alone what it did not make, and prints no secret.

It matches by name: the six templates, the view VMs, and the objects whose names start with
fleet.vms. What you add to them stays. A variable or secret that you remove from the file is
removed from Semaphore. A secret that exists is changed only with --update-secrets.`,
		Example: `  fleet-vms semaphore setup --dry-run
  fleet-vms semaphore setup --update-secrets`,
		Args: cobra.NoArgs,
	}
	load := projectFile(a, cmd)
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "change nothing; exit with 2 if there is something to change")
	cmd.Flags().BoolVar(&o.UpdateSecrets, "update-secrets", false, "write again the secrets that Semaphore already has")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		f, err := load()
		if err != nil {
			return err
		}
		o.Repo, o.Warn = filepath.Dir(cmd.Flag("file").Value.String()), a.warn
		steps, err := semaphore.Setup(cmd.Context(), f, o)
		if !a.json {
			a.printSteps(steps, o.DryRun, err == nil)
		} else if err == nil {
			err = a.printJSON(map[string]any{"changed": len(steps) > 0, "steps": append([]semaphore.Step{}, steps...)})
		}
		if err == nil && o.DryRun && len(steps) > 0 {
			return exitChanges
		}
		return err
	}
	return cmd
}

func (a *app) printSteps(steps []semaphore.Step, dryRun, complete bool) {
	for _, step := range steps {
		line := fmt.Sprintf("%s %s %q", step.Action, step.Kind, step.Name)
		if len(step.Fields) > 0 {
			line += ": " + strings.Join(step.Fields, ", ")
		}
		a.say(line)
	}
	switch {
	case !complete:
	case len(steps) == 0:
		a.say("No changes.")
	case dryRun:
		a.say("This was a dry run: nothing was changed.")
	default:
		a.say("The project now matches the file.")
	}
}

func semaphoreRun(a *app) *cobra.Command {
	var task semaphore.Task
	cmd := &cobra.Command{
		Use:   "run " + strings.Join(semaphore.TemplateNames(), "|") + " [HOST|GROUP...]",
		Short: "Start a template, follow its log, and exit with its result",
		Long: `Start a template, follow its log, and exit with its result: 0 if the task
succeeded, else 1. Ctrl-C stops following; the task goes on.`,
		Example: `  fleet-vms semaphore run plan id01 km01
  fleet-vms semaphore run apply id01 km01 --digest DIGEST
  fleet-vms semaphore run drift
  fleet-vms semaphore run remove id01 --confirm id01
  fleet-vms semaphore run rebuild id01 --confirm id01 --keep-disks scsi2`,
		Args:      cobra.MinimumNArgs(1),
		ValidArgs: semaphore.TemplateNames(),
	}
	load, f := projectFile(a, cmd), cmd.Flags()
	f.StringVar(&task.Digest, "digest", "", "the `DIGEST` of the plan that you read")
	f.StringArrayVar(&task.Allow, "allow", nil, "consent as `NAME:ACTION`; the same for plan and apply")
	choice(cmd, &task.Restart, "restart", "whether a running VM may go down; the same for plan and apply",
		request.RestartModes...)
	f.StringVar(&task.Confirm, "confirm", "", "for remove and rebuild, the VM's `NAME` again")
	f.StringArrayVar(&task.Keep, "keep-disks", nil, "for rebuild, the `INTERFACES` of the disks to keep, or none")
	f.StringVar(&task.Message, "message", "", "a `TEXT` that Semaphore shows beside the task")
	f.BoolVar(&task.DryRun, "dry-run", false, "run the task in check mode")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, err := load()
		if err != nil {
			return err
		}
		task.Template, task.Target = args[0], args[1:]
		outcome, err := semaphore.Run(cmd.Context(), file, task, a.printTaskLine, a.progress)
		if err == nil && a.json {
			err = a.printJSON(outcome)
		}
		if err != nil {
			return err
		}
		a.progress(fmt.Sprintf("Task %d ended: %s.", outcome.ID, outcome.Status))
		if !outcome.Succeeded() {
			return exitFailed
		}
		return nil
	}
	return cmd
}

func (a *app) printTaskLine(line string) {
	switch {
	case a.json:
		a.progress(semaphore.WithoutColour(line))
	case takesColour(a.Stdout):
		a.say(line)
	default:
		a.say(semaphore.WithoutColour(line))
	}
}
