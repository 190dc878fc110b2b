package pvesim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"time"
)

// Control returns the Server's methods as a JSON API, for tests that are not
// written in Go. tests/pvesim/README.md lists its routes. It has no authentication: serve it on loopback only.
func (s *Server) Control() http.Handler {
	mux := http.NewServeMux()
	get := func(pattern string, f func(*http.Request) any) { mux.Handle("GET "+pattern, control(f)) }
	do := func(pattern string, f func(*http.Request)) {
		mux.Handle(pattern, control(func(r *http.Request) any { f(r); return object{} }))
	}
	vmid := func(r *http.Request) int { return number(r.PathValue("vmid")) }

	get("/events", func(r *http.Request) any {
		if kind := r.URL.Query().Get("kind"); kind != "" {
			return s.Events(Kind(kind))
		}
		return s.Events()
	})
	get("/counts", func(*http.Request) any { return s.Counts() })
	get("/guests", func(*http.Request) any {
		guests := []controlGuest{}
		for _, g := range s.Guests() {
			guests = append(guests, controlGuest{g, milliseconds(g.ShutdownTime.Milliseconds())})
		}
		return guests
	})
	get("/volumes", func(*http.Request) any { return s.Volumes() })
	get("/files", func(*http.Request) any { return s.Files() })
	get("/pools", func(*http.Request) any { return s.Pools() })
	get("/firewalls", func(*http.Request) any { return s.Firewalls() })
	get("/ha", func(*http.Request) any { return object{"groups": s.HAGroups(), "rules": s.HARules()} })
	get("/faults", func(*http.Request) any { return s.Faults() })
	do("POST /reset", func(*http.Request) { s.Reset() })
	do("POST /faults", func(r *http.Request) { s.Inject(body[Fault](r)) })
	do("DELETE /faults", func(*http.Request) { s.ClearFaults() })
	mux.Handle("POST /guests", control(func(r *http.Request) any {
		g := body[controlGuest](r)
		g.ShutdownTime = g.ShutdownMS.duration()
		return object{"vmid": s.AddGuest(g.Guest)}
	}))
	do("PATCH /guests/{vmid}", func(r *http.Request) { s.patchGuest(vmid(r), body[guestPatch](r)) })
	do("DELETE /guests/{vmid}", func(r *http.Request) { s.Remove(vmid(r)) })
	do("PUT /nodes/{node}", func(r *http.Request) {
		p := body[nodePatch](r)
		s.SetNodeDown(r.PathValue("node"), p.Down)
		s.SetNodeAPIDown(r.PathValue("node"), p.APIDown)
	})
	do("PUT /server", func(r *http.Request) { s.SetDown(body[downPatch](r).Down) })
	do("PUT /agents/{name}", func(r *http.Request) {
		p := body[agentPatch](r)
		s.SetAgent(r.PathValue("name"), Agent{
			Silent: p.Silent, BootDelay: p.BootDelayMS.duration(), Lease: p.Lease, LeaseDelay: p.LeaseDelayMS.duration(),
		})
	})
	do("PUT /tokens", func(r *http.Request) {
		p := body[tokenPatch](r)
		s.SetToken(p.Token, p.ACL)
	})
	do("PUT /users", func(r *http.Request) {
		p := body[userPatch](r)
		s.SetUser(p.User, p.Password, p.ACL)
	})
	do("POST /guests/{vmid}/snapshots", func(r *http.Request) { s.TakeSnapshot(vmid(r), body[snapshotPatch](r).Name) })
	do("DELETE /guests/{vmid}/snapshots/{name}", func(r *http.Request) { s.DeleteSnapshot(vmid(r), r.PathValue("name")) })
	do("PUT /stores/{store}", func(r *http.Request) {
		s.SetStoreActive(r.PathValue("store"), !body[storePatch](r).Inactive)
	})
	do("POST /files", func(r *http.Request) { s.AddFile(body[Volume](r).ID) })
	return mux
}

type (
	downPatch struct {
		Down bool `json:"down"`
	}
	nodePatch struct {
		Down    bool `json:"down"`
		APIDown bool `json:"api_down"`
	}
	controlGuest struct {
		Guest
		ShutdownMS milliseconds `json:"shutdown_ms,omitempty"`
	}
	snapshotPatch struct {
		Name string `json:"name"`
	}
	storePatch struct {
		Inactive bool `json:"inactive"`
	}
	agentPatch struct {
		Silent       bool         `json:"silent"`
		BootDelayMS  milliseconds `json:"boot_delay_ms"`
		Lease        netip.Addr   `json:"lease"`
		LeaseDelayMS milliseconds `json:"lease_delay_ms"`
	}
	tokenPatch struct {
		Token string `json:"token"`
		ACL   ACL    `json:"acl"`
	}
	userPatch struct {
		User     string `json:"user"`
		Password string `json:"password"`
		ACL      ACL    `json:"acl"`
	}
	guestPatch struct {
		Node    string            `json:"node"`
		Running *bool             `json:"running"`
		Config  map[string]string `json:"config"`

		KeepsDevices *bool         `json:"keeps_devices"`
		ShutdownMS   *milliseconds `json:"shutdown_ms"`
		BackingUp    *bool         `json:"backing_up"`
		ReplicatedTo *[]string     `json:"replicated_to"`
	}
)

// milliseconds is unsigned, so that the decoder refuses a negative time.
type milliseconds uint32

func (ms milliseconds) duration() time.Duration { return time.Duration(ms) * time.Millisecond }

func (s *Server) patchGuest(vmid int, p guestPatch) {
	s.Edit(vmid, func(g *Guest) {
		if p.KeepsDevices != nil {
			g.KeepsDevices = *p.KeepsDevices
		}
		if p.ShutdownMS != nil {
			g.ShutdownTime = p.ShutdownMS.duration()
		}
		if p.BackingUp != nil {
			g.setBackingUp(*p.BackingUp)
		}
	})
	s.Set(vmid, p.Config)
	if p.Node != "" {
		s.Move(vmid, p.Node)
	}
	if p.Running != nil {
		s.SetRunning(vmid, *p.Running)
	}
	if p.ReplicatedTo != nil {
		s.SetReplication(vmid, *p.ReplicatedTo...)
	}
}

func body[T any](r *http.Request) (value T) {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil {
		panic(misuse(fmt.Sprint("reading the request's JSON: ", err)))
	}
	return value
}

// control answers with f's result, or with a 400 if f was asked for the impossible.
func control(f func(*http.Request) any) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", contentType)
		defer func() {
			switch cause := recover().(type) {
			case nil:
			case misuse:
				w.WriteHeader(http.StatusBadRequest)
				_, _ = w.Write(encode(object{"error": string(cause)}))
			default:
				panic(cause)
			}
		}()
		_, _ = w.Write(encode(f(r)))
	}
}
