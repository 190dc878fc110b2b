package semaphore

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// recordVariable is the variable in which the group lists what setup put into
// it. So setup can take out what has left the file, and keep what a person added.
const recordVariable = "fleet_setup"

type record struct {
	Version     int      `json:"version"`
	Variables   []string `json:"variables"`
	Environment []string `json:"environment"`
	Secrets     []string `json:"secrets"`
}

// quietLog keeps a task's log short, and its messages on lines of their own. The file outranks it.
var quietLog = object{"ANSIBLE_DISPLAY_SKIPPED_HOSTS": "false", "ANSIBLE_CALLBACK_RESULT_FORMAT": "yaml"}

// group makes the variable group, and returns its id.
func (s *setup) group(ctx context.Context) int {
	name := s.file.name(ownName)
	have := s.get(ctx, groupKind, name)
	if s.err != nil {
		return 0
	}
	var recorded map[string]json.RawMessage
	var old record
	_ = json.Unmarshal([]byte(have.text("json")), &recorded) // if it can't be read, it has no record
	if have != nil && json.Unmarshal(recorded[recordVariable], &old) != nil {
		s.notOurs(groupKind, name)
		return 0
	}

	variables, environment := object{}, maps.Clone(quietLog)
	maps.Copy(variables, s.file.Variables)
	if len(s.file.SemaphoreVM) > 0 {
		variables["vms_last"] = strings.Fields(strings.ToLower(strings.Join(s.file.SemaphoreVM, " ")))
	}
	for name, value := range s.file.Environment {
		environment[name] = value
	}
	secrets := slices.Compact(slices.Sorted(slices.Values(s.file.Secrets)))
	variables[recordVariable] = record{
		Version:     1,
		Variables:   slices.Sorted(maps.Keys(variables)),
		Environment: slices.Sorted(maps.Keys(environment)),
		Secrets:     secrets,
	}

	operations, writeOnlyChanges := s.secretOperations(have, old.Secrets, secrets)
	return s.put(ctx, groupKind, name, have, wanted{
		fields: object{
			"json": merged(have.text("json"), old.Variables, variables),
			"env":  merged(have.text("env"), old.Environment, environment),
		},
		writeOnly:        object{"secrets": operations},
		writeOnlyChanges: writeOnlyChanges,
	})
}

// merged returns the JSON object in text, without what setup put there before and with ours.
func merged(text string, before []string, ours object) string {
	var theirs map[string]json.RawMessage
	_ = json.Unmarshal([]byte(text), &theirs) // Semaphore takes only JSON, or nothing
	out := object{}
	for name, value := range theirs {
		if !slices.Contains(before, name) {
			out[name] = value
		}
	}
	maps.Copy(out, ours)
	return jsonText(out)
}

// secretOperations returns what to send so that the group has the wanted
// secrets, and a word on each. They are of type env, since the other type is
// put on Ansible's command line. A secret is changed by deleting it and making
// it anew: Semaphore 2.10 accepts an update and drops it.
func (s *setup) secretOperations(group object, before, want []string) (operations []object, notes []string) {
	kept := map[string]bool{}
	existing, _ := group["secrets"].([]any)
	for _, item := range existing {
		secret, _ := item.(map[string]any)
		name := object(secret).text("name")
		switch stays := slices.Contains(want, name); {
		case secret["type"] != "env", !stays && !slices.Contains(before, name):
		case stays && !s.updateSecrets:
			kept[name] = true
		default:
			operations = append(operations, object{
				"id": secret["id"], "type": "env", "name": name, "operation": "delete",
			})
			if !stays {
				notes = append(notes, "drop secret "+name)
			}
		}
	}
	for _, name := range want {
		if !kept[name] {
			operations = append(operations, object{
				"type": "env", "name": name, "secret": s.secret(name), "operation": "create",
			})
			notes = append(notes, "secret "+name)
		}
	}
	return operations, notes
}
