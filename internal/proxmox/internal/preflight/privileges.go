package preflight

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/plan"
)

// askByPath is how many guests of a server are asked about one by one. Beyond
// it one list serves all, which shows everything but a NoAccess on one VMID.
const askByPath = 20

// need is one of some privileges, on a path.
type need struct {
	path  string
	anyOf []string
}

// optionPrivileges gives what changing a VM's attribute takes, beyond the VM.Config.Options that every update does.
var optionPrivileges = map[string][]string{
	"VM.Config.CPU":    {"cpu", "numa"},
	"VM.Config.Memory": {"memory"},
	"VM.Config.HWType": {
		"smbios", "machine", "scsi_hardware", "vga", "acpi", "tablet_device", "hotplug",
		"watchdog", "audio_device", "rng", "serial_device", "usb", "hostpci",
	},
	"VM.Config.Disk": {"disk", "boot_order", "efi_disk", "tpm_state"},
	"VM.Config.CDROM": {
		"cdrom", "initialization.datastore_id", "initialization.interface", "initialization.file_format",
	},
	"VM.Config.Cloudinit": {"initialization"},
	"VM.Config.Network":   {"network_device"},
	"VM.Migrate":          {"node_name"},
}

// privileges records what the token seems to lack. It never refuses: only Proxmox can tell for certain.
func (s *subject) privileges(ctx context.Context) {
	for _, n := range s.needs() {
		granted, err := s.server.granted(ctx, n.path)
		if err != nil {
			s.server.skipped("the token's privileges", err)
			return
		}
		var pooled api.Privileges
		if pool := s.after.Value.Get("pool_id").Text(); pool != "" && s.creates() && strings.HasPrefix(n.path, "/vms") {
			pooled, _ = s.server.granted(ctx, "/pool/"+pool) // at worst, a warning too many
		}
		if !slices.ContainsFunc(n.anyOf, func(p string) bool { return granted[p] || pooled[p] }) {
			s.server.lacks(strings.Join(n.anyOf, " or "), n.path)
		}
	}
}

// maySee reports whether a list would show the token something that is not in it. Proxmox filters
// its lists in silence, so only then is that thing missing. Otherwise the check goes into the warning.
func (s *subject) maySee(ctx context.Context, check, path string, anyOf ...string) bool {
	granted, err := s.server.granted(ctx, path)
	switch {
	case err != nil:
		s.server.skipped(check, err)
	case slices.ContainsFunc(anyOf, func(privilege string) bool { return granted[privilege] }):
		return true
	default:
		s.server.unseen(check, strings.Join(anyOf, " or "), path)
	}
	return false
}

func (v *server) granted(ctx context.Context, path string) (api.Privileges, error) {
	if v.changes > askByPath && strings.HasPrefix(path, "/vms/") {
		grants, err := once(v, "grants", func() (map[string]api.Privileges, error) { return v.Grants(ctx) })
		if granted, ok := grants[path]; ok || err != nil {
			return granted, err
		}
		path = "/vms"
	}
	return once(v, "permissions "+path, func() (api.Privileges, error) { return v.Permissions(ctx, path) })
}

type needs []need

func (n *needs) add(path string, anyOf ...string) { *n = append(*n, need{path, anyOf}) }

func vmPath(g guest.Guest) string {
	if g.VMID == 0 {
		return "/vms"
	}
	return guestPath(g.VMID)
}

func guestPath(vmid int) string { return "/vms/" + strconv.Itoa(vmid) }

func (s *subject) needs() needs {
	var n needs
	if s.Destroys() {
		n.add(vmPath(s.before), "VM.Allocate")
	}
	if s.TakesDown() || s.Owed && s.Running {
		n.add(vmPath(s.before), "VM.PowerMgmt")
	}
	if s.after.Started && (s.creates() || !s.before.Started) {
		n.add(vmPath(s.after), "VM.PowerMgmt")
	}
	if s.after.Agent && s.after.Started && (s.creates() || s.Restarts()) {
		n.add(vmPath(s.after), "VM.GuestAgent.Audit", "VM.GuestAgent.Unrestricted", "VM.Monitor")
	}
	if s.Rebuild != nil {
		n.rebuild(s)
	} else if len(s.Keeps) > 0 {
		n.helper(s)
	}
	switch {
	case s.creates():
		n.create(s.after)
	case s.Action == plan.Update && !s.verdict.Inert && !s.before.Container:
		n.update(s)
	}
	return n
}

func (n *needs) create(g guest.Guest) {
	path := vmPath(g)
	n.add(path, "VM.Allocate")
	n.add(path, "VM.Audit")
	for _, d := range g.Disks {
		n.store(d.Store)
	}
	n.networks(g)
	if g.Container {
		return
	}
	for _, kind := range []string{"CPU", "Memory", "HWType", "Options", "Disk"} {
		n.add(path, "VM.Config."+kind)
	}
	if len(g.Value.Get("network_device").List()) > 0 {
		n.add(path, "VM.Config.Network")
	}
	if store := g.Value.Get("initialization", "datastore_id").Text(); store != "" {
		n.add(path, "VM.Config.Cloudinit", "VM.Config.Network")
		n.store(store)
	}
	if len(g.Value.Get("startup").List()) > 0 {
		n.add("/", "Sys.Modify")
	}
	if source := g.Value.Get("clone", "vm_id").Int(); source > 0 {
		n.add(guestPath(source), "VM.Clone")
	}
	n.iso(g)
}

func (n *needs) update(s *subject) {
	path := vmPath(s.before)
	v := s.verdict
	n.add(path, "VM.Config.Options")
	for privilege, attributes := range optionPrivileges {
		if slices.ContainsFunc(attributes, v.Touches) {
			n.add(path, privilege)
		}
	}
	for _, d := range s.after.Disks {
		if was, _ := s.before.Disk(d.Interface); was.Store != d.Store || was.SizeGB != d.SizeGB {
			n.store(d.Store)
		}
	}
	if v.Touches("initialization.datastore_id") {
		n.store(s.after.Value.Get("initialization", "datastore_id").Text())
	}
	if v.Touches("network_device") {
		n.networks(s.before)
		n.networks(s.after)
	}
	if v.Touches("cdrom") {
		n.iso(s.after)
	}
	if v.Touches("node_name") {
		n.add("/", "Sys.Audit")
	}
	if v.Touches("startup") {
		n.add("/", "Sys.Modify")
	}
}

// store is for a store that gets a volume, which every later refresh looks up.
func (n *needs) store(name string) {
	if name != "" {
		n.add("/storage/"+name, "Datastore.AllocateSpace")
		n.add("/storage/"+name, "Datastore.Audit", "Datastore.Allocate")
	}
}

func (n *needs) iso(g guest.Guest) {
	if store, _, ok := strings.Cut(g.ISO, ":"); ok {
		n.add("/storage/"+store, "Datastore.Audit", "Datastore.AllocateSpace", "Datastore.Allocate")
	}
}

// networks covers plain bridges. Any other may be a VNet, whose zone the plan does not name.
func (n *needs) networks(g guest.Guest) {
	for _, nic := range g.NICs {
		if strings.HasPrefix(nic.Bridge, "vmbr") {
			n.add(bridgePath(nic.Bridge, nic.VLAN), "SDN.Use")
		}
	}
}

func bridgePath(name string, vlan int) string {
	path := "/sdn/zones/localnetwork/" + name
	if vlan != 0 {
		path += "/" + strconv.Itoa(vlan)
	}
	return path
}
