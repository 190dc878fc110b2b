package project

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/store"
)

// RefuseFork fails if vms_backend has led to an empty state while the configuration has another that
// holds resources. A run would make each of their VMs a second time. It only reads, and takes no lock.
func (p *Project) RefuseFork(ctx context.Context, chosen *ledger.Ledger) error {
	if p.Request.Backend == "" || contents(chosen) != "" {
		return nil
	}
	var faults fault.List
	for _, other := range p.otherLocations() {
		found, err := p.lookAt(ctx, other, chosen)
		switch {
		case errors.Is(err, ledger.ErrRetired) && chosen.State().Lineage != "":
			// It was migrated here, and has been emptied since.
		case errors.Is(err, store.ErrLost), errors.Is(err, ledger.ErrRetired):
			// The database may be on a VM that this run is to make, and a retired state is no longer in use.
			p.warnUnchecked(err)
		case err != nil:
			why := fault.All(err)[0]
			doubt := fmt.Sprintf("may hold resources, and can't be read. %s: %s", why.Summary, why.Detail)
			faults.Add(p.fork(other, doubt))
		case found != "":
			faults.Add(p.fork(other, "holds "+found+"."))
		}
	}
	return faults.Err()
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
func (p *Project) lookAt(ctx context.Context, at store.Location, chosen *ledger.Ledger) (string, error) {
	options := ledger.Options{Location: at, Seal: p.Seal, NoLock: true, LocalDir: p.Request.LocalStateDir}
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
	return found, other.Close(ctx)
}

// otherLocations returns where else this configuration's state could be, for tofu or with another vms_backend.
func (p *Project) otherLocations() []store.Location {
	backends := []store.Backend{p.plainBackend("local"), p.ownFileBackend()}
	if declared, err := p.chooseBackend(""); err != nil {
		p.warnUnchecked(err)
	} else {
		backends = append(backends, declared)
	}
	if initialized, ok := p.initializedBackend(); ok {
		backends = append(backends, initialized)
	}
	if forced, err := p.chooseBackend("pg"); err == nil && os.Getenv("PG_CONN_STR") != "" {
		backends = append(backends, forced)
	}

	known := []store.Location{p.Location}
	for _, b := range backends {
		if b.Type != "" && b.Type != "local" && b.Type != "pg" {
			continue // We can't look there, and vms_backend is the only way to run such a configuration.
		}
		at, err := store.Locate(b)
		if err != nil {
			if !errors.Is(err, store.ErrNoConnection) {
				p.warnUnchecked(err)
			}
			continue
		}
		p.Masker.Add(at.Secrets()...)
		same := func(other store.Location) bool { return other.String() == at.String() || sameFile(other, at) }
		if !slices.ContainsFunc(known, same) {
			known = append(known, at)
		}
	}
	return known[1:]
}

// initializedBackend returns the backend as tofu init noted it, with what its -backend-config added.
func (p *Project) initializedBackend() (b store.Backend, ok bool) {
	var note struct {
		Backend *struct {
			Type   string
			Config map[string]any
		}
	}
	text, err := os.ReadFile(filepath.Join(store.DataDir(p.Config.Root.Dir), "terraform.tfstate"))
	if err != nil || json.Unmarshal(text, &note) != nil || note.Backend == nil {
		return b, false
	}
	b = p.plainBackend(note.Backend.Type)
	for name, value := range note.Backend.Config {
		if value != nil {
			b.Arguments[name] = cty.StringVal(fmt.Sprint(value))
		}
	}
	return b, true
}

func (p *Project) warnUnchecked(err error) {
	p.Warn(fault.New(fault.State, "Another state may exist",
		"vms_backend leads to an empty state, and another backend was not looked at. %s", fault.All(err)[0].Detail).
		Then("If this configuration has VMs there, stop, and go back to that backend."))
}

func (p *Project) fork(other store.Location, holds string) error {
	_, toFile := p.Location.(store.File)
	_, fromFile := other.(store.File)
	move := "fleet-vms state restore --file " + other.String()
	switch ownFile, _ := store.Locate(p.ownFileBackend()); {
	case !fromFile && toFile:
		move = "fleet-vms state migrate --to local"
	case !fromFile:
		move = "tofu init -migrate-state"
	case other == ownFile:
		move = "fleet-vms state migrate --to pg"
	}
	return fault.New(fault.Guard, "Another state exists",
		"With vms_backend set to %s, this run would start from an empty state in %s. But the state in %s %s",
		p.Request.Backend, p.Location, other, holds).
		Then("Nothing was changed, so that no VM is made twice. Use that backend, or bring its state over with: %s\n"+
			"If that state is of no more use, back it up and remove it.", move)
}
