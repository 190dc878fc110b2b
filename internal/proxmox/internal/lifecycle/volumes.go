package lifecycle

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/gateway"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/provider"
)

// exchange makes the calls on volumes that a rebuild and a carry share. Each looks first, and so can be repeated.
type exchange struct {
	*instance
	op *operation.Operation
}

func (x exchange) record(ctx context.Context) error { return x.write(ctx, x.op, x.address) }

func (x exchange) options(ctx context.Context, g guest.Guest) (config api.Config, err error) {
	err = x.persist(ctx, g, func() (err error) {
		config, err = x.pve.Config(ctx, g.Ref())
		return err
	})
	if err != nil {
		return nil, unanswered(g, "read", err)
	}
	return config, nil
}

// losing makes a call that takes the volume at one slot off a guest. No permit of the
// provider's covers that, so the provider can never lose a disk under cover of a rebuild.
func (x exchange) losing(g guest.Guest, slot string, call func() error) error {
	return x.permitted(gateway.Permit{VMID: g.VMID, Name: g.Name, Loses: []string{slot}}, call)
}

// put writes a drive's line. Proxmox keeps the volume that was there as an unused one, and the boot order as it is.
// With the digest, it refuses if anything has changed since the guest was read.
func (x exchange) put(ctx context.Context, g guest.Guest, read api.Config, drive string, line []string) error {
	params := url.Values{drive: {strings.Join(line, ",")}, "digest": {read.Get("digest")}}
	return x.writeSlot(ctx, g, drive, params)
}

func (x exchange) writeSlot(ctx context.Context, g guest.Guest, slot string, params url.Values) error {
	return x.losing(g, slot, func() error { return x.task(ctx, g, http.MethodPost, "/config", params, longestMove) })
}

// growTo grows a disk that is smaller than so many gigabytes.
func (x exchange) growTo(ctx context.Context, g guest.Guest, drive string, sizeGB int) error {
	config, err := x.options(ctx, g)
	if err != nil || api.Bytes(config.Part(drive, "size")) >= int64(sizeGB)<<30 {
		return err
	}
	params := url.Values{"disk": {drive}, "size": {strconv.Itoa(sizeGB) + "G"}}
	if err := x.task(ctx, g, http.MethodPut, "/resize", params, limit(g, "timeout_move_disk")); err != nil {
		return unanswered(g, "grow "+drive+" of", err)
	}
	return nil
}

// eraseUnused erases the volumes that are on record for that, as far as the guest has them as unused ones.
// Each leaves the record at once, since Proxmox gives its name to the next new disk.
func (x exchange) eraseUnused(ctx context.Context, g guest.Guest) error {
	for record := x.op.Disks; len(record.Erases) > 0; {
		volume := record.Erases[0]
		config, err := x.options(ctx, g)
		if err != nil {
			return err
		}
		if key := guest.UnusedKey(config, volume); key != "" {
			params := url.Values{"delete": {key}, "digest": {config.Get("digest")}}
			err := x.writeSlot(ctx, g, key, params)
			if err != nil && !x.isErased(ctx, g, volume) {
				return fault.New(fault.Remote, "Old volume was not erased",
					"%s has all its disks, and still has %s as %s: %w.", label(g), volume, key, err).
					Then("Mend the cause and run the same command again, which only erases that.")
			}
		}
		record.Erases = record.Erases[1:]
		if err := x.record(ctx); err != nil {
			return err
		}
	}
	return nil
}

// isErased reports whether a call that failed has erased an unused volume after all.
func (x exchange) isErased(ctx context.Context, g guest.Guest, volume string) bool {
	if ctx.Err() != nil || x.awaitTasks(ctx, g, time.Now()) != nil {
		return false
	}
	config, err := x.options(ctx, g)
	return err == nil && guest.UnusedKey(config, volume) == ""
}

func idsOf(volumes []review.Volume) (ids []string) {
	for _, v := range volumes {
		ids = append(ids, v.ID)
	}
	return ids
}

// rebased returns an update with the drives that were exchanged as they are now, on both
// of its sides. The provider then finds nothing to move or to grow, and writes the rest.
func (x exchange) rebased(ctx context.Context, step engine.Step, drives []string) (engine.Step, error) {
	seed := blocks(step.Prior, "disk")
	seed = slices.DeleteFunc(seed, func(d cty.Value) bool { return guest.Of(d).Get("interface").Text() == "" })
	for i, name := range interfaces(step.Planned.Value) {
		if slices.Contains(drives, name) && !slices.Contains(interfaces(step.Prior), name) {
			seed = append(seed, cty.UnknownAsNull(blocks(step.Planned.Value, "disk")[i]))
		}
	}
	now, err := x.reread(ctx, provider.Object{Value: withBlocks(step.Prior, "disk", seed...)})
	if err != nil {
		return step, err
	}
	step.Prior = withFrom(step.Prior, now.Value, "disk", "started")
	for _, system := range guest.SystemDrives {
		if slices.Contains(drives, system.Key) && len(blocks(step.Prior, system.Block)) > 0 {
			step.Prior = withFrom(step.Prior, now.Value, system.Block)
		}
	}
	step.Planned.Value = withVolumes(step.Planned.Value, now.Value, drives)
	return step, nil
}

// withVolumes returns a VM whose disks at some interfaces have the volumes that another value of it has.
func withVolumes(v, source cty.Value, drives []string) cty.Value {
	disks := blocks(v, "disk")
	for i, name := range interfaces(v) {
		if at := slices.Index(interfaces(source), name); at >= 0 && slices.Contains(drives, name) {
			now := blocks(source, "disk")[at]
			disks[i] = withFrom(disks[i], now, "datastore_id", "path_in_datastore", "file_format", "size")
		}
	}
	if len(disks) == 0 {
		return v
	}
	return withBlocks(v, "disk", disks...)
}

// bringBack starts a guest that was shut down for an exchange which then changed nothing, and returns the failure.
func (x exchange) bringBack(ctx context.Context, g guest.Guest, failure error) error {
	err := x.permitted(gateway.Permit{VMID: g.VMID, Name: g.Name, Start: true}, func() error { return x.start(ctx, g) })
	x.stillUp = err == nil
	return errors.Join(failure, err)
}
