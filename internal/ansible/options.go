package ansible

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/request"
	"fleet.vms/internal/values"
)

// arguments is a call's options, read.
type arguments struct{ request.Request }

// options maps each option's name to the function that reads and stores its value.
type options map[string]func(value any) error

// ways gives each caller its rows of the table of options.
var ways = map[caller]request.Way{
	role:        request.Role,
	vmsModule:   request.Module,
	infoModule:  request.InfoModule,
	stateModule: request.StateModule,
	inventory:   request.Inventory,
}

// optionsOf returns the options that a caller takes, or nil for a stranger.
func (a *arguments) optionsOf(c caller) options {
	way, ok := ways[c]
	if !ok {
		return nil
	}
	known := options{}
	for _, o := range a.Options(way) {
		known[o.Name] = a.reader(o)
	}
	if c == role {
		known["hosts"] = a.setHosts // No variable of the role: its first task sends the play's hosts.
	}
	return known
}

// reader returns what reads a value into o's field.
func (a *arguments) reader(o request.Option) func(any) error {
	if _, isHosts := o.Field.(*[]fleet.Host); isHosts {
		return a.setHosts
	}
	return values.Reader(o)
}

// arguments reads c's options over the defaults, and tells all their faults together.
func (c call) arguments() (*arguments, error) {
	a := &arguments{Request: request.Defaults()}
	a.Check, a.InventoryDir, a.Who = c.Check, c.InventoryDir, c.who()
	a.InventoryDirs = c.InventoryDirs
	a.Serial, a.Play, a.MoreBatches = c.Serial, c.Play, c.MoreBatches
	known := a.optionsOf(c.Caller)
	if known == nil {
		return a, fault.New(fault.Environment, "Binary and collection do not match",
			"This fleet-vms does not serve %q.", c.Caller).
			Then("Unset FLEET_VMS_BINARY, or install the collection again.")
	}
	if file := c.projectFile(); file != nil {
		a.ProjectFile = file.Path
		return a, file.Apply(&a.Request, func(request.Option) bool { return false })
	}
	if c.Caller == inventory {
		delete(c.Options, "strict") // Outside a project file it is only Ansible's.
	}
	prefix := ""
	if c.Caller == role {
		prefix = "vms_"
	}

	var faults fault.List
	for _, name := range slices.Sorted(maps.Keys(c.Options)) {
		set, ok := known[name]
		switch value := c.Options[name]; {
		case !ok:
			faults.Add(unknown(name, slices.Sorted(maps.Keys(known))))
		case !values.Blank(value):
			faults.Add(invalid(prefix+name, set(value)))
		}
	}
	faults.Add(c.addProjectRules(a))
	if c.Caller == stateModule && len(faults) == 0 {
		faults.Add(checkStateOp(a.StateOp.Name, c.Options))
	}
	return a, faults.Err()
}

// addProjectRules puts the project file's rules before those of the call.
func (c call) addProjectRules(a *arguments) error {
	list, err := values.Rules(c.ProjectRules)
	a.Rules = append(list, a.Rules...)
	return invalid("rules", err)
}

// misspellings warns of variables that look like the role's, misspelt. They cannot be
// refused, since a play may have variables of its own with the role's prefix.
func misspellings(names []string) []string {
	known := slices.Collect(maps.Keys(new(arguments).optionsOf(role)))
	var warnings []string
	for _, name := range slices.Sorted(slices.Values(names)) {
		near := fault.Nearest(name, known)
		alike := near != "" && len(name) > 4 && max(len(name), len(near))-min(len(name), len(near)) <= 2
		if alike && near != name && near != "hosts" {
			warnings = append(warnings, fmt.Sprintf("The role does not read vms_%s. Did you mean vms_%s?", name, near))
		}
	}
	return warnings
}

func unknown(name string, known []string) error {
	return fault.New(fault.Request, "Unknown option",
		"There is no option %q.%s", name, fault.Hint(strings.TrimPrefix(name, "vms_"), known)).
		Then("The options are: %s.", strings.Join(known, ", "))
}

// invalid names the option whose value gave err, unless err is nil or already says where it lies.
func invalid(name string, err error) error {
	if f := (*fault.Fault)(nil); err == nil || errors.As(err, &f) {
		return err
	}
	return fault.New(fault.Request, "Invalid value for "+name, "%s %w.", name, err)
}
