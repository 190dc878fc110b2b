package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
)

// TaskError is a task that has ended, and failed.
type TaskError struct{ Kind, Node, Reason string }

func (e *TaskError) Error() string {
	return fmt.Sprintf("the task %s on %s failed: %s", e.Kind, e.Node, e.Reason)
}

// notNow matches the reasons for which Proxmox would refuse a guest whatever its settings.
var notNow = regexp.MustCompile(`is locked|can't lock file|cfs-lock|no quorum|got no worker upid|Permission check`)

// IsRefusal reports whether Proxmox heard a write and turned it down, for a reason that may lie in what it
// was to do. An outage, a lock, a missing privilege, and a task that could not be read are none.
func IsRefusal(err error) bool {
	if task, ok := errors.AsType[*TaskError](err); ok {
		return !notNow.MatchString(task.Reason)
	}
	e, ok := errors.AsType[*Error](err)
	return ok && e.Method != http.MethodGet && !notNow.MatchString(e.Reason) &&
		(e.Code == http.StatusBadRequest || e.Code == http.StatusInternalServerError)
}

// GivenUpByHA reports whether the HA manager has the guest in its error state.
func (s Status) GivenUpByHA() bool { return s.HA.State == "error" }

// HAID returns what the HA manager calls the guest.
func (r Ref) HAID() string {
	if r.Container {
		return "ct:" + strconv.Itoa(r.VMID)
	}
	return "vm:" + strconv.Itoa(r.VMID)
}

// DisableHA asks the HA manager to keep a guest off, which is the only way out of its error state.
func (c *Client) DisableHA(ctx context.Context, r Ref) error {
	return c.Call(ctx, http.MethodPut, "/cluster/ha/resources/"+r.HAID(), url.Values{"state": {"disabled"}}, nil)
}

// LastStartFailure returns why a guest's latest start on its node failed, or "" if it did not.
// It sees the tasks of others only with Sys.Audit on that node.
func (c *Client) LastStartFailure(ctx context.Context, r Ref) (string, error) {
	query := url.Values{"typefilter": {"qmstart"}, "vmid": {strconv.Itoa(r.VMID)}, "limit": {"1"}}
	if r.Container {
		query.Set("typefilter", "vzstart")
	}
	latest, err := get[[]struct{ Status string }](ctx, c, nodePath(r.Node)+"/tasks", query)
	if len(latest) == 0 || endedWell(latest[0].Status) {
		return "", err
	}
	return latest[0].Status, nil
}
