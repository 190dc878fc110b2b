package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/engine"
)

// guestIndex is a server's guests under their present names, taken once for a run.
type guestIndex struct {
	once   sync.Once
	guests []api.Listed
	err    error
}

// findByName returns the guest to adopt. Anything but exactly one is a refusal.
func (in *instance) findByName(ctx context.Context, want guest.Guest) (*sighting, error) {
	if in.opts.Mode != engine.Adopt {
		return nil, nil
	}
	if want.VMID == 0 {
		ref, err := in.onlyOneNamed(ctx, want)
		if err != nil {
			return nil, err
		}
		want.VMID, want.Node = ref.VMID, ref.Node
	}
	s, err := in.lookWhenIdle(ctx, want, time.Now())
	owner, _ := in.owner(ctx, s)
	switch {
	case err != nil:
		return nil, err
	case s.free || s.otherKind:
		return nil, fault.New(fault.Guard, "No VM to adopt", "%s has no %s.", in.pve.Endpoint(), label(want)).
			Then("Correct its vm_id, or run with vms_state=present to make the VM.")
	case want.Name != "" && !strings.EqualFold(s.name(), want.Name):
		return nil, fault.New(fault.Guard, "VM to adopt has another name",
			"VMID %d is named %q, not %q.", want.VMID, s.name(), want.Name).
			Then("Correct its vm_id, or rename that VM in Proxmox if it is the right one.")
	case owner != nil && !in.isAt(owner):
		return nil, fault.New(fault.Guard, "VM is in the state already",
			"%s is recorded as %s.", label(want), owner.Addr).
			Then("Give it the new address with `fleet-vms state mv`.")
	}
	return &s, nil
}

func (in *instance) onlyOneNamed(ctx context.Context, want guest.Guest) (api.Ref, error) {
	if want.Name == "" {
		return api.Ref{}, fault.New(fault.Guard, "No VM to adopt",
			"%s has neither a name nor a VMID that is known before the apply.", in.address).
			Then("Set its vm_id.")
	}
	all, err := in.pve.guests(ctx)
	if err != nil {
		return api.Ref{}, fault.New(fault.Remote, "Can't search for the VM to adopt",
			"Not every node could be searched for %s: %w.", want.Name, err).
			Then("Bring that node back, or set its vm_id.")
	}
	var refs []api.Ref
	var places []string
	for _, l := range all {
		if ref := l.Ref(); ref.Container == want.Container && strings.EqualFold(string(l.Name), want.Name) {
			refs = append(refs, ref)
			places = append(places, fmt.Sprintf("%d on %s", ref.VMID, ref.Node))
		}
	}
	slices.Sort(places)
	switch len(refs) {
	case 0:
		return api.Ref{}, fault.New(fault.Guard, "No VM to adopt",
			"%s shows this token no guest named %s.", in.pve.Endpoint(), want.Name).
			Then("Check the name and the token's VM.Audit, or run with vms_state=present to make the VM.")
	case 1:
		return refs[0], nil
	}
	return api.Ref{}, fault.New(fault.Guard, "VM name is ambiguous",
		"%d guests are named %s: %s.", len(refs), want.Name, strings.Join(places, ", ")).
		Then("Set its vm_id to the one to adopt.")
}

// guests asks each node that has any, since the cluster's list may show an old name or none.
func (s *server) guests(ctx context.Context) ([]api.Listed, error) {
	c := &s.guestIndex
	c.once.Do(func() {
		var cluster []api.Listed
		cluster, c.err = s.Resources(ctx)
		asked := map[api.Ref]bool{}
		for _, l := range cluster {
			where := api.Ref{Node: l.Node, Container: l.Ref().Container}
			if asked[where] || c.err != nil {
				continue
			}
			asked[where] = true
			list := s.VMs
			if where.Container {
				list = s.Containers
			}
			var found []api.Listed
			found, c.err = list(ctx, l.Node)
			c.guests = append(c.guests, found...)
		}
	})
	return c.guests, c.err
}
