package api

import (
	"context"
	"net/url"
)

// VMTemplates lists the cluster's VM templates that the caller may see.
func (c *Client) VMTemplates(ctx context.Context) ([]Listed, error) {
	type row struct {
		Listed
		IsTemplate Int `json:"template"`
	}
	rows, err := get[[]row](ctx, c, "/cluster/resources", url.Values{"type": {"vm"}})
	var templates []Listed
	for _, r := range rows {
		if r.IsTemplate != 0 && r.Type == "qemu" {
			templates = append(templates, r.Listed)
		}
	}
	return templates, err
}
