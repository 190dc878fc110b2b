package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"fleet.vms/tests/kit/impactrows"
)

const (
	vmType = "proxmox_virtual_environment_vm"
	// zfsOverISCSI is a type of store whose volumes only QEMU can reach, and so not the TPM's emulator.
	zfsOverISCSI = "zfs"
)

// blank is laid over the rows' base. With no agent the provider cuts the power, where a shutdown would be ignored.
// A destroy erases only what the VM's configuration names, and leaves the cluster's jobs alone.
const blank = `agent = {enabled = false}, delete_unreferenced_disks_on_destroy = false, purge_on_destroy = false
	timeout_create = 300, timeout_start_vm = 300, timeout_shutdown_vm = 60`

// step does something with a batch, and notes any fault in its trials.
type step func(context.Context, fleet, []*trial)

// trial is a row and its outcome.
type trial struct {
	impactrows.Guest
	kill *kill // nil for an impact row

	before        sighting
	planned, seen string
	faults        []string
	skipped       string // why
	judged        bool
}

func (t *trial) fail(format string, args ...any) {
	t.faults = append(t.faults, fmt.Sprintf(format, args...))
}

func failAll(trials []*trial, err error) {
	for _, t := range trials {
		t.fail("%v", err)
	}
}

// sound returns the trials that have not failed.
func sound(trials []*trial) []*trial {
	return slices.DeleteFunc(slices.Clone(trials), func(t *trial) bool { return len(t.faults) > 0 })
}

// chooseTrials returns the rows with these names, or all of them.
func chooseTrials(names []string) ([]*trial, error) {
	var all []*trial
	for _, row := range slices.Concat(impactrows.VMs, impactrows.Containers) {
		all = append(all, &trial{Guest: impactrows.Guest{Row: row}})
	}
	for _, k := range kills {
		all = append(all, &trial{Guest: impactrows.Guest{Row: k.row}, kill: &k})
	}
	var known []string
	for _, t := range all {
		known = append(known, t.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("ROWS: there is no row %q. Give some of: %s", name, strings.Join(known, ", "))
		}
	}
	if len(names) == 0 {
		return all, nil
	}
	return slices.DeleteFunc(all, func(t *trial) bool { return !slices.Contains(names, t.Name) }), nil
}

// skipUnfit marks the trials that can't be judged with blank VMs on a site.
func skipUnfit(trials []*trial, at site) {
	for _, t := range trials {
		switch {
		case t.Needs != impactrows.Nothing:
			t.skipped = "needs " + string(t.Needs)
		case at.storeType == zfsOverISCSI && strings.Contains(t.Before+t.After, "tpm_state"):
			t.skipped = "needs a store whose volumes the node can open as files or devices"
		}
	}
}

// tryAll runs the trials in batches. It stops at an interrupt, and when a batch leaves something behind.
func (c *check) tryAll(ctx context.Context) error {
	var rows []*trial
	var alone [][]*trial
	for _, t := range c.trials {
		switch {
		case t.kill != nil:
			alone = append(alone, []*trial{t})
		case t.skipped == "":
			rows = append(rows, t)
		}
	}
	batches := append(slices.Collect(slices.Chunk(rows, c.site.atOnce)), alone...)
	for i, batch := range batches {
		c.say("%d of %d: %s", i+1, len(batches), list(batch, func(t *trial) string { return t.Name }))
		try := c.tryRows
		if batch[0].kill != nil {
			try = c.tryKill
		}
		if err := c.withVMIDs(ctx, batch, try); err != nil {
			return err
		}
	}
	return nil
}

// withVMIDs gives a batch its VMIDs and its fleet, and removes what try made, however that ends.
func (c *check) withVMIDs(ctx context.Context, batch []*trial, try step) (err error) {
	ids, err := c.takeVMIDs(ctx, len(batch)+1)
	if err != nil {
		return errors.Join(context.Cause(ctx), err)
	}
	f, err := c.product.newFleet()
	if err != nil {
		return err
	}
	for i, t := range batch {
		c.place(t, ids[i], ids[len(batch)])
	}
	defer func() { err = errors.Join(err, c.removeAll(ctx, ids)) }()
	try(ctx, f, batch)
	for _, t := range batch {
		t.judged = ctx.Err() == nil
	}
	return context.Cause(ctx)
}

func (c *check) place(t *trial, vmid, spare int) {
	t.Guest = impactrows.Guest{
		Row: t.Row, Type: vmType, Base: impactrows.BaseVM, Over: blank, Node: c.node, Store: c.store, Bridge: c.bridge,
		Hostname: c.mark.prefix + t.Name, Note: c.mark.note, VMID: vmid, SpareVMID: spare,
	}
}

// takeVMIDs goes round the range, and passes over what someone else has taken since the survey.
func (c *check) takeVMIDs(ctx context.Context, count int) ([]int, error) {
	var ids []int
	all := c.vmids()
	for range all {
		id := all[c.turn%len(all)]
		c.turn++
		free, err := c.pve.free(ctx, id)
		if err != nil {
			return nil, err
		}
		if free {
			ids = append(ids, id)
		}
		if len(ids) == count {
			return ids, nil
		}
	}
	return nil, fmt.Errorf("other guests have taken VMIDs of the range, and fewer than %d are free", count)
}

// tryRows makes a VM for each row, changes them all, and compares each plan with what Proxmox did.
func (c *check) tryRows(ctx context.Context, f fleet, batch []*trial) {
	c.makeVMs(ctx, f, batch)
	planChange(ctx, f, batch)
	f.attempt(ctx, "apply", batch)
	c.judge(ctx, f, batch)
}

// makeVMs makes the VMs as they are before the change, and looks at them.
func (c *check) makeVMs(ctx context.Context, f fleet, batch []*trial) {
	if err := f.write(batch, false); err != nil {
		failAll(batch, err)
	}
	f.attempt(ctx, "apply", batch)
	for _, t := range sound(batch) {
		var err error
		t.before, err = c.look(ctx, t.VMID)
		if err != nil {
			t.fail("after the create: %v", err)
		}
	}
}

// planChange writes the change, and notes what the plan says of it.
func planChange(ctx context.Context, f fleet, batch []*trial) {
	if err := f.write(batch, true); err != nil {
		failAll(batch, err)
	}
	changes := f.attempt(ctx, "plan", batch)
	for _, t := range sound(batch) {
		if change, ok := changes[t.Address()]; ok {
			t.planned = impactrows.Said(change)
		} else {
			t.fail("no change was planned")
		}
	}
}

// judge compares each plan with what Proxmox shows, and asks for the next plan.
func (c *check) judge(ctx context.Context, f fleet, batch []*trial) {
	for _, t := range batch {
		if t.planned == "" {
			continue
		}
		// The rows were written for a guest with an agent, whose power is not cut.
		if strings.TrimSuffix(t.planned, " hard") != strings.TrimSuffix(t.Want, " hard") {
			t.fail("the plan should say %q", t.Want)
		}
		if err := c.observe(ctx, t); err != nil {
			t.fail("after the change: %v", err)
		} else if t.seen != t.planned {
			t.fail("the plan said %q, and Proxmox showed %q", t.planned, t.seen)
		}
	}
	changes := f.attempt(ctx, "plan", batch)
	for _, t := range sound(batch) {
		switch change, planned := changes[t.Address()]; {
		case t.OwesRestart() && !planned:
			t.fail("the next plan owes no restart for what is pending")
		case t.OwesRestart() && change.Action == "restart":
		case planned:
			t.fail("the next plan is not empty: %s: %s", change.Impact, strings.Join(change.Reasons, "; "))
		}
	}
}
