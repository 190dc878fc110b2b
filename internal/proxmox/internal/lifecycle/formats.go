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

// moveFirst moves the disks that the provider would move badly, and returns both sides of the update with them moved.
// Its move names no format, and no later update converts a disk. And after it has grown a disk that it moved,
// it attaches the old volume again, which is gone.
func (r *updater) moveFirst(ctx context.Context, prior, planned cty.Value) (cty.Value, cty.Value, error) {
	if r.before.Node != r.after.Node {
		// The store may be on the new node alone, so the move is left to the provider, and the disks grow first.
		moved := r.after
		moved.Disks = slices.DeleteFunc(slices.Clone(moved.Disks), func(want guest.Disk) bool {
			was, _ := r.before.Disk(want.Interface)
			return was.Store == want.Store
		})
		prior, err := r.grow(ctx, prior, moved)
		return prior, planned, err
	}
	running := r.before.Started
	for _, block := range []string{"disk", "efi_disk"} {
		was, want := blocks(prior, block), blocks(planned, block)
		for i := range min(len(was), len(want)) {
			key, format, ours := ownMove(guest.Of(was[i]), guest.Of(want[i]))
			if !ours {
				continue
			}
			if running {
				if err := r.shutDown(ctx, r.before); err != nil {
					return prior, planned, err
				}
				running = false
			}
			moved, err := r.moveDisk(ctx, r.before, key, guest.Of(want[i]).Get("datastore_id").Text(), format)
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

// ownMove reports whether a disk changes its store, and also its format or its size.
// It returns its option in Proxmox, and its new format if it has one.
func ownMove(was, want guest.Value) (key, format string, ours bool) {
	changes := func(name string) bool {
		from, to := was.Get(name).Text(), want.Get(name).Text()
		return from != "" && to != "" && from != to
	}
	key = want.Get("interface").Text()
	if changes("file_format") {
		format = want.Get("file_format").Text()
	}
	grows := want.Get("size").Int() > was.Get("size").Int()
	ours = key == was.Get("interface").Text() && changes("datastore_id") && (format != "" || grows)
	return cmp.Or(key, "efidisk0"), format, ours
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
		moved, err := in.moveDisk(ctx, g, key, store, format)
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

// moveDisk moves a disk to a store, and returns the attributes that it has there. With no format, Proxmox chooses.
func (in *instance) moveDisk(ctx context.Context, g guest.Guest, key, store, format string) (attributes, error) {
	params := url.Values{"disk": {key}, "storage": {store}, "delete": {"1"}}
	moved := attributes{"datastore_id": cty.StringVal(store)}
	target := store
	if format != "" {
		params.Set("format", format)
		moved["file_format"] = cty.StringVal(format)
		target += " as " + format
	}
	if err := in.task(ctx, g, http.MethodPost, "/move_disk", params, longestMove); err != nil {
		return nil, fault.New(fault.Remote, "Disk was not moved", "%s of %s could not be moved to %s: %w.",
			key, label(g), target, err).
			Then("Mend the cause and run again.")
	}
	config, err := in.pve.Config(ctx, g.Ref())
	if err != nil {
		return nil, unanswered(g, "read", err)
	}
	_, volume, _ := strings.Cut(config.Volume(key), ":")
	moved["path_in_datastore"] = cty.StringVal(volume)
	return moved, nil
}
