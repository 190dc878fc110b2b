package request

import (
	"slices"
	"strings"

	"fleet.vms/internal/fault"
)

// OneOf refuses a value that is not among those that an option allows.
func OneOf(option, value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fault.New(fault.Request, "Invalid "+option, "%q is not known.%s", value, fault.Hint(value, allowed)).
		Then("Use one of: %s.", strings.Join(allowed, ", "))
}
