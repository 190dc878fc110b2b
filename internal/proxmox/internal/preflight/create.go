package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/plan"
)

// nodeIsThere reports whether the cluster has a node, and that node is up. role says what the guest has to do with it.
func (s *subject) nodeIsThere(nodes []api.Node, name, role string) bool {
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
		if node.Name == name && isDown(node) {
			s.fail(fault.New(fault.Remote, "Node is down",
				"%s needs node %s of %s, which is offline.", s.name(), node.Name, s.server.name()).
				Then("Nothing was done to it. Run again when the node is back."))
			return false
		}
	}
	if name != "" && len(nodes) > 0 && !slices.Contains(names, name) {
		s.refuse(fault.New(fault.Configuration, "No such node", "%s %s node %q, but %s has only %s.%s",
			s.name(), role, name, s.server.name(), some(names), fault.Hint(name, names)).
			Then("Correct its node_name, or the server's default_node."))
		return false
	}
	return true
}

// findPool checks a pool that the guest is to join.
func (s *subject) findPool(ctx context.Context) {
	name := s.after.Value.Get("pool_id").Text()
	if name == "" || !s.sets("pool_id") || s.awaits(supply{kind: pool, name: name}) {
		return
	}
	pools, err := once(s.server, "pools", func() ([]string, error) { return s.server.Pools(ctx) })
	if !s.answered("the pools", err) || slices.Contains(pools, name) {
		return
	}
	if s.maySee(ctx, fmt.Sprintf("the pool %q", name), "/pool/"+name, "Pool.Audit") {
		s.refuse(fault.New(fault.Guard, "No such pool", "%s is to be in the pool %q, which %s does not have.%s",
			s.name(), name, s.server.name(), fault.Hint(name, pools)).Then("Correct its pool_id, or make that pool."))
	}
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
		s.refuse(fault.New(fault.Guard, "VMID is taken",
			"%s would be created as VMID %d, but on %s that is %s.", s.name(), vmid, s.server.name(),
			s.server.holder(ctx, vmid)).
			Then("Give it another vm_id, or none. If that guest is this very one, " +
				"take it into the state with vms_state=adopted."))
	}
}

// holder describes the guest that has a VMID. Without the list of guests it only says less.
func (v *server) holder(ctx context.Context, vmid int) string {
	if c, _ := v.guestIndex(ctx); c.byID[vmid].VMID != 0 {
		return describe(c.byID[vmid])
	}
	return "a guest that the token can't see"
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
	if guest.LabelledHost(s.Addr) != "" { // No host finds it by its name.
		return
	}
	c, err := s.server.guestIndex(ctx)
	if !s.answered("the names", err) || !s.answered("the names", c.silent[s.after.Node]) || s.after.Name == "" {
		return
	}
	for _, g := range c.byName[strings.ToLower(s.after.Name)] {
		vmid := int(g.VMID)
		givesWay := s.server.leaving[vmid] || slices.Contains(s.Namesakes, vmid)
		// A guest with both the name and the VMID has been told of already.
		if !givesWay && vmid != s.after.VMID && vmid != s.Finishes {
			s.refuse(fault.New(fault.Guard, "Name is taken",
				"%s would be created, but %s already has %s.", s.name(), s.server.name(), describe(g)).
				Then("If that is this very one, take it into the state with vms_state=adopted. " +
					"Otherwise rename one of the two."))
			return
		}
	}
}
