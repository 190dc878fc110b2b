package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/gateway"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
)

// A helper is a VM that an operation makes for a while, and never starts. Only the mark in its description proves it.

// makeHelper puts a helper for a guest on record, and has create make it. If that returns errTaken,
// the helper gets another VMID.
func (x exchange) makeHelper(ctx context.Context, g guest.Guest, create func(*operation.Helper) error) error {
	for {
		vmid, err := x.chooseVMID(ctx, g)
		if err != nil {
			return err
		}
		x.op.Disks.Helper = &operation.Helper{VMID: vmid, Node: g.Node, Mark: "(" + uuid.NewString() + ")"}
		if err := x.record(ctx); err != nil {
			return err
		}
		failure := create(x.op.Disks.Helper)
		if !errors.Is(failure, errTaken) {
			return failure
		}
		x.op.Disks.Helper = nil
		if err := x.record(ctx); err != nil {
			return err
		}
		if !x.choosesAgain(ctx, failure) {
			return failure
		}
	}
}

// attendHelper calls send, which makes the helper that is on record. It returns errTaken if another guest has its VMID.
func (x exchange) attendHelper(send func() error) error {
	isOwn := func(ctx context.Context) bool {
		_, exists, _ := x.findHelper(ctx)
		return exists
	}
	outcome, err := x.attend(gateway.Birth{VMID: x.op.Disks.Helper.VMID, IsOwn: isOwn}, send)
	if outcome == gateway.Lost {
		return errTaken
	}
	return err
}

// helperName is no host's name, and says whose the helper is.
func helperName(g guest.Guest) string { return guest.HelperPrefix + strconv.Itoa(g.VMID) }

// findHelper returns the helper that is on record, and whether it exists.
func (x exchange) findHelper(ctx context.Context) (sighting, bool, error) {
	helper := x.op.Disks.Helper
	if helper == nil {
		return sighting{}, false, nil
	}
	s, err := x.lookWhenIdle(ctx, helper.Guest(), time.Now())
	return s, err == nil && strings.Contains(s.config.Get("description"), helper.Mark), err
}

// holder returns the VM that owns a guest's kept volumes while neither the old guest nor the new one may.
func (x exchange) holder(ctx context.Context, g guest.Guest) (guest.Guest, error) {
	if _, exists, err := x.findHelper(ctx); err != nil {
		return guest.Guest{}, err
	} else if exists {
		return x.op.Disks.Helper.Guest(), nil
	}
	create := func(helper *operation.Helper) error { return x.createHolder(ctx, g, helper) }
	if err := x.makeHelper(ctx, g, create); err != nil {
		return guest.Guest{}, err
	}
	return x.op.Disks.Helper.Guest(), nil
}

func (x exchange) createHolder(ctx context.Context, g guest.Guest, helper *operation.Helper) error {
	params := url.Values{
		"vmid": {strconv.Itoa(helper.VMID)}, "name": {helperName(g)}, "protection": {"1"},
		"description": {"fleet.vms keeps disks of " + label(g) + " here while it is replaced. " +
			"Do not remove this VM: the next run for that guest does. " + helper.Mark},
	}
	if pool := g.Value.Get("pool_id").Text(); pool != "" { // The token may have its rights from there.
		params.Set("pool", pool)
	}
	failure := x.attendHelper(func() error {
		var task api.Task
		if err := x.pve.Call(ctx, http.MethodPost, "/nodes/"+url.PathEscape(g.Node)+"/qemu", params, &task); err != nil {
			return err
		}
		return x.awaitTask(ctx, helper.Guest(), task, "create", limit(g, "timeout_create"))
	})
	if !errors.Is(failure, errTaken) {
		if _, exists, err := x.findHelper(ctx); exists || err != nil {
			return err
		}
	}
	return fault.New(fault.Remote, "No VM to hold the kept disks",
		"%s was not replaced, since VMID %d could not be made to hold its kept disks in between: %w.",
		label(g), helper.VMID, cmp.Or(failure, errTaken)).
		Then("Mend the cause and run again. The token needs VM.Allocate for a new VMID.")
}

// dropHelper destroys the helper that is on record, if it exists. A holder must have given up all its volumes.
func (x exchange) dropHelper(ctx context.Context) error {
	s, exists, err := x.findHelper(ctx)
	if err != nil || x.op.Disks.Helper == nil {
		return err
	}
	if exists {
		g := guest.Configured(s.ref, s.config)
		if err := x.checkEmpty(ctx, g, s.config); err != nil {
			return err
		}
		if err := x.destroyHelper(ctx, g, s.config); err != nil {
			return unanswered(g, "remove", err)
		}
	}
	x.op.Disks.Helper = nil
	return x.record(ctx)
}

// checkEmpty refuses to let a holder go that still has a volume. All that a donor has is a copy.
func (x exchange) checkEmpty(ctx context.Context, g guest.Guest, config api.Config) error {
	for _, key := range slices.Sorted(maps.Keys(config)) {
		volume := config.Volume(key)
		if !x.op.Is(operation.Carry) || guest.Owner(volume) != g.VMID {
			continue
		}
		existing, err := x.volumesOf(ctx, g, volume)
		if err != nil {
			return err
		}
		if slices.Contains(existing, volume) {
			return fault.New(fault.Guard, "Holder is not empty",
				"%s has given the kept disks back, but still has %s at %s.", label(g), volume, key).
				Then("Take that off it in Proxmox, or remove that VM. Then run again.")
		}
	}
	return nil
}

func (x exchange) isHelper(g guest.Guest) bool {
	return x.op.Disks.Helper != nil && x.op.Disks.Helper.VMID == g.VMID
}

// destroyHelper erases only what the helper's options name, whatever else may be named for its VMID.
func (x exchange) destroyHelper(ctx context.Context, g guest.Guest, config api.Config) error {
	if config.Get("protection") == "1" {
		if err := x.pve.SetConfig(ctx, g.Ref(), url.Values{"protection": {"0"}}); err != nil {
			return err
		}
	}
	failure := x.permitted(gateway.Permit{VMID: g.VMID, Name: g.Name, Destroy: true}, func() error {
		var task api.Task
		if err := x.pve.Call(ctx, http.MethodDelete, g.Ref().Path(), nil, &task); err != nil {
			return err
		}
		return x.awaitTask(ctx, g, task, "destroy", longestMove)
	})
	if failure == nil || ctx.Err() != nil {
		return failure
	}
	// It may have worked, or an earlier run's destroy may have come first.
	err := x.awaitTasks(ctx, g, time.Now())
	if _, exists, unseen := x.findHelper(ctx); exists || unseen != nil {
		return errors.Join(failure, err)
	}
	return nil
}
