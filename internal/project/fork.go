package project

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	ctyjson "github.com/zclconf/go-cty/cty/json"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/seal"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/storage/store"
	"fleet.vms/internal/tofu/addr"
)

// RefuseFork fails if the run's state is empty while the configuration has another that holds
// resources. A run would make each of their VMs a second time. It only reads, and takes no lock.
func (p *Project) RefuseFork(ctx context.Context, chosen *ledger.Ledger) error {
	if contents(chosen) != "" {
		return p.refuseLeftBehind(chosen)
	}
	var faults fault.List
	for _, other := range p.otherPlaces() {
		found, err := p.lookAt(ctx, other, chosen)
		switch {
		case errors.Is(err, ledger.ErrRetired) && (chosen.State().Lineage != "" || other.shared):
			// It was migrated here, and has been emptied since; or it may be another configuration's.
		case errors.Is(err, store.ErrLost), errors.Is(err, ledger.ErrRetired), err != nil && other.shared:
			// The server may be on a VM that this run is to make, and a retired state is no longer in use.
			p.warnUnchecked(err)
		case err != nil:
			why := fault.All(err)[0]
			doubt := fmt.Sprintf("may hold resources, and can't be read. %s: %s", why.Summary, why.Detail)
			faults.Add(p.fork(other.Location, doubt))
		case found != "":
			faults.Add(p.fork(other.Location, "holds "+found+"."))
		}
	}
	return faults.Err()
}

// refuseLeftBehind fails if the run has come to the configuration's terraform.tfstate for want of a vms_backend,
// and that was once copied to our own file. Its serial and lineage are in clear, so this derives no key.
func (p *Project) refuseLeftBehind(chosen *ledger.Ledger) error {
	if p.backendKind() != "" {
		return nil
	}
	own, err := store.Locate(p.ownFileBackend())
	if err != nil || !hasState(own) || samePlace(own, p.Location) {
		return err
	}
	var theirs seal.Label
	text, _ := os.ReadFile(own.String()) // One that can't be read proves nothing, and may be another configuration's.
	_ = json.Unmarshal(text, &theirs)
	ours := chosen.State()
	if theirs.Lineage != ours.Lineage || theirs.Serial <= ours.Serial {
		return nil
	}
	return fault.New(fault.Guard, "Another state exists",
		"This run would use %s, at serial %d. But %s is a later version of it, at serial %d.",
		p.Location, ours.Serial, own, theirs.Serial).
		Then("Nothing was changed, so that no VM is made twice. Set vms_backend to local, "+
			"or bring that state back with: %s", p.wayOver(own))
}

// otherPlace is where else the configuration's state could be.
type otherPlace struct {
	store.Location
	// shared says that neither the configuration nor the request leads there, but only a default
	// or the environment. What lies there may well be another configuration's.
	shared bool
}

// contents says what a state holds that a second one would make again, or returns "".
func contents(l *ledger.Ledger) string {
	switch count := ledger.CountResources(l.State()); {
	case count == 1:
		return "1 resource"
	case count > 1:
		return fmt.Sprintf("%d resources", count)
	case len(l.Journal().Operations()) > 0:
		return "a change that was cut short"
	}
	return ""
}

// lookAt returns the contents of another state, unless chosen is a later version of it.
func (p *Project) lookAt(ctx context.Context, at otherPlace, chosen *ledger.Ledger) (string, error) {
	options := ledger.Options{Location: at.Location, Seal: p.Seal, NoLock: true, LocalDir: p.Request.LocalStateDir}
	other, err := ledger.Open(ctx, options)
	if err != nil && !errors.Is(err, store.ErrLost) && p.Seal.Encrypts() {
		options.Seal = nil // It may be from before the state was encrypted.
		if plain, plainErr := ledger.Open(ctx, options); plainErr == nil {
			other, err = plain, nil
		}
	}
	if err != nil {
		return "", err
	}
	found := contents(other)
	ours, theirs := chosen.State(), other.State()
	if ours.Lineage != "" && ours.Lineage == theirs.Lineage && ours.Serial > theirs.Serial {
		found = "" // It was copied, and the copy has been emptied since.
	}
	declared := func(o *state.Object) bool {
		return o.Addr.Resource.Mode == addr.Managed && p.Config.Resource(o.Addr) != nil
	}
	if at.shared && ledger.CountResources(theirs) > 0 && !slices.ContainsFunc(theirs.Objects(), declared) {
		found = ""
	}
	return found, other.Close(ctx)
}

// otherPlaces returns where else this configuration's state could be, for tofu or with another vms_backend.
// Where a pg or local block alone says where the state is, that is only the backend that tofu init noted.
func (p *Project) otherPlaces() []otherPlace {
	known := []otherPlace{{Location: p.Location}}
	add := func(b store.Backend, shared bool) {
		at, err := store.Locate(b)
		if err != nil {
			// The starter declares pg also for those who have no database.
			if !errors.Is(err, store.ErrNoConnection) || b.Type == p.declaredKind() && b.Type != "pg" {
				p.warnUnchecked(err)
			}
			return
		}
		p.Masker.Add(at.Secrets()...)
		if !slices.ContainsFunc(known, func(other otherPlace) bool { return samePlace(other.Location, at) }) {
			known = append(known, otherPlace{at, shared})
		}
	}
	choose := func(kind string, shared bool) {
		if b, err := p.chooseBackend(kind); err != nil {
			p.warnUnchecked(err)
		} else {
			add(b, shared)
		}
	}

	if initialized, ok := p.initializedBackend(); ok {
		add(initialized, false)
	}
	overridden := p.Request.Backend != ""
	if kind := p.declaredKind(); !overridden && (kind == "pg" || kind == "local") && len(p.backendConfig) == 0 {
		return known[1:] // The configuration alone says where its state is.
	}
	add(p.plainBackend("local"), false)
	if p.declaredKind() != "" {
		choose("", false)
	}
	add(p.ownFileBackend(), !overridden)
	if os.Getenv("PG_CONN_STR") != "" {
		choose("pg", !overridden)
	}
	if os.Getenv("TF_HTTP_ADDRESS") != "" && p.workspace == "default" {
		choose("http", true)
	}
	return known[1:]
}

// initializedBackend returns the backend as tofu init noted it, with what its -backend-config added.
func (p *Project) initializedBackend() (b store.Backend, ok bool) {
	var note struct {
		Backend *struct {
			Type   string
			Config map[string]ctyjson.SimpleJSONValue
		}
	}
	text, err := os.ReadFile(filepath.Join(store.DataDir(p.Config.Root.Dir), "terraform.tfstate"))
	if err != nil || json.Unmarshal(text, &note) != nil || note.Backend == nil {
		return b, false
	}
	b = p.plainBackend(note.Backend.Type)
	for name, value := range note.Backend.Config {
		if !value.IsNull() {
			b.Arguments[name] = value.Value
		}
	}
	return b, true
}

func (p *Project) warnUnchecked(err error) {
	p.Warn(fault.New(fault.State, "Another state may exist",
		"This run starts from an empty state, and another backend was not looked at. %s", fault.All(err)[0].Detail).
		Then("If this configuration has VMs there, stop, and go back to that backend."))
}

func (p *Project) fork(other store.Location, holds string) error {
	why := "This run"
	if p.Request.Backend != "" {
		why = "With vms_backend set to " + p.Request.Backend + ", this run"
	}
	return fault.New(fault.Guard, "Another state exists",
		"%s would start from an empty state in %s. But the state in %s %s", why, p.Location, other, holds).
		Then("Nothing was changed, so that no VM is made twice. Use that backend, or bring its state over with: %s\n"+
			"If that state is of no more use, back it up and remove it.", p.wayOver(other))
}

// wayOver returns the command that brings another state into the run's backend.
func (p *Project) wayOver(other store.Location) string {
	from, to := store.Kind(other), store.Kind(p.Location)
	migrate := "fleet-vms state migrate --to " + to + " --from "
	if file, isFile := other.(store.File); isFile {
		// A restore would leave the journal behind, and the file in use.
		if own, err := store.Locate(p.ownFileBackend()); err == nil && samePlace(own, other) || file.HasRecords() {
			return migrate + other.String()
		}
		return "fleet-vms state restore --file " + other.String()
	}
	if named, err := p.Locate(from); from != to && err == nil && samePlace(named, other) {
		return migrate + from
	}
	return "tofu init -migrate-state\nIf it is another environment's, run tofu init -reconfigure for this one first."
}
