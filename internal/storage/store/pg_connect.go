package store

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"fleet.vms/internal/fault"
)

// postgres is one workspace of a pg backend.
type postgres struct {
	connection
	schema, table, index, workspace  string
	skipSchema, skipTable, skipIndex bool

	metPrimary atomic.Bool // some try for the lock has reached a server that was no standby
}

func (p *postgres) String() string {
	// With no host named, the local records are filed under the socket's folder, whichever way leads to the server.
	server := net.JoinHostPort(cmp.Or(p.socket, p.config.Host), strconv.Itoa(int(p.config.Port)))
	return "PostgreSQL " + server + "/" + p.config.Database +
		", table " + p.schema + "." + p.table + ", workspace " + p.workspace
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
	conn, err := p.connect(ctx)
	if err != nil {
		return nil, p.unreachable(err)
	}
	s := &pgStore{postgres: p, conn: conn, readOnly: access.ReadOnly || access.NoLock, shared: access.Share}
	if access.NoLock || s.shared && s.readOnly {
		_, err = s.survey(ctx)
	} else {
		err = s.lock(ctx, access.Who)
	}
	if err != nil {
		s.Close(ctx)
		return nil, err
	}
	return s, nil
}

func (p *postgres) connect(ctx context.Context) (*pgx.Conn, error) {
	dial := func(config *pgx.ConnConfig) (*pgx.Conn, error) {
		config = config.Copy()
		config.RuntimeParams["application_name"] = waiterName
		return pgx.ConnectConfig(ctx, config)
	}
	conn, err := dial(p.config)
	if err != nil && p.secondMayDo(err) {
		if conn, secondErr := dial(p.second); secondErr == nil {
			return conn, nil
		}
	}
	return conn, err
}

// secondMayDo reports whether the second reading of the string differs in what may have caused err.
func (c connection) secondMayDo(err error) bool {
	if c.second == nil {
		return false
	}
	if c.socket != "" { // A server may let a user in through its socket alone.
		return true
	}
	if _, refused := errors.AsType[*pgconn.PgError](err); refused {
		return c.config.Password != c.second.Password || !maps.Equal(c.config.RuntimeParams, c.second.RuntimeParams)
	}
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err) // libpq trusts ~/.postgresql/root.crt.
	return untrusted
}

func (p *postgres) unreachable(err error) error {
	next := "Check that the database is up, and the host and port in PG_CONN_STR."
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	switch {
	case refused && !strings.HasPrefix(refusal.Code, "57"):
		next = "Check the user, password and database in PG_CONN_STR."
	case refusesTLS(err):
		next = "TLS is required unless sslmode says otherwise, as with tofu. " +
			"Turn TLS on in the server, or add sslmode=disable to PG_CONN_STR."
	}
	const summary = "The state's database can't be reached"
	var f *fault.Fault
	if p.garbled || refused && p.quotesSetting(refusal) {
		f = fault.New(fault.State, summary,
			"Connecting failed: %s. No more is shown, as a piece of the password may have been read as something else.",
			kindOf(err)).Then("%s %s", next, howToWrite)
	} else {
		text := err.Error()
		if inner := errors.Unwrap(err); inner != nil {
			text = inner.Error()
		}
		f = fault.New(fault.State, summary, "Connecting to %s failed: %s.", p, strings.Join(strings.Fields(text), " ")).
			Then("%s", next)
	}
	f.Cause = errors.Join(ErrLost, markPermanent(err))
	return f
}

func refusesTLS(err error) bool {
	return strings.Contains(err.Error(), "refused TLS") // pgx has no type for this.
}

// quotesSetting reports whether the server names a setting that was passed on to it. Such a one
// may be the rest of a password with a space or an & in it.
func (c connection) quotesSetting(refusal *pgconn.PgError) bool {
	message := strings.ToLower(refusal.Message)
	for name := range c.config.RuntimeParams {
		if strings.Contains(message, strings.ToLower(name)) {
			return true
		}
	}
	return false
}

// kindOf says why a connection failed, in words that owe nothing to the connection string.
func kindOf(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		what := map[string]string{"28": "the user or the password", "3D": "the database's name"}[codeClass(refusal)]
		if what == "" {
			what = "the connection, or one of its settings"
		}
		return "the server refused " + what + " (SQLSTATE " + Printable(refusal.Code) + ")"
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "the host's name was not found"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if refusesTLS(err) {
		return "the server refused TLS"
	}
	return "there was no answer, or TLS could not be set up"
}
