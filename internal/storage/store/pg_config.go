package store

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgpassfile"
	"github.com/jackc/pgx/v5"

	"fleet.vms/internal/fault"
)

// ErrNoConnection is the cause of the fault that a pg backend gives when nothing says where the database is.
var ErrNoConnection = errors.New("PG_CONN_STR is not set")

const connectTimeout = 10 * time.Second

// connection is what a connection string comes to.
//
// The state must be the one that OpenTofu finds, so its driver's reading of the string counts. That of libpq,
// which pgx follows, serves where the first fails: for a list of hosts, a service, or a # in a password.
type connection struct {
	config *pgx.ConnConfig
	// second is libpq's reading, if it names the same database as config. It is tried when the server refuses config.
	second *pgx.ConnConfig
	// socket is the folder in which second looks for the server,
	// if the string names no host and config tries localhost.
	socket  string
	secrets []string
	// garbled says that a piece of the password may have been taken for the host, the user or the database.
	garbled bool
}

// environmentNamesDatabase reports whether an empty connection string would be meant.
func environmentNamesDatabase() bool {
	names := []string{"PGHOST", "PGPORT", "PGDATABASE", "PGUSER", "PGSERVICE"}
	return slices.ContainsFunc(names, func(name string) bool { return os.Getenv(name) != "" })
}

// parseConnection reads a connection string. None of its errors shows any part of it.
func parseConnection(text string) (connection, error) {
	trimmed := strings.TrimSpace(text)
	if trimmed == "" && !environmentNamesDatabase() {
		return connection{}, &fault.Fault{
			Blame: fault.Environment, Summary: ErrNoConnection.Error(), Cause: ErrNoConnection,
			Detail: "The state is kept in PostgreSQL, and neither the backend block nor the environment says where.",
			Next: "Export PG_CONN_STR as postgres://USER:PASSWORD@HOST/DATABASE, " +
				"or choose the local backend for a state in a file.",
		}
	}
	given, err := parseSettings(text)
	var c connection
	if err == nil {
		c.config, err = readAsTofu(given)
	}
	other, otherErr := readAsLibpq(trimmed)
	switch {
	case err != nil && otherErr != nil:
		return connection{}, invalidConnection(errors.Join(err, otherErr))
	case err != nil:
		c.config = other
	case otherErr == nil && sameDatabase(c.config, other):
		c.second = other
	case otherErr == nil && given["host"]+os.Getenv("PGHOST") == "" && isOverSocket(other, c.config):
		c.second, c.socket = other, other.Host
	}
	c.secrets, c.garbled = c.findSecrets(trimmed, given), isGarbled(trimmed, c.config)
	return c, nil
}

func invalidConnection(err error) error {
	why := "It is neither a URL nor KEY=VALUE pairs, or one of its settings has an invalid value."
	if missing, ok := errors.AsType[*os.PathError](err); ok {
		why = "A certificate, key or service file that it names can't be read: " + missing.Err.Error() + "."
	}
	return fault.New(fault.Environment, "Invalid connection string",
		"%s The string is not shown, as it may hold a password.", why).Then(howToWrite)
}

const howToWrite = "Write PG_CONN_STR as postgres://USER:PASSWORD@HOST:PORT/DATABASE, " +
	"with special characters in the password percent-encoded, or as KEY=VALUE pairs with the password in quotes."

func sameDatabase(a, b *pgx.ConnConfig) bool {
	return a.Host == b.Host && a.Port == b.Port && a.Database == b.Database && a.User == b.User
}

// isOverSocket reports whether a names the database of b, but reaches it through a socket.
func isOverSocket(a, b *pgx.ConnConfig) bool {
	return filepath.IsAbs(a.Host) && a.Port == b.Port && a.Database == b.Database && a.User == b.User
}

// readAsTofu spells out each setting whose default differs between lib/pq and pgx.
func readAsTofu(given settings) (*pgx.ConnConfig, error) {
	if given["service"] != "" || os.Getenv("PGSERVICE") != "" {
		return nil, errSyntax // lib/pq knows no services.
	}
	s := settings{
		"host": os.Getenv("PGHOST"), "sslmode": os.Getenv("PGSSLMODE"), "sslrootcert": os.Getenv("PGSSLROOTCERT"),
		"sslcert": os.Getenv("PGSSLCERT"), "sslkey": os.Getenv("PGSSLKEY"),
		// lib/pq has none of these, and reads no variable for them.
		"target_session_attrs": "any", "sslnegotiation": "postgres", "sslcertmode": "allow",
		"channel_binding": "disable", "require_auth": "", "min_protocol_version": "", "max_protocol_version": "",
	}
	maps.Copy(s, given)
	if s["database"] != "" { // It is the server's own name for dbname.
		delete(s, "dbname")
	}
	s["host"] = cmp.Or(s["host"], "localhost")
	s["sslmode"] = cmp.Or(s["sslmode"], "require")

	var inline settings
	if s["sslinline"] == "true" && s["sslmode"] != "disable" {
		inline = maps.Clone(s)
	}
	s.findCertificates()
	config, err := newConfig(s.pairs())
	if err != nil {
		return nil, err
	}
	if config.Password == "" {
		config.Password = socketPassword(config)
	}
	if inline != nil && config.TLSConfig != nil {
		err = inline.addCertificates(config.TLSConfig)
	}
	return config, err
}

// findCertificates leaves only the files that lib/pq would read. pgx fails on any other that is missing.
func (s settings) findCertificates() {
	if s["sslmode"] == "disable" || s["sslinline"] == "true" {
		s["sslrootcert"], s["sslcert"], s["sslkey"] = "", "", ""
		return
	}
	if root := s["sslrootcert"]; s["sslmode"] == "require" && root != "system" && isMissing(root) {
		s["sslrootcert"] = ""
	}
	s["sslcert"] = cmp.Or(s["sslcert"], inHome(".postgresql/postgresql.crt"))
	s["sslkey"] = cmp.Or(s["sslkey"], inHome(".postgresql/postgresql.key"))
	if isMissing(s["sslcert"]) {
		s["sslcert"], s["sslkey"] = "", ""
	}
}

// addCertificates takes the certificates and the key that sslinline puts in the string itself.
func (s settings) addCertificates(config *tls.Config) error {
	own, err := tls.X509KeyPair([]byte(s["sslcert"]), []byte(s["sslkey"]))
	if err != nil {
		return errSyntax
	}
	config.Certificates = []tls.Certificate{own}
	if s["sslrootcert"] != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(s["sslrootcert"])) {
			return errSyntax
		}
	}
	return nil
}

// socketPassword looks in the password file under a socket's own folder. pgx looks under localhost alone.
func socketPassword(config *pgx.ConnConfig) string {
	if !filepath.IsAbs(config.Host) {
		return ""
	}
	file, err := pgpassfile.ReadPassfile(cmp.Or(os.Getenv("PGPASSFILE"), inHome(".pgpass")))
	if err != nil {
		return ""
	}
	return file.FindPassword(config.Host, strconv.Itoa(int(config.Port)), config.Database, config.User)
}

func inHome(path string) string {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, path)
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, os.ErrNotExist)
}

// namesMode matches a connection string that chooses its TLS mode, itself or through a service file.
var namesMode = regexp.MustCompile(`(^|[\s?&])(sslmode|service)\s*=`)

// readAsLibpq requires TLS unless a mode was chosen, as OpenTofu does. pgx would fall back to clear text.
func readAsLibpq(text string) (*pgx.ConnConfig, error) {
	afterPassword := text
	if isURL(text) {
		afterPassword = text[strings.IndexByte(text, '@')+1:]
	}
	switch {
	case namesMode.MatchString(afterPassword) || os.Getenv("PGSSLMODE")+os.Getenv("PGSERVICE") != "":
	case !isURL(text):
		text = "sslmode=require " + text
	case strings.Contains(afterPassword, "?"):
		text = strings.TrimSuffix(text, afterPassword) + strings.Replace(afterPassword, "?", "?sslmode=require&", 1)
	default:
		text += "?sslmode=require"
	}
	return newConfig(text)
}

// pqOnly are settings of lib/pq itself. pgx would pass them to the server, which refuses them.
var pqOnly = []string{"binary_parameters", "disable_prepared_binary_result", "fallback_application_name", "sslinline"}

func newConfig(text string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(text)
	if err != nil {
		return nil, err
	}
	for name := range config.RuntimeParams {
		if !settingName.MatchString(name) {
			return nil, errSyntax
		}
	}
	for _, name := range pqOnly {
		delete(config.RuntimeParams, name)
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // One round trip for each call.
	config.RuntimeParams["client_encoding"] = "UTF8"
	return config, nil
}

func (c connection) findSecrets(text string, given settings) []string {
	passwords := []string{c.config.Password, given["sslpassword"]}
	if c.second != nil {
		passwords = append(passwords, c.second.Password)
	}
	if given["sslinline"] == "true" {
		passwords = append(passwords, given["sslkey"])
	}
	var secrets []string
	for _, password := range passwords {
		if password != "" {
			secrets = append(secrets, password, url.QueryEscape(password))
		}
	}
	if len(secrets) > 0 && text != "" {
		secrets = append(secrets, text)
	}
	slices.Sort(secrets)
	return slices.Compact(secrets)
}

// cutPassword matches a URL in which a /, ? or # lies between a colon and an @, and so may lie in the password.
var cutPassword = regexp.MustCompile(`(?s)^[a-z]+://[^:/?#]*:.*[/?#].*@`)

// isGarbled looks for the traces of a password whose special characters were not escaped, or of a wrong separator.
func isGarbled(text string, config *pgx.ConnConfig) bool {
	garbled := cutPassword.MatchString(text) ||
		strings.ContainsAny(config.Host+config.Database, "@=;") || strings.ContainsAny(config.User, ":=;")
	for _, other := range config.Fallbacks {
		garbled = garbled || strings.ContainsAny(other.Host, "@=;")
	}
	return garbled
}
