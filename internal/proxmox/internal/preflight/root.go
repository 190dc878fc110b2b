package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/plan"
)

const (
	asRoot = "give the provider the username root@pam and its password instead of a token."
	byHand = "Have root do that in Proxmox, and keep it with ignore_changes."
)

// rootAttributes are the attributes whose options Proxmox lets only root set or remove, whatever their value.
var rootAttributes = []struct {
	name   string
	resent bool // it is sent with each change of its block, and never removed
}{
	{name: "kvm_arguments"}, {name: "hook_script_file_id"}, {name: "amd_sev"}, {name: "cpu.affinity"},
	{name: "memory.hugepages"}, {name: "memory.keep_hugepages"},
	{name: "cpu.architecture", resent: true}, {name: "memory.shared", resent: true},
}

// hostDevices are the blocks that may name a device of the node itself, which is for root alone.
var hostDevices = []struct {
	block, attribute, family string
	harmless                 string // the value that is no real device
	copied                   bool   // it takes root to clone a VM that has one
	instead                  string
}{
	{"hostpci", "id", "hostpci", "", true, "Make a PCI resource mapping for it under Datacenter in Proxmox, " +
		"and name that with mapping instead of id."},
	{"usb", "host", "usb", "spice", true, "Make a USB resource mapping for it under Datacenter in Proxmox, " +
		"and name that with mapping instead of host."},
	{"serial_device", "device", "serial", "socket", false, `Set its device to "socket".`},
}

// rootOnly refuses what the provider would send, and Proxmox takes from root's own login alone.
// The provider finds that out only after it has shut the guest down or, in a replace, destroyed it.
func (s *subject) rootOnly() {
	if s.server.IsRoot() || !s.creates() && s.Action != plan.Update {
		return
	}
	if s.after.Container {
		s.rootInContainer()
		return
	}
	for _, a := range rootAttributes {
		if s.sendsRootAttribute(a.name, a.resent) {
			s.needsRoot("write its "+a.name, byHand)
		}
	}
	if s.clones() && !s.isKeyed() && s.config.Get("hookscript") != "" && !s.sets("hook_script_file_id") {
		s.needsRoot("lose the hook script of its source", "Have root take the script off the source.")
	}
	s.rootDevices()
	s.rootPaths()
}

func (s *subject) sendsRootAttribute(name string, resent bool) bool {
	names := strings.Split(name, ".")
	v := s.after.Value.Get(names...)
	given := v.Text() != "" || v.Int() != 0 || v.Bool() || len(v.List()) > 0
	switch typ := s.Addr.Resource.Type; {
	case v.Unknown(): // it is checked just before its write
		return false
	case name == "cpu.architecture" && !s.isKeyed() && s.skipsArchitecture(v.Text()):
		return false
	case guest.IsCloned(typ): // each write has all that the configuration names
		return v.Set()
	case s.creates():
		return given
	case guest.IsKeyed(typ):
		return s.sets(names[0]) && (v.Set() || s.before.Value.Get(names...).Set())
	case resent:
		return given && s.sets(names[0])
	}
	return s.sets(name)
}

// skipsArchitecture reports whether the provider leaves an architecture out for any login but root's.
// Before 0.64 it does so with x86_64, which every cpu block then has by default, and before 0.69 with any.
func (s *subject) skipsArchitecture(architecture string) bool {
	return s.isBefore("0.69.0") && (architecture == "x86_64" || !s.isBefore("0.64.0"))
}

// isBefore reports whether the provider is known to be older than a release.
func (s *subject) isBefore(release string) bool {
	own, err := version.NewVersion(s.Release)
	return err == nil && own.LessThan(version.Must(version.NewVersion(release)))
}

// rootDevices goes by whole lists: with a change of one device the provider sends or removes all of its kind,
// and Proxmox asks for the right to the old value as well as to the new.
func (s *subject) rootDevices() {
	for _, kind := range hostDevices {
		isReal := func(device string) bool { return device != "" && !strings.EqualFold(device, kind.harmless) }
		var declared []string
		for _, block := range s.after.Value.Get(kind.block).List() {
			if device := block.Get(kind.attribute).Text(); isReal(device) && s.sets(kind.block) {
				declared = append(declared, device)
				s.needsRoot(fmt.Sprintf("get the node's device %s in a %s block", device, kind.block), kind.instead)
			}
			// Not every release of Proxmox checks this.
			if block.Get("rom_file").Text() != "" && s.sets(kind.block) {
				s.warn(fault.New(fault.Guard, "Setting may be for root alone",
					"%s is to have a rom_file, which current releases of Proxmox take only from root.", s.name()).
					Then("Drop it, or " + asRoot))
			}
		}
		for _, key := range slices.Sorted(maps.Keys(s.config)) {
			device := hostDevice(s.config, key)
			switch {
			case strings.TrimRight(key, "0123456789") != kind.family || !isReal(device):
			case s.clones() && kind.copied:
				s.needsRoot(fmt.Sprintf("be cloned from a VM that has the node's device %s at %s", device, key),
					"Have root put a resource mapping in its place on the source.")
			case s.sets(kind.block) && !slices.Contains(declared, device):
				s.needsRoot(fmt.Sprintf("have %s changed or removed, which is the node's device %s", key, device),
					"Have root do that in Proxmox first.")
			}
		}
	}
}

func hostDevice(config api.Config, key string) string {
	if device := config.Part(key, "host"); device != "" {
		return device
	}
	return config.Part(key, "")
}

// rootPaths is for disks that are paths of the node, and in no store.
func (s *subject) rootPaths() {
	const instead = "Put the disk in a store. Or have root attach it in Proxmox, and keep it with ignore_changes."
	paths := map[string]string{}
	for _, d := range s.after.Value.Get("disk").List() {
		iface := d.Get("interface").Text()
		if s.sets("disk") && d.Get("datastore_id").Text() == "" {
			paths[iface] = d.Get("path_in_datastore").Text()
		}
		if from := d.Get("import_from").Text(); s.sets("disk") && s.config.Get(iface) == "" && from != "" {
			paths[iface] = from
		}
	}
	for slot, d := range guest.Of(s.After).Get("disk").Slots() { // a cloned VM's, which each write has
		if file := d.Get("file").Text(); file != "" {
			paths[slot] = file
		}
	}
	for _, iface := range slices.Sorted(maps.Keys(paths)) {
		if strings.HasPrefix(paths[iface], "/") {
			s.needsRoot(fmt.Sprintf("have %s written with the node's path %s", iface, paths[iface]), instead)
		}
	}
}

func (s *subject) rootInContainer() {
	if s.sendsRootAttribute("hook_script_file_id", false) {
		s.needsRoot("write its hook_script_file_id", byHand)
	}
	if s.sets("device_passthrough") && len(s.after.Value.Get("device_passthrough").List()) > 0 {
		s.needsRoot("write its device_passthrough", byHand)
	}
	for _, d := range s.after.Disks {
		if s.sets("mount_point") && d.Store == "" && strings.HasPrefix(d.Volume, "/") {
			s.needsRoot(fmt.Sprintf("have %s written with the node's path %s", d.Interface, d.Volume),
				"Give it a volume in a store. "+
					"Or have root mount that path in Proxmox, and keep it with ignore_changes.")
		}
	}
	s.rootFeatures()
}

// rootFeatures follows Proxmox in comparing text: a feature that goes from unsaid to 0 has changed.
// In an update the provider, from 0.106, names every feature, so even a change of nesting alone may take root.
func (s *subject) rootFeatures() {
	block := s.after.Value.Get("features")
	if !s.sets("features") || !block.Cty().IsWhollyKnown() || s.clones() && s.config == nil {
		return
	}
	sent := map[string]string{"mount": strings.Join(block.Get("mount").Texts(), ";")}
	for _, name := range []string{"nesting", "fuse", "keyctl", "mknod"} {
		if block.Get(name).Bool() {
			sent[name] = "1"
		} else if !s.creates() && !s.isBefore("0.106.0") {
			sent[name] = "0"
		}
	}
	var others []string
	for _, name := range []string{"force_rw_sys", "fuse", "keyctl", "mknod", "mount"} {
		if sent[name] != s.config.Part("features", name) {
			others = append(others, name)
		}
	}
	unprivileged, _ := strconv.ParseBool(s.config.Get("unprivileged"))
	if s.config == nil {
		unprivileged = s.after.Value.Get("unprivileged").BoolOr(true)
	}
	const instead = "Have root set the features in Proxmox, and then declare the same."
	switch {
	case strings.Join(slices.Collect(maps.Values(sent)), "") == "": // nothing is sent
	case !unprivileged:
		s.needsRoot("write the features of a privileged container", instead)
	case len(others) > 0:
		s.needsRoot("write the features "+strings.Join(others, ", "), instead)
	}
}

func (s *subject) needsRoot(what, instead string) {
	s.refuse(fault.New(fault.Guard, "Setting is for root alone",
		"%s would %s. Proxmox allows that only to root@pam with its password, and to no token or other user.",
		s.name(), what).Then("%s Or %s", instead, asRoot))
}
