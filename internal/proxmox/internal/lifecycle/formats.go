package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/tofu/provider"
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
			moved, err := r.moveDisk(ctx, r.before, key, guest.Of(want[i]))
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

// convertClone gives the disks of a new clone the formats that its configuration names. The provider leaves
// each in its source's, which no later update changes. A failure leaves the guest whole, and so only warns.
func (in *instance) convertClone(ctx context.Context, made provider.Object, config cty.Value, s sighting) cty.Value {
	g := in.guest(made.Value)
	if g.Container {
		return made.Value
	}
	g.Node = s.ref.Node
	disks := blocks(made.Value, "disk")
	for _, want := range guest.Of(config).Get("disk").List() {
		key, format := want.Get("interface").Text(), want.Get("file_format").Text()
		store, volume, _ := strings.Cut(s.config.Volume(key), ":")
		has := cmp.Or(strings.TrimPrefix(path.Ext(volume), "."), s.config.Part(key, "format"), "raw")
		i := slices.Index(interfaces(made.Value), key)
		// A linked clone's volume and a template's are not named as the VM's own. A move would untie them.
		if format == "" || format == has || i < 0 || store != want.Get("datastore_id").Text() ||
			!impact.Owns(g.VMID, volume) {
			continue
		}
		moved, err := in.moveDisk(ctx, g, key, want)
		if err != nil {
			in.remote.Warn(fault.New(fault.Remote, "Disk keeps its source's format",
				"%s of %s is still %s: %w.", key, label(g), has, errors.Unwrap(err)).
				Then("Convert it to %s in Proxmox by moving it, or take file_format out of the configuration.", format))
			continue
		}
		disks[i] = with(disks[i], moved)
		made.Value = withBlocks(made.Value, "disk", disks...)
	}
	return made.Value
}

// moveDisk moves a disk to where it is wanted, and returns the attributes that it has there.
func (in *instance) moveDisk(ctx context.Context, g guest.Guest, key string, want guest.Value) (attributes, error) {
	store, format := want.Get("datastore_id").Text(), want.Get("file_format").Text()
	params := url.Values{"disk": {key}, "storage": {store}, "format": {format}, "delete": {"1"}}
	if err := in.task(ctx, g, http.MethodPost, "/move_disk", params, longestMove); err != nil {
		return nil, fault.New(fault.Remote, "Disk was not moved", "%s of %s could not be moved to %s as %s: %w.",
			key, label(g), store, format, err).
			Then("Mend the cause and run again.")
	}
	config, err := in.pve.Config(ctx, g.Ref())
	if err != nil {
		return nil, unanswered(g, "read", err)
	}
	_, volume, _ := strings.Cut(config.Volume(key), ":")
	return attributes{
		"datastore_id": cty.StringVal(store), "file_format": cty.StringVal(format),
		"path_in_datastore": cty.StringVal(volume),
	}, nil
}
