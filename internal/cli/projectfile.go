package cli

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"fleet.vms/internal/projectfile"
	"fleet.vms/internal/request"
)

const (
	projectFileFlag = "project-file"
	noProjectFile   = "none"
)

// projectFileName is the value of --project-file. It carries the request that the file's settings go into.
type projectFileName struct {
	path string
	into *request.Request
}

func (p *projectFileName) String() string { return p.path }
func (p *projectFileName) Type() string   { return "string" }

func (p *projectFileName) Set(path string) error {
	p.path = path
	return nil
}

func addProjectFileFlag(cmd *cobra.Command, req *request.Request) {
	cmd.Flags().Var(&projectFileName{into: req}, projectFileFlag,
		"the project `FILE`, or none; "+projectfile.Names[0]+" in this folder if not set")
	takeFromEnvironment(cmd.Flags(), projectFileFlag, "FLEET_VMS_PROJECT_FILE")
}

// applyProjectFile sets each option that no flag and no variable has set from the project file, if there is one.
func (a *app) applyProjectFile(cmd *cobra.Command) error {
	f := cmd.Flags()
	flag := f.Lookup(projectFileFlag)
	if flag == nil {
		return nil
	}
	name := flag.Value.(*projectFileName)
	path, req := name.path, name.into
	if path == "" {
		if i := slices.IndexFunc(projectfile.Names, request.Exists); i >= 0 {
			path = projectfile.Names[i]
		}
	}
	if path == "" || strings.EqualFold(path, noProjectFile) {
		return nil
	}
	if err := request.Absolute(&path); err != nil {
		return err
	}
	sourceGiven := slices.ContainsFunc(sourceFlags, func(source string) bool { return isGiven(f, source) })
	file, err := projectfile.Read(path)
	if errors.Is(err, projectfile.ErrNotOurs) && sourceGiven && name.path == "" {
		return nil // A playbook may well have this name.
	}
	if err != nil {
		return err
	}
	if sourceGiven {
		a.progress("The configuration is not taken from " + path + ", but its other settings are.")
	}
	if cmd.Annotations[needsNoSecret] != "" {
		for _, setting := range file.DropSecrets() {
			a.warn("The setting " + setting + " is left out, since only Ansible can read it.")
		}
	}
	req.ProjectFile = path
	inventoryGiven := isGiven(f, "inventory-dir")
	if !inventoryGiven {
		req.InventoryDir = filepath.Dir(path)
	}
	return file.Apply(req, func(o request.Option) bool {
		return isGiven(f, o.FlagName()) ||
			(sourceGiven && slices.Contains(sourceFlags, o.FlagName())) ||
			(inventoryGiven && o.Name == "var_file")
	})
}

// isGiven reports whether the command has a flag, and the command line or the flag's variable has set it.
func isGiven(f *pflag.FlagSet, name string) bool {
	flag := f.Lookup(name)
	if flag == nil {
		return false
	}
	isSet := func(variable string) bool { return os.Getenv(variable) != "" }
	return flag.Changed || slices.ContainsFunc(flag.Annotations[environmentKey], isSet)
}
