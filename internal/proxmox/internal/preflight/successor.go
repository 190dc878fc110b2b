package preflight

import (
	"context"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/tofu/plan"
)

// successorPrivileges refuses a replace whose create Proxmox is certain to deny, or whose new guest the token could
// not read. Elsewhere a lack only warns, since a denied write has done no harm. Here the old guest would be gone.
func (s *subject) successorPrivileges(ctx context.Context) {
	if s.Action != plan.Replace || s.CreateFirst {
		return
	}
	var lacks []string
	for _, n := range s.certainNeeds() {
		granted, err := s.server.granted(ctx, n.path)
		var pooled api.Privileges
		if pool := s.after.Value.Get("pool_id").Text(); err == nil && pool != "" && n.path == s.successorPath() {
			pooled, err = s.server.granted(ctx, "/pool/"+pool)
		}
		if err == nil && !slices.ContainsFunc(n.anyOf, func(p string) bool { return granted[p] || pooled[p] }) {
			lacks = append(lacks, strings.Join(n.anyOf, " or ")+" on "+n.path)
		}
	}
	if len(lacks) > 0 {
		s.refuse(fault.New(fault.Guard, "Token could not make the replacement",
			"%s would be destroyed, and the token lacks what the new one takes: %s. "+
				"Its rights on the old guest itself, and through that one's pool, end with the destroy.",
			s.name(), strings.Join(slices.Compact(slices.Sorted(slices.Values(lacks))), ", ")).
			Then("Grant that. A right on /vms may also be given on a pool that pool_id names."))
	}
}

// successorPath is where the rights on the new guest come from. Proxmox deletes those on a VMID with its guest.
func (s *subject) successorPath() string {
	if s.after.VMID == s.before.VMID {
		return "/vms"
	}
	return vmPath(s.after)
}

// certainNeeds are those of a create that hold for any release of the provider. It leaves to the
// late check what only the apply knows, and what the plan makes, which may get its rights from a pool.
func (s *subject) certainNeeds() (n needs) {
	config := s.configured.Value
	if !config.Get("vm_id").Unknown() && !config.Get("pool_id").Unknown() {
		n.add(s.successorPath(), "VM.Allocate")
		n.add(s.successorPath(), "VM.Audit")
	}
	if s.AwaitsSupply {
		return n
	}
	if source := s.after.Value.Get("clone", "vm_id").Int(); source > 0 {
		n.add(guestPath(source), "VM.Clone")
	}
	if s.clones() {
		return n // what it is sent depends on its source
	}
	for _, d := range s.after.Disks {
		if d.Store != "" && d.Volume == "" {
			n.add("/storage/"+d.Store, "Datastore.AllocateSpace")
		}
	}
	for _, c := range cardsOf(s.after) {
		if strings.HasPrefix(c.bridge, "vmbr") && !c.trunks {
			n.add(bridgePath(c.bridge, c.vlan), "SDN.Use")
		}
	}
	return n
}
