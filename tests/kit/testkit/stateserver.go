package testkit

import (
	"crypto/md5" //nolint:gosec // The protocol's checksum.
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// The login that a StateServer asks for.
const (
	StateUser     = "runner"
	StatePassword = "state-password-4d1f0c"
)

// Dialect is where servers of the http backend differ. Each number is a status code.
type Dialect struct {
	Name                     string
	LockMethod, UnlockMethod string
	Empty, Stored            int  // for a GET with no state, and for a write
	Locked                   int  // for a lock that is held
	WrongWriter, NoLockWrite int  // for a write with another ID than the lock's, and with an ID but no lock; 0 allows it
	SameSerial               int  // for a serial that was stored before; 0 allows it
	WrongUnlock, NotLocked   int  // for an unlock with another ID, and with no lock; 0 allows it
	OwnHolder                bool // it names the holder by the login, and repeats the rest of the request
	Silent                   bool // it does not name the holder
	Regrants                 bool // it grants a lock to its holder again
	Reformats                bool // it stores the state's values, not its text
}

// The dialects. GitLab's and Gitea's follow their source. Forgejo's follows its integration tests, which do not
// show the answer to a second lock. The last two check no ID, like many small servers.
var (
	GitLab = Dialect{
		Name: "gitlab", LockMethod: "POST", UnlockMethod: "DELETE", Empty: 404, Stored: 200, Locked: 409,
		WrongWriter: 500, NoLockWrite: 500, SameSerial: 422, WrongUnlock: 409, NotLocked: 409, OwnHolder: true,
	}
	Gitea = Dialect{
		Name: "gitea", LockMethod: "POST", UnlockMethod: "DELETE", Empty: 404, Stored: 201, Locked: 423,
		WrongWriter: 423, SameSerial: 409, WrongUnlock: 423,
	}
	Forgejo = Dialect{
		Name: "forgejo", LockMethod: "POST", UnlockMethod: "DELETE", Empty: 204, Stored: 201, Locked: 409,
		WrongWriter: 401, SameSerial: 409, WrongUnlock: 401, NotLocked: 404,
	}
	Lax = Dialect{
		Name: "lax", LockMethod: "LOCK", UnlockMethod: "UNLOCK", Empty: 200, Stored: 204, Locked: 423,
		Regrants: true, Reformats: true,
	}
	Silent = Dialect{
		Name: "silent", LockMethod: "LOCK", UnlockMethod: "UNLOCK", Empty: 404, Stored: 200, Locked: 423, Silent: true,
	}
)

// StateServer serves one state over OpenTofu's http backend, on loopback.
type StateServer struct {
	*httptest.Server
	Dialect

	mu       sync.Mutex
	state    []byte
	serials  []uint64
	lock     map[string]any
	requests []string
	hook     func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc)
}

// NewStateServer starts a server with no state, until the test ends.
func NewStateServer(t testing.TB, d Dialect) *StateServer {
	s := &StateServer{Dialect: d}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	return s
}

// Settings returns the backend's arguments, all but the password.
func (s *StateServer) Settings() map[string]string {
	address := s.URL + "/state/prod"
	return map[string]string{
		"address": address, "lock_address": address + "/lock", "unlock_address": address + "/lock",
		"lock_method": s.LockMethod, "unlock_method": s.UnlockMethod, "username": StateUser, "retry_wait_min": "0",
	}
}

// Env returns the settings and the password as TF_HTTP_* variables.
func (s *StateServer) Env() map[string]string {
	env := map[string]string{"TF_HTTP_PASSWORD": StatePassword}
	for name, value := range s.Settings() {
		env["TF_HTTP_"+strings.ToUpper(name)] = value
	}
	return env
}

// State returns what is stored.
func (s *StateServer) State() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.state)
}

// SetState writes behind the lock's back.
func (s *StateServer) SetState(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = []byte(text)
}

// LockID returns the ID of the lock, or "".
func (s *StateServer) LockID() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	id, _ := s.lock["ID"].(string)
	return id
}

// SetLock gives the lock to someone else or, with "", frees it.
func (s *StateServer) SetLock(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lock = nil
	if id != "" {
		s.lock = map[string]any{"ID": id, "Who": "ann@laptop", "Created": time.Now()}
	}
}

// Requests returns what was asked since the last call, each as read, write, lock or unlock.
func (s *StateServer) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

// SetHook has hook answer each request, for which it may call serve. nil removes it.
func (s *StateServer) SetHook(hook func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

func (s *StateServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	hook := s.hook
	s.mu.Unlock()
	if hook == nil {
		s.serve(w, r)
		return
	}
	hook(w, r, s.serve)
}

func (s *StateServer) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	sum := md5.Sum(body) //nolint:gosec // The protocol's checksum.
	whole := r.Header.Get("Content-MD5") == base64.StdEncoding.EncodeToString(sum[:])
	user, password, _ := r.BasicAuth()
	s.mu.Lock()
	defer s.mu.Unlock()
	status, answer := http.StatusNotFound, []byte(nil)
	switch call := r.Method + " " + r.URL.Path; {
	case user != StateUser || password != StatePassword:
		status = http.StatusUnauthorized
	case err != nil || (len(body) > 0 && (!whole || r.Header.Get("Content-Type") != "application/json")):
		status = http.StatusBadRequest
	case call == "GET /state/prod":
		s.requests = append(s.requests, "read")
		status, answer = http.StatusOK, s.state
		if len(s.state) == 0 {
			status = s.Empty
		}
	case call == "POST /state/prod":
		s.requests = append(s.requests, "write")
		status = s.write(r.URL.Query().Get("ID"), body)
	case call == s.LockMethod+" /state/prod/lock":
		s.requests = append(s.requests, "lock")
		status, answer = s.takeLock(body)
	case call == s.UnlockMethod+" /state/prod/lock":
		s.requests = append(s.requests, "unlock")
		status = s.freeLock(body)
	}
	w.WriteHeader(status)
	_, _ = w.Write(answer)
}

func (s *StateServer) write(id string, body []byte) int {
	var head struct{ Serial uint64 }
	switch {
	case json.Unmarshal(body, &head) != nil:
		return http.StatusBadRequest
	case s.lock != nil && s.lock["ID"] != id && s.WrongWriter != 0:
		return s.WrongWriter
	case s.lock == nil && id != "" && s.NoLockWrite != 0:
		return s.NoLockWrite
	case slices.Contains(s.serials, head.Serial) && s.SameSerial != 0:
		return s.SameSerial
	}
	if s.Reformats {
		var members map[string]json.RawMessage
		_ = json.Unmarshal(body, &members)
		body, _ = json.MarshalIndent(members, "", "  ")
	}
	s.state, s.serials = body, append(s.serials, head.Serial)
	return s.Stored
}

func (s *StateServer) takeLock(body []byte) (int, []byte) {
	var asked map[string]any
	_ = json.Unmarshal(body, &asked)
	for _, field := range []string{"ID", "Operation", "Info", "Who", "Version", "Created", "Path"} {
		if _, isText := asked[field].(string); !isText {
			return http.StatusBadRequest, nil
		}
	}
	if s.lock == nil || (s.Regrants && s.lock["ID"] == asked["ID"]) {
		s.lock = asked
		return http.StatusOK, nil
	}
	holder := s.lock
	if s.OwnHolder {
		holder = asked
		holder["ID"], holder["Who"], holder["Created"] = s.lock["ID"], StateUser, s.lock["Created"]
	}
	if s.Silent {
		return s.Locked, []byte("locked\n")
	}
	answer, _ := json.Marshal(holder)
	return s.Locked, answer
}

func (s *StateServer) freeLock(body []byte) int {
	var asked struct{ ID string }
	switch {
	case json.Unmarshal(body, &asked) != nil:
		return http.StatusBadRequest
	case s.lock == nil && s.NotLocked != 0:
		return s.NotLocked
	case s.lock != nil && s.lock["ID"] != asked.ID && s.WrongUnlock != 0:
		return s.WrongUnlock
	}
	s.lock = nil
	return http.StatusOK
}
