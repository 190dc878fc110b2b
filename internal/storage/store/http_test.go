package store_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/storage/store"
	"fleet.vms/tests/kit/testkit"
)

// node is a control node that uses an http backend.
type node struct {
	store.Location
	dir      string
	warnings fault.List
}

func httpBackend(server *testkit.StateServer, dir string, more ...string) store.Backend {
	b := store.Backend{Type: "http", Arguments: map[string]cty.Value{}, LocalDir: dir}
	b.Arguments["password"] = cty.StringVal(testkit.StatePassword)
	for name, value := range server.Settings() {
		b.Arguments[name] = cty.StringVal(value)
	}
	for pair := range slices.Chunk(more, 2) {
		b.Arguments[pair[0]] = cty.StringVal(pair[1])
	}
	return b
}

func newNode(t *testing.T, server *testkit.StateServer, more ...string) *node {
	t.Helper()
	n := &node{dir: t.TempDir()}
	b := httpBackend(server, n.dir, more...)
	b.Warn = func(f *fault.Fault) { n.warnings.Add(f) }
	var err error
	n.Location, err = store.Locate(b)
	must(t, err)
	return n
}

func (n *node) unlock(t *testing.T, id string) error {
	return n.Location.(store.Unlocker).Unlock(t.Context(), id)
}

// lockedOut returns the holder that keeps the node from the lock.
func (n *node) lockedOut(t *testing.T) store.HeldError {
	t.Helper()
	_, err := n.Try(t.Context(), store.Access{})
	held, ok := errors.AsType[*store.HeldError](err)
	if !ok {
		t.Fatalf("got %v, want a held lock", err)
	}
	return *held
}

// leaveLock ends a run whose unlock never arrives.
func (n *node) leaveLock(t *testing.T, server *testkit.StateServer) {
	t.Helper()
	s, _ := open(t, n, store.Access{})
	server.SetHook(func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
		w.WriteHeader(http.StatusBadGateway)
	})
	s.Close(t.Context())
	server.SetHook(nil)
	wantFault(t, n.warnings.Err(), "state unlock "+server.LockID())
}

var naming = []testkit.Dialect{testkit.GitLab, testkit.Gitea, testkit.Forgejo, testkit.Lax}

func onDialects(t *testing.T, dialects []testkit.Dialect, test func(*testing.T, *testkit.StateServer)) {
	t.Parallel()
	for _, d := range dialects {
		t.Run(d.Name, func(t *testing.T) {
			t.Parallel()
			test(t, testkit.NewStateServer(t, d))
		})
	}
}

func wantLost(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, store.ErrLost) {
		t.Errorf("got %v, want a lost lock", err)
	}
}

func TestHTTPWritesUnderItsLockAndLeavesNothing(t *testing.T) {
	onDialects(t, append(naming, testkit.Silent), func(t *testing.T, server *testkit.StateServer) {
		n := newNode(t, server)
		s, got := open(t, n, store.Access{Who: "bob@here"})
		must(t, s.Check(t.Context()))
		if asked := server.Requests(); got != "" || !slices.Equal(asked, []string{"lock", "read"}) {
			t.Errorf("read %q with %v", got, asked)
		}
		must(t, s.Prepare(t.Context()))
		must(t, s.Write(t.Context(), []byte(`{"serial":1}`)), s.Write(t.Context(), []byte(`{"serial":2}`)))
		for _, waiter := range []*node{n, newNode(t, server)} {
			if held := waiter.lockedOut(t); !held.Outlives || (!server.Silent && held.ID != server.LockID()) {
				t.Errorf("got %#v", held)
			}
		}
		wantFault(t, n.unlock(t, server.LockID()), "still running")
		s.Close(t.Context())
		notes, _ := os.ReadDir(filepath.Join(n.dir, "locks"))
		if server.LockID() != "" || len(notes) > 0 || len(n.warnings) > 0 || !strings.Contains(server.State(), "2") {
			t.Errorf("left %q, %v, %v and %s", server.LockID(), notes, n.warnings, server.State())
		}
	})
}

func TestHTTPNeverWritesOverAnother(t *testing.T) {
	onDialects(t, naming, func(t *testing.T, server *testkit.StateServer) {
		n := newNode(t, server)
		for name, interfere := range map[string]func(){
			"the lock is taken":     func() { server.SetLock("theirs") },
			"the state is written":  func() { server.SetState(`{"serial":7}`) },
			"a whole run goes past": func() { server.SetLock(""); server.SetState(`{"serial":8}`) },
		} {
			s, _ := open(t, n, store.Access{})
			interfere()
			want := server.State()
			if name != "the state is written" {
				wantLost(t, s.Prepare(t.Context()))
			}
			wantLost(t, s.Write(t.Context(), []byte(`{"serial":1}`)))
			s.Close(t.Context())
			if server.State() != want || (server.LockID() == "theirs") != (name == "the lock is taken") {
				t.Errorf("%s: left %s, locked by %q", name, server.State(), server.LockID())
			}
			server.SetLock("")
		}
	})
}

func TestHTTPFreesOnlyItsOwnDeadRunsLock(t *testing.T) {
	onDialects(t, naming, func(t *testing.T, server *testkit.StateServer) {
		n := newNode(t, server)
		n.leaveLock(t, server)
		newNode(t, server).lockedOut(t)
		clone := newNode(t, server)
		must(t, os.CopyFS(clone.dir, os.DirFS(n.dir)))
		clone.lockedOut(t)
		s, _ := open(t, n, store.Access{ReadOnly: true})
		s.Close(t.Context())

		n.leaveLock(t, server)
		server.SetLock("theirs")
		n.lockedOut(t)
		if _, ok := errors.AsType[*store.HeldError](n.unlock(t, "mistyped")); !ok || server.LockID() != "theirs" {
			t.Error("another ID freed the lock")
		}
		must(t, n.unlock(t, "theirs"))
		if err := n.unlock(t, "theirs"); !errors.Is(err, store.ErrNotLocked) || server.LockID() != "" {
			t.Errorf("got %v, and the lock is %q", err, server.LockID())
		}
	})
}

func TestHTTPRegainsItsLockAndNoOther(t *testing.T) {
	onDialects(t, naming, func(t *testing.T, server *testkit.StateServer) {
		ctx, n := t.Context(), newNode(t, server)
		opened, _ := open(t, n, store.Access{})
		s, id := opened.(store.Lasting), server.LockID()
		server.SetLock("theirs")
		wantLost(t, s.Prepare(ctx))
		if held, ok := errors.AsType[*store.HeldError](s.Regain(ctx)); !ok || held.ID != "theirs" {
			t.Errorf("got %v", held)
		}
		wantLost(t, s.Write(ctx, []byte(`{"serial":1}`)))
		server.SetLock("")
		must(t, s.Regain(ctx), s.Write(ctx, []byte(`{"serial":1}`)))
		if server.LockID() != id {
			t.Errorf("the lock is %q, want %q", server.LockID(), id)
		}

		server.SetHook(func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
			w.WriteHeader(http.StatusBadGateway)
		})
		wantLost(t, s.Prepare(ctx))
		wantLost(t, s.Regain(ctx))
		s.Close(ctx)
		wantFault(t, n.warnings.Err(), "state unlock "+id)
	})
}

func TestHTTPFreesNoLockThatTheServerDoesNotName(t *testing.T) {
	t.Parallel()
	server := testkit.NewStateServer(t, testkit.Silent)
	n := newNode(t, server)
	n.leaveLock(t, server)
	n.lockedOut(t)
	must(t, n.unlock(t, server.LockID()))
	open(t, n, store.Access{})
}

func TestHTTPSurvivesALostAnswer(t *testing.T) {
	onDialects(t, naming, func(t *testing.T, server *testkit.StateServer) {
		var lose atomic.Value
		server.SetHook(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			if !lose.CompareAndSwap(r.Method+" "+r.URL.Path, "") {
				serve(w, r)
				return
			}
			serve(httptest.NewRecorder(), r)
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusGatewayTimeout)
		})
		lose.Store(server.LockMethod + " /state/prod/lock")
		s, _ := open(t, newNode(t, server), store.Access{})
		lose.Store("POST /state/prod")
		must(t, s.Write(t.Context(), []byte(`{"serial":1}`)))
		if asked := strings.Join(server.Requests(), " "); strings.Count(asked, "write") != 1 {
			t.Errorf("asked %s", asked)
		}
	})
}

func TestHTTPLeavesNoLockWhenInterrupted(t *testing.T) {
	onDialects(t, naming, func(t *testing.T, server *testkit.StateServer) {
		ctx, interrupt := context.WithCancel(t.Context())
		server.SetHook(func(_ http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			server.SetHook(nil)
			serve(httptest.NewRecorder(), r)
			interrupt()
			<-r.Context().Done()
		})
		if _, err := newNode(t, server).Try(ctx, store.Access{}); err == nil || server.LockID() != "" {
			t.Errorf("got %v, and the lock is %q", err, server.LockID())
		}
	})
}

func TestHTTPWithNoLockKeepsLocalRunsApartAndCompares(t *testing.T) {
	t.Parallel()
	server := testkit.NewStateServer(t, testkit.GitLab)
	n := newNode(t, server, "lock_address", "", "unlock_address", "")
	s, _ := open(t, n, store.Access{Who: "bob@here"})
	wantFault(t, n.warnings.Err(), "no lock_address")
	if held := n.lockedOut(t); held.Outlives || held.Who != "bob@here (fleet-vms)" {
		t.Errorf("got %#v", held)
	}
	must(t, s.Prepare(t.Context()), s.Write(t.Context(), []byte(`{"serial":1}`)))
	server.SetState(`{"serial":2}`)
	wantLost(t, s.Prepare(t.Context()))
	s.Close(t.Context())
	open(t, n, store.Access{})
}

func TestHTTPTakesNoRedirectForAWrite(t *testing.T) {
	t.Parallel()
	server := testkit.NewStateServer(t, testkit.Gitea)
	s, _ := open(t, newNode(t, server), store.Access{})
	server.SetHook(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if r.URL.Query().Has("ID") {
			server.SetState(`{}`)
			http.Redirect(w, r, "/state/prod", http.StatusFound)
			return
		}
		serve(w, r)
	})
	wantFault(t, s.Write(t.Context(), []byte(`{"serial":1}`)), "302 Found")
}

func TestHTTPSendsHeadersAndAClientCertificate(t *testing.T) {
	t.Parallel()
	server := testkit.NewStateServer(t, testkit.GitLab)
	server.SetState(`{"serial":3}`)
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Token") == "header-secret" {
			server.ServeHTTP(w, r)
		}
	}))
	front.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	front.Config.ErrorLog = log.New(io.Discard, "", 0)
	front.StartTLS()
	t.Cleanup(front.Close)
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}))
	der, err := x509.MarshalPKCS8PrivateKey(front.TLS.Certificates[0].PrivateKey)
	must(t, err)
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))

	base := []string{"address", front.URL + "/state/prod", "headers", `{ X-Token = "header-secret" }`}
	trust := []string{"client_ca_certificate_pem", certificate}
	identity := []string{"client_certificate_pem", certificate, "client_private_key_pem", key}
	read := func(more ...string) error {
		s, err := newNode(t, server, slices.Concat(base, more)...).Try(t.Context(), store.Access{NoLock: true})
		must(t, err)
		data, err := s.Read(t.Context())
		if err == nil && string(data) != `{"serial":3}` {
			t.Errorf("read %q", data)
		}
		return err
	}
	wantFault(t, read(identity...), "client_ca_certificate_pem")
	wantFault(t, read(trust...), "can't be reached")
	must(t, read(slices.Concat(trust, identity)...), read(append(identity, "skip_cert_verification", "true")...))
	if secrets := newNode(t, server, slices.Concat(base, identity)...).Secrets(); !slices.Contains(secrets, key) ||
		!slices.Contains(secrets, "header-secret") || !slices.Contains(secrets, testkit.StatePassword) {
		t.Error("a secret is not named")
	}
}

func TestHTTPRefusesBadSettingsAndQuotesNoSecret(t *testing.T) {
	t.Parallel()
	server := testkit.NewStateServer(t, testkit.GitLab)
	gone := testkit.NewStateServer(t, testkit.GitLab)
	gone.Close()
	for want, settings := range map[string][]string{
		"TF_HTTP_ADDRESS is not set":      {"address", ""},
		"address is not an http or https": {"address", "gitlab/?token=hush"},
		`takes no argument "url"`:         {"url", "hush"},
		"retry_max is not a whole number": {"retry_max", "-1"},
		"lock_method is not an HTTP":      {"lock_method", "hush hush"},
		"headers is not a map of":         {"headers", "{ a = hush }"},
		"headers is not a map of strings": {"headers", `["hush"]`},
		"Authorization":                   {"headers", `{ authorization = "hush" }`},
		"Content-MD5":                     {"headers", `{ Content-MD5 = "hush" }`},
		"client_certificate_pem is not":   {"client_private_key_pem", "hush"},
		"no unlock_address":               {"unlock_address", ""},
		"401 Unauthorized":                {"password", "hush"},
		"need lock_method POST":           {"lock_method", "LOCK"},
		"can't be reached":                {"lock_address", gone.URL + "/?token=hush"},
	} {
		at, err := store.Locate(httpBackend(server, t.TempDir(), settings...))
		if err == nil {
			_, err = at.Try(t.Context(), store.Access{})
		}
		wantFault(t, err, want)
		if err != nil && strings.Contains(err.Error(), "hush") {
			t.Errorf("a secret is in: %v", err)
		}
	}
	one := newNode(t, server, "address", "http://u:hush@127.0.0.1/s?name=a&token=hush").String()
	other := newNode(t, server, "address", "http://u:hush@127.0.0.1/s?name=b&token=hush").String()
	if one == other || strings.Contains(one, "hush") {
		t.Errorf("the locations are %s and %s", one, other)
	}
}
