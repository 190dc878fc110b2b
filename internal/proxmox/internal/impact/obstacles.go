package impact

import (
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/report"
	"fleet.vms/internal/tofu/plan"
)

// neverCleared are the settings that the provider writes but never removes.
// Once one leaves the configuration, every run restarts the VM for it, in vain.
// The DNS settings and the address of one card among several would be among them, but we remove those ourselves.
var neverCleared = []string{
	"initialization.ip_config",
	"initialization.user_account.keys", "initialization.user_account.password", "initialization.user_account.username",
	"memory.shared", "efi_disk", "rng",
}

// Obstacles returns why a guest's change would fail halfway, damage a disk or
// never converge. No consent lifts these. name is what to call the guest.
func Obstacles(c *plan.Change, name string) fault.List {
	typ := c.Addr.Resource.Type
	switch {
	case !guest.IsAny(c.Addr.Resource):
		return nil
	case guest.IsKeyed(typ):
		return keyedObstacles(c, name)
	}
	crowded := sharedInterfaces(guest.Read(typ, c.Config), guest.Read(typ, c.Before), name)
	if len(crowded) > 0 || c.Action != plan.Update {
		return crowded
	}
	o := obstacles{
		update: newUpdate(typ, c.Before, c.After, secretsOf(c.Sensitive)), config: guest.Read(typ, c.Config),
		name: name,
	}
	for _, d := range o.differences {
		switch {
		case d.key() == "disk.size" && d.after.Set() && d.after.Int() < d.before.Int():
			o.refuse(fault.New(fault.Guard, "Disk would be shrunk",
				"Proxmox can't shrink a disk, and the plan for %s has %s.", name, report.Reason(o.secret.reason(d))).
				Then("Set its size to %s or more.", o.secret.show(d.before, d.names...)))
		case d.names[0] == "disk" && !o.before.Container:
			o.disk(d)
		}
	}
	if !o.before.Container {
		o.settings()
		o.removals()
	}
	return o.found
}

// sharedInterfaces goes by the configuration, since a plan may show nothing of it. Given two disks
// at one interface, the provider grows the one that is there; given one at a CD's, it restarts the VM on every run.
func sharedInterfaces(config, before guest.Guest, name string) (found fault.List) {
	holders := map[string]string{}
	for iface, drive := range otherDrives(config, "") {
		if drive.block != "cdrom" || !isDiskReadAsCD(config, before, iface) {
			holders[iface] = drive.name
		}
	}
	for _, d := range config.Disks {
		if holder := holders[d.Interface]; holder != "" && d.Interface != "" {
			found = append(found, fault.New(fault.Guard, "Two drives have one interface",
				"%s has a disk at %s, and %s is there too.", name, d.Interface, holder).
				Then("Give the new disk a free interface."))
		}
		holders[d.Interface] = "another disk"
	}
	return found
}

// isDiskReadAsCD reports whether a CD drive is only the provider's reading of a disk at ide3, kept by ignore_changes.
func isDiskReadAsCD(config, before guest.Guest, iface string) bool {
	d, has := before.Disk(iface)
	return has && strings.TrimPrefix(d.Store+":"+d.Volume, ":") == config.Value.Get("cdrom", "file_id").Text()
}

type obstacles struct {
	*update
	config guest.Guest
	name   string
	found  fault.List
}

func (o *obstacles) refuse(f *fault.Fault) { o.found = append(o.found, f) }

func (o *obstacles) disk(d *difference) {
	was, _ := o.before.Disk(d.slot)
	will, _ := o.after.Disk(d.slot)
	switch key := d.key(); {
	case d.slot == "":
		o.refuse(fault.New(fault.Guard, "Disks are not known yet",
			"Which disks %s keeps is only known during the apply, too late to stop one from being detached.", o.name).
			Then("First apply what the disks depend on, by itself."))
	case d.added():
		o.addedDisk(will)
	case d.removed() && slices.Contains(o.after.Value.Get("boot_order").Texts(), d.slot):
		o.refuse(fault.New(fault.Guard, "Boot disk would be detached",
			"%s of %s is still in its boot_order, and the provider fails on that.", d.slot, o.name).
			Then("Keep the disk, or take it out of boot_order as well."))
	case (key == "disk.size" || key == "disk.datastore_id") && !Owns(o.before.VMID, was.Volume):
		o.refuse(fault.New(fault.Guard, "Disk is not the VM's own",
			"The volume at %s of %s is not named for its VMID, and the provider will neither grow nor move it.",
			d.slot, o.name).
			Then("Make that change in Proxmox first, and then in the configuration."))
	case key == "disk.file_format" && d.before.Text() != "" && d.after.Text() != "" && was.Store == will.Store:
		o.refuse(fault.New(fault.Guard, "Change would never converge",
			"The provider does not convert a disk, so every run for %s would plan %s again.",
			o.name, report.Reason(o.secret.reason(d))).
			Then("Set file_format back, or convert the disk in Proxmox by moving it."))
	case key == "disk.file_format" && d.before.Text() == "raw" && d.after.Text() != "" && o.before.Node != o.after.Node:
		o.refuse(fault.New(fault.Guard, "Change would never converge",
			"%s would change its node and the store of %s at once, and that disk would stay raw.", o.name, d.slot).
			Then("Change the node in one run, and the disk in another."))
	}
}

// Owns reports whether a volume is a VM's own. It follows the provider, which goes by the volume's name.
func Owns(vmid int, volume string) bool {
	id := strconv.Itoa(vmid)
	return strings.HasPrefix(strings.TrimPrefix(volume, id+"/"), "vm-"+id+"-")
}

// addedDisk catches a computed volume that stayed with its position in the
// list. The same volume, size and store at a new interface is the same disk.
func (o *obstacles) addedDisk(will guest.Disk) {
	if will.Volume == "" {
		return
	}
	configured, _ := o.config.Disk(will.Interface)
	for _, was := range o.before.Disks {
		if was.Volume != will.Volume || configured.Volume != "" && was.Store != will.Store {
			continue
		}
		_, stays := o.after.Disk(was.Interface)
		if stays || configured.Volume == "" && (was.SizeGB != will.SizeGB || was.Store != will.Store) {
			o.refuse(fault.New(fault.Guard, "Disk would get another disk's volume",
				"The new disk %s of %s would be given the volume of %s instead of one of its own.",
				will.Interface, o.name, was.Interface).
				Then("Add and remove disks in separate runs, and put a new disk after the others."))
		}
	}
}

func (o *obstacles) settings() {
	if o.before.Template && !o.after.Template {
		o.refuse(fault.New(fault.Guard, "Template can't become a VM",
			"%s is a template, and Proxmox does not convert one back.", o.name).
			Then("Set template back to true, and clone it."))
	}
	numa := o.after.Value.Get("cpu", "numa")
	withoutNUMA := !numa.Bool() && !numa.Unknown()
	if hotplugs(o.after, "memory") && withoutNUMA && o.touches("hotplug", "cpu.numa") {
		o.refuse(fault.New(fault.Guard, "VM would not start again",
			"%s would have memory in its hotplug without NUMA, and Proxmox refuses to start such a VM.", o.name).
			Then("Set numa = true in its cpu block, or take memory out of hotplug."))
	}
	lacksHostNodes := func(node guest.Value) bool { return blank(node.Get("hostnodes")) }
	if o.touches("numa") && slices.ContainsFunc(o.after.Value.Get("numa").List(), lacksHostNodes) {
		o.refuse(fault.New(fault.Guard, "Change would never converge",
			"The provider does not read back a numa block that has no hostnodes, "+
				"so every run would restart %s to add it again.", o.name).
			Then("Set hostnodes in each numa block."))
	}
	if o.before.Started && !MayRestart(o.after) && (o.goes(offline) || o.goes(cycle) && o.touches("disk.size")) {
		o.refuse(fault.New(fault.Guard, "Change needs the VM switched off",
			"With reboot_after_update = false the provider fails halfway through this change to %s, which runs: %s.",
			o.name, strings.Join(report.Reasons(o.secret.reasons(o.where(cycle, offline))), "; ")).
			Then("Stop the VM first, or set reboot_after_update = true. A disk can also be grown in a run of its own."))
	}
}

func (o *obstacles) removals() {
	cleared := func(key string) bool {
		names := strings.Split(key, ".")
		before, after := o.before.Value.Get(names...), o.after.Value.Get(names...)
		return !blank(before) && blank(after)
	}
	keys := neverCleared
	if cleared("initialization") {
		keys = []string{"initialization"}
	}
	for _, key := range keys {
		if cleared(key) {
			o.refuse(fault.New(fault.Guard, "Change would never converge",
				"The provider never removes %s from a VM, so every run would restart %s for it again.", key, o.name).
				Then("Have the configuration set it, or remove it from the VM in Proxmox first."))
		}
	}
}
