package lifecycle

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
)

// longestMove bounds the wait for a copy, for which the provider has no limit at all.
const longestMove = 24 * time.Hour

// withoutStaleFormat returns both sides of an update with no format for a cloud-init drive that changes its store,
// unless the configuration sets one. The provider deletes that drive and asks for a new one in the old one's format,
// which the new store may lack. With none, Proxmox takes the store's own. It must go from both sides,
// since the provider keeps a computed value that only the plan has lost.
func withoutStaleFormat(prior, planned, config cty.Value) (cty.Value, cty.Value) {
	const drive = "initialization"
	store := func(v cty.Value) string { return guest.Of(v).Get(drive, "datastore_id").Text() }
	if store(prior) == store(planned) || guest.Of(config).Get(drive, "file_format").Text() != "" {
		return prior, planned
	}
	without := func(v cty.Value) cty.Value {
		if own := blocks(v, drive); len(own) > 0 {
			return withBlocks(v, drive, with(own[0], attributes{"file_format": cty.StringVal("")}))
		}
		return v
	}
	return without(prior), without(planned)
}

// convert moves the disks that are to change both their store and their format, and returns both sides of
// the update with them moved. The provider's move names no format, and no later update converts a disk.
// Beside a migration the store may be on the new node alone, so all is left to the provider.
func (r *updater) convert(ctx context.Context, prior, planned cty.Value) (cty.Value, cty.Value, error) {
	if r.before.Node != r.after.Node {
		return prior, planned, nil
	}
	running := r.before.Started
	for _, block := range []string{"disk", "efi_disk"} {
		was, want := blocks(prior, block), blocks(planned, block)
		for i := range min(len(was), len(want)) {
			key, converts := conversion(guest.Of(was[i]), guest.Of(want[i]))
			if !converts {
				continue
			}
			if running {
				if err := r.shutDown(ctx, r.before); err != nil {
					return prior, planned, err
				}
				running = false
			}
			moved, err := r.moveDisk(ctx, key, guest.Of(want[i]))
			if err != nil {
				return prior, planned, err
			}
			was[i] = with(was[i], moved)
			want[i] = with(want[i], moved)
			prior = withBlocks(prior, block, was...)
			planned = withBlocks(planned, block, want...)
		}
	}
	return prior, planned, nil
}

// conversion reports whether a disk changes both its store and its format, and returns its option in Proxmox.
func conversion(was, want guest.Value) (key string, converts bool) {
	changes := func(name string) bool {
		from, to := was.Get(name).Text(), want.Get(name).Text()
		return from != "" && to != "" && from != to
	}
	key = want.Get("interface").Text()
	converts = key == was.Get("interface").Text() && changes("datastore_id") && changes("file_format")
	if key == "" {
		key = "efidisk0"
	}
	return key, converts
}

// moveDisk moves a disk to where it is wanted, and returns the attributes that it has there.
func (r *updater) moveDisk(ctx context.Context, key string, want guest.Value) (attributes, error) {
	g := r.before
	store, format := want.Get("datastore_id").Text(), want.Get("file_format").Text()
	params := url.Values{"disk": {key}, "storage": {store}, "format": {format}, "delete": {"1"}}
	if err := r.task(ctx, g, http.MethodPost, "/move_disk", params, longestMove); err != nil {
		return nil, fault.New(fault.Remote, "Disk was not moved", "%s of %s could not be moved to %s as %s: %w.",
			key, label(g), store, format, err).
			Then("Mend the cause and run again.")
	}
	config, err := r.pve.Config(ctx, g.Ref())
	if err != nil {
		return nil, unanswered(g, "read", err)
	}
	_, volume, _ := strings.Cut(config.Part(key, "")+config.Part(key, "file"), ":")
	return attributes{
		"datastore_id": cty.StringVal(store), "file_format": cty.StringVal(format),
		"path_in_datastore": cty.StringVal(volume),
	}, nil
}
