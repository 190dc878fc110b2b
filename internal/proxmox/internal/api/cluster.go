package api

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Int is a whole number, which Proxmox sends now as a number and now as a string.
type Int int64

// UnmarshalJSON accepts both.
func (n *Int) UnmarshalJSON(data []byte) error {
	s := strings.Trim(string(data), `"`)
	if s == "null" || s == "" {
		return nil
	}
	f, err := strconv.ParseFloat(s, 64)
	*n = Int(f)
	return err
}

// Text is an option's value, as text whatever its type in JSON.
type Text string

// UnmarshalJSON takes a string's content, and the spelling of anything else.
func (t *Text) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || string(data) == "null" {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = Text(data)
	return nil
}

// Listed is a guest as a list shows it.
type Listed struct {
	VMID   Int    `json:"vmid"`
	Node   string `json:"node"`
	Type   string `json:"type"` // qemu or lxc
	Name   Text   `json:"name"`
	Status string `json:"status"`
	Tags   Text   `json:"tags"`
	Lock   string `json:"lock"`
	Pool   Text   `json:"pool"` // in the cluster's list alone

	Template Int    `json:"template"`
	HAState  string `json:"hastate"` // in the cluster's list, if the HA manager has the guest
}

// Ref returns where the guest is.
func (l Listed) Ref() Ref { return Ref{Node: l.Node, VMID: int(l.VMID), Container: l.Type == "lxc"} }

// Privileges are those held on one path.
type Privileges map[string]bool

func get[T any](ctx context.Context, c *Client, path string, query url.Values) (T, error) {
	var out T
	err := c.Get(ctx, path, query, &out)
	return out, err
}

// Version returns Proxmox's version, such as 9.0.3.
func (c *Client) Version(ctx context.Context) (string, error) {
	v, err := get[struct{ Version string }](ctx, c, "/version", nil)
	return v.Version, err
}

// Resources lists the cluster's VMs and containers that the caller may see,
// those of dead nodes too. Names and power states may be seconds or minutes old.
func (c *Client) Resources(ctx context.Context) ([]Listed, error) {
	return get[[]Listed](ctx, c, "/cluster/resources", url.Values{"type": {"vm"}})
}

// VMs lists the VMs of a node that the caller may see, read afresh there.
func (c *Client) VMs(ctx context.Context, node string) ([]Listed, error) {
	return c.onNode(ctx, node, "qemu")
}

// Containers lists the containers of a node that the caller may see, read afresh there.
func (c *Client) Containers(ctx context.Context, node string) ([]Listed, error) {
	return c.onNode(ctx, node, "lxc")
}

func (c *Client) onNode(ctx context.Context, node, kind string) ([]Listed, error) {
	list, err := get[[]Listed](ctx, c, nodePath(node)+"/"+kind, nil)
	for i := range list {
		list[i].Node, list[i].Type = node, kind
	}
	return list, err
}

// NextID returns the lowest free VMID of the datacenter's range. It reserves nothing.
func (c *Client) NextID(ctx context.Context) (int, error) {
	id, err := get[Int](ctx, c, "/cluster/nextid", nil)
	return int(id), err
}

// NextIDEnd returns the first VMID above the datacenter's range, or 0 if none is set or the token may not see it.
func (c *Client) NextIDEnd(ctx context.Context) (int, error) {
	type options struct {
		NextID struct{ Upper Int } `json:"next-id"`
	}
	o, err := get[options](ctx, c, "/cluster/options", nil)
	return int(o.NextID.Upper), err
}

// Free reports whether no guest has this VMID, hidden and locked ones included.
func (c *Client) Free(ctx context.Context, vmid int) (bool, error) {
	_, err := get[Int](ctx, c, "/cluster/nextid", url.Values{"vmid": {strconv.Itoa(vmid)}})
	if Code(err) == http.StatusBadRequest && strings.Contains(err.Error(), "already exists") {
		return false, nil
	}
	return err == nil, err
}

// Running returns the kinds, such as qmdestroy, of a guest's unfinished tasks. A token always sees its own.
func (c *Client) Running(ctx context.Context, r Ref) ([]string, error) {
	query := url.Values{"source": {"active"}, "vmid": {strconv.Itoa(r.VMID)}}
	tasks, err := get[[]struct{ Type string }](ctx, c, nodePath(r.Node)+"/tasks", query)
	var kinds []string
	for _, t := range tasks {
		kinds = append(kinds, t.Type)
	}
	return kinds, err
}

// Reassigns reports whether a task that gives one of a VM's volumes to another is unfinished.
// Its id is as in 600-scsi1>601-scsi1, so Proxmox does not list it for either VMID.
func (c *Client) Reassigns(ctx context.Context, r Ref) (bool, error) {
	query := url.Values{"source": {"active"}, "typefilter": {"qmmove"}}
	tasks, err := get[[]struct{ ID Text }](ctx, c, nodePath(r.Node)+"/tasks", query)
	for _, t := range tasks {
		if strings.HasPrefix(string(t.ID), strconv.Itoa(r.VMID)+"-") {
			return true, nil
		}
	}
	return false, err
}

// LeftSince reports whether a migration of the guest from r's node has begun since a time.
// It sees the tasks of others only with Sys.Audit on that node.
func (c *Client) LeftSince(ctx context.Context, r Ref, since time.Time) (bool, error) {
	query := url.Values{"typefilter": {"qmigrate"}, "vmid": {strconv.Itoa(r.VMID)}, "limit": {"1"}}
	latest, err := get[[]struct{ StartTime Int }](ctx, c, nodePath(r.Node)+"/tasks", query)
	return len(latest) > 0 && int64(latest[0].StartTime) >= since.Unix(), err
}

// Permissions returns what the caller holds on a path, such as /vms/100, whether or not it exists.
func (c *Client) Permissions(ctx context.Context, path string) (Privileges, error) {
	all, err := c.permissions(ctx, url.Values{"path": {path}})
	return all[path], err
}

// Grants returns what the caller holds on each path that Proxmox has a rule
// for. It leaves out paths with nothing, so it can't show that a right is withheld.
func (c *Client) Grants(ctx context.Context) (map[string]Privileges, error) {
	return c.permissions(ctx, nil)
}

func (c *Client) permissions(ctx context.Context, query url.Values) (map[string]Privileges, error) {
	raw, err := get[map[string]map[string]Text](ctx, c, "/access/permissions", query)
	all := map[string]Privileges{}
	for path, granted := range raw {
		all[path] = Privileges{}
		for name := range granted { // the value only says whether it propagates
			all[path][name] = true
		}
	}
	return all, err
}

func nodePath(node string) string { return "/nodes/" + url.PathEscape(node) }

// Pools returns the names of the pools that the caller may see.
func (c *Client) Pools(ctx context.Context) ([]string, error) {
	pools, err := get[[]struct{ PoolID Text }](ctx, c, "/pools", nil)
	var names []string
	for _, pool := range pools {
		names = append(names, string(pool.PoolID))
	}
	return names, err
}

// Replication is a job that keeps a copy of a guest's local disks on another node.
type Replication struct {
	Guest  Int    `json:"guest"`
	Target string `json:"target"`
}

// Replications lists the jobs of the guests that the caller may see.
func (c *Client) Replications(ctx context.Context) ([]Replication, error) {
	return get[[]Replication](ctx, c, "/cluster/replication", nil)
}

// HAEntries returns the IDs of the HA manager's entries, as in vm:100.
func (c *Client) HAEntries(ctx context.Context) ([]string, error) {
	rows, err := get[[]struct{ SID string }](ctx, c, "/cluster/ha/resources", nil)
	sids := make([]string, len(rows))
	for i, row := range rows {
		sids[i] = row.SID
	}
	return sids, err
}
