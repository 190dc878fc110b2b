package semaphore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
)

const (
	tokenVariable  = "SEMAPHORE_API_TOKEN"
	requestTimeout = time.Minute
	maxAnswerSize  = 64 << 20
)

// errTransient marks a failure that may go away by itself, as while Semaphore's own VM restarts.
var errTransient = errors.New("no answer from Semaphore")

// object is one of Semaphore's objects. It stays a map, so that an update sends
// back the fields that we don't know, whichever release added them.
type object map[string]any

func (o object) text(key string) string {
	s, _ := o[key].(string)
	return s
}

// id returns 0 for an object that does not exist.
func (o object) id() int {
	n, _ := o["id"].(float64)
	return int(n)
}

// client speaks to one Semaphore server. Its errors hold no secret that masker knows.
type client struct {
	url, token string
	http       http.Client
	masker     report.Masker
}

func newClient(url string) (*client, error) {
	c := &client{url: url, token: strings.TrimSpace(os.Getenv(tokenVariable))}
	if c.token == "" {
		return nil, fault.New(fault.Environment, tokenVariable+" is not set",
			"It holds the token for Semaphore's API.").
			Then("Make a token for your Semaphore user, and export it.")
	}
	c.masker.Add(c.token)
	c.http.Timeout = requestTimeout
	// To follow a redirect would send the secrets in a body to wherever it points.
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

// call sends body, if not nil, and decodes the answer into out, if not nil.
func (c *client) call(ctx context.Context, method, path string, body, out any) error {
	var payload []byte
	if body != nil {
		payload = []byte(jsonText(body))
	}
	req, err := http.NewRequestWithContext(ctx, method, c.url+"/api"+path, bytes.NewReader(payload))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.http.Do(req)
	if err != nil {
		return c.unreachable(err.Error())
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerSize))
	switch {
	case err != nil:
		return c.unreachable(err.Error())
	case resp.StatusCode >= http.StatusMultipleChoices:
		return c.refused(method+" /api"+path, resp, answer)
	case out != nil && json.Unmarshal(answer, out) != nil:
		return fault.New(fault.Remote, "This is not Semaphore's API",
			"%s/api%s did not answer with the JSON that was expected.", c.url, path).
			Then("Check url in the project file.")
	}
	return nil
}

func (c *client) unreachable(why string) error {
	return fault.New(fault.Remote, "Semaphore can't be reached", "There was %w: %s.", errTransient, c.masker.Text(why)).
		Then("Check url in the project file. For a private certificate authority, set SSL_CERT_FILE.")
}

func (c *client) refused(request string, resp *http.Response, answer []byte) error {
	var body object
	_ = json.Unmarshal(answer, &body) // most refusals have no body
	reason := c.masker.Text(body.text("error"))
	what := strings.TrimSuffix(fmt.Sprintf("%s got %s: %.300s", request, resp.Status, reason), ": ")
	f := fault.New(fault.Remote, "Semaphore refused a request", "%s.", what)
	switch code := resp.StatusCode; {
	case code >= http.StatusInternalServerError:
		f.Cause = errTransient
		return f.Then("See Semaphore's own log, then try again.")
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		return f.Then("Check %s. Its user must be an admin to make a project, "+
			"and the project's owner or manager to set one up.", tokenVariable)
	case code < http.StatusBadRequest:
		return f.Then("Redirects are not followed. " +
			"Set url in the project file to the address that Semaphore itself answers at.")
	}
	return f.Then("Semaphore's own log says why.")
}

// find returns the one object in a list whose field has this value, or nil.
func (c *client) find(ctx context.Context, path, field, value string) (object, error) {
	var list []object
	if err := c.call(ctx, http.MethodGet, path, nil, &list); err != nil {
		return nil, err
	}
	var found object
	for _, o := range list {
		if o.text(field) != value {
			continue
		}
		if found != nil {
			return nil, fault.New(fault.Remote, "A name is ambiguous",
				"Semaphore has more than one %q under /api%s.", value, path).
				Then("Rename or delete one of them in Semaphore.")
		}
		found = o
	}
	return found, nil
}

// jsonText returns plain data as JSON. Several of Semaphore's fields are strings that hold it.
func jsonText(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("plain data is not JSON: %v", err))
	}
	return string(data)
}
