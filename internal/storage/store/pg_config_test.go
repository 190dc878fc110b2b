package store_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/storage/store"
	"fleet.vms/tests/kit/testkit"
)

// certificate returns a new one for localhost, which signs itself, and its key.
func certificate(t *testing.T) (cert, key string) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	certBytes, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	keyBytes, keyErr := x509.MarshalPKCS8PrivateKey(private)
	must(t, certErr, keyErr)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certBytes})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes}))
}

// serveTLS turns TLS on in a server, and returns its certificate and key.
func serveTLS(t *testing.T, server *testkit.PostgresServer) (cert, key string) {
	cert, key = certificate(t)
	data := testkit.PostgresQuery(t, server.URL(), "SHOW data_directory")[0]
	folder, err := os.Stat(data) // The server must own its key.
	must(t, err)
	for name, text := range map[string]string{"server.crt": cert, "server.key": key} {
		path := filepath.Join(data, name)
		must(t, os.WriteFile(path, []byte(text), 0o600), os.Chown(path, int(folder.Sys().(*syscall.Stat_t).Uid), -1))
	}
	testkit.PostgresQuery(t, server.URL(), "ALTER SYSTEM SET ssl = on")
	server.Stop()
	server.Start(t)
	return cert, key
}

// Each string must lead to the database in which real tofu finds its state, or to none for tofu.
func TestConnectionStringsAreReadAsTofuReadsThem(t *testing.T) {
	server := testkit.OwnPostgres(t)
	cert, key := serveTLS(t, server)
	strangers, _ := certificate(t)
	u, err := url.Parse(server.URL())
	must(t, err)
	testkit.PostgresQuery(t, server.URL(), "CREATE DATABASE zone")
	fill := strings.NewReplacer("HOST", u.Host, "PORT", u.Port(), "{cert}", cert, "{key}", key).Replace
	const plain, pairs = "postgres://u:pw@HOST/zone", "host=127.0.0.1 port=PORT user=u dbname=zone "

	for name, c := range map[string]struct {
		text, password, env, root, block string
		beyondTofu                       bool // It worked in the first release, though tofu can't connect with it.
	}{
		"an @ in the password":        {text: "postgres://u:a@b@c@HOST/zone", password: "a@b@c"},
		"the URL's own punctuation":   {text: "postgres://u:a:!$&'()*+,;=@HOST/zone", password: "a:!$&'()*+,;="},
		"escapes":                     {text: "postgresql://u:%2F%3f%23%25%20%5C%C3%A9@HOST/zone", password: `/?#% \é`},
		"a + in the query":            {text: "postgres://u@HOST/zone?password=a+b", password: "a b"},
		"an = in the query":           {text: plain + "?options=-c+search_path=public"},
		"an @ in a query, no path":    {text: "postgres://HOST?user=u&dbname=zone&password=a@b", password: "a@b"},
		"empty and repeated settings": {text: plain + "?dbname=&flag&sslmode=disable&sslmode=verify-full"},
		"a name given twice":          {text: plain + "?dbname=postgres"},
		"a fragment":                  {text: plain + "#comment"},
		"no host":                     {text: "postgres://u:pw@:PORT/zone"},
		"no host in pairs":            {text: "port=PORT user=u password=pw dbname=zone"},
		"no string":                   {env: "PGUSER=u PGPASSWORD=pw PGDATABASE=zone"},
		"quotes":                      {text: pairs + `password = 'a \' \\ sslmode=x'`, password: `a ' \ sslmode=x`},
		"an escaped space at the end": {text: pairs + `password=a'b\ `, password: "a'b "},
		"a no-break space":            {text: pairs + "password=pw\u00a0sslmode=disable"},
		"variables of libpq alone":    {text: plain, env: "PGTARGETSESSIONATTRS=standby PGSSLNEGOTIATION=direct"},
		"another's root.crt":          {text: plain, root: strangers},
		"missing certificates":        {text: plain + "?sslrootcert=/missing&sslcert=/missing"},
		"no TLS, and its files":       {text: plain + "?sslmode=disable", env: "PGSSLROOTCERT=/missing PGSSLKEY=/x"},
		"certificates in the string": {
			text: pairs + "password=pw sslmode=verify-ca sslinline=true " +
				"sslrootcert='{cert}' sslcert='{cert}' sslkey='{key}'",
		},
		"an empty conn_str": {
			text: plain + "-elsewhere", block: `conn_str = ""`, env: "PGUSER=u PGPASSWORD=pw PGDATABASE=zone",
		},

		"an unescaped # and ^": {text: "postgres://u:a#b?c^@HOST/zone", password: "a#b?c^", beyondTofu: true},
		"a + that is meant":    {text: "postgres://u@HOST/zone?password=a+b", password: "a+b", beyondTofu: true},
		"a list of hosts":      {text: "postgres://u:pw@HOST,HOST/zone?target_session_attrs=primary", beyondTofu: true},
		"a line end":           {text: " " + plain + "?sslmode=prefer\n", beyondTofu: true},
		"its own root.crt":     {text: plain + "?sslmode=verify-ca", root: cert, beyondTofu: true},
	} {
		t.Run(name, func(t *testing.T) {
			if c.password == "" {
				c.password = "pw"
			}
			testkit.PostgresQuery(t, server.URL(), "DROP ROLE IF EXISTS u")
			testkit.PostgresQuery(t, server.URL(), "CREATE ROLE u SUPERUSER LOGIN PASSWORD $p$"+c.password+"$p$")
			home := t.TempDir()
			if c.root != "" {
				folder := filepath.Join(home, ".postgresql")
				must(t, os.Mkdir(folder, 0o700), os.WriteFile(filepath.Join(folder, "root.crt"), []byte(c.root), 0o600))
			}
			// A state that says where it is, written before the environment can mislead the test's own client.
			s, _ := open(t, locate(t, strings.Replace(server.URL(), "/postgres?", "/zone?", 1)), store.Access{})
			const state = `{"version":4,"serial":1,"lineage":"l","outputs":{"in":{"value":"zone","type":"string"}}}`
			must(t, s.Write(t.Context(), []byte(state)))
			s.Close(t.Context())

			if c.beyondTofu {
				c.env = "PGCHANNELBINDING=disable" // There is none with an Ed25519 certificate.
			}
			env := append(strings.Fields(c.env), "PGPORT="+u.Port(), "HOME="+home, "PG_CONN_STR="+fill(c.text),
				"PG_SKIP_SCHEMA_CREATION=1", "PG_SKIP_TABLE_CREATION=1", "PG_SKIP_INDEX_CREATION=1")
			if output := tofuOutput(t, c.block, env); (output == "zone") == c.beyondTofu {
				t.Errorf("tofu says: %s", output)
			}
			for _, entry := range env {
				name, value, _ := strings.Cut(entry, "=")
				t.Setenv(name, value)
			}
			b := store.Backend{Type: "pg"}
			if c.block != "" {
				b.Arguments = map[string]cty.Value{"conn_str": cty.StringVal("")}
			}
			at, err := store.Locate(b)
			must(t, err)
			if _, got := open(t, at, store.Access{}); got != state {
				t.Errorf("read %q from %s", got, at)
			}
		})
	}
}

// socketFolder returns where the first release looked for a server that the connection string does not name.
func socketFolder(t *testing.T) string {
	t.Setenv("PGHOST", "")
	config, err := pgx.ParseConfig("")
	must(t, err)
	return config.Host
}

func TestALocationWithNoHostKeepsItsName(t *testing.T) {
	want := "PostgreSQL " + socketFolder(t) + ":1/zone, table terraform_remote_state.states, workspace default"
	for _, text := range []string{"postgres://u@:1/zone", "postgres:///zone?port=1", "port=1 dbname=zone"} {
		if got := locate(t, text).String(); got != want {
			t.Errorf("%s is named %q, want %q", text, got, want)
		}
	}
}

func TestWithNoHostTheSocketServesWhereLocalhostDoesNot(t *testing.T) {
	u, err := url.Parse(testkit.Postgres(t))
	must(t, err)
	server := u.Host
	serve := func(network, address string, handle func(net.Conn)) string {
		listener, err := (&net.ListenConfig{}).Listen(t.Context(), network, address)
		if errors.Is(err, os.ErrPermission) {
			t.Skip("may not make a socket at", address)
		}
		must(t, err)
		t.Cleanup(func() { listener.Close() })
		go func() {
			for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
				handle(client)
				client.Close()
			}
		}()
		return listener.Addr().String()
	}
	_, port, err := net.SplitHostPort(serve("tcp", "127.0.0.1:0", func(net.Conn) {}))
	must(t, err)
	serve("unix", filepath.Join(socketFolder(t), ".s.PGSQL."+port), func(client net.Conn) {
		if upstream, err := (&net.Dialer{}).DialContext(t.Context(), "tcp", server); err == nil {
			defer upstream.Close()
			go func() { _, _ = io.Copy(client, upstream) }()
			_, _ = io.Copy(upstream, client)
		}
	})

	u.Host = ":" + port
	s, _ := open(t, locate(t, u.String()), store.Access{})
	must(t, s.Write(t.Context(), []byte("{}")))
}

// tofuOutput returns the output "in" of the state that env leads to, or else tofu's error.
func tofuOutput(t *testing.T, block string, env []string) string {
	dir, text := t.TempDir(), "terraform {\n backend \"pg\" {\n"+block+"\n}\n}\n"
	must(t, os.WriteFile(filepath.Join(dir, "main.tf"), []byte(text), 0o600))
	var output []byte
	for _, args := range [][]string{{"init", "-no-color"}, {"output", "-raw", "in"}} {
		cmd := exec.CommandContext(t.Context(), testkit.Tofu(t, testkit.TofuVersions[0]), args...)
		cmd.Dir, cmd.Env = dir, env
		var err error
		if output, err = cmd.CombinedOutput(); err != nil {
			break
		}
	}
	return string(output)
}

// A password that is not escaped spills into other settings. Those that become a host are on loopback here.
func TestNoPieceOfAPasswordIsShown(t *testing.T) {
	u, err := url.Parse(testkit.Postgres(t))
	must(t, err)
	t.Setenv("PGHOST", u.Hostname())
	t.Setenv("PGPORT", u.Port())
	fill := strings.NewReplacer("HOST", u.Host, "PORT", u.Port(), "RIGHT", testkit.PostgresPassword).Replace
	const pairs = "sslmode=disable host=127.0.0.1 port=PORT user=postgres "
	for _, text := range []string{
		"postgres://postgres:head@tail@HOST/db?sslmode=disable",
		"postgres://postgres:head/tail@HOST/db",
		"postgres://postgres:head%tail@HOST/db",
		"postgres://postgres:head tail@HOST/db",
		"postgres://postgres:RIGHT@HOST/tail@HOST/db?sslmode=disable",
		"postgres://localhost:PORT/head@HOST/db",
		"postgres://postgres:head@HOST#tail@HOST/db",
		"postgres://postgres:head@HOST?tail@HOST/db",
		"postgres://postgres:head-tail",
		"postgres://postgres%3Ahead-tail@HOST/db?sslmode=disable",
		"postgres://postgres@HOST/postgres?sslmode=disable&password=RIGHT&head=tail",
		"postgres://postgres:RIGHT@HOST/db&password=head?sslmode=disable",
		"postgress://postgres:head@HOST/db?sslmode=disable",
		`"postgres://postgres:head@HOST/db?sslmode=disable"`,
		pairs + "password=head tail",
		pairs + "password='head tail",
		pairs + "password=RIGHT head=tail",
		pairs + "password=RIGHT dbname=postgres://u:head@HOST/db",
		pairs + "user=postgres;password=head",
	} {
		arguments := map[string]cty.Value{"conn_str": cty.StringVal(fill(text))}
		at, err := store.Locate(store.Backend{Type: "pg", Arguments: arguments})
		if err == nil {
			_, err = at.Try(t.Context(), store.Access{NoLock: true})
		}
		wantFault(t, err, "PG_CONN_STR")
		shown := fmt.Sprint(err)
		inPassword := strings.Count(text, "HOST")+strings.Count(text, "PORT") > 1 && !strings.HasPrefix(text, pairs)
		if strings.Contains(shown, "head") || strings.Contains(shown, "tail") ||
			inPassword && strings.Contains(shown, u.Port()) {
			t.Errorf("%s gives: %s", text, shown)
		}
	}
}
