package fleet

import (
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

// The actions that need consent.
const (
	destroy  = "destroy"
	replace  = "replace"
	rebuild  = "rebuild"
	forget   = "forget"
	detach   = "detach"
	recreate = "recreate"
	down     = "down"
)

var actions = []string{destroy, replace, rebuild, forget, detach, recreate, down}

// grant is one NAME:ACTION. A VM's name is in lower case, and an address is as addr prints it.
type grant struct{ name, action string }

func (g grant) String() string { return g.name + ":" + g.action }

// Consent is what vms_allow permits. The zero Consent permits nothing.
type Consent struct {
	// typed maps each reading of a grant to the grant as it is shown. There can
	// be two, since a name such as web.example is both a VM's and an address.
	typed map[grant]grant
}

// ParseConsent reads vms_allow. Each item is NAME:ACTION, or several with
// commas between. NAME is a VM or an address, whose keys may hold any text.
func ParseConsent(allow []string) (Consent, error) {
	c := Consent{typed: map[grant]grant{}}
	var faults fault.List
	for _, item := range allow {
		for _, one := range splitUnquoted(item, ',') {
			if one = strings.TrimSpace(one); one != "" {
				faults.Add(c.add(one))
			}
		}
	}
	return c, faults.Err()
}

func (c Consent) add(text string) error {
	invalid := func(format string, args ...any) error {
		return fault.New(fault.Request, "Invalid vms_allow", "%.200q "+format, append([]any{text}, args...)...).
			Then("Write NAME:ACTION, where NAME is one VM or address and ACTION is one of %s.",
				strings.Join(actions, ", "))
	}
	parts := splitUnquoted(text, ':')
	if len(parts) != 2 || strings.TrimSpace(parts[0]) == "" {
		return invalid("is not NAME:ACTION.")
	}
	name, action := strings.TrimSpace(parts[0]), strings.ToLower(strings.TrimSpace(parts[1]))
	if !slices.Contains(actions, action) {
		return invalid("names no action that needs consent.%s", fault.Hint(action, actions))
	}
	if len(splitUnquoted(name, '*')) > 1 || len(splitUnquoted(name, '?')) > 1 {
		return invalid("has a wildcard, but consent is given name by name.")
	}
	g := grant{strings.ToLower(name), action}
	target, err := addr.ParseTarget(name)
	isAddress := strings.ContainsAny(name, `["`)
	switch {
	case err != nil && isAddress:
		return invalid(`names no address. A key needs its quotes, as in module.vm["name"].`)
	case err == nil:
		address := grant{target.String(), action}
		c.typed[address] = address
		if !isAddress {
			c.typed[g] = address
		}
	default:
		c.typed[g] = g
	}
	return nil
}

// splitUnquoted splits s at each sep that is outside double quotes.
func splitUnquoted(s string, sep byte) []string {
	var parts []string
	start, quoted := 0, false
	for i := 0; i < len(s); i++ {
		switch {
		case quoted && s[i] == '\\':
			i++
		case s[i] == '"':
			quoted = !quoted
		case !quoted && s[i] == sep:
			parts = append(parts, s[start:i])
			start = i + 1
		}
	}
	return append(parts, s[start:])
}

// List returns the grants as NAME:ACTION, sorted and each once.
func (c Consent) List() []string {
	var out []string
	for _, g := range c.typed {
		out = append(out, g.String())
	}
	slices.Sort(out)
	return slices.Compact(out)
}

// ExcusesDown reports whether a guest has consent to be down without holding up the others.
func (c Consent) ExcusesDown(at addr.Instance, vm string) bool {
	return len(c.covering(at, vm, down)) > 0
}

// Releases reports whether there is consent for an object of that VM to leave the state.
func (c Consent) Releases(at addr.Instance, vm string) bool {
	return len(c.covering(at, vm, destroy))+len(c.covering(at, vm, forget)) > 0
}

// Gives reports whether an action, such as replace, is permitted for the object at an address.
func (c Consent) Gives(at addr.Instance, vm, action string) bool {
	return len(c.covering(at, vm, action)) > 0
}

// covering returns the grants that permit action on an object: by its VM, its address,
// or the very module instance that holds it. An address without its key would
// be a wildcard, and matches nothing.
func (c Consent) covering(at addr.Instance, vm, action string) []grant {
	names := []string{at.String(), strings.ToLower(vm)}
	if at.Key.IsZero() {
		names = append(names, at.Module.String())
	}
	var out []grant
	for _, name := range names {
		if g, ok := c.typed[grant{name, action}]; ok {
			out = append(out, g)
		}
	}
	return out
}
