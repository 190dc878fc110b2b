package api

import (
	"context"
	"net/url"
)

// Snapshots returns the names of a guest's snapshots.
func (c *Client) Snapshots(ctx context.Context, r Ref) ([]string, error) {
	rows, err := get[[]struct{ Name string }](ctx, c, r.Path()+"/snapshot", nil)
	var names []string
	for _, row := range rows {
		if row.Name != "current" { // the guest as it is now
			names = append(names, row.Name)
		}
	}
	return names, err
}

// SnapshotConfig returns the options that a guest had when a snapshot was taken.
func (c *Client) SnapshotConfig(ctx context.Context, r Ref, name string) (Config, error) {
	return get[Config](ctx, c, r.Path()+"/snapshot/"+url.PathEscape(name)+"/config", nil)
}
