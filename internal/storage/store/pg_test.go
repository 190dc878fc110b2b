package store_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/storage/store"
	"fleet.vms/tests/kit/testkit"
)

func wantFault(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), testkit.PostgresPassword) {
		t.Errorf("got %v\nwant %q, and no password", err, want)
	}
}

func TestConnectionFaultsNameTheCause(t *testing.T) {
	url := testkit.Postgres(t)
	t.Parallel()
	address, database, _ := strings.Cut(url[strings.Index(url, "@")+1:strings.Index(url, "?")], "/")
	pairs := "host=" + strings.Replace(address, ":", " port=", 1) + " user=postgres dbname=" + database + " password=" + testkit.PostgresPassword
	for text, want := range map[string]string{
		strings.TrimSuffix(url, "?sslmode=disable"):                 "add sslmode=disable",
		strings.Replace(url, "sslmode=disable", "search_path=x", 1): "add sslmode=disable",
		pairs:                                 "add sslmode=disable",
		strings.Replace(url, "@", "-not@", 1): "password authentication failed",
		strings.Replace(url, "/"+database+"?", "/no_such_database?", 1): "does not exist",
	} {
		_, err := locate(t, text).Try(t.Context(), store.Access{})
		wantFault(t, err, want)
	}
	open(t, locate(t, pairs+" sslmode=disable\r\n"), store.Access{})
}

func TestTheLocksSessionHasKeepalives(t *testing.T) {
	url := testkit.Postgres(t)
	t.Parallel()
	s, _ := open(t, locate(t, url), store.Access{})
	must(t, s.Prepare(t.Context()))
	testkit.PostgresQuery(t, url, `ALTER TABLE terraform_remote_state.states ADD seconds int DEFAULT
		current_setting('tcp_keepalives_idle')::int + current_setting('tcp_keepalives_interval')::int * current_setting('tcp_keepalives_count')::int`)
	must(t, s.Write(t.Context(), []byte("{}")))
	if got := testkit.PostgresQuery(t, url, `SELECT seconds FROM terraform_remote_state.states`); got[0] != "50" {
		t.Errorf("a dead client is dropped after %s seconds", got)
	}
}

func TestSkippedCreationIsHonoured(t *testing.T) {
	url := testkit.Postgres(t)
	t.Parallel()
	skipping := locate(t, url, "skip_table_creation", "true")
	s, _ := open(t, skipping, store.Access{})
	wantFault(t, s.Prepare(t.Context()), "skip creating it")
	s.Close(t.Context())
	s, _ = open(t, locate(t, url), store.Access{})
	must(t, s.Prepare(t.Context()))
	s.Close(t.Context())
	s, _ = open(t, skipping, store.Access{})
	must(t, s.Write(t.Context(), []byte("{}")))
	if err := s.Append(t.Context(), "journal", []byte("1")); !errors.Is(err, store.ErrNoRecords) {
		t.Errorf("got %v", err)
	}
}

func TestWorkspacesAreApart(t *testing.T) {
	arguments := map[string]cty.Value{"conn_str": cty.StringVal(testkit.Postgres(t))}
	for _, workspace := range []string{"default", "staging"} {
		place, err := store.Locate(store.Backend{Type: "pg", Arguments: arguments, Workspace: workspace})
		must(t, err)
		s, data := open(t, place, store.Access{})
		names, err := s.Names(t.Context())
		must(t, err, s.Write(t.Context(), []byte("{}")), s.Append(t.Context(), "journal", []byte("1")))
		if data != "" || len(names) > 0 {
			t.Errorf("%s began with %q and %v", workspace, data, names)
		}
	}
}

func TestLocate(t *testing.T) {
	for _, name := range []string{"PG_CONN_STR", "PGHOST", "PGPORT", "PGUSER", "PGDATABASE", "PGSERVICE", "TF_WORKSPACE", "TF_DATA_DIR"} {
		t.Setenv(name, "")
	}
	dir := t.TempDir()
	at := func(typ, name, value string) string {
		var place store.Location
		workspace, err := store.Workspace(dir)
		if err == nil {
			place, err = store.Locate(store.Backend{Type: typ, Dir: dir, Workspace: workspace, Arguments: map[string]cty.Value{name: cty.StringVal(value)}})
		}
		if err != nil {
			wantFault(t, err, "")
			return err.Error()
		}
		return place.String()
	}
	want := func(got, want string) {
		t.Helper()
		if !strings.Contains(got, want) {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
	want(at("local", "path", "a/b.tfstate"), filepath.Join(dir, "a/b.tfstate"))
	want(at("cloud", "organization", "x"), `"cloud" is not supported`)
	want(at("pg", "schema", "x"), `takes no argument "schema"`)
	want(at("pg", "schema_name", "x"), "PG_CONN_STR is not set")
	want(at("pg", "conn_str", "postgres://u:"+testkit.PostgresPassword+"/#@host/db"), "percent-encoded")
	want(at("pg", "skip_index_creation", "maybe"), "true or false")
	t.Setenv("PG_CONN_STR", "postgres://u:p@db.example.com/fleet")
	t.Setenv("PG_SCHEMA_NAME", "prod")
	must(t, os.Mkdir(filepath.Join(dir, ".terraform"), 0o700), os.WriteFile(filepath.Join(dir, ".terraform", "environment"), []byte("blue\n"), 0o600))
	want(at("pg", "table_name", "t"), "PostgreSQL db.example.com:5432/fleet, table prod.t, workspace blue")
	want(at("local", "path", "ignored"), filepath.Join(dir, "terraform.tfstate.d/blue/terraform.tfstate"))
	t.Setenv("TF_WORKSPACE", "../up")
	want(at("local", "path", "x"), "can't be the name of a workspace")
	_, err := store.Locate(store.Backend{Dir: dir, Workspace: ".."})
	wantFault(t, err, "can't be the name of a workspace")
}
