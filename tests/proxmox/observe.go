package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"fleet.vms/tests/kit/impactrows"
)

const lookTries = 5

var (
	errForeign = errors.New("another guest has this VMID")
	errBusy    = errors.New("the guest is busy") // with a task or a lock, which should pass
)

// sighting is all that the API shows of one of our VMs.
type sighting struct {
	power
	config  options
	pending []options
	tasks   []task
}

// look tries again after a failed read, which says nothing about the row.
func (c *check) look(ctx context.Context, vmid int) (sighting, error) {
	for try := 1; ; try++ {
		s, err := c.lookOnce(ctx, vmid)
		if err == nil && !c.mark.isOn(s.config) {
			return s, errForeign
		}
		if err == nil || try == lookTries {
			return s, err
		}
		pause(ctx, time.Second)
	}
}

func (c *check) lookOnce(ctx context.Context, vmid int) (s sighting, err error) {
	if s.config, err = c.pve.config(ctx, c.node, vmid); err != nil {
		return s, err
	}
	delete(s.config, "digest")
	if s.power, err = c.pve.power(ctx, c.node, vmid); err != nil {
		return s, err
	}
	if s.pending, err = get[[]options](ctx, c.pve, vmPath(c.node, vmid)+"/pending", nil); err != nil {
		return s, err
	}
	s.pending = slices.DeleteFunc(s.pending, func(row options) bool { return row["pending"] == nil && !deletes(row) })
	s.tasks, err = c.pve.tasks(ctx, c.node, vmid, "all")
	if slices.ContainsFunc(s.tasks, task.isChanging) { // the list lags behind a task's own status
		err = errBusy
	}
	return s, err
}

func deletes(pending options) bool {
	return !slices.Contains([]string{"", "0"}, pending.text("delete"))
}

// observe sets what was seen of a trial's change.
func (c *check) observe(ctx context.Context, t *trial) error {
	planned, err := t.Value(true)
	if err != nil {
		return err
	}
	vmid, _ := planned.GetAttr("vm_id").AsBigFloat().Int64()
	now, err := c.look(ctx, int(vmid))
	if err == nil && int(vmid) != t.VMID { // the destroy is among the tasks of the old one
		now.tasks, err = c.pve.tasks(ctx, c.node, t.VMID, "all")
	}
	if err != nil {
		return err
	}
	was := t.before
	done := now.tasksSince(was)
	facts := impactrows.Facts{
		WasRunning: was.running(), Running: now.running(), Destroyed: done["qmdestroy"] > 0,
		WentDown: now.PID != was.PID, PowerCut: done["qmstop"] > 0, Started: !was.running() && now.running(),
		Reconfigured: !maps.EqualFunc(was.config, now.config, sameText), Pending: len(now.pending) > 0,
	}
	for key, volume := range was.disks() {
		switch now.disks()[key] {
		case "":
			facts.Detached = true
		case volume:
		default:
			if !facts.Destroyed {
				t.fail("%s has another volume than before", key)
			}
		}
	}
	t.seen = facts.Felt()
	if t.Want == "create" && !facts.Destroyed && facts.Running && !facts.Pending {
		t.seen = "create"
	}
	if done["qmstart"] > 1 {
		t.fail("it was started %d times", done["qmstart"])
	}
	return nil
}

// tasksSince counts by type the tasks that have succeeded since an earlier sighting.
func (s sighting) tasksSince(earlier sighting) map[string]int {
	done := map[string]int{}
	for _, t := range s.tasks {
		if succeeded(t.Status) && !slices.ContainsFunc(earlier.tasks, func(e task) bool { return e.UPID == t.UPID }) {
			done[t.Type]++
		}
	}
	return done
}

// sameText is for options, which Proxmox sends now as numbers and now as strings.
func sameText(a, b any) bool { return fmt.Sprint(a) == fmt.Sprint(b) }

var diskKey = regexp.MustCompile(`^(ide|sata|scsi|virtio|efidisk|tpmstate)\d+$`)

// disks returns the volumes by interface, without those that wait to be detached.
func (s sighting) disks() map[string]string {
	disks := map[string]string{}
	for key := range s.config {
		if drive := s.config.text(key); diskKey.MatchString(key) && !strings.Contains(drive, "media=cdrom") {
			volume, _, _ := strings.Cut(drive, ",")
			disks[key] = strings.ReplaceAll(volume, "base-", "vm-") // a template's volumes are renamed
		}
	}
	for _, row := range s.pending {
		if deletes(row) {
			delete(disks, row.text("key"))
		}
	}
	return disks
}
