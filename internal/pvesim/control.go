package pvesim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// Control returns the Server's methods as a JSON API, for tests that are not
// written in Go. README.md lists its routes. It has no authentication: serve it on loopback only.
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
	get("/guests", func(*http.Request) any { return s.Guests() })
	get("/volumes", func(*http.Request) any { return s.Volumes() })
	get("/faults", func(*http.Request) any { return s.Faults() })
	do("POST /reset", func(*http.Request) { s.Reset() })
	do("POST /faults", func(r *http.Request) { s.Inject(body[Fault](r)) })
	do("DELETE /faults", func(*http.Request) { s.ClearFaults() })
	mux.Handle("POST /guests", control(func(r *http.Request) any { return object{"vmid": s.AddGuest(body[Guest](r))} }))
	do("PATCH /guests/{vmid}", func(r *http.Request) { s.patchGuest(vmid(r), body[guestPatch](r)) })
	do("DELETE /guests/{vmid}", func(r *http.Request) { s.Remove(vmid(r)) })
	do("PUT /nodes/{node}", func(r *http.Request) { s.SetNodeDown(r.PathValue("node"), body[downPatch](r).Down) })
	do("PUT /server", func(r *http.Request) { s.SetDown(body[downPatch](r).Down) })
	do("PUT /agents/{name}", func(r *http.Request) {
		p := body[agentPatch](r)
		delay := time.Duration(p.BootDelayMS) * time.Millisecond
		s.SetAgent(r.PathValue("name"), Agent{Silent: p.Silent, BootDelay: delay})
	})
	do("PUT /tokens", func(r *http.Request) {
		p := body[tokenPatch](r)
		s.SetToken(p.Token, p.ACL)
	})
	do("POST /guests/{vmid}/snapshots", func(r *http.Request) { s.TakeSnapshot(vmid(r), body[snapshotPatch](r).Name) })
	do("DELETE /guests/{vmid}/snapshots/{name}", func(r *http.Request) { s.DeleteSnapshot(vmid(r), r.PathValue("name")) })
	do("PUT /stores/{store}", func(r *http.Request) { s.SetStoreActive(r.PathValue("store"), !body[storePatch](r).Inactive) })
	do("POST /files", func(r *http.Request) { s.AddFile(body[Volume](r).ID) })
	return mux
}

type (
	downPatch struct {
		Down bool `json:"down"`
	}
	snapshotPatch struct {
		Name string `json:"name"`
	}
	storePatch struct {
		Inactive bool `json:"inactive"`
	}
	agentPatch struct {
		Silent      bool `json:"silent"`
		BootDelayMS int  `json:"boot_delay_ms"`
	}
	tokenPatch struct {
		Token string `json:"token"`
		ACL   ACL    `json:"acl"`
	}
	guestPatch struct {
		Node    string            `json:"node"`
		Running *bool             `json:"running"`
		Config  map[string]string `json:"config"`
	}
)

func (s *Server) patchGuest(vmid int, p guestPatch) {
	s.Set(vmid, p.Config)
	if p.Node != "" {
		s.Move(vmid, p.Node)
	}
	if p.Running != nil {
		s.SetRunning(vmid, *p.Running)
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
