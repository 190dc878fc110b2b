package store_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"fleet.vms/internal/storage/store"
	"fleet.vms/tests/kit/testkit"
)

// The texts here must never change: a waiter may be of a later release than the holder.

func wantAliceToHold(t *testing.T, place store.Location, who string) {
	t.Helper()
	_, err := place.Try(t.Context(), store.Access{})
	held, ok := errors.AsType[*store.HeldError](err)
	if !ok || !strings.HasPrefix(held.Who, who) || !held.Since.Equal(time.Unix(1798185600, 0)) {
		t.Errorf("got %v", err)
	}
}

func TestTheFirstNoteOfAFilesHolderIsRead(t *testing.T) {
	t.Parallel()
	const note = `{"ID":"5b0c1f0e-6d0a-4a53-9d5e-0c8f6a1b7e42","Operation":"OperationTypeApply","Info":"fleet-vms",` +
		`"Who":"alice@desk","Version":"","Created":"2026-12-25T08:00:00Z","Path":"prod.tfstate"}`
	dir := t.TempDir()
	place := store.File(filepath.Join(dir, "prod.tfstate"))
	open(t, place, store.Access{})
	must(t, os.WriteFile(filepath.Join(dir, ".prod.tfstate.lock.info"), []byte(note), 0o600))
	wantAliceToHold(t, place, "alice@desk (fleet-vms)")
}

func TestTheFirstNameOfAHoldersSessionIsRead(t *testing.T) {
	url := testkit.Postgres(t)
	t.Parallel()
	holder, err := pgx.Connect(t.Context(), url+"&application_name=fleet-vms%201798185600%20alice@desk")
	must(t, err)
	defer holder.Close(t.Context())
	_, err = holder.Exec(t.Context(), "SELECT pg_advisory_lock(-1)")
	must(t, err)
	wantAliceToHold(t, locate(t, url), "alice@desk (role postgres")
}
