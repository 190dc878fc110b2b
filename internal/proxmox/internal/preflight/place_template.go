package preflight

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
)

var diskKey = regexp.MustCompile(`^(ide|sata|scsi|virtio)\d+$`)

// Template is what a clone's configuration has to know of its source.
type Template struct {
	VMID     int              `json:"vm_id"`
	Node     string           `json:"node_name"`
	Shared   bool             `json:"shared"` // all of its volumes are in shared stores
	BootDisk string           `json:"boot_disk,omitempty"`
	Disks    map[string]int64 `json:"disks"` // in GiB, rounded up

	volumes []volume
}

// template reads the template that a guest is to be cloned from. It returns nil for a guest that is no clone.
func (v *server) template(ctx context.Context, need Need, guests guestIndex) (*Template, error) {
	if need.Template == "" {
		return nil, nil
	}
	var all []string
	var matches []api.Listed
	for _, vmid := range slices.Sorted(maps.Keys(guests.byID)) {
		g := guests.byID[vmid]
		if g.Template == 0 || g.Ref().Container {
			continue
		}
		all = append(all, fmt.Sprintf("%s (%d)", g.Name, vmid))
		if string(g.Name) == need.Template || strconv.Itoa(vmid) == need.Template {
			matches = append(matches, g)
		}
	}
	if len(matches) != 1 {
		return nil, fault.New(fault.Remote, "Template was not found",
			"%s is to be cloned from %q, which names %d templates. This token sees: %s.",
			need.Name, need.Template, len(matches), cmp.Or(some(all), "none")).
			Then("Give the VMID of one of them as its template.")
	}
	from := matches[0].Ref()
	config, err := once(v, "source "+from.Path(), func() (api.Config, error) { return v.Config(ctx, from) })
	if err != nil {
		return nil, fault.New(fault.Remote, "Template can't be read", "%s is to be cloned from VMID %d on node %s: %w.",
			need.Name, from.VMID, from.Node, err).Then("Bring that node back, or name another template.")
	}

	t := &Template{VMID: from.VMID, Node: from.Node, Shared: true, Disks: map[string]int64{}}
	for _, vol := range volumesIn(config) {
		if vol.store == "" || vol.isUnused() {
			continue
		}
		t.volumes = append(t.volumes, vol)
		store, _ := v.storeOn(ctx, from.Node, vol.store, anyContent)
		t.Shared = t.Shared && store.Shared != 0
		if diskKey.MatchString(vol.key) && !vol.cd {
			t.Disks[vol.key] = (vol.bytes() + gibibyte - 1) / gibibyte
		}
	}
	bootOrder := strings.Split(config.Part("boot", "order"), ";")
	for _, key := range slices.Concat(bootOrder, []string{config.Get("bootdisk")}, slices.Sorted(maps.Keys(t.Disks))) {
		if _, isDisk := t.Disks[key]; isDisk {
			t.BootDisk = key
			break
		}
	}
	return t, nil
}

// reaches returns why a template can't be cloned to a node other than its own, or nil. From shared stores the
// provider clones straight to that node. Otherwise it clones beside the template, and migrates the copy.
func (v *server) reaches(ctx context.Context, node string, need Need, t *Template) error {
	outOfReach := func(why string, args ...any) error {
		return fmt.Errorf("is out of reach of the template on %s: %s", t.Node, fmt.Sprintf(why, args...))
	}
	if !t.Shared && len(need.Stores) > 0 {
		if _, err := v.storeOn(ctx, t.Node, need.Stores[0], need.content()); err != nil {
			return outOfReach("the copy is made there, and that node %v", err)
		}
	}
	for _, vol := range t.volumes {
		if !t.Shared && vol.kind() != "iso" {
			continue
		}
		store, err := v.storeOn(ctx, node, vol.store, anyContent)
		if err != nil || store.Shared == 0 {
			return outOfReach("that has %s, in a store that they do not share", vol.id)
		}
	}
	return nil
}
