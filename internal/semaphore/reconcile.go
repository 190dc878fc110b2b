package semaphore

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"

	"fleet.vms/internal/fault"
)

// kind is one sort of object in a project.
type kind struct {
	noun, path, nameField string
	partialList           bool // its list leaves out fields that an update must send back
}

var (
	keyKind        = kind{"key", "keys", "name", false}
	repositoryKind = kind{"repository", "repositories", "name", false}
	inventoryKind  = kind{"inventory", "inventory", "name", false}
	groupKind      = kind{"variable group", "environment", "name", true}
	viewKind       = kind{"view", "views", "title", false}
	templateKind   = kind{"template", "templates", "name", true}
	scheduleKind   = kind{"schedule", "schedules", "name", false}
)

// Step is one thing that setup did, or would do. It holds names, never values.
type Step struct {
	Action string   `json:"action"` // create or update
	Kind   string   `json:"kind"`
	Name   string   `json:"name"`
	Fields []string `json:"fields,omitempty"` // what an update changes
}

// wanted is what an object should be. Fields that it does not name are left as they are.
type wanted struct {
	fields object
	// writeOnly is sent with any write, but never compared: secrets, and fields that only some releases have.
	writeOnly        object
	writeOnlyChanges []string // changes that only writeOnly carries
}

// reconciler makes one project's objects match, one by one. After its first
// error it does nothing more, so callers check err once, at the end.
type reconciler struct {
	*client
	write   bool
	project int // 0 if it does not exist, as in a first dry run
	steps   []Step
	err     error
}

func (r *reconciler) path(k kind) string { return fmt.Sprintf("/project/%d/%s", r.project, k.path) }

// get returns the object with this name, or nil.
func (r *reconciler) get(ctx context.Context, k kind, name string) object {
	if r.err != nil || r.project == 0 {
		return nil
	}
	var found object
	found, r.err = r.find(ctx, r.path(k), k.nameField, name)
	if found != nil && k.partialList {
		r.err = r.call(ctx, http.MethodGet, r.path(k)+"/"+strconv.Itoa(found.id()), nil, &found)
	}
	return found
}

// ensure makes the named object have these fields, and returns its id.
func (r *reconciler) ensure(ctx context.Context, k kind, name string, fields object) int {
	return r.put(ctx, k, name, r.get(ctx, k, name), wanted{fields: fields})
}

// put makes have, which is nil if it does not exist, as wanted, and returns its id.
func (r *reconciler) put(ctx context.Context, k kind, name string, have object, want wanted) int {
	if r.err != nil {
		return 0
	}
	step, method, path := Step{Action: "create", Kind: k.noun, Name: name}, http.MethodPost, r.path(k)
	if have != nil {
		step.Action, method, path = "update", http.MethodPut, path+"/"+strconv.Itoa(have.id())
		step.Fields = append(differing(have, want.fields), want.writeOnlyChanges...)
		if len(step.Fields) == 0 {
			return have.id()
		}
	}
	if r.write {
		body := object{}
		identity := object{k.nameField: name, "project_id": r.project}
		for _, layer := range []object{have, want.fields, want.writeOnly, identity} {
			maps.Copy(body, layer)
		}
		if r.err = r.call(ctx, method, path, body, nil); r.err != nil {
			return 0
		}
		// Older releases do not return what they made.
		have = r.get(ctx, k, name)
		if have == nil && r.err == nil {
			r.err = fault.New(fault.Remote, "Semaphore lost a write",
				"It took the %s %q, but does not list it.", k.noun, name).
				Then("See Semaphore's own log.")
		}
	}
	r.steps = append(r.steps, step)
	return have.id()
}

// differing returns the names of the wanted fields that have lacks.
func differing(have, want object) []string {
	var decoded object
	_ = json.Unmarshal([]byte(jsonText(want)), &decoded) // so that both sides have JSON's types
	return slices.DeleteFunc(slices.Sorted(maps.Keys(want)), func(name string) bool {
		return satisfies(have[name], decoded[name])
	})
}

// satisfies reports whether have says all that want says. Releases differ in the
// fields they add and in whether they leave out an empty one, and the web page
// lays out the JSON within strings anew.
func satisfies(have, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		have, _ := have.(map[string]any)
		for name := range want {
			if !satisfies(have[name], want[name]) {
				return false
			}
		}
		return true
	case []any:
		have, _ := have.([]any)
		return slices.EqualFunc(have, want, satisfies)
	case string:
		have, _ := have.(string)
		var a, b any
		areJSON := json.Unmarshal([]byte(have), &a) == nil && json.Unmarshal([]byte(want), &b) == nil
		return have == want || (areJSON && reflect.DeepEqual(a, b))
	case bool:
		have, _ := have.(bool)
		return have == want
	}
	return have == want
}
