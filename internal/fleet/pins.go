package fleet

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

// Pins are the only providers that a run may start, each with the versions
// that it may have. A nil Pins allows any provider.
type Pins map[addr.Provider]version.Constraints

// ParsePins reads a map from source to version constraint, where "" is any
// version. A nil map pins nothing; an empty one allows no provider.
func ParsePins(allowed map[string]string) (Pins, error) {
	if allowed == nil {
		return nil, nil
	}
	pins := Pins{}
	var faults fault.List
	for _, source := range slices.Sorted(maps.Keys(allowed)) {
		p, err := addr.ParseProvider(source)
		var constraints version.Constraints
		if err == nil && strings.TrimSpace(allowed[source]) != "" {
			constraints, err = version.NewConstraint(allowed[source])
		}
		if err != nil {
			faults.Add(fault.New(fault.Request, "Invalid list of allowed providers", "For %.200q: %w.", source, err).
				Then(`Give each source a version or a constraint, as in bpg/proxmox: "~> 0.111.0".`))
		}
		pins[p] = append(pins[p], constraints...)
	}
	return pins, faults.Err()
}

// Allow refuses a provider that is not pinned. A provider is a program that
// gets the run's tokens, so call it before the provider is installed or started.
func (pins Pins) Allow(p addr.Provider, at string) error {
	if pins == nil || p == addr.Builtin {
		return nil
	}
	const next = "If you trust it, add it to the providers option. " +
		"Otherwise find out who changed the configuration or its lock file."
	constraints, listed := pins[p]
	if !listed {
		return fault.New(fault.Guard, "Provider is not allowed",
			"The configuration uses %s, which the providers option does not list.", p.Short()).
			Then(next)
	}
	if len(constraints) == 0 {
		return nil
	}
	if v, err := version.NewVersion(at); err != nil || !constraints.Check(v) {
		return fault.New(fault.Guard, "Provider version is not allowed",
			"The configuration uses %s at version %q, but the providers option allows only %s.",
			p.Short(), at, constraints).Then(next)
	}
	return nil
}
