package preflight

import (
	"fmt"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/impact"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
)

// isOtherGuest refuses a guest that is not the one the state recorded. To the
// provider a VM is its VMID, so it would take this for drift and mend it.
func (s *subject) isOtherGuest() bool {
	if !s.before.Exists || s.ImportID != "" {
		return false
	}
	stored := guest.Read(s.Addr.Resource.Type, s.Stored)
	if !stored.Exists || s.recognises(stored) {
		return false
	}
	s.refuse(fault.New(fault.Guard, "Another guest has this VMID",
		"The state has %s as VMID %d, named %q with %s. That VMID is now %q with %s, "+
			"which this run would treat as its own.",
		s.name(), s.before.VMID, stored.Name, macs(stored.MACs()), s.before.Name, macs(s.before.MACs())).
		Then("If yours is gone, forget it with vms_state=forgotten and vms_allow=%s:forget. "+
			"If this is yours, give it its old name and MAC back in Proxmox, or forget it and then adopt it.",
			s.Handle()))
	return true
}

// recognises reports whether the guest that has the stored one's VMID may be taken for it. A MAC proves that.
func (s *subject) recognises(stored guest.Guest) bool {
	now := s.before
	if stored.Identity().Compare(now.Identity()) == guest.Proven || s.OwnMAC {
		return true
	}
	loses := s.Destroys() || len(s.Detaches) > 0
	named := strings.EqualFold(stored.Name, now.Name)
	sameDisks := hasDisksOf(now, stored)
	switch {
	case len(stored.MACs()) > 0: // a MAC that was changed by hand is drift, if nothing else has changed
		return !loses && named && sameDisks && s.onlyNetworkDrifted()
	case len(now.MACs()) > 0:
		return named && sameDisks && s.onlyNetworkDrifted()
	case loses:
		return named && sameDisks
	}
	return named || sameDisks
}

func hasDisksOf(now, stored guest.Guest) bool {
	return !slices.ContainsFunc(stored.Disks, func(was guest.Disk) bool {
		has, _ := now.Disk(was.Interface)
		return was.Volume != "" && (has.Store != was.Store || has.Volume != was.Volume)
	})
}

// onlyNetworkDrifted passes over where the guest runs and whether it does, which change in everyday use.
func (s *subject) onlyNetworkDrifted() bool {
	return !slices.ContainsFunc(impact.Judge(s.Addr.Resource.Type, s.Stored, s.Before).Keys, func(key string) bool {
		block, _, _ := strings.Cut(key, ".")
		mayDrift := []string{"network_device", "network_interface", "mac_addresses", "node_name", "started"}
		return !slices.Contains(mayDrift, block)
	})
}

func macs(list []string) string {
	if len(list) == 0 {
		return "no MAC"
	}
	return "MAC " + strings.Join(list, ", ")
}

// unwantedMove stops a change of node that may come from a list of VMs which
// misses this one. A configuration that looks up where a VM runs then falls
// back on its default node.
func (s *subject) unwantedMove(r *review.Review) {
	if !s.before.Exists || !s.after.Exists || s.before.Node == s.after.Node {
		return
	}
	warned := fmt.Sprintf("node %q is not available", s.before.Node)
	if slices.ContainsFunc(r.Warnings, func(f *fault.Fault) bool { return strings.Contains(f.Error(), warned) }) {
		s.fail(fault.New(fault.Remote, "Node did not answer",
			"%s is on node %s, which was missing from the list of VMs. It is not moved on the strength of that list.",
			s.name(), s.before.Node).Then("Run again when the node answers."))
		return
	}
	for _, it := range r.Items {
		isList := it.Addr.Resource.Mode == addr.Data && it.Addr.Resource.Type == guest.ListType
		if isList && it.Provider == s.Provider && s.missingFrom(guest.Of(it.After)) {
			s.refuse(fault.New(fault.Guard, "VM would be moved by mistake",
				"%s runs on node %s and would be moved to %s. %s does not list it under its name, "+
					"so the configuration may not know where it runs.",
				s.name(), s.before.Node, s.after.Node, it.Addr).
				Then("Set its node_name to %s for one run, which puts its name and tags right. "+
					"After that it moves only if you say so.", s.before.Node))
			return
		}
	}
}

// missingFrom reports whether a list lacks the VM now, but would hold it once its name and tags are as planned.
func (s *subject) missingFrom(list guest.Value) bool {
	filtered := len(list.Get("filter").List()) > 0 || list.Get("node_name").Text() != ""
	if s.before.Container || !list.Get("vms").Set() || filtered {
		return false
	}
	for _, tag := range list.Get("tags").Texts() {
		if !slices.Contains(s.after.Tags, tag) {
			return false
		}
	}
	return !slices.ContainsFunc(list.Get("vms").List(), func(vm guest.Value) bool {
		return vm.Get("vm_id").Int() == s.before.VMID && vm.Get("name").Text() == s.after.Name
	})
}

// sharedIDs refuses creates that ask for one VMID. The provider would report both as made.
func sharedIDs(subjects []*subject) {
	type id struct {
		endpoint string
		vmid     int
	}
	first := map[id]*subject{}
	for _, s := range subjects {
		if !s.creates() || s.after.VMID == 0 || s.server.unusable != nil {
			continue
		}
		key := id{s.server.Endpoint(), s.after.VMID}
		if other := first[key]; other != nil {
			s.refuse(fault.New(fault.Guard, "VMID is wanted twice", "%s and %s would both be created as VMID %d on %s.",
				other.name(), s.name(), key.vmid, s.server.name()).Then("Give one of them another vm_id, or none."))
		} else {
			first[key] = s
		}
	}
}
