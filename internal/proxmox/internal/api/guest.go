package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Ref is where a guest is.
type Ref struct {
	Node      string
	VMID      int
	Container bool
}

// Path returns the guest's path under /api2/json.
func (r Ref) Path() string {
	kind := "/qemu/"
	if r.Container {
		kind = "/lxc/"
	}
	return nodePath(r.Node) + kind + strconv.Itoa(r.VMID)
}

// Config is a guest's options, by name.
type Config map[string]Text

// Get returns an option, or "" if it is not set.
func (c Config) Get(key string) string { return string(c[key]) }

// Part returns one name=value part of an option, such as the uuid of smbios1.
// The name "" gives a first part that has no name, such as a drive's volume.
func (c Config) Part(key, name string) string {
	for i, part := range strings.Split(c.Get(key), ",") {
		k, v, named := strings.Cut(part, "=")
		if named && k == name {
			return v
		}
		if !named && name == "" && i == 0 {
			return part
		}
	}
	return ""
}

// Volume returns what a drive's option refers to, as in local-zfs:vm-100-disk-0.
func (c Config) Volume(key string) string {
	return cmp.Or(c.Part(key, ""), c.Part(key, "file"), c.Part(key, "volume"))
}

// HasDisk reports whether a drive's option holds a disk, and not a CD, the cloud-init drive or nothing.
func (c Config) HasDisk(key string) bool {
	volume := c.Volume(key)
	return volume != "" && volume != "none" && c.Part(key, "media") != "cdrom" &&
		!strings.Contains(volume, "-cloudinit")
}

// Bytes reads a size such as 20G. One that it can't read is 0.
func Bytes(size string) int64 {
	digits := strings.TrimRight(size, "KMGT")
	n, _ := strconv.ParseFloat(digits, 64)
	units := map[string]float64{"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
	return int64(n * units[size[len(digits):]])
}

// Waiting is an option whose change waits for the guest's next start.
type Waiting struct {
	Key     string `json:"key"`
	Value   Text   `json:"value"`   // in force now
	Pending *Text  `json:"pending"` // nil if the option is to be deleted
	Delete  Int    `json:"delete"`
}

// Status is a guest's power state, read afresh on its node.
type Status struct {
	Status string `json:"status"` // running or stopped
	Name   Text   `json:"name"`
	Lock   string `json:"lock"`
	Uptime Int    `json:"uptime"` // in seconds
	PID    Int    `json:"pid"`    // changes with each start
	HA     struct {
		Managed Int  `json:"managed"`
		State   Text `json:"state"`
	} `json:"ha"`
}

// Running reports whether the guest is on.
func (s Status) Running() bool { return s.Status == "running" }

// Config returns a guest's options with pending changes shown as if applied, as the provider reads them.
func (c *Client) Config(ctx context.Context, r Ref) (Config, error) {
	return get[Config](ctx, c, r.Path()+"/config", nil)
}

// Pending returns the changes that wait for the guest's next start. Cloud-init values are never among them.
func (c *Client) Pending(ctx context.Context, r Ref) ([]Waiting, error) {
	rows, err := get[[]Waiting](ctx, c, r.Path()+"/pending", nil)
	var waiting []Waiting
	for _, row := range rows {
		if row.Pending != nil || row.Delete != 0 {
			waiting = append(waiting, row)
		}
	}
	return waiting, err
}

// Status returns a guest's power state.
func (c *Client) Status(ctx context.Context, r Ref) (Status, error) {
	return get[Status](ctx, c, r.Path()+"/status/current", nil)
}

// SetConfig writes options; the parameter "delete" names those to remove.
func (c *Client) SetConfig(ctx context.Context, r Ref, options url.Values) error {
	return c.Call(ctx, http.MethodPut, r.Path()+"/config", options, nil)
}

// Task is the UPID of work that Proxmox goes on with by itself.
type Task string

// Reboot asks for a guest to be shut down and started, which brings in what
// is pending. Proxmox completes both even if the caller is gone by then.
// If the shutdown takes longer than timeout, Proxmox forgets the start, and the guest stays off.
func (c *Client) Reboot(ctx context.Context, r Ref, timeout time.Duration) (Task, error) {
	var task Task
	params := url.Values{"timeout": {strconv.Itoa(int(timeout.Seconds()))}}
	err := c.Call(ctx, http.MethodPost, r.Path()+"/status/reboot", params, &task)
	return task, err
}

// Wait returns when a task has ended, with an error if it failed or still runs after limit.
func (c *Client) Wait(ctx context.Context, task Task, limit time.Duration) error {
	parts := strings.Split(string(task), ":")
	if len(parts) < 8 {
		return fmt.Errorf("%q is not the id of a Proxmox task", task)
	}
	node, kind := parts[1], parts[5]
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the task %s on %s has not ended after %s",
		kind, node, limit))
	defer cancel()
	path := nodePath(node) + "/tasks/" + url.PathEscape(string(task)) + "/status"
	err := Poll(ctx, limit+2*slowPoll, func() (bool, error) {
		s, err := get[struct{ Status, ExitStatus string }](ctx, c, path, nil)
		switch {
		case Code(err) == http.StatusBadRequest: // too new for its node to know it
			return false, nil
		case err != nil || s.Status == "running":
			return false, err
		case endedWell(s.ExitStatus):
			return true, nil
		}
		return false, &TaskError{Kind: kind, Node: node, Reason: s.ExitStatus}
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func endedWell(exit string) bool { return exit == "OK" || strings.HasPrefix(exit, "WARNINGS") }
