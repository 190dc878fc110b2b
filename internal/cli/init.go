package cli

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"fleet.vms/internal/scaffold"
)

func init() { register(initCommand) }

func initCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a new project",
		Long: `Write a new project into DIR, or the current folder: fleet-vms.yml, a playbook, an OpenTofu
configuration with no guest yet, and a passphrase for its state in secrets.env.

On a terminal it asks for what the flags leave open, and offers what the server has. With --no-input,
or without a terminal, it takes the token from PROXMOX_VE_API_TOKEN, and needs a flag wherever
there is more than one answer. It changes nothing in Proxmox, and overwrites no file.`,
		Example: `  fleet-vms init
  fleet-vms init lab --no-input --endpoint pve.example.com --fingerprint 5A:1C:...:9E \
    --datastore local-lvm --image local:import/debian.qcow2 --ssh-key ~/.ssh/id_ed25519.pub`,
		Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return nil, cobra.ShellCompDirectiveFilterDirs
		},
	}
	var o scaffold.Options
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&o.Endpoint, "endpoint", "",
		"the server, as `HOST` (on port 8006), HOST:PORT or a URL [$PROXMOX_VE_ENDPOINT]")
	f.StringArrayVar(&o.Fingerprints, "fingerprint", nil,
		"the `SHA256` of its certificate, or HOST=SHA256; needed unless an authority signed it")
	f.StringVar(&o.Node, "node", "", "the `NODE` for new guests (default: wherever most memory is free)")
	f.StringVar(&o.Datastore, "datastore", "", "the `STORE` for their disks")
	f.StringVar(&o.Bridge, "bridge", "", "their `BRIDGE` or VNet")
	f.StringVar(&o.Image, "image", "",
		"their `SOURCE`: a URL, a volume, or a template's name or VMID; else each guest names its own")
	f.StringArrayVar(&o.SSHKeys, "ssh-key", nil,
		"a public `KEY` that may log in, or its file; may repeat (default: the only one in ~/.ssh)")
	noInput := f.Bool("no-input", false, "ask nothing")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o.Dir, o.Environment, o.Progress = strings.Join(args, ""), os.Environ(), a.progress
		if !*noInput {
			o.Asker = scaffold.Terminal(os.Stdin, a.Stderr)
		}
		result, err := scaffold.Write(cmd.Context(), o)
		if err != nil {
			return err
		}
		a.warn(result.Warnings...)
		if a.json {
			return a.printJSON(result)
		}
		a.sayProject(result)
		return nil
	}
	return cmd
}

func (a *app) sayProject(r *scaffold.Result) {
	a.say("", "Wrote a project for "+r.Endpoint)
	a.say(r.Advice...)
	a.say("", "Then run:")
	for _, command := range r.Next {
		a.say("  " + command)
	}
}
