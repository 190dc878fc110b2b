package project

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/request"
	"fleet.vms/internal/storage/store"
)

// NameTheSource is the advice for a migration that has found no source, or the wrong one.
const NameTheSource = "Name the source with --from. Between two backends of one kind, " +
	"give the source's settings by --from-backend-config, and the destination's by --backend-config."

// MigrationPlaces returns the two ends of the request's migration. Its To is a kind of backend. Its From is one
// too, or the path of a state file, or "" for the run's own backend, unless that is the destination.
func (p *Project) MigrationPlaces() (source, destination store.Location, err error) {
	op := p.Request.StateOp
	from, to := op.From, op.To
	if err := request.OneOf("destination", to, request.Backends...); err != nil {
		return nil, nil, err
	}
	var sourceErr error
	switch {
	case len(op.FromConfig) > 0:
		source, sourceErr = p.configuredSource(cmp.Or(from, p.backendKind()), op.FromConfig)
	case from != "":
		source, sourceErr = p.namedSource(from)
	case p.backendKind() == to:
		source, sourceErr = p.formerPlace(to)
	default:
		source = p.Location
	}
	// From the configuration's own file, local means ours.
	destination = p.Location
	if store.Kind(destination) != to || (sourceErr == nil && samePlace(source, destination)) {
		destination, err = p.Locate(to)
	}
	if err := errors.Join(sourceErr, err); err != nil {
		return nil, nil, err
	}
	if samePlace(source, destination) {
		return nil, nil, fault.New(fault.Request, "Nothing to migrate", "Both ends are %s.", source).
			Then(NameTheSource)
	}
	return source, destination, nil
}

// configuredSource gets none of vms_backend_config, which is then the destination's alone.
func (p *Project) configuredSource(kind string, config request.BackendConfig) (store.Location, error) {
	if !slices.Contains(request.Backends, kind) {
		return nil, fault.New(fault.Request, "Invalid source", "It has settings of its own, and is no backend.").
			Then("Set --from to one of %s.", strings.Join(request.Backends, ", "))
	}
	settings, settingsErr := p.readBackendConfig(config)
	b, err := p.unconfiguredBackend(kind)
	if err := errors.Join(settingsErr, err); err != nil {
		return nil, err
	}
	maps.Copy(b.Arguments, settings)
	return p.locate(b)
}

func (p *Project) namedSource(from string) (store.Location, error) {
	switch {
	case from == cmp.Or(p.backendKind(), "local"):
		return p.Location, nil
	case slices.Contains(request.Backends, from):
		return p.Locate(from)
	}
	path := from
	if err := request.Absolute(&path); err != nil {
		return nil, err
	}
	if !hasState(store.File(path)) {
		return nil, fault.New(fault.Request, "Invalid source", "%.200q is neither a backend nor a state file.", from).
			Then("Use one of %s, or a file's path.", strings.Join(request.Backends, ", "))
	}
	return store.File(path), nil
}

// formerPlace returns where the state was before runs were pointed at the backend to.
func (p *Project) formerPlace(to string) (store.Location, error) {
	overridden := p.declaredKind() != to
	if to == "local" {
		if overridden && p.declaredKind() != "pg" && os.Getenv("PG_CONN_STR") == "" {
			return p.Locate("")
		}
		return p.Locate("pg")
	}
	own, err := p.Locate("local")
	if err != nil || (to == "pg" && hasState(own)) {
		return own, err
	}
	other, err := store.Locate(p.plainBackend("local"))
	if overridden && p.declaredKind() != "" {
		other, err = p.Locate("")
	}
	switch {
	case err != nil || !hasState(other):
		return own, nil //nolint:nilerr // A backend that is only declared may never have been used.
	case !hasState(own):
		return other, nil
	}
	return nil, fault.New(fault.Request, "Two states could be meant", "They are %s and %s.", own, other).
		Then("Name the source with --from, or with the module's option from.")
}

// hasState is true for any server, and for a file with content: tofu leaves an empty one when it migrates.
func hasState(at store.Location) bool {
	file, isFile := at.(store.File)
	if !isFile {
		return true
	}
	info, err := os.Stat(string(file))
	return err == nil && info.Mode().IsRegular() && info.Size() > 0
}

func samePlace(a, b store.Location) bool { return a.String() == b.String() || sameFile(a, b) }
