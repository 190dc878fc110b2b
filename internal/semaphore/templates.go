package semaphore

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"fleet.vms/internal/request"
)

// The surveys' answers, as the playbooks read them.
const (
	targetAnswer  = "fleet_target"
	digestAnswer  = "fleet_digest"
	allowAnswer   = "fleet_allow"
	restartAnswer = "fleet_restart"
	confirmAnswer = "fleet_confirm"
	keepAnswer    = "fleet_keep_disks"
)

// ownerMark ends the description of each template that setup made, and so may change.
const ownerMark = "Made by fleet-vms semaphore setup."

// parallelMark is in the description of each template that setup has allowed parallel tasks. Semaphore leaves that
// field out both where it is off and where it does not have it, so the field itself can't tell.
const parallelMark = "Tasks for different hosts may run at once."

// question is one field of a survey.
type question struct {
	name, title, help string
	required          bool
	choices           []string
}

var (
	askTarget = question{
		name: targetAnswer, title: "Target", help: "Inventory hosts or groups, with commas between", required: true,
	}
	askAllow = question{
		name: allowAnswer, title: "Consent", help: "NAME:ACTION, such as id01:detach; the same in Plan and Apply",
	}
	askRestart = question{
		name: restartAnswer, title: "Restarts", help: "The same in Plan and Apply",
		choices: []string{"allow", "refuse", "defer"},
	}
	askDigest = question{
		name: digestAnswer, title: "Digest", help: "From the end of the plan that you read", required: true,
	}
	askDryRun = question{
		name: digestAnswer, title: "Digest", help: "From a dry run; needed only with vms_require_approval",
	}
	askConfirm = question{
		name: confirmAnswer, title: "The VM's name, again", help: "The VM and all its disks will be destroyed",
		required: true,
	}
	askConfirmRebuild = question{
		name: confirmAnswer, title: "The VM's name, again", help: "Every disk that is not kept will be erased",
		required: true,
	}
	// No answer at all must never mean that every disk goes.
	askKeep = question{
		name: keepAnswer, title: "Disks to keep", help: "Such as scsi2, with commas between; none erases them all",
		required: true,
	}
)

// template is one of the project's templates.
type template struct {
	name, purpose string
	state         string   // its vms_state
	flags         []string // for ansible-playbook
	survey        []question
}

var templates = []template{
	{
		"Plan", "Shows what Apply would do, and the digest.", "present", []string{"--check", "--diff"},
		[]question{askTarget, askAllow, askRestart},
	},
	{
		"Apply", "Applies the plan that has this digest.", "present", nil,
		[]question{askTarget, askDigest, askAllow, askRestart},
	},
	{"Drift", "Fails if something was changed behind our back.", "present", []string{"--check"}, nil},
	{"Adopt", "Takes existing VMs into the state.", "adopted", nil, []question{askTarget, askDryRun}},
	{"Remove", "Destroys one VM.", "absent", nil, []question{askTarget, askConfirm, askDryRun}},
	{
		"Rebuild", "Gives one VM new disks, but for those that it keeps.", "rebuilt", nil,
		[]question{askTarget, askConfirmRebuild, askKeep, askDryRun},
	},
}

// TemplateNames returns the names by which Run knows the templates.
func TemplateNames() []string {
	names := make([]string, len(templates))
	for i, t := range templates {
		names[i] = strings.ToLower(t.name)
	}
	return names
}

// name returns what something of ours is called in the project.
func (f *File) name(base string) string { return strings.TrimSpace(f.Prefix + " " + base) }

// isParallel reports whether two tasks of the template can be for different hosts.
func (t template) isParallel() bool { return t.survey != nil }

func (t template) description() string {
	if t.isParallel() {
		return t.purpose + " " + parallelMark + " " + ownerMark
	}
	return t.purpose + " " + ownerMark
}

func (t template) playbook(f *File) string {
	return path.Join(f.PlaybookDir, "vms-"+strings.ToLower(t.name)+".yml")
}

// isNewTo reports whether a repo has the playbooks of a release that did not have this template yet.
func (t template) isNewTo(repo string, f *File) bool {
	has := func(t template) bool { return request.Exists(filepath.Join(repo, t.playbook(f))) }
	return t.state == "rebuilt" && !has(t) && slices.ContainsFunc(templates, has)
}

// arguments fixes what no caller may change. They come last on Ansible's
// command line, so they outrank a task's variables. A task's own dry-run flag
// is not relied on: releases differ in where they look for it.
func (t template) arguments(f *File) []string {
	fixed := map[string]any{"vms_state": t.state}
	if slices.ContainsFunc(t.survey, func(q question) bool { return q.name == digestAnswer && q.required }) {
		fixed["vms_require_approval"] = true
	}
	if t.survey == nil { // a schedule answers no questions
		fixed[targetAnswer] = strings.Join(f.Drift.Target, ",")
	}
	return append([]string{"--extra-vars", jsonText(fixed)}, t.flags...)
}

// questions leaves out the restart question where the file settles it, since the answer would not count.
func (t template) questions(f *File) []question {
	return slices.DeleteFunc(slices.Clone(t.survey), func(q question) bool {
		return q.name == restartAnswer && f.Variables["vms_restart"] != nil
	})
}

func (t template) surveyVars(f *File) []object {
	vars := []object{}
	for _, q := range t.questions(f) {
		v := object{"name": q.name, "title": q.title, "description": q.help, "required": q.required, "type": ""}
		if q.choices != nil {
			var values []object
			for _, choice := range q.choices {
				values = append(values, object{"name": choice, "value": choice})
			}
			v["type"], v["values"] = "enum", values
		}
		vars = append(vars, v)
	}
	return vars
}
