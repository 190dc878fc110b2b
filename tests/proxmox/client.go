package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	callTimeout = 40 * time.Second // Proxmox's proxy gives up after 30
	maxAnswer   = 64 << 20
	pollPause   = 200 * time.Millisecond
)

// client calls Proxmox's public API. It shares no code with the product's, whose witness it is.
type client struct {
	base, token string
	http        *http.Client
}

func newClient(s settings) *client {
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     &tls.Config{InsecureSkipVerify: s.insecure},
		MaxIdleConnsPerHost: mostAtOnce,
		IdleConnTimeout:     2 * time.Second, // Proxmox drops an idle connection soon after
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &client{
		base: s.endpoint.String() + "/api2/json", token: s.token,
		http: &http.Client{Transport: transport, Timeout: callTimeout, CheckRedirect: stay},
	}
}

// errSilent means that no answer came.
var errSilent = errors.New("no answer from Proxmox")

// refusal is an answer other than a success.
type refusal struct {
	call, status string
	code         int
	fields       map[string]string
}

func (r *refusal) Error() string {
	text := r.call + ": " + r.status
	for name, fault := range r.fields {
		text += fmt.Sprintf(" (%s: %s)", name, strings.TrimSpace(fault))
	}
	return text
}

// call makes one request, and reads the answer's data into out unless that is nil.
func (c *client) call(ctx context.Context, method, path string, params url.Values, out any) error {
	target, form := c.base+path, ""
	if method == http.MethodPost || method == http.MethodPut {
		form = params.Encode()
	} else if len(params) > 0 {
		target += "?" + params.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, method, target, strings.NewReader(form))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "PVEAPIToken="+c.token)
	if form != "" {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return fmt.Errorf("%w: %w", errSilent, err)
	}
	defer response.Body.Close()
	var answer struct {
		Data   json.RawMessage
		Errors map[string]string
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&answer)
	switch {
	case response.StatusCode != http.StatusOK:
		return &refusal{method + " " + path, response.Status, response.StatusCode, answer.Errors}
	case err == nil && out == nil:
	case err == nil && string(answer.Data) == "null": // which would else read as an empty list
		err = errors.New("it holds no data")
	case err == nil:
		err = json.Unmarshal(answer.Data, out)
	}
	if err != nil {
		return fmt.Errorf("%s %s: the answer is not Proxmox's: %w", method, path, err)
	}
	return nil
}

func get[T any](ctx context.Context, c *client, path string, query url.Values) (T, error) {
	var out T
	err := c.call(ctx, http.MethodGet, path, query, &out)
	return out, err
}

func nodePath(node string) string { return "/nodes/" + url.PathEscape(node) }

func vmPath(node string, vmid int) string { return nodePath(node) + "/qemu/" + strconv.Itoa(vmid) }

func storePath(node, store string) string {
	return nodePath(node) + "/storage/" + url.PathEscape(store)
}

func withVMID(vmid int) url.Values { return url.Values{"vmid": {strconv.Itoa(vmid)}} }

// free reports whether no guest has a VMID. Only nextid can tell, since lists leave out what the token may not see.
func (c *client) free(ctx context.Context, vmid int) (bool, error) {
	echo, err := get[json.Number](ctx, c, "/cluster/nextid", withVMID(vmid))
	if r, ok := errors.AsType[*refusal](err); ok && strings.Contains(r.fields["vmid"], "already exists") {
		return false, nil
	}
	if err == nil && echo.String() != strconv.Itoa(vmid) {
		err = fmt.Errorf("asked whether VMID %d is free, Proxmox answered %s", vmid, echo)
	}
	return err == nil, err
}

// options are a guest's configuration.
type options map[string]any

func (o options) text(key string) string {
	if o[key] == nil {
		return ""
	}
	return fmt.Sprint(o[key])
}

// config returns the options in force, without what is pending.
func (c *client) config(ctx context.Context, node string, vmid int) (options, error) {
	return get[options](ctx, c, vmPath(node, vmid)+"/config", url.Values{"current": {"1"}})
}

type power struct {
	Status string
	PID    json.Number // changes with each start
}

func (p power) running() bool { return p.Status == "running" }

func (c *client) power(ctx context.Context, node string, vmid int) (power, error) {
	return get[power](ctx, c, vmPath(node, vmid)+"/status/current", nil)
}

type task struct{ UPID, Type, Status string }

// isChanging leaves out an open console, which is a task too.
func (t task) isChanging() bool {
	return t.Status == "RUNNING" && (strings.HasPrefix(t.Type, "qm") || t.Type == "resize")
}

func succeeded(status string) bool { return status == "OK" || strings.HasPrefix(status, "WARNINGS") }

// tasks lists a VMID's latest tasks. The source is all or active.
func (c *client) tasks(ctx context.Context, node string, vmid int, source string) ([]task, error) {
	query := withVMID(vmid)
	query.Set("source", source)
	return get[[]task](ctx, c, nodePath(node)+"/tasks", query)
}

// busy reports whether a task is changing a guest.
func (c *client) busy(ctx context.Context, node string, vmid int) (bool, error) {
	active, err := c.tasks(ctx, node, vmid, "active")
	return slices.ContainsFunc(active, task.isChanging), err
}

// perform makes a write that starts a task, and waits for the task.
func (c *client) perform(ctx context.Context, node, method, path string, params url.Values) error {
	var upid string
	if err := c.call(ctx, method, path, params, &upid); err != nil {
		return err
	}
	statusPath := nodePath(node) + "/tasks/" + url.PathEscape(upid) + "/status"
	for {
		now, err := get[struct{ Status, ExitStatus string }](ctx, c, statusPath, nil)
		switch {
		case err != nil:
			return err
		case now.Status == "running":
			pause(ctx, pollPause)
		case succeeded(now.ExitStatus):
			return nil
		default:
			return fmt.Errorf("%s %s: the task failed: %s", method, path, now.ExitStatus)
		}
	}
}

type volume struct {
	VolID string
	VMID  json.Number
}

// volumes lists those that the token may see. The query may name a VMID.
func (c *client) volumes(ctx context.Context, node, store string, query url.Values) ([]volume, error) {
	return get[[]volume](ctx, c, storePath(node, store)+"/content", query)
}

// lacks returns those of some privileges that the token does not hold on a path.
func (c *client) lacks(ctx context.Context, path string, wanted ...string) ([]string, error) {
	held, err := get[map[string]map[string]any](ctx, c, "/access/permissions", url.Values{"path": {path}})
	return slices.DeleteFunc(slices.Clone(wanted), func(privilege string) bool {
		_, has := held[path][privilege] // the value only says whether it propagates
		return has
	}), err
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
