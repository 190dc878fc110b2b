package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	longestRemoval = 5 * time.Minute // for one VM, through its tasks, a backup's lock or an outage
	removalTries   = 4               // how often Proxmox may refuse
	removalPause   = time.Second
	// lateRequest is how long a create may still be on its way when its sender has been killed.
	lateRequest = 2 * time.Second
)

const removeByHand = `VMID %d: %w.
  As root on its node, run qm config %[1]d. If that shows a name that begins with %[3]s,
  or only a lock that no running task holds, run:
  qm unlock %[1]d; qm set %[1]d --protection 0; qm stop %[1]d; qm destroy %[1]d`

// mark proves that a guest is this run's. Both parts are random, and Proxmox writes them with the create.
type mark struct{ prefix, note string }

func newMark() mark {
	return mark{
		prefix: "fleet-check-" + strings.ToLower(rand.Text()[:8]) + "-",
		note:   "A blank VM of fleet.vms make test-proxmox, run " + rand.Text() + ".",
	}
}

func (m mark) isOn(config options) bool {
	return strings.HasPrefix(config.text("name"), m.prefix) && strings.HasPrefix(config.text("description"), m.note)
}

// removeAll removes our guests from some VMIDs, and notes what stays. No interrupt stops it.
// It does not go through fleet-vms, which is the thing in doubt.
func (c *check) removeAll(ctx context.Context, ids []int) error {
	if ctx.Err() != nil {
		time.Sleep(lateRequest)
	}
	ctx = context.WithoutCancel(ctx)
	left := each(ids, func(vmid int) error { return c.remove(ctx, vmid) })
	c.left = append(c.left, left...)
	if len(left) > 0 {
		return errors.New("something could not be removed, so no more VMs were made")
	}
	return nil
}

// remove returns what stays under a VMID, and how to remove that.
func (c *check) remove(ctx context.Context, vmid int) error {
	ctx, cancel := context.WithTimeout(ctx, longestRemoval)
	defer cancel()
	for refusals := 0; ; {
		gone, err := c.removalStep(ctx, vmid)
		switch {
		case gone:
			return err
		case errors.Is(err, errForeign):
			c.say("VMID %d is now someone else's, and was left alone.", vmid)
			return nil
		case err == nil:
			continue
		case !errors.Is(err, errBusy) && !errors.Is(err, errSilent):
			refusals++
		}
		pause(ctx, removalPause)
		if refusals == removalTries || ctx.Err() != nil {
			return fmt.Errorf(removeByHand, vmid, err, c.mark.prefix)
		}
	}
}

// removalStep makes at most one write, and proves first that the guest is ours.
// Once the guest is gone, an error is about the volumes that it left.
func (c *check) removalStep(ctx context.Context, vmid int) (gone bool, err error) {
	// One at a time: a destroy that misses its store's lock leaves the volume behind.
	c.removing.Lock()
	defer c.removing.Unlock()
	busy, err := c.pve.busy(ctx, c.node, vmid)
	if err != nil {
		return false, err
	}
	free, err := c.pve.free(ctx, vmid)
	switch {
	case err != nil:
		return false, err
	case free && busy:
		return false, errBusy
	case free:
		return c.volumesLeft(ctx, vmid)
	}
	vm, err := c.prove(ctx, vmid)
	path := vmPath(vm.node, vmid)
	switch {
	case busy && !errors.Is(err, errForeign):
		return false, errBusy
	case err != nil:
		return false, err
	case vm.config.text("lock") != "":
		return false, fmt.Errorf("%w: it has the lock %q", errBusy, vm.config.text("lock"))
	case vm.config.text("protection") == "1":
		params := url.Values{"protection": {"0"}, "digest": {vm.config.text("digest")}}
		return false, c.pve.call(ctx, http.MethodPut, path+"/config", params, nil)
	case vm.running():
		return false, c.pve.perform(ctx, vm.node, http.MethodPost, path+"/status/stop", nil)
	}
	params := url.Values{"destroy-unreferenced-disks": {"0"}, "purge": {"0"}}
	return false, c.pve.perform(ctx, vm.node, http.MethodDelete, path, params)
}

// ownVM is a guest that had our mark a moment ago.
type ownVM struct {
	power
	node   string
	config options
}

// prove fails unless the guest with a VMID has our mark. It reads that last, so that the proof is fresh.
func (c *check) prove(ctx context.Context, vmid int) (vm ownVM, err error) {
	if vm.node, err = c.locate(ctx, vmid); err != nil {
		return vm, err
	}
	if vm.power, err = c.pve.power(ctx, vm.node, vmid); err != nil {
		return vm, err
	}
	if vm.config, err = c.pve.config(ctx, vm.node, vmid); err != nil {
		return vm, err
	}
	name, lock := vm.config.text("name"), vm.config.text("lock")
	switch {
	case c.mark.isOn(vm.config):
		return vm, nil
	case name == "" && lock != "": // all that a dead create or destroy leaves
		return vm, fmt.Errorf("it has only the lock %q, so nothing proves whose it is", lock)
	case strings.HasPrefix(name, c.mark.prefix) || strings.Contains(vm.config.text("description"), c.mark.note):
		return vm, errors.New("its name or its description is not the one that it was given, so it may not be ours")
	}
	return vm, errForeign
}

// locate returns the node of the VM with a taken VMID, which something may have migrated.
func (c *check) locate(ctx context.Context, vmid int) (string, error) {
	type guest struct {
		VMID       json.Number
		Node, Type string
	}
	guests, err := get[[]guest](ctx, c.pve, "/cluster/resources", url.Values{"type": {"vm"}})
	at := slices.IndexFunc(guests, func(g guest) bool { return g.VMID.String() == strconv.Itoa(vmid) })
	switch {
	case at < 0:
		return c.node, err
	case guests[at].Type != "qemu":
		return "", errForeign
	}
	return guests[at].Node, nil
}

// volumesLeft is the last step: Proxmox only warns of a volume that a destroy could not erase.
func (c *check) volumesLeft(ctx context.Context, vmid int) (gone bool, err error) {
	query := withVMID(vmid)
	query.Set("content", "images") // a backup that the cluster's own job made is not ours
	volumes, err := c.pve.volumes(ctx, c.node, c.store, query)
	if err != nil || len(volumes) == 0 {
		return err == nil, err
	}
	return true, fmt.Errorf("VMID %d is free, but the store has %s.\n  If nobody else has made that since the check "+
		"began, run `pvesm free VOLUME` for each, as root on %s",
		vmid, list(volumes, func(v volume) string { return v.VolID }), c.node)
}
