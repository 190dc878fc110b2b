package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Type tells VMs from containers. They share the VMIDs.
type Type string

// The types, as the API names them.
const (
	VM        Type = "qemu"
	Container Type = "lxc"
)

// Guest is a VM or a container.
type Guest struct {
	VMID    int    `json:"vmid"`
	Type    Type   `json:"type"`
	Node    string `json:"node"`
	Running bool   `json:"running"`
	Pool    string `json:"pool,omitempty"`
	HA      bool   `json:"ha,omitempty"`

	// HASettings are those of its HA entry. With none, the entry asks for the state that the guest is in.
	HASettings Settings `json:"ha_settings,omitzero"`
	// HAError is set once a start by the HA manager has failed, until its entry is disabled.
	HAError bool `json:"ha_error,omitempty"`

	Config   map[string]string `json:"config"`             // the options in force, as `qm config --current` shows them
	Pending  map[string]string `json:"pending,omitempty"`  // values that wait for a stop or a start
	Deleting map[string]bool   `json:"deleting,omitempty"` // options that wait to be removed; true erases a volume too

	Snapshots []GuestSnapshot `json:"snapshots,omitempty"` // oldest first

	// CloudInitWas holds what the cloud-init drive has of the options that changed since; "" if it has nothing.
	CloudInitWas map[string]string `json:"cloudinit_was,omitempty"`

	Paused    bool `json:"paused,omitempty"`     // it runs, with its CPUs halted
	BackingUp bool `json:"backing_up,omitempty"` // see SetBackingUp

	// KeepsDevices makes the running guest hold on to its PCI devices: cards, VirtIO disks and SCSI controllers.
	KeepsDevices bool `json:"keeps_devices,omitempty"`
	// ShutdownTime is how long the guest needs to shut down. See Options.TimeScale.
	ShutdownTime time.Duration `json:"-"`
	// ReplicatedTo names the nodes to which a replication job copies the guest's ZFS disks.
	ReplicatedTo []string `json:"replicated_to,omitempty"`
	// Unplugged holds the disks that a failed change took from the running guest, and left in its configuration.
	Unplugged map[string]bool `json:"unplugged,omitempty"`
	// CardFaults holds the running cards that a failed change has cut off.
	CardFaults map[string]CardFault `json:"card_faults,omitempty"`

	Boots   int       `json:"boots"`
	PID     int       `json:"pid,omitempty"`
	Started time.Time `json:"started,omitzero"`

	upSince time.Time // when it booted, if a migration has given it a newer process
	haltsAt time.Time // set while it shuts down with no task waiting for it
	sampled sample
	seed    map[string]string // what the cloud-init drive was built from
	booted  map[string]string // the seed at the last start
}

// Name returns a VM's name or a container's host name.
func (g Guest) Name() string { return cmp.Or(g.Config["name"], g.Config["hostname"]) }

// MAC returns the address of a network card, such as net0.
func (g Guest) MAC(card string) string { return macPattern.FindString(g.Config[card]) }

// Volume returns the volume at a drive, such as scsi0.
func (g Guest) Volume(drive string) string { return parseDrive(g.Config[drive]).file }

func (g *Guest) snapshot() Guest {
	c := *g
	c.Config, c.Pending, c.Deleting = maps.Clone(g.Config), maps.Clone(g.Pending), maps.Clone(g.Deleting)
	c.CardFaults, c.CloudInitWas = maps.Clone(g.CardFaults), maps.Clone(g.CloudInitWas)
	c.Unplugged, c.ReplicatedTo = maps.Clone(g.Unplugged), slices.Clone(g.ReplicatedTo)
	c.Snapshots, c.HASettings = cloneSnapshots(g.Snapshots), maps.Clone(g.HASettings)
	return c
}

func (g *Guest) noun() string {
	if g.Type == Container {
		return "CT"
	}
	return "VM"
}

func (g *Guest) taskKind(verb string) string {
	if g.Type == Container {
		return "vz" + verb
	}
	return "qm" + verb
}

func (g *Guest) listedName() string { return cmp.Or(g.Name(), fmt.Sprintf("%s %d", g.noun(), g.VMID)) }

func (g *Guest) isTemplate() bool { return isTrue(g.Config["template"]) }

func (g *Guest) status() string {
	if g.hasProcess() {
		return "running"
	}
	return "stopped"
}

func (g *Guest) lockFile() string {
	if g.Type == Container {
		return fmt.Sprintf("/run/lock/lxc/pve-config-%d.lock", g.VMID)
	}
	return fmt.Sprintf("/var/lock/qemu-server/lock-%d.conf", g.VMID)
}

func (g *Guest) checkLock() error {
	if lock := g.Config["lock"]; lock != "" {
		return fmt.Errorf("%s is locked (%s)", g.noun(), lock)
	}
	return nil
}

func (g *Guest) checkProtection(refused string) error {
	if isTrue(g.Config["protection"]) {
		return fmt.Errorf("%s - protection mode enabled", refused)
	}
	return nil
}

// wanted returns the options as if nothing were pending.
func (g *Guest) wanted() map[string]string {
	options := merge(g.Config, g.Pending)
	for key := range g.Deleting {
		if options[key] != "0" { // Proxmox takes that for an option that is not there, and so leaves it in
			delete(options, key)
		}
	}
	return options
}

func noConfig(kind Type, node string, vmid int) error {
	folder := "qemu-server"
	if kind == Container {
		folder = "lxc"
	}
	//nolint:staticcheck // Proxmox's words
	return fmt.Errorf("Configuration file 'nodes/%s/%s/%d.conf' does not exist", node, folder, vmid)
}

// merge returns a new map with the entries of all. The last to have a key gives its value.
func merge[M ~map[string]V, V any](all ...M) M {
	merged := M{}
	for _, m := range all {
		maps.Copy(merged, m)
	}
	return merged
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// family returns an option's name without its index: scsi for scsi1.
func family(key string) string { return strings.TrimRight(key, "0123456789") }
