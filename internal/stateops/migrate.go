package stateops

import (
	"context"
	"fmt"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/logbook"
	"fleet.vms/internal/project"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/store"
)

// Migrate moves the state, with its journal and history, to another backend. from is a backend, a state
// file or "", as for MigrationPlaces. A migration that was already made changes nothing.
func Migrate(ctx context.Context, req request.Request, from, to string, progress func(string)) *Result {
	req.StateOp = request.StateOp{Name: "migrate", From: from, To: to, FromConfig: req.StateOp.FromConfig}
	return perform(ctx, req, progress, func(c command) error {
		source, destination, err := c.MigrationPlaces()
		if err != nil {
			return err
		}
		open := func(place store.Location, use func(*ledger.Ledger) error) error {
			options := c.LedgerOptions(place)
			options.AllowRetired = true
			options.Resealing = place == destination
			return withLedger(ctx, options, use)
		}
		return open(source, func(source *ledger.Ledger) error {
			return open(destination, func(destination *ledger.Ledger) error {
				return c.migrate(ctx, source, destination)
			})
		})
	})
}

func (c command) migrate(ctx context.Context, source, destination *ledger.Ledger) error {
	moving, there := source.State(), destination.State()
	// With runs already on s3 or http, the file that they once used is only a guess.
	op := c.Request.StateOp
	guessed := op.From == "" && len(op.FromConfig) == 0 && source.Location != c.Location &&
		(op.To == "s3" || op.To == "http")
	switch {
	case moving.Lineage == "" && guessed:
		return fault.All(c.noState(source))[0].Then(project.NameTheSource)
	case moving.Lineage == "":
		return c.noState(source)
	case source.Retired() && !destination.Retired() && there.Lineage == moving.Lineage && there.Serial >= moving.Serial:
		c.Msg = fmt.Sprintf("Nothing to migrate: the state is already in %s.", destination.Location)
		return nil
	case source.Retired() && guessed:
		return fault.New(fault.Guard, "The source was migrated before",
			"No source is named, and the state in %s is retired.", source.Location).Then(project.NameTheSource)
	case source.Retired():
		c.Warn(fault.New(fault.State, "The source was migrated before",
			"The state in %s is retired, so it lacks whatever was done since.", source.Location).
			Then("Check the next plan, and adopt any VM that it would create."))
	}
	if err := destination.Accepts(moving); err != nil {
		return err
	}
	c.detail("from %s", source.Location)
	c.detail("to   %s", destination.Location)
	what := fmt.Sprintf("%s at serial %d.", counted(ledger.CountResources(moving), "resource"), moving.Serial)
	entry := logbook.Entry{Command: "state migrate", Msg: fmt.Sprintf("From %s to %s.", source.Location, destination.Location)}
	migrate := c.logged(ctx, source, entry, func() error { return source.Migrate(ctx, destination) }, destination)
	return c.change("Migrated", "migrate", what, func() error {
		if err := migrate(); err != nil {
			return err
		}
		c.detail("The copy was read back, and the source is retired. Use the new backend from now on.")
		c.detail("If tofu init offers to copy the old state over the new one, answer no.")
		if store.Kind(source.Location) == "http" {
			c.Warn(fault.New(fault.State, "Only this machine knows that the source is retired",
				"An http backend keeps no records, so a run elsewhere could still use %s.", source.Location).
				Then("Point every control node at the new backend, and remove the old state from its server."))
		}
		return nil
	})
}

// Rekey seals the state, its journal and its history anew, with the first method and a new salt.
func Rekey(ctx context.Context, req request.Request, progress func(string)) *Result {
	return perform(ctx, req, progress, func(c command) error {
		options := c.LedgerOptions(c.Location)
		options.Resealing = true
		return withLedger(ctx, options, func(l *ledger.Ledger) error {
			if l.State().Lineage == "" {
				return c.noState(l)
			}
			what := "the state, its journal and its history, sealed with a new key."
			if !c.Seal.Encrypts() {
				what = "the state, its journal and its history in clear text, as the encryption settings say."
			}
			return c.change("Rewrote", "rewrite", what, c.logged(ctx, l, logbook.Entry{Command: "state rekey"}, func() error {
				unreadable, err := l.Rekey(ctx)
				if len(unreadable) > 0 {
					c.Warn(fault.New(fault.State, "Some records keep their old key",
						"No method opens %s.", report.Few(unreadable)).
						Then("They leave the history in time. To keep them usable, " +
							"add their method as a fallback and rekey again."))
				}
				return err
			}))
		})
	})
}
