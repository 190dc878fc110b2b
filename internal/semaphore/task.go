package semaphore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"fleet.vms/internal/fault"
)

const (
	firstPoll   = 250 * time.Millisecond
	slowestPoll = 2 * time.Second
	// longestOutage covers a restart of Semaphore's own VM.
	longestOutage = 5 * time.Minute
	heartbeat     = 30 * time.Second
)

var (
	escapeCodes = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]`)
	digestLine  = regexp.MustCompile(`Digest: ([0-9a-z]+-[0-9a-z]+-[0-9a-z]+)`)
)

// Task is a template to start, and the answers to its survey.
type Task struct {
	Template string // one of TemplateNames
	Target   []string
	Digest   string
	Allow    []string
	Restart  string
	Confirm  string
	Keep     []string // the disks that a rebuild keeps, or the word none
	Message  string
	DryRun   bool
}

// Outcome is how a task ended.
type Outcome struct {
	ID     int    `json:"task"`
	Status string `json:"status"`           // success, error or stopped
	Digest string `json:"digest,omitempty"` // the last one in its log, if it succeeded
}

// Succeeded reports whether the task did.
func (o Outcome) Succeeded() bool { return o.Status == "success" }

// WithoutColour returns a line of a task's log without its terminal codes.
func WithoutColour(line string) string { return escapeCodes.ReplaceAllString(line, "") }

// Run starts a task and follows it to its end. log gets the task's own lines,
// and progress ours. If ctx ends first the task goes on, since Semaphore can stop one only by killing it.
func Run(ctx context.Context, f *File, task Task, log, progress func(string)) (Outcome, error) {
	i := slices.Index(TemplateNames(), strings.ToLower(task.Template))
	if i < 0 {
		return Outcome{}, fault.New(fault.Request, "No such template",
			"%q is not one of %s.", task.Template, strings.Join(TemplateNames(), ", "))
	}
	answers, err := task.answers(templates[i], f)
	if err != nil {
		return Outcome{}, err
	}
	c, err := newClient(f.URL)
	if err != nil {
		return Outcome{}, err
	}
	project, template, err := c.locate(ctx, f.Project, f.name(templates[i].name))
	if err != nil {
		return Outcome{}, err
	}
	// Semaphore 2.10 reads dry_run at the top, and later releases under params. Each ignores the other.
	var started object
	path := fmt.Sprintf("/project/%d/tasks", project)
	err = c.call(ctx, http.MethodPost, path, object{
		"project_id": project, "template_id": template, "message": task.Message, "environment": jsonText(answers),
		"dry_run": task.DryRun, "params": object{"dry_run": task.DryRun},
	}, &started)
	if err != nil {
		return Outcome{}, err
	}
	progress(fmt.Sprintf("Started task %d (%s).", started.id(), f.name(templates[i].name)))
	w := watcher{
		client: c, path: fmt.Sprintf("%s/%d", path, started.id()), log: log, progress: progress,
		Outcome: Outcome{ID: started.id()},
	}
	err = w.follow(ctx)
	if !w.Succeeded() {
		w.Digest = "" // a script must not go on to approve a plan that was refused
	}
	return w.Outcome, err
}

// answers returns the survey's answers, and refuses any that is missing or would not be read.
func (task Task) answers(t template, f *File) (map[string]string, error) {
	answers := map[string]string{
		targetAnswer: strings.Join(task.Target, ","), allowAnswer: strings.Join(task.Allow, ","),
		digestAnswer: task.Digest, restartAnswer: task.Restart, confirmAnswer: task.Confirm,
		keepAnswer: strings.Join(task.Keep, ","),
	}
	maps.DeleteFunc(answers, func(_, answer string) bool { return strings.Trim(answer, ", ") == "" })
	var faults fault.List
	refuse := func(format, answer string) {
		option := "--" + strings.ReplaceAll(strings.TrimPrefix(answer, "fleet_"), "_", "-")
		if answer == targetAnswer {
			option = "a target"
		}
		faults.Add(fault.New(fault.Request, "The task was not started", format, t.name, option).
			Then("See fleet-vms semaphore run --help."))
	}
	asked := map[string]bool{}
	for _, q := range t.questions(f) {
		asked[q.name] = true
		if q.required && answers[q.name] == "" {
			refuse("%s needs %s.", q.name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(answers)) {
		if !asked[name] {
			refuse("%s does not take %s.", name)
		} else if isJinja(answers[name]) {
			refuse("%s can't take %s with {{, {%% or {# in it, since Ansible would evaluate that.", name)
		}
	}
	if isJinja(task.Message) {
		refuse("%s can't take %s with {{, {%% or {# in it, since Ansible would evaluate that.", "message")
	}
	return answers, faults.Err()
}

func isJinja(s string) bool {
	return strings.Contains(s, "{{") || strings.Contains(s, "{%") || strings.Contains(s, "{#")
}

// locate returns the ids of a project and of one of our templates in it.
func (c *client) locate(ctx context.Context, projectName, name string) (project, template int, err error) {
	p, err := c.find(ctx, "/projects", "name", projectName)
	var t object
	if p != nil {
		t, err = c.find(ctx, fmt.Sprintf("/project/%d/templates", p.id()), "name", name)
	}
	if err == nil && !strings.Contains(t.text("description"), ownerMark) {
		err = fault.New(fault.Remote, "The project is not set up",
			"Semaphore shows this user no project %q with a template %q that setup made.", projectName, name).
			Then("Run fleet-vms semaphore setup.")
	}
	return p.id(), t.id(), err
}

// watcher follows one task.
type watcher struct {
	*client
	Outcome
	path          string
	log, progress func(string)
	shown         int // lines of the log
}

// errMoreToCome makes follow look again.
var errMoreToCome = errors.New("the task's log may grow")

func (w *watcher) follow(ctx context.Context) error {
	pauses := &backoff.ExponentialBackOff{InitialInterval: firstPoll, Multiplier: 1.5, MaxInterval: slowestPoll}
	lastAnswered, lastPrinted := time.Now(), time.Now()
	look := func() (none struct{}, err error) {
		// A task's last lines may be stored after its status, so look again until there are no more.
		ended, shown := slices.Contains([]string{"success", "error", "stopped"}, w.Status), w.shown
		err = w.poll(ctx)
		switch {
		case err != nil && (!errors.Is(err, errTransient) || time.Since(lastAnswered) > longestOutage):
			return none, backoff.Permanent(err)
		case err == nil && ended && w.shown == shown:
			return none, nil
		case err == nil:
			lastAnswered = time.Now()
		}
		if w.shown > shown {
			lastPrinted = time.Now()
			pauses.Reset()
		} else if time.Since(lastPrinted) > heartbeat {
			lastPrinted = time.Now()
			w.progress(w.waitingFor(err))
		}
		return none, errMoreToCome
	}
	_, err := backoff.Retry(ctx, look, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	switch {
	case ctx.Err() != nil:
		return fault.New(fault.Request, "Stopped following the task", "Task %d goes on.", w.ID).
			Then("Follow it or stop it in Semaphore.")
	case err != nil:
		lost := fault.New(fault.Remote, "Lost sight of the task", "Task %d may still be running.", w.ID)
		return errors.Join(err, lost.Then("Look it up in Semaphore."))
	}
	return nil
}

func (w *watcher) waitingFor(err error) string {
	if err != nil {
		return "Waiting for Semaphore to answer again."
	}
	return fmt.Sprintf("Task %d is still %s.", w.ID, w.Status)
}

func (w *watcher) poll(ctx context.Context) error {
	var task object
	var lines []object
	if err := w.call(ctx, http.MethodGet, w.path, nil, &task); err != nil {
		return err
	}
	if err := w.call(ctx, http.MethodGet, w.path+"/output", nil, &lines); err != nil {
		return err
	}
	w.Status = task.text("status")
	for ; w.shown < len(lines); w.shown++ {
		line := strings.TrimRight(w.masker.Text(lines[w.shown].text("output")), "\r\n")
		if m := digestLine.FindStringSubmatch(WithoutColour(line)); m != nil {
			w.Digest = m[1]
		}
		w.log(line)
	}
	return nil
}
