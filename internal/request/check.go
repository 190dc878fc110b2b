package request

import (
	"slices"
	"strings"

	"fleet.vms/internal/fault"
)

// check refuses a value that o's row rules out. Only an option with no default may be left unset.
func (o Option) check() error {
	switch value := o.Field.(type) {
	case *string:
		if o.Choices != nil && (*value != "" || o.Default != nil) {
			return OneOf("vms_"+o.Name, *value, o.Choices...)
		}
	case *int:
		if *value < 0 || (*value == 0 && o.Default != nil) {
			return fault.New(fault.Request, "Invalid vms_"+o.Name, "It is %d.", *value).Then("Use 1 or more.")
		}
	}
	return nil
}

// OneOf refuses a value that is not among those that an option allows.
func OneOf(option, value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fault.New(fault.Request, "Invalid "+option, "%q is not known.%s", value, fault.Hint(value, allowed)).
		Then("Use one of: %s.", strings.Join(allowed, ", "))
}
