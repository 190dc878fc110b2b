package stateops

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/request"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/state"
)

// Export writes a copy of the state, sealed as that is, to a new file. It takes no lock.
// A file that is there is never replaced; if it is such a copy already, nothing changes.
func Export(ctx context.Context, req request.Request, file string, progress func(string)) *Result {
	return export(ctx, req, progress, func(c command, l *ledger.Ledger, s *state.State, sealed []byte) error {
		if err := request.Absolute(&file); err != nil {
			return err
		}
		if request.Exists(file) {
			return c.keepCopy(ctx, l, s, file)
		}
		if !c.Seal.Encrypts() {
			c.Warn(fault.New(fault.State, "The copy is not encrypted",
				"Neither is the state, and it may hold secrets.").
				Then("Keep %s private, and out of git.", file))
		}
		what := fmt.Sprintf("%s at serial %d to %s.", counted(ledger.CountResources(s), "resource"), s.Serial, file)
		return c.change("Exported", "export", what, func() error { return writeNew(file, sealed) })
	})
}

// ExportTo is Export for a stream. That may be a log, so a state in clear text is refused.
func ExportTo(ctx context.Context, req request.Request, w io.Writer, progress func(string)) *Result {
	return export(ctx, req, progress, func(c command, _ *ledger.Ledger, _ *state.State, sealed []byte) error {
		if !c.Seal.Encrypts() {
			return fault.New(fault.Guard, "The state is not encrypted", "It may hold secrets, so it is not printed.").
				Then("Name a file for the copy.")
		}
		_, err := fmt.Fprintf(w, "%s\n", sealed)
		return err
	})
}

func export(
	ctx context.Context, req request.Request, progress func(string),
	deliver func(c command, l *ledger.Ledger, s *state.State, sealed []byte) error,
) *Result {
	return perform(ctx, req, progress, func(c command) error {
		return withLedger(ctx, c.readOnly(), func(l *ledger.Ledger) error {
			if s := l.State(); s.Lineage == "" && ledger.CountResources(s) == 0 {
				return c.noState(l)
			}
			s, sealed, err := l.Export()
			if err != nil {
				return err
			}
			if open := len(l.Journal().Operations()); open > 0 {
				c.Warn(fault.New(fault.State, "Some work is not in the copy",
					"The journal has %s: a change under way, or a restart that is owed.",
					counted(open, "open operation")).
					Then("fleet-vms doctor lists them. Apply those VMs, and export again."))
			}
			return deliver(c, l, s, sealed)
		})
	})
}

// keepCopy fails unless the file holds s.
func (c command) keepCopy(ctx context.Context, l *ledger.Ledger, s *state.State, file string) error {
	there, err := readStateFile(ctx, l, file)
	if err != nil || there.Serial != s.Serial || there.Differs(s) {
		return fault.New(fault.Guard, "The file exists",
			"%s is there, and is no copy of this state as it is now.", file).
			Then("Nothing was changed. Name a new file, or remove that one.")
	}
	c.Msg = "Nothing to export: " + file + " is already a copy of the state."
	return nil
}

func writeNew(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) //nolint:gosec // The user named it.
	if err == nil {
		_, err = file.Write(data)
		if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
			_ = os.Remove(path) // A part of a state is of no use.
		}
	}
	if err != nil {
		return fault.New(fault.Environment, "The copy can't be written", "%w.", err).
			Then("Name a new file in a folder that exists, may be written and has room.")
	}
	return nil
}
