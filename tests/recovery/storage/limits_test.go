package storage_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"testing"

	"fleet.vms/internal/storage/store"
	"fleet.vms/tests/kit/testkit"
)

func TestAStateThatCannotBeTrustedIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "", "a")
	costly := base64.StdEncoding.EncodeToString([]byte(`{"salt":"AAAA","iterations":2000000000,"hash_function":"sha512","key_length":32}`))
	for content, want := range map[string]string{
		fmt.Sprintf(`{"meta":{"key_provider.pbkdf2.main":%q},"encrypted_data":"","encryption_version":"v0"}`, costly): "the limit is 10000000",
		`{"version":4,"serial":1,"lineage":"l"}`: "in clear text",
		`{"serial":1,"meta":{"key_pro`:           "stops being JSON",
	} {
		f.WriteFile(f.StateFile, content)
		writesNothing(t, f, func() { f.Apply("a").Refused(f.StateFile, want) })
	}
	must(t, os.Truncate(f.StateFile, store.MaxSize+1))
	f.Apply("a").Refused("Too large", "256 MiB")
	f.NoWrites()
}

func TestAStateInPostgresThatIsTooLargeIsNotFetched(t *testing.T) {
	t.Parallel()
	url := testkit.Postgres(t)
	f := newFleet(t, url, "a")
	testkit.PostgresQuery(t, url, `CREATE SCHEMA terraform_remote_state`)
	testkit.PostgresQuery(t, url, `CREATE TABLE terraform_remote_state.states AS SELECT 1::bigint AS id, 'default' AS name, repeat(repeat('x', 1 << 20), 257) AS data`)
	f.Apply("a").Refused("Too large", "256 MiB")
	f.NoWrites()
}

func TestAJournalThatCannotBeReadStopsTheRun(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "", "a")
	journal := f.WriteFile(f.StateFile+".fleet-vms/journal", "not a batch\n")
	writesNothing(t, f, func() { f.Apply("a").Refused(journal, "remove the journal") })
	f.NoWrites()
}
