package semaphore

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

type object = map[string]any

// generation is one shape of Semaphore's API.
type generation string

const (
	// v210 is as a real 2.10 behaves: some writes return nothing, ids count
	// down, dry_run is at the top of a task, and an update of a secret is dropped.
	v210 generation = "2.10"
	// v213 follows the source of later releases: writes return the object, empty
	// fields are left out, dry_run is under params, and a template has a list of groups.
	v213 generation = "2.13"
)

var generations = []generation{v210, v213}

// standIn is as much of Semaphore as the plugin meets, with one user.
type standIn struct {
	server
	generation generation
	runner     *runner // nil: a task succeeds at once, with its arguments for a log

	mu      sync.Mutex
	objects map[string][]object // by the path of their list
	serial  int
	writes  int
	outage  int // so many of the next requests for a task's log get a 502
	jobs    map[float64]*job
}

func newStandIn(t *testing.T, g generation, r *runner) *standIn {
	t.Helper()
	s := &standIn{generation: g, runner: r, objects: map[string][]object{}, jobs: map[float64]*job{}}
	listener := httptest.NewServer(s)
	s.server = server{url: listener.URL, token: "token-of-the-stand-in"}
	t.Cleanup(func() {
		listener.Close()
		for _, j := range s.jobs {
			j.stop()
			<-j.done
		}
	})
	return s
}

// locked runs f while no request is served.
func (s *standIn) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *standIn) writeCount() (n int) {
	s.locked(func() { n = s.writes })
	return n
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	status, answer := s.answer(r)
	w.WriteHeader(status)
	if answer != nil {
		_ = json.NewEncoder(w).Encode(answer)
	}
}

func invalid(why string) (int, any) { return http.StatusBadRequest, object{"error": why} }

func (s *standIn) answer(r *http.Request) (int, any) {
	if r.Header.Get("Authorization") != "Bearer "+s.token {
		return http.StatusUnauthorized, nil
	}
	var body object
	if r.Method != http.MethodGet {
		if s.writes++; json.NewDecoder(r.Body).Decode(&body) != nil {
			return invalid("not JSON")
		}
	}
	// The path is projects, or project/ID/KIND[/ID[/VERB]].
	parts := strings.Split(strings.TrimPrefix(r.URL.Path, "/api/"), "/")
	list, rest := strings.Join(parts[:min(3, len(parts))], "/"), parts[min(3, len(parts)):]
	if list != "projects" && (len(parts) < 3 || s.byID("projects", number(parts[1])) == nil) {
		return http.StatusNotFound, nil
	}
	switch {
	case len(rest) > 0:
		return s.one(r.Method, list, rest, body)
	case r.Method == http.MethodGet:
		shown := []object{}
		for _, o := range s.objects[list] {
			shown = append(shown, s.shown(o, "secrets", "vaults"))
		}
		return http.StatusOK, shown
	}
	return s.create(list, body)
}

func (s *standIn) one(method, list string, rest []string, body object) (int, any) {
	o := s.byID(list, number(rest[0]))
	switch {
	case o == nil:
		return http.StatusNotFound, nil
	case len(rest) > 1:
		return s.taskVerb(o, rest[1])
	case method == http.MethodGet:
		return http.StatusOK, s.shown(o)
	case body["id"] != o["id"]:
		return invalid("the ids in the body and the URL differ")
	}
	if why := s.take(list, o, body); why != "" {
		return invalid(why)
	}
	if strings.HasSuffix(list, "/keys") && body["override_secret"] != true {
		o["name"] = body["name"]
	} else {
		clear(o)
		maps.Copy(o, body)
	}
	return http.StatusNoContent, nil
}

func (s *standIn) create(list string, body object) (int, any) {
	if why := s.take(list, nil, body); why != "" {
		return invalid(why)
	}
	body["id"] = s.nextID()
	s.objects[list] = append(s.objects[list], body)
	kind := list[strings.LastIndex(list, "/")+1:]
	if kind == "tasks" {
		s.start(strings.TrimSuffix(list, kind), body)
	}
	if s.generation == v210 && slices.Contains([]string{"keys", "repositories", "environment"}, kind) {
		return http.StatusNoContent, nil
	}
	return http.StatusCreated, s.shown(body, "secrets")
}

// take checks body, and turns it into what is stored. It returns what is wrong with it, if anything.
func (s *standIn) take(list string, old, body object) string {
	parts := strings.Split(list, "/")
	if len(parts) < 3 {
		return ""
	}
	if body["project_id"] != number(parts[1]) {
		return "the project in the body and the URL differ"
	}
	links := map[string]string{"ssh_key_id": "keys", "repository_id": "repositories", "inventory_id": "inventory", "view_id": "views", "template_id": "templates"}
	for field, kind := range links {
		if id := body[field]; id != nil && s.byID("project/"+parts[1]+"/"+kind, id) == nil {
			return field + " names nothing"
		}
	}
	switch parts[2] {
	case "environment":
		body["secrets"] = s.secrets(old, body)
	case "templates":
		delete(body, map[generation]string{v210: "environment_ids", v213: "environment_id"}[s.generation])
		if s.generation == v210 {
			delete(body, "allow_parallel_tasks")
		}
	case "tasks":
		if params, _ := body["params"].(object); s.generation == v213 {
			body["dry_run"] = params["dry_run"]
		}
	}
	return ""
}

// secrets returns a group's secrets after the operations in body.
func (s *standIn) secrets(old, body object) []any {
	secrets, _ := old["secrets"].([]any)
	operations, _ := body["secrets"].([]any)
	for _, item := range operations {
		op := item.(object)
		if op["operation"] == "delete" || (op["operation"] == "update" && s.generation == v213) {
			secrets = slices.DeleteFunc(secrets, func(secret any) bool { return secret.(object)["id"] == op["id"] })
		}
		if op["operation"] == "create" || (op["operation"] == "update" && s.generation == v213) {
			secrets = append(secrets, object{"id": s.nextID(), "type": op["type"], "name": op["name"], "secret": op["secret"]})
		}
	}
	return secrets
}

// shown returns an object as the API gives it: never with a secret.
func (s *standIn) shown(o object, without ...string) object {
	out := maps.Clone(o)
	if secrets, ok := o["secrets"].([]any); ok {
		var blank []object
		for _, secret := range secrets {
			blank = append(blank, object{"id": secret.(object)["id"], "type": secret.(object)["type"], "name": secret.(object)["name"]})
		}
		out["secrets"] = blank
	}
	maps.DeleteFunc(out, func(field string, v any) bool {
		list, isList := v.([]any)
		empty := v == nil || v == false || v == "" || (isList && len(list) == 0)
		return slices.Contains(append(without, "ssh", "login_password", "override_secret"), field) || (empty && s.generation == v213)
	})
	return out
}

func (s *standIn) nextID() float64 {
	if s.serial++; s.generation == v210 {
		return float64(1<<31 - 1 - s.serial)
	}
	return float64(s.serial)
}

func (s *standIn) byID(list string, id any) object {
	for _, o := range s.objects[list] {
		if o["id"] == id {
			return o
		}
	}
	return nil
}

// named returns the stored object itself, secrets and all, or nil. The caller holds the lock.
func (s *standIn) named(kind, name string) object {
	for list, objects := range s.objects {
		for _, o := range objects {
			if strings.HasSuffix(list, "/"+kind) && o["name"] == name {
				return o
			}
		}
	}
	return nil
}

func number(text string) float64 {
	n, _ := strconv.ParseFloat(text, 64)
	return n
}
