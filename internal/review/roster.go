package review

import (
	"cmp"
	"fmt"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

// Roster is the guests of a plan, and perhaps those that only the configuration, the state or the journal has.
type Roster []*Member

// Member is one guest, and its place on the network.
type Member struct {
	Addr  addr.Instance
	VM    string      // the VM that it belongs to; "" for none
	Place fault.Place // its block; zero if that has left the configuration
	Item  *Item       // nil if the plan does not reach it

	Server    string // the same for all guests behind one endpoint
	AnyServer bool   // its provider has left the configuration, and may have been renamed to any

	Wants *Claims // as planned or, outside the plan, as configured; nil if it is to go
	Has   *Claims // as it was last read; nil if it does not exist

	Runs      bool // it ran when it was last read, and this plan does not destroy it
	Left      bool // it has left the configuration
	Unsettled bool // the state lacks it, since its create was never settled
	Sensitive bool // its claims must not be shown
}

// Name returns what a sentence calls it.
func (m *Member) Name() string { return cmp.Or(m.VM, m.Addr.String()) }

// Claims is what a guest takes for itself. What is not set, or not known yet, is zero.
type Claims struct {
	Name     string
	VMID     int    // only if the configuration chooses it
	Cards    []Card // none for a template, which never runs
	DNS      []string
	Reported []string // the addresses that the guest itself tells of
}

// VMIDOn names a VMID among the runs of one state, be it configured or chosen. server is as in Member.
func VMIDOn(server string, vmid int) string { return fmt.Sprintf("VMID %d of %s", vmid, server) }

// Card is a network device.
type Card struct {
	Segment
	MAC        string // in upper case
	IPv4, IPv6 Addressing
	Unplugged  bool // it is disabled or disconnected
}

// Segment is the network that a card is on, within its server.
type Segment struct {
	Bridge string
	VLAN   int
	Unsure bool // only the apply knows it, or it comes from a clone's source that could not be read
	// Source is set if it comes from a clone's source. Cards with one Source are on one network, whichever that is.
	Source string
}

// Addressing is how a card gets its address in one family.
type Addressing struct {
	Address string // as written: in CIDR form, or a word such as dhcp
	Gateway string
	Unknown bool // only the apply knows the address
}

// ByVM returns the guest of each VM that has exactly one among those that chosen picks.
func (r Roster) ByVM(chosen func(*Member) bool) map[string]*Member {
	found, count := map[string]*Member{}, map[string]int{}
	for _, m := range r {
		if m.VM == "" || !chosen(m) {
			continue
		}
		found[m.VM] = m
		count[m.VM]++
		if count[m.VM] > 1 {
			delete(found, m.VM)
		}
	}
	return found
}
