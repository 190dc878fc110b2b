package store

import (
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"fleet.vms/internal/fault"
)

// ErrNoConnection is the cause of the fault that a pg backend gives when nothing says where the database is.
var ErrNoConnection = errors.New("PG_CONN_STR is not set")

const (
	connectTimeout = 10 * time.Second
	// callTimeout bounds every call to the database, a save of the largest state included.
	callTimeout = time.Minute
)

// namesMode matches a connection string that chooses its TLS mode, itself or through a service file.
var namesMode = regexp.MustCompile(`(^|[\s?&])(sslmode|service)\s*=`)

// libpqOnly are settings of the driver that OpenTofu uses. pgx would pass them to the server, which refuses them.
var libpqOnly = []string{"binary_parameters", "disable_prepared_binary_result", "fallback_application_name", "sslinline"}

// parseConnection reads a connection string as OpenTofu does, and returns its secrets too.
func parseConnection(text string) (*pgx.ConnConfig, []string, error) {
	text = strings.TrimSpace(text)
	if text == "" && os.Getenv("PGHOST")+os.Getenv("PGDATABASE")+os.Getenv("PGSERVICE") == "" {
		return nil, nil, &fault.Fault{
			Blame: fault.Environment, Summary: ErrNoConnection.Error(), Cause: ErrNoConnection,
			Detail: "The state is kept in PostgreSQL, and neither the backend block nor the environment says where.",
			Next:   "Export PG_CONN_STR as postgres://USER:PASSWORD@HOST/DATABASE, or choose the local backend for a state in a file.",
		}
	}
	config, err := pgx.ParseConfig(withTLSMode(text))
	if err != nil { // Its text quotes the string, and does not always hide the password.
		return nil, nil, fault.New(fault.Environment, "Invalid connection string", "%s The string is not shown, as it may hold a password.", whyInvalid(text, err)).
			Then("Write PG_CONN_STR as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters in the password percent-encoded, or as KEY=VALUE pairs.")
	}
	for _, name := range libpqOnly {
		delete(config.RuntimeParams, name)
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // One round trip for each call.
	config.RuntimeParams["client_encoding"] = "UTF8"

	var secrets []string
	if config.Password != "" {
		secrets = append(secrets, config.Password, url.QueryEscape(config.Password))
		if text != "" {
			secrets = append(secrets, text)
		}
	}
	return config, secrets, nil
}

func whyInvalid(text string, err error) string {
	var missing *os.PathError
	switch {
	case strings.Contains(text, "sslinline"):
		return "sslinline is not supported: give the certificates as files."
	case errors.As(err, &missing):
		return "A certificate, key or service file that it names can't be read: " + missing.Err.Error() + "."
	}
	return "It is neither a URL nor KEY=VALUE pairs, or one of its settings has an invalid value."
}

// withTLSMode makes TLS required unless a mode was chosen, as it is for OpenTofu. pgx would fall back to clear text.
func withTLSMode(text string) string {
	switch {
	case namesMode.MatchString(text) || os.Getenv("PGSSLMODE")+os.Getenv("PGSERVICE") != "":
		return text
	case !strings.HasPrefix(text, "postgres://") && !strings.HasPrefix(text, "postgresql://"):
		return "sslmode=require " + text
	case strings.Contains(text, "?"):
		return strings.Replace(text, "?", "?sslmode=require&", 1)
	}
	return text + "?sslmode=require"
}

// postgres is one workspace of a pg backend.
type postgres struct {
	config                           *pgx.ConnConfig
	secrets                          []string
	schema, table, index, workspace  string
	skipSchema, skipTable, skipIndex bool
}

func (p *postgres) String() string {
	server := net.JoinHostPort(p.config.Host, strconv.Itoa(int(p.config.Port)))
	return "PostgreSQL " + server + "/" + p.config.Database + ", table " + p.schema + "." + p.table + ", workspace " + p.workspace
}

func (p *postgres) Secrets() []string { return slices.Clone(p.secrets) }

func (p *postgres) Hosts() []string {
	hosts := []string{p.config.Host}
	for _, fallback := range p.config.Fallbacks {
		hosts = append(hosts, fallback.Host)
	}
	slices.Sort(hosts)
	return slices.DeleteFunc(slices.Compact(hosts), func(host string) bool { return strings.HasPrefix(host, "/") })
}

// Try makes a connection of its own, so that whatever ends it also ends the lock.
func (p *postgres) Try(ctx context.Context, access Access) (Store, error) {
	config := p.config.Copy()
	config.RuntimeParams["application_name"] = applicationName(access.Who, time.Now())
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, p.unreachable(err)
	}
	s := &pgStore{postgres: p, conn: conn, readOnly: access.ReadOnly || access.NoLock}
	if access.NoLock {
		_, err = s.survey(ctx)
	} else {
		err = s.lock(ctx)
	}
	if err != nil {
		s.Close(ctx)
		return nil, err
	}
	return s, nil
}

func (p *postgres) unreachable(err error) error {
	next := "Check that the database is up, and the host and port in PG_CONN_STR."
	var refusal *pgconn.PgError
	if errors.As(err, &refusal) && !strings.HasPrefix(refusal.Code, "57") {
		next = "Check the user, password and database in PG_CONN_STR."
	} else if strings.Contains(err.Error(), "refused TLS") { // pgx has no type for this.
		next = "TLS is required unless sslmode says otherwise, as with tofu. Turn TLS on in the server, or add sslmode=disable to PG_CONN_STR."
	}
	if inner := errors.Unwrap(err); inner != nil {
		err = inner
	}
	f := fault.New(fault.State, "The state's database can't be reached", "Connecting to %s failed: %s.", p, strings.Join(strings.Fields(err.Error()), " ")).Then("%s", next)
	f.Cause = errors.Join(ErrLost, err)
	return f
}
