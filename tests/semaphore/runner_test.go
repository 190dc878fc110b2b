package semaphore

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// runner runs the stand-in's tasks as Semaphore does: it clones the repos,
// installs the requirements, and starts ansible-playbook in a bare environment.
type runner struct {
	path, home string
	installed  sync.Once
}

// job is one task, with all that its template links to.
type job struct {
	playbookRepo, inventoryRepo, inventory string
	args, env                              []string

	log  []object
	stop context.CancelFunc
	done chan struct{}
}

func decoded[T any](text any) (v T) {
	s, _ := text.(string)
	_ = json.Unmarshal([]byte(s), &v)
	return v
}

// newJob follows a task's links within a project, whose path ends in a slash.
func (s *standIn) newJob(project string, task object) *job {
	template := s.byID(project+"templates", task["template_id"])
	groupID := template["environment_id"]
	if ids, ok := template["environment_ids"].([]any); ok {
		groupID = ids[0]
	}
	group, inventory := s.byID(project+"environment", groupID), s.byID(project+"inventory", template["inventory_id"])
	j := &job{inventory: inventory["inventory"].(string), done: make(chan struct{})}
	j.playbookRepo = s.byID(project+"repositories", template["repository_id"])["git_url"].(string)
	j.inventoryRepo, _ = s.byID(project+"repositories", inventory["repository_id"])["git_url"].(string)

	// The group's variables outrank the survey's answers, whose rules nothing enforces.
	variables := object{"semaphore_vars": object{"task_details": object{"id": int(task["id"].(float64)), "username": userName}}}
	for _, text := range []any{task["environment"], group["json"]} {
		for name, value := range decoded[object](text) {
			variables[name] = value
		}
	}
	if task["dry_run"] == true {
		j.args = append(j.args, "--check")
	}
	j.args = append(append(j.args, "--extra-vars", jsonText(variables)), decoded[[]string](template["arguments"])...)
	if limit, _ := task["limit"].(string); limit != "" {
		j.args = append(j.args, "--limit="+limit)
	}
	j.args = append(j.args, template["playbook"].(string))
	for name, value := range decoded[map[string]string](group["env"]) {
		j.env = append(j.env, name+"="+value)
	}
	for _, secret := range group["secrets"].([]any) {
		j.env = append(j.env, fmt.Sprintf("%s=%s", secret.(object)["name"], secret.(object)["secret"]))
	}
	return j
}

// start begins a task. The caller holds the lock.
func (s *standIn) start(project string, task object) {
	j := s.newJob(project, task)
	ctx, stop := context.WithCancel(context.Background())
	s.jobs[task["id"].(float64)], j.stop, task["status"] = j, stop, "running"
	log := func(line string) { s.locked(func() { j.log = append(j.log, object{"output": line}) }) }
	go func() {
		defer close(j.done)
		status := "success"
		if s.runner == nil {
			log("\x1b[32m" + strings.Join(j.args, " ") + "\x1b[0m")
		} else if err := s.runner.run(ctx, j, log); err != nil {
			log(err.Error())
			status = "error"
		}
		s.locked(func() { task["status"] = status })
	}()
}

func (s *standIn) taskVerb(task object, verb string) (int, any) {
	j := s.jobs[task["id"].(float64)]
	switch {
	case verb == "stop":
		j.stop() // SIGKILL, to the top process alone
		return http.StatusNoContent, nil
	case s.outage > 0:
		s.outage--
		return http.StatusBadGateway, nil
	}
	return http.StatusOK, append([]object{}, j.log...)
}

func (r *runner) run(ctx context.Context, j *job, log func(string)) error {
	scratch, err := os.MkdirTemp(r.home, "task")
	if err != nil {
		return err
	}
	checkout, inventory := filepath.Join(scratch, "playbooks"), j.inventory
	run := func(dir string, env []string, program string, args ...string) {
		if err == nil {
			err = r.command(ctx, dir, env, log, program, args)
		}
	}
	run(scratch, nil, "git", "clone", "--quiet", j.playbookRepo, checkout)
	if j.inventoryRepo != "" {
		inventory = filepath.Join(scratch, "inventory", j.inventory)
		run(scratch, nil, "git", "clone", "--quiet", j.inventoryRepo, "inventory")
	}
	r.installed.Do(func() {
		run(checkout, nil, "ansible-galaxy", "collection", "install", "-r", filepath.Join(checkout, "collections", "requirements.yml"), "--force")
	})
	run(checkout, j.env, "ansible-playbook", append([]string{"-i", inventory}, j.args...)...)
	return err
}

func (r *runner) command(ctx context.Context, dir string, env []string, log func(string), program string, args []string) error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reader.Close()
	cmd := exec.CommandContext(ctx, "env", append([]string{program}, args...)...) // so that the task's own PATH is searched
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, writer, writer
	cmd.Env = append([]string{"PATH=" + r.path, "HOME=" + r.home, "PYTHONUNBUFFERED=1", "ANSIBLE_FORCE_COLOR=True"}, env...)
	err = cmd.Start()
	_ = writer.Close()
	if err != nil {
		return err
	}
	for lines := bufio.NewScanner(reader); lines.Scan(); {
		log(lines.Text())
	}
	return cmd.Wait()
}
