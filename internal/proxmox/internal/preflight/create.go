package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plan"
)

// nodesAreUp checks the node that the guest is on and the one that it is to be on.
func (s *subject) nodesAreUp(ctx context.Context) bool {
	nodes, err := s.server.nodes(ctx)
	if !s.answered("the nodes", err) {
		return s.failure == nil
	}
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
		if isDown(node) && (node.Name == s.before.Node || node.Name == s.after.Node) {
			s.fail(fault.New(fault.Remote, "Node is down",
				"%s needs node %s of %s, which is offline.", s.name(), node.Name, s.server.name()).
				Then("Nothing was done to it. Run again when the node is back."))
		}
	}
	if node := s.after.Node; node != "" && !slices.Contains(names, node) {
		s.refuse(fault.New(fault.Configuration, "No such node", "%s is to be on node %q, but %s has only %s.%s",
			s.name(), node, s.server.name(), some(names), fault.Hint(node, names)).
			Then("Correct its node_name, or the server's default_node."))
		return false
	}
	return s.failure == nil
}

// freeID asks Proxmox, since the provider reports a create under a taken VMID
// as a success. Only a clear yes lets the create go on.
func (s *subject) freeID(ctx context.Context) {
	vmid := s.after.VMID
	if vmid == 0 || vmid == s.Finishes || s.Action == plan.Replace && vmid == s.before.VMID && !s.CreateFirst {
		return
	}
	free, err := s.server.Free(ctx, vmid)
	switch {
	case api.IsUnreachable(err):
		s.answered("the VMID", err)
	case err != nil:
		s.refuse(fault.New(fault.Guard, "VMID could not be checked",
			"Proxmox did not say whether VMID %d is free for %s: %w.", vmid, s.name(), err).
			Then("Mend that and run again. Under a taken VMID, the provider would take over the guest that has it."))
	case !free:
		holder := "a guest that the token can't see"
		// Without the list of guests the refusal stands, and only says less.
		if c, _ := s.server.guestIndex(ctx); c.byID[vmid].VMID != 0 {
			holder = describe(c.byID[vmid])
		}
		s.refuse(fault.New(fault.Guard, "VMID is taken",
			"%s would be created as VMID %d, but on %s that is %s.", s.name(), vmid, s.server.name(), holder).
			Then("Give it another vm_id, or none. If that guest is this very one, " +
				"take it into the state with vms_state=adopted."))
	}
}

func describe(g api.Listed) string {
	kind := "VM"
	if g.Ref().Container {
		kind = "container"
	}
	if g.Name == "" {
		return fmt.Sprintf("a %s (VMID %d) on node %s", kind, g.VMID, g.Node)
	}
	return fmt.Sprintf("the %s %q (VMID %d) on node %s", kind, g.Name, g.VMID, g.Node)
}

func (s *subject) freeName(ctx context.Context) {
	c, err := s.server.guestIndex(ctx)
	if !s.answered("the names", err) || !s.answered("the names", c.silent[s.after.Node]) || s.after.Name == "" {
		return
	}
	for _, g := range c.byName[strings.ToLower(s.after.Name)] {
		// A guest with both the name and the VMID has been told of already.
		if vmid := int(g.VMID); !s.server.leaving[vmid] && vmid != s.after.VMID && vmid != s.Finishes {
			s.refuse(fault.New(fault.Guard, "Name is taken",
				"%s would be created, but %s already has %s.", s.name(), s.server.name(), describe(g)).
				Then("If that is this very one, take it into the state with vms_state=adopted. " +
					"Otherwise rename one of the two."))
			return
		}
	}
}

// uploadsTo returns the stores that this plan puts a file into; "" is a store that is not known yet.
func uploadsTo(r *review.Review) map[string]bool {
	stores := map[string]bool{}
	for _, it := range r.Items {
		typ := it.Addr.Resource.Type
		isFile := strings.HasPrefix(typ, "proxmox_") && strings.HasSuffix(typ, "_file")
		if isFile && (it.Action == plan.Create || it.Action == plan.Replace) {
			stores[guest.Of(it.After).Get("datastore_id").Text()] = true
		}
	}
	return stores
}

func (s *subject) findISO(ctx context.Context, iso string, uploads map[string]bool, next string) {
	node := s.after.Node
	store, _, _ := strings.Cut(iso, ":")
	if s.failure != nil || node == "" || uploads[store] || uploads[""] {
		return
	}
	volumes, err := once(s.server, "isos "+node+" "+store, func() ([]api.Volume, error) {
		return s.server.Content(ctx, node, store, "iso")
	})
	switch {
	case api.IsDenied(err) || api.IsUnreachable(err):
		s.answered("the ISO", err)
	case err != nil:
		s.refuse(fault.New(fault.Guard, "ISO is missing",
			"%s needs %s, but node %s can't list that store: %w.", s.name(), iso, node, err).
			Then("Make the store available there, or name an ISO in another."))
	case !slices.ContainsFunc(volumes, func(v api.Volume) bool { return v.ID == iso }):
		var names []string
		for _, v := range volumes {
			names = append(names, v.ID)
		}
		s.refuse(fault.New(fault.Guard, "ISO is missing",
			"%s needs %s to start, and node %s does not have it.%s", s.name(), iso, node, fault.Hint(iso, names)).
			Then("%s", next))
	}
}
