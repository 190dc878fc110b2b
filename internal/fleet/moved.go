package fleet

import (
	"fmt"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/review"
)

// migration returns the sentences for a guest that would be replaced because it is on another node than its
// configuration says, as after HA has moved it. They come before any other advice. It returns nil for any other guest.
func migration(it *review.Item) []string {
	node := cty.GetAttrPath("node_name")
	if !it.Guest || !slices.ContainsFunc(it.ForcedBy, node.Equals) || slices.ContainsFunc(it.Sensitive, node.Equals) {
		return nil
	}
	now, wanted := text(fields(it.Before)["node_name"]), text(fields(it.After)["node_name"])
	if wanted == "" {
		wanted = "another"
	}
	ways := []string{fmt.Sprintf("It is on node %s, where HA or a migration may have put it, and its configuration "+
		"says %s. To leave it there, set its node_name to %[1]s.", now, wanted)}
	if slices.ContainsFunc(it.Notes, func(n review.Note) bool { return n.Kind == review.CouldMigrate }) {
		return append(ways, "To have it moved, set migrate = true in its resource block.")
	}
	return append(ways, "To have it moved, migrate it in Proxmox first.")
}
