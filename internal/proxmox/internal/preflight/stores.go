package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
)

// allocation is a volume that a change makes, moves or grows.
type allocation struct {
	drive  string // what to call it
	store  string
	format string // "" unless the configuration sets it
	bytes  int64
}

// systemDrives are the blocks with a volume that is no disk.
var systemDrives = []struct{ block, key, name string }{
	{"initialization", "", "the cloud-init drive"},
	{"efi_disk", "efidisk0", "the EFI disk"},
	{"tpm_state", "tpmstate0", "the TPM"},
}

func (s *subject) allocations() (list []allocation) {
	formats := map[string]string{}
	for _, d := range guest.Of(s.Config).Get("disk").List() {
		formats[d.Get("interface").Text()] = d.Get("file_format").Text()
	}
	for _, d := range s.after.Disks {
		a := allocation{d.Interface, d.Store, formats[d.Interface], int64(d.SizeGB) * gibibyte}
		switch was, _ := s.before.Disk(d.Interface); {
		case s.clones() && d.Interface == "rootfs": // it goes where the clone block says
		case s.creates() && d.Volume != "", s.getsBack(d.Interface): // it exists, and is only attached
			list = append(list, allocation{drive: d.Interface, store: d.Store})
		case s.creates() || was.Store != d.Store:
			list = append(list, a)
		case d.SizeGB > was.SizeGB:
			growth := int64(d.SizeGB-was.SizeGB) * gibibyte
			list = append(list, allocation{drive: d.Interface, store: d.Store, bytes: growth})
		}
	}
	for _, d := range systemDrives {
		remade := slices.ContainsFunc([]string{".datastore_id", ".file_format", ".interface"}, func(name string) bool {
			return s.verdict.Touches(d.block + name)
		})
		if !s.after.Container && (s.creates() || remade) {
			list = append(list, allocation{
				drive: d.name, store: s.after.Value.Get(d.block, "datastore_id").Text(),
				format: guest.Of(s.Config).Get(d.block, "file_format").Text(),
			})
		}
	}
	return list
}

// stores refuses a store that can't take the guest's new volumes. The provider finds that out
// only after it has shut the guest down, erased its cloud-init drive or, in a replace, destroyed it.
func (s *subject) stores(ctx context.Context) {
	for _, a := range s.allocations() {
		store, ok := s.findStore(ctx, s.after.Node, a.store, s.diskContent())
		if !ok {
			continue
		}
		s.space(store, a.bytes)
		s.refuse(s.lacksFormat(store, a.drive, a.format))
	}
	if s.needsToStart() && !s.creates() && !s.migrates() {
		s.keptStores(ctx)
	}
}

// lacksFormat returns a fault if a store can't hold a drive in a format, and else nil.
func (s *subject) lacksFormat(store api.Store, drive, format string) *fault.Fault {
	if format == "" || store.Holds(format) {
		return nil
	}
	return fault.New(fault.Guard, "Store lacks the format",
		"%s is to have %s as %s, but the store %q, of type %s, holds only raw.",
		s.name(), drive, format, store.Name, store.Type).
		Then(`Set its file_format to "raw", or choose a store of files.`)
}

// keptStores checks that a guest which goes down can have its disks again.
func (s *subject) keptStores(ctx context.Context) {
	moved := s.movedVolumes()
	for _, v := range volumesIn(s.config) {
		remade := v.isCloudInit() && s.verdict.Touches("initialization.datastore_id")
		leaves := remade || slices.Contains(s.Detaches, v.key)
		if v.store == "" || v.kind() != "" || v.isUnused() || leaves || s.awaits(supply{kind: store, name: v.store}) {
			continue
		}
		content := s.diskContent()
		if slices.Contains(moved, v) {
			content = anyContent
		}
		// A store that the token can't see is worth no warning here: the change does nothing new with it.
		if listed, ok := s.listedStore(ctx, s.after.Node, v.store); ok {
			s.blockStart(s.unusable(listed, s.after.Node, content))
		}
	}
}

func (s *subject) diskContent() string {
	if s.after.Container {
		return "rootdir"
	}
	return "images"
}

func (s *subject) listedStore(ctx context.Context, node, name string) (api.Store, bool) {
	stores, err := s.server.stores(ctx, node)
	if i := slices.IndexFunc(stores, func(st api.Store) bool { return st.Name == name }); i >= 0 {
		return stores[i], true
	}
	s.answered("the stores", err)
	return api.Store{}, false
}

// findStore returns a store if it is known to be ready for a kind of content on a node.
// If it is known not to be, the change is refused.
func (s *subject) findStore(ctx context.Context, node, name, content string) (api.Store, bool) {
	if name == "" || s.awaits(supply{kind: store, name: name}) {
		return api.Store{}, false
	}
	if listed, ok := s.listedStore(ctx, node, name); ok {
		f := s.unusable(listed, node, content)
		s.refuse(f)
		return listed, f == nil
	}
	stores, err := s.server.stores(ctx, node)
	check := fmt.Sprintf("the store %q", name)
	if err != nil || !s.maySee(ctx, check, "/storage/"+name, "Datastore.Audit", "Datastore.AllocateSpace") {
		return api.Store{}, false
	}
	usable := usableFor(content, stores)
	setting := "datastore_id"
	if s.after.Container {
		setting += " or its mount point's volume"
	}
	s.refuse(fault.New(fault.Guard, "No such store",
		"%s needs the store %q, but the active stores for %s that the token sees on node %s are: %s.%s",
		s.name(), name, contentNames[content], node, cmp.Or(some(usable), "none"), fault.Hint(name, usable)).
		Then("Correct its %s, or make that store available to the node.", setting))
	return api.Store{}, false
}

// anyContent is all that a volume needs of a store that it leaves.
const anyContent = ""

var contentNames = map[string]string{"images": "disks", "rootdir": "containers", "iso": "ISOs"}

func usableFor(content string, stores []api.Store) (names []string) {
	for _, store := range stores {
		if store.Active != 0 && store.Takes(content) {
			names = append(names, store.Name)
		}
	}
	return names
}

// unusable returns why a node can't use a store for a kind of content, or nil.
func (s *subject) unusable(store api.Store, node, content string) *fault.Fault {
	var why, next string
	switch {
	case store.Enabled != nil && *store.Enabled == 0:
		why, next = "is not enabled", "Enable it for that node in Proxmox"
	case store.Active == 0:
		why, next = "is not active", "Bring it back online"
	case content != anyContent && !store.Takes(content):
		why = fmt.Sprintf("holds no %s (its content is %s)", contentNames[content], store.Content)
		next = fmt.Sprintf("Add %s to its content in Proxmox", content)
	default:
		return nil
	}
	return fault.New(fault.Guard, "Store can't be used", "%s needs the store %q, which on node %s %s.",
		s.name(), store.Name, node, why).Then("%s, or choose another.", next)
}

func (v *server) stores(ctx context.Context, node string) ([]api.Store, error) {
	return once(v, "stores "+node, func() ([]api.Store, error) { return v.Stores(ctx, node) })
}

func (v *server) content(ctx context.Context, node, store, kind string) ([]api.Volume, error) {
	return once(v, "content "+node+" "+store+" "+kind, func() ([]api.Volume, error) {
		return v.Content(ctx, node, store, kind)
	})
}
