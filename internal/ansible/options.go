package ansible

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/request"
)

// arguments is a call's options, read.
type arguments struct {
	request.Request
	chore chore
}

// options maps each option's name to the function that reads and stores its value.
type options map[string]func(value any) error

// into returns an option that reads its value with read and stores it in field.
func into[T any](field *T, read func(any) (T, error)) func(any) error {
	return func(value any) (err error) {
		*field, err = read(value)
		return err
	}
}

// projectOptions say where the configuration, its variables and its state are.
func (a *arguments) projectOptions() options {
	return options{
		"repo_url":        into(&a.RepoURL, text),
		"repo_version":    into(&a.RepoVersion, text),
		"config_dir":      into(&a.ConfigDir, text),
		"starter":         into(&a.Starter, boolean),
		"env":             into(&a.Env, text),
		"project_dir":     into(&a.ProjectDir, text),
		"local_checkout":  into(&a.LocalCheckout, text),
		"var_file":        into(&a.VarFile, text),
		"variables":       into(&a.Variables, mapping),
		"required_env":    into(&a.RequiredEnv, list),
		"backend":         into(&a.Backend, oneOf("pg", "local")),
		"local_state_dir": into(&a.LocalStateDir, text),
		"target":          into(&a.Target, text),
	}
}

// factOptions say which facts are wanted.
func (a *arguments) factOptions() options {
	return options{
		"hosts":   a.setHosts,
		"outputs": into(&a.Outputs, list),
	}
}

// changeOptions say what may be changed, and how.
func (a *arguments) changeOptions() options {
	return options{
		"extra_targets":    into(&a.ExtraTargets, list),
		"state":            into(&a.State, oneOf("present", "adopted", "absent", "forgotten")),
		"allow":            into(&a.Allow, list),
		"restart":          into(&a.Restart, oneOf("allow", "refuse", "defer")),
		"max_down":         into(&a.MaxDown, count),
		"last":             into(&a.Last, list),
		"approve":          into(&a.Approve, text),
		"require_approval": into(&a.RequireApproval, boolean),
		"plan_max_age":     into(&a.PlanMaxAge, duration),
		"providers":        into(&a.Providers, textMapping),
		"lock_timeout":     into(&a.LockTimeout, duration),
		"parallelism":      into(&a.Parallelism, count),
		"tofu_binary":      func(any) error { return nil }, // Inventories written for a tofu-based role still set it.
	}
}

// optionsOf returns the options that a caller takes, or nil for a stranger.
func (a *arguments) optionsOf(c caller) options {
	all := a.projectOptions()
	switch c {
	case vmsModule, role:
		maps.Copy(all, a.factOptions())
		maps.Copy(all, a.changeOptions())
	case infoModule:
		maps.Copy(all, a.factOptions())
	case stateModule:
		maps.Copy(all, a.stateOptions())
	case inventory:
	default:
		return nil
	}
	return all
}

// arguments reads c's options over the defaults, and tells all their faults together.
func (c call) arguments() (*arguments, error) {
	a := &arguments{Request: request.Defaults()}
	a.Check, a.InventoryDir, a.Serial, a.Who = c.Check, c.InventoryDir, c.Serial, c.who()
	known := a.optionsOf(c.Caller)
	if known == nil {
		return a, fault.New(fault.Environment, "Binary and collection do not match", "This fleet-vms does not serve %q.", c.Caller).
			Then("Unset FLEET_VMS_BINARY, or install the collection again.")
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
		case !blank(value):
			faults.Add(invalid(prefix+name, set(value)))
		}
	}
	if c.Caller == stateModule && len(faults) == 0 {
		faults.Add(a.chore.check(c.Options))
	}
	return a, faults.Err()
}

// slips warns of variables that look like the role's, misspelt. They cannot be
// refused, since a play may have variables of its own with the role's prefix.
func slips(names []string) []string {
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
	return fault.New(fault.Request, "Unknown option", "There is no option %q.%s", name, fault.Hint(strings.TrimPrefix(name, "vms_"), known)).
		Then("The options are: %s.", strings.Join(known, ", "))
}

// invalid names the option whose value gave err, unless err is nil or already says where it lies.
func invalid(name string, err error) error {
	if f := (*fault.Fault)(nil); err == nil || errors.As(err, &f) {
		return err
	}
	return fault.New(fault.Request, "Invalid value for "+name, "%s %w.", name, err)
}
