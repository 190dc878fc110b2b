package semaphore

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
)

// ownName starts the name of each key, repository, inventory, variable group and schedule that setup makes.
const ownName = "fleet.vms"

// SetupOptions are the choices for one Setup.
type SetupOptions struct {
	DryRun bool
	// UpdateSecrets writes every secret again. Semaphore never shows one, so
	// otherwise a secret that exists is taken to be right.
	UpdateSecrets bool

	Repo string                // the folder of the project file, which is the top of the playbooks' repo
	Warn func(texts ...string) // is told of each template that is left out
}

// Setup makes the project match f, and returns the steps that it took, also
// after an error. It deletes no object. Every fault that can be foreseen is
// found in a first pass that writes nothing.
func Setup(ctx context.Context, f *File, options SetupOptions) ([]Step, error) {
	c, err := newClient(f.URL)
	if err != nil {
		return nil, err
	}
	var wanted []template
	for _, t := range templates {
		if !t.isNewTo(options.Repo, f) {
			wanted = append(wanted, t)
			continue
		}
		options.Warn(fmt.Sprintf("%s is left out, since the repo has no %s. To add it, run fleet-vms semaphore init "+
			"with this release's tarball, commit, push, and run setup again.", f.name(t.name), t.playbook(f)))
	}
	pass := func(write bool) ([]Step, error) {
		s := setup{
			reconciler: reconciler{client: c, write: write}, file: f, templates: wanted,
			updateSecrets: options.UpdateSecrets,
		}
		s.all(ctx)
		if len(s.unset) > 0 {
			s.faults.Add(fault.New(fault.Environment, "Secrets are not set",
				"%s", strings.Join(s.unset, " is not set.\n")+" is not set.").
				Then("Export them, and run setup again."))
		}
		s.faults.Add(s.err)
		return s.steps, s.faults.Err()
	}
	steps, err := pass(false)
	if err != nil {
		return nil, err
	}
	if options.DryRun || len(steps) == 0 {
		return steps, nil
	}
	return pass(true)
}

// setup is one pass over the project.
type setup struct {
	reconciler
	file          *File
	templates     []template
	updateSecrets bool
	unset         []string // variables that hold a secret which must be written
	faults        fault.List
}

func (s *setup) all(ctx context.Context) {
	f := s.file
	s.ensureProject(ctx)
	// Semaphore wants a key even where none is needed. No host is ever connected to.
	noKey := s.ensure(ctx, keyKind, f.name(ownName+" none"), object{"type": "none"})
	repository := s.repository(ctx, f.name(ownName+" playbooks"), f.Repository, noKey)
	inventory := object{"type": "file", "inventory": f.Inventory.Path, "ssh_key_id": noKey, "repository_id": nil}
	if r := f.Inventory.Repository; r != nil {
		inventory["repository_id"] = s.repository(ctx, f.name(ownName+" inventory"), *r, noKey)
	}
	links := object{
		"repository_id": repository, "inventory_id": s.ensure(ctx, inventoryKind, f.name(ownName), inventory),
	}
	group := s.group(ctx)
	links["view_id"] = s.ensure(ctx, viewKind, f.name("VMs"), nil)
	for _, t := range s.templates {
		id := s.template(ctx, t, links, group)
		if t.survey == nil {
			s.schedule(ctx, id)
		}
	}
}

func (s *setup) ensureProject(ctx context.Context) {
	var project object
	project, s.err = s.find(ctx, "/projects", "name", s.file.Project)
	if project == nil && s.err == nil {
		if s.write {
			// With alerts off, a failed Drift would tell nobody.
			s.err = s.call(ctx, http.MethodPost, "/projects", object{"name": s.file.Project, "alert": true}, &project)
		}
		if s.err == nil {
			s.steps = append(s.steps, Step{Action: "create", Kind: "project", Name: s.file.Project})
		}
	}
	s.project = project.id()
}

// secret returns a variable's value, and notes it if it has none.
func (s *setup) secret(variable string) string {
	value := os.Getenv(variable)
	if value == "" && !slices.Contains(s.unset, variable) {
		s.unset = append(s.unset, variable)
	}
	s.masker.Add(value)
	return value
}

func (s *setup) repository(ctx context.Context, name string, r Repository, key int) int {
	switch {
	case r.Key != "":
		key = s.get(ctx, keyKind, r.Key).id()
		if key == 0 && s.err == nil {
			s.faults.Add(fault.New(fault.Configuration, "No such key", "The project has no key named %q.", r.Key).
				Then("Add it to the project's key store, or use ssh_key_env or password_env."))
		}
	case r.SSHKeyEnv != "":
		key = s.key(ctx, name, "ssh", func() object {
			// A shell's $(cat key) drops the last newline, without which ssh rejects the key.
			return object{"login": r.Login, "private_key": strings.TrimSpace(s.secret(r.SSHKeyEnv)) + "\n"}
		})
	case r.PasswordEnv != "":
		key = s.key(ctx, name, "login_password", func() object {
			return object{"login": r.Login, "password": s.secret(r.PasswordEnv)}
		})
	}
	return s.ensure(ctx, repositoryKind, name, object{"git_url": r.URL, "git_branch": r.Branch, "ssh_key_id": key})
}

// key calls secret only if the secret must be written.
func (s *setup) key(ctx context.Context, name, keyType string, secret func() object) int {
	have, want := s.get(ctx, keyKind, name), wanted{fields: object{"type": keyType}}
	if s.err == nil && (s.updateSecrets || have.text("type") != keyType) {
		want.writeOnly, want.writeOnlyChanges = object{keyType: secret(), "override_secret": true}, []string{"secret"}
	}
	return s.put(ctx, keyKind, name, have, want)
}

func (s *setup) template(ctx context.Context, t template, links object, group int) int {
	name := s.file.name(t.name)
	have := s.get(ctx, templateKind, name)
	if have != nil && !strings.Contains(have.text("description"), ownerMark) {
		s.notOurs(templateKind, name)
		return 0
	}
	want := wanted{writeOnly: object{"environment_id": group, "environment_ids": []int{group}}, fields: object{
		"app": "ansible", "playbook": t.playbook(s.file), "description": t.description(),
		"arguments": jsonText(t.arguments(s.file)), "allow_override_args_in_task": false,
		"survey_vars": t.surveyVars(s.file), "repository_id": links["repository_id"],
		"inventory_id": links["inventory_id"], "view_id": links["view_id"],
	}}
	// Later releases give a template a list of groups, to which the user may have added.
	switch groups, isList := have["environment_ids"].([]any); {
	case !isList:
		want.fields["environment_id"] = group
	case slices.Contains(groups, any(float64(group))):
		clear(want.writeOnly)
	default:
		want.fields["environment_ids"] = append(groups, group)
		clear(want.writeOnly)
	}
	// It is set once, so that it stays off if someone turns it off.
	if t.isParallel() && !strings.Contains(have.text("description"), parallelMark) {
		want.writeOnly["allow_parallel_tasks"] = true
	}
	if t.survey == nil {
		want.fields["suppress_success_alerts"] = true
	}
	return s.put(ctx, templateKind, name, have, want)
}

func (s *setup) notOurs(k kind, name string) {
	s.faults.Add(fault.New(fault.Guard, "A name is taken",
		"The project has a %s named %q that setup did not make.", k.noun, name).
		Then("Rename it in Semaphore, or set prefix in the project file."))
}

// schedule runs a template by the file's schedule. With none in the file, an earlier one is switched off.
func (s *setup) schedule(ctx context.Context, template int) {
	name := s.file.name(ownName + " drift")
	have := s.get(ctx, scheduleKind, name)
	if cron := s.file.Drift.Schedule; cron != "" {
		s.put(ctx, scheduleKind, name, have, wanted{
			fields: object{"template_id": template, "cron_format": cron, "active": true},
		})
	} else if have != nil {
		s.put(ctx, scheduleKind, name, have, wanted{fields: object{"active": false}})
	}
}
