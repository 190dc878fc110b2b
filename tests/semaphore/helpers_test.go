// Package semaphore tests `fleet-vms semaphore` against a stand-in for
// Semaphore's API, and against a real server where there is one.
package semaphore

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"fleet.vms/tests/kit/testkit"
)

const userName = "ada"

// server is a Semaphore, real or not, as a user with a token sees it.
type server struct {
	url, token string
	client     http.Client
}

func (s server) try(t *testing.T, method, path string, body, out any) error {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, s.url+"/api"+path, strings.NewReader(jsonText(body)))
	check(t, err)
	if s.token != "" {
		req.Header.Set("Authorization", "Bearer "+s.token)
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s", method, path, resp.Status)
	}
	if out == nil {
		return nil
	}
	return json.NewDecoder(resp.Body).Decode(out)
}

// id returns the id of the object with this name in a list.
func (s server) id(t *testing.T, list, name string) int {
	t.Helper()
	var objects []struct {
		ID   int
		Name string
	}
	check(t, s.try(t, http.MethodGet, list, nil, &objects))
	for _, o := range objects {
		if o.Name == name {
			return o.ID
		}
	}
	t.Fatalf("%s has no %q: %v", list, name, objects)
	return 0
}

func (s server) project(t *testing.T) string {
	t.Helper()
	return fmt.Sprintf("/project/%d", s.id(t, "/projects", "Fleet"))
}

// runRaw runs a task as any caller of the API may, with no check of its answers, and returns its status and log.
func (s server) runRaw(t *testing.T, template string, answers object, limit string) (status, log string) {
	t.Helper()
	project := s.project(t)
	var task struct {
		ID     int
		Status string
	}
	check(t, s.try(t, http.MethodPost, project+"/tasks", object{
		"project_id": s.id(t, "/projects", "Fleet"), "template_id": s.id(t, project+"/templates", template),
		"environment": jsonText(answers), "limit": limit,
	}, &task))
	path := fmt.Sprintf("%s/tasks/%d", project, task.ID)
	eventually(t, "the task to end", func() bool {
		check(t, s.try(t, http.MethodGet, path, nil, &task))
		return task.Status == "success" || task.Status == "error"
	})
	var lines []struct{ Output string }
	check(t, s.try(t, http.MethodGet, path+"/output", nil, &lines))
	return task.Status, fmt.Sprint(lines)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func jsonText(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o700))
}

func output(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, out)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// ends fails the test unless the command ended with this code, and said each of words.
func ends(t *testing.T, o *testkit.Outcome, code int, words ...string) *testkit.Outcome {
	t.Helper()
	if o.Code != code {
		t.Fatalf("want exit code %d from %v", code, o)
	}
	for _, word := range words {
		if !strings.Contains(o.Stdout+o.Stderr, word) {
			t.Fatalf("want %q from %v", word, o)
		}
	}
	return o
}
