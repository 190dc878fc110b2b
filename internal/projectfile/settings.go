// Package projectfile knows fleet-vms.yml: which of the role's options it may hold, and what they mean there.
//
// The file has two readers, which must come to the same request. Ansible parses it as a source of our inventory plugin,
// and hands the settings on to the role. The command line parses it here, and refuses what only Ansible can evaluate.
package projectfile

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/request"
	"fleet.vms/internal/values"
)

// Names are what a project file is called. The first is the usual one.
var Names = []string{"fleet-vms.yml", "fleet-vms.yaml"}

// Plugin is the value of the key plugin, by which Ansible knows whose file it is.
const Plugin = "fleet.vms.fleet"

// inventoryKeys are for Ansible's inventory alone. Its strict is not among them, since that is vms_strict as well.
var inventoryKeys = []string{"plugin", "compose", "groups", "keyed_groups", "use_extra_vars", "leading_separator"}

// Options returns the role's options that a project file may hold, with their fields in req. Like the environment,
// a file outlasts a run, so it holds no target, no consent and no digest.
func Options(req *request.Request) []request.Option {
	return slices.DeleteFunc(req.Options(request.Role), func(o request.Option) bool {
		return !o.FromEnv && o.Name != "variables" && o.Name != "outputs"
	})
}

// Is reports whether a source of the inventory plugin is a project file: it is named as one, or has a setting that
// only the role can use. Any other source hands nothing on, since its playbook has settings of its own.
func Is(path string, settings map[string]any) bool {
	if slices.ContainsFunc(Names, func(name string) bool { return strings.HasSuffix(path, name) }) {
		return true
	}
	return slices.ContainsFunc(Options(new(request.Request)), func(o request.Option) bool {
		_, isSet := settings[o.Name]
		return isSet && o.For&request.Inventory == 0 && o.Name != "strict"
	})
}

// File is a project file's settings.
type File struct {
	Path     string         // absolute
	Settings map[string]any // by key, as package values takes them

	lines map[string]int // of each key, if Read parsed the file
	text  string         // set by parse
}

// Apply sets each option of req that the file has and that is not outranked. It tells all faults together.
func (f *File) Apply(req *request.Request, outranked func(request.Option) bool) error {
	known := map[string]request.Option{}
	for _, o := range Options(req) {
		known[o.Name] = o
	}
	var faults fault.List
	for _, key := range slices.Sorted(maps.Keys(f.Settings)) {
		o, isKnown := known[key]
		switch {
		case slices.Contains(inventoryKeys, key):
		case !isKnown:
			faults.Add(unknown(key, slices.Sorted(maps.Keys(known))).In(f.place(key)))
		case key == rulesKey: // Nothing outranks them, or a flag would lift the team's rules unseen.
			faults.Add(f.addRules(&req.Rules))
		case !values.Blank(f.Settings[key]) && !outranked(o):
			faults.Add(f.set(o))
		}
	}
	return faults.Err()
}

// NeedsAnsible reports whether a setting holds what only Ansible can evaluate, such as a template.
func (f *File) NeedsAnsible(name string) bool {
	_, is := f.Settings[name].(unreadable)
	return is
}

func (f *File) set(o request.Option) error {
	value := f.Settings[o.Name]
	if why, is := value.(unreadable); is {
		return fault.New(fault.Request, "Invalid value for "+o.Name, "%s %s.", o.Name, why.cause).
			In(f.place(o.Name)).Then("%s", why.next)
	}
	if err := values.Reader(o)(value); err != nil {
		return fault.New(fault.Request, "Invalid value for "+o.Name, "%s %w.", o.Name, err).In(f.place(o.Name))
	}
	if path, isRelative := f.Paths()[o.Name]; isRelative {
		*o.Field.(*string) = path
	}
	return nil
}

// DropSecrets takes out the settings that are vaulted or templated, but for those that say
// what is to be checked, or limit the providers. It returns their names.
func (f *File) DropSecrets() (dropped []string) {
	needed := []string{
		"repo_url", "repo_version", "config_dir", "starter", "env", "project_dir", "var_file",
		"providers", "provider_env", rulesKey,
	}
	for _, key := range slices.Sorted(maps.Keys(f.Settings)) {
		why, _ := f.Settings[key].(unreadable)
		if why.next == giveItOtherwise && !slices.Contains(needed, key) && !slices.Contains(inventoryKeys, key) {
			f.Settings[key] = nil
			dropped = append(dropped, key)
		}
	}
	return dropped
}

// Paths returns each setting that is a relative path, made absolute. Such a path starts at the file's folder,
// wherever the playbook lies and the command runs.
func (f *File) Paths() map[string]string {
	paths := map[string]string{}
	for _, o := range Options(new(request.Request)) {
		text, err := values.Text(f.Settings[o.Name])
		if err == nil && isRelativePath(o, text) {
			paths[o.Name] = filepath.Join(filepath.Dir(f.Path), text)
		}
	}
	return paths
}

func isRelativePath(o request.Option, text string) bool {
	switch {
	case text == "" || filepath.IsAbs(text) || strings.HasPrefix(text, "~"):
		return false
	case o.Name == "var_file":
		return !strings.EqualFold(text, request.NoVarFile)
	case o.Name == "repo_url":
		return !strings.Contains(text, ":") // as in https://host/repo and host:repo
	}
	return o.Path != request.NoPath
}

func (f *File) place(key string) fault.Place { return fault.Place{File: f.Path, Line: f.lines[key]} }

func unknown(key string, known []string) *fault.Fault {
	name := strings.ReplaceAll(strings.TrimPrefix(strings.ToLower(key), "vms_"), "-", "_")
	if slices.Contains(known, name) {
		return fault.New(fault.Request, "Unknown option", "There is no option %q.", key).Then("Write it as %s.", name)
	}
	for _, o := range new(request.Request).Options(request.Role) {
		if o.Name == name && o.Field != nil {
			return fault.New(fault.Request, "Option belongs to one run",
				"In the project file, %s would hold for every run.", name).
				Then("Take it out. Give it to the run that needs it, as -e vms_%s=... or --%s.", name, o.FlagName())
		}
	}
	return fault.New(fault.Request, "Unknown option", "There is no option %q.%s", key, fault.Hint(name, known)).
		Then("The options are: %s.", strings.Join(known, ", "))
}
