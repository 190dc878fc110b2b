package main

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/impactrows"
	"fleet.vms/tests/kit/testkit"
)

// slowTask gives a kill or a signal a task to land in.
const slowTask = 150 * time.Millisecond

func TestRowsAgreeAndNothingElseIsTouched(t *testing.T) {
	t.Parallel()
	stores := map[string]string{"zfspool": "local-zfs"}
	rows := "ROWS=timeouts,labels,start,vmid,cores,disk-removed-sata,disk-cache,migrate"
	var taskTime time.Duration
	if testkit.Whole() {
		maps.Copy(stores, map[string]string{"dir": "files", "lvm": "thick", "lvmthin": "thin", "rbd": "ceph"})
		rows, taskTime = "ROWS=", slowTask
	}
	for kind, store := range stores {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, taskTime)
			c.built()
			c.leaveVolume(firstVMID, "small") // where the survey can't see it
			c.grant(pvesim.ACL{"/storage/small": nil})
			for _, name := range []string{"FLEET_VMS_RESTART", "TF_ENCRYPTION", "TF_CLI_CONFIG_FILE", "PG_CONN_STR"} {
				c.env[name] = "the user's own"
			}
			c.remember()
			c.SetHooks(pvesim.Hooks{Before: c.haveNoOS})
			c.make(c.command(rows, "STORE="+store), true, "| 0.111.1 | "+kind+" |",
				"| timeouts | none | none | agrees |", "| labels | live | live | agrees |",
				"| start | start | start | agrees |", "| vmid | replace | replace | agrees |",
				"| cores | restart hard | restart hard | agrees |",
				"| disk-removed-sata | detach pending | detach pending | agrees |",
				"| disk-cache | live pending | live pending | agrees |", "skipped: needs a second node",
				" 0 differ", " 0 not run", "All that it made was removed.")
			c.untouched()
		})
	}
}

// haveNoOS is a hook that makes the check's VMs what they are on a real Proxmox.
func (c *cluster) haveNoOS(r pvesim.Request) {
	if strings.HasSuffix(r.Path, "/status/shutdown") || strings.HasSuffix(r.Path, "/status/reboot") {
		c.t.Errorf("a VM with no OS would ignore %s", r.Path)
	}
	if _, exists := c.Guest(r.VMID); exists && r.Method == http.MethodPut {
		c.Edit(r.VMID, func(g *pvesim.Guest) { g.KeepsDevices = true })
	}
}

func TestOneRerunFinishesEachKillWithNoLayout(t *testing.T) {
	t.Parallel()
	c := startCluster(t, pvesim.Options{TaskTime: slowTask})
	c.built()
	c.remember()
	c.SetHooks(pvesim.Hooks{Before: c.haveNoOS})
	c.make(c.command("ROWS=kill-create kill-restart", "VMIDS=9900-9901"), true,
		"| kill-create | create | create | agrees |", "| kill-restart | restart hard | restart hard | agrees |")
	c.untouched()
}

func TestATPMIsSkippedWhereItCannotStart(t *testing.T) {
	t.Parallel()
	for kind, want := range map[string]int{"zfspool": 0, zfsOverISCSI: 2} {
		trials, err := chooseTrials([]string{"cores", "tpm-added", "tpm-removed"})
		skipUnfit(trials, site{storeType: kind})
		if got := (&check{trials: trials}).count(skipped); got != want || err != nil {
			t.Errorf("%s: %d were skipped: %v", kind, got, err)
		}
	}
}

func TestRowsFailAloneAndAStrangerIsLeftAlone(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0)
	c.built()
	c.remember()
	const restarted, refused, drifting, snatched = 9900, 9901, 9902, 9903 // in the order of the rows
	var restart, snatch sync.Once
	c.Inject(pvesim.Fault{Method: http.MethodPut, Path: "/config", VMID: refused, Times: pvesim.Always})
	c.SetHooks(pvesim.Hooks{
		Before: func(r pvesim.Request) {
			if r.Method == http.MethodPost && r.VMID == snatched {
				snatch.Do(func() { c.AddVM(snatched, "stranger") })
			}
		},
		After: func(r pvesim.Request) {
			switch {
			case r.Method == http.MethodPut && r.VMID == restarted:
				restart.Do(func() {
					c.SetRunning(restarted, false)
					c.SetRunning(restarted, true)
				})
			case r.Method == http.MethodPut && r.VMID == drifting:
				c.Edit(drifting, func(g *pvesim.Guest) { g.Config["keyboard"] = "fr" })
			}
		},
	})
	c.make(c.command("ROWS=labels,smbios,hotplug,acpi,memory,disk-cache"), false,
		"| labels | live | restart | DIFFERS |", "| smbios | live pending | none | DIFFERS |", "simulated fault",
		"hotplug: the next plan is not empty", "| acpi | - | - | DIFFERS |", "VMID 9903 is now someone else's",
		"| memory | restart hard | restart hard | agrees |", "| disk-cache | live pending | live pending | agrees |",
		"All that it made was removed.")

	if stranger, _ := c.Guest(snatched); !stranger.Running || stranger.Boots != 1 {
		t.Fatalf("the stranger is now %+v", stranger)
	}
	for _, write := range c.Writes() {
		if write.VMID == snatched && write.Status == http.StatusOK {
			t.Errorf("the stranger was written to: %v", write)
		}
	}
	c.Remove(snatched)
	c.untouched()
}

func TestASignalLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		signal syscall.Signal
		group  int // -1 for the whole group, as from a terminal
		method string
	}{
		"Ctrl-C in a create":             {syscall.SIGINT, -1, http.MethodPost},
		"SIGTERM to make, in the change": {syscall.SIGTERM, 1, http.MethodPut},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, slowTask)
			c.built()
			c.remember()
			cmd := c.command("ROWS=labels,kill-create")
			// The removal's own writes repeat the signal, as an impatient user does.
			c.SetHooks(pvesim.Hooks{After: func(r pvesim.Request) {
				if r.Method == test.method {
					_ = syscall.Kill(test.group*cmd.Process.Pid, test.signal)
				}
			}})
			c.make(cmd, false, "Interrupted", "2 not run", "All that it made was removed.")
			c.untouched()
		})
	}
}

// addOwn makes a running VM with the check's mark.
func (c *cluster) addOwn(check *check, vmid int) {
	c.AddGuest(pvesim.Guest{VMID: vmid, Node: "pve2", Running: true, Config: map[string]string{
		"name": check.mark.prefix + "row", "description": check.mark.note, "scsi0": "local-zfs:1", "protection": "1",
	}})
}

func TestAPanicLeavesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0)
	c.remember()
	check := c.check()
	check.product = &product{dir: t.TempDir()}
	err := recovered(func() error {
		return check.withVMIDs(t.Context(), []*trial{{}}, func(_ context.Context, _ fleet, batch []*trial) {
			c.addOwn(check, batch[0].VMID)
			panic("a bug")
		})
	})
	if err == nil || !strings.Contains(err.Error(), "internal error: a bug") {
		t.Errorf("got %v", err)
	}
	c.untouched()
}

func TestTheRemovalTakesOnlyWhatItCanProveAndTellsOfTheRest(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0)
	check := c.check()
	check.product = &product{}
	c.AddVM(9900, check.mark.prefix+"row")
	c.AddGuest(pvesim.Guest{VMID: 9901, Type: pvesim.Container})
	c.AddGuest(pvesim.Guest{VMID: 9902, Node: "pve2"})
	c.Edit(9902, func(g *pvesim.Guest) { g.Config = map[string]string{"lock": "create"} })
	c.leaveVolume(9903, "local-zfs")
	c.addOwn(c.check(), 9904) // another run's
	c.addOwn(check, 9905)
	c.Inject(pvesim.Fault{VMID: 9905, Method: http.MethodPut, Times: pvesim.Always})
	c.remember()
	c.addOwn(check, 9906)
	c.Move(9906, "pve1")
	c.addOwn(check, 9907)
	c.Inject(pvesim.Fault{VMID: 9907, Method: http.MethodDelete, When: pvesim.After, Drop: true})

	text := check.table(0, check.removeAll(t.Context(), check.vmids()))
	for _, want := range []string{
		"VMID 9900: its name or its description", `VMID 9902: it has only the lock "create"`,
		"local-zfs:vm-9903-disk-0", "pvesm free", "qm destroy 9905", "SOMETHING WAS NOT REMOVED",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
	if len(check.left) != 4 {
		t.Errorf("want four things left in:\n%s", text)
	}
	c.untouched()
}

// A sample would miss a new row that is wrongly said to need nothing.
func TestEveryRowThatRunsStaysSmallAndWithinItsPlace(t *testing.T) {
	t.Parallel()
	const text = `"${a} %{b}`
	c := &check{settings: settings{node: "node" + text, store: "store" + text, bridge: "bridge" + text}, mark: newMark()}
	allowed := map[string][]string{
		"node_name": {string(quoted(c.node))}, "datastore_id": {string(quoted(c.store))},
		"bridge": {string(quoted(c.bridge))}, "vm_id": {"9900", "9901"}, "cores": {"1", "2"}, "size": {"1", "2"},
		"dedicated": {"128", "192"}, "file_id": {`"none"`}, "boot_order": {`["scsi0"]`, `["scsi0", "ide2"]`},
		"delete_unreferenced_disks_on_destroy": {"false"}, "purge_on_destroy": {"false"}, "disconnected": {"true"},
		"sockets": nil, "vlan_id": nil, "pool_id": nil,
	}
	trials, _ := chooseTrials(nil)
	skipUnfit(trials, site{})
	for _, row := range slices.DeleteFunc(trials, func(t *trial) bool { return t.skipped != "" }) {
		c.place(row, 9900, 9901)
		for _, changed := range []bool{false, true} {
			config, err := impactrows.Config([]impactrows.Guest{row.Guest}, changed)
			if err != nil {
				t.Fatal(err)
			}
			counts := map[string]int{}
			for line := range strings.Lines(string(config)) {
				name, value, _ := strings.Cut(line, "=")
				name, value = strings.TrimSpace(name), strings.TrimSpace(value)
				counts[name]++
				if values, limited := allowed[name]; limited && !slices.Contains(values, value) {
					t.Errorf("%s sets %s = %s", row.Name, name, value)
				}
			}
			if counts["network_device {"] != counts["disconnected"] {
				t.Errorf("%s has a card with a link", row.Name)
			}
			v, _ := row.Value(changed)
			name, description := v.GetAttr("name").AsString(), v.GetAttr("description").AsString()
			if !c.mark.isOn(options{"name": name, "description": description}) {
				t.Errorf("%s loses the mark", row.Name)
			}
		}
	}
}
