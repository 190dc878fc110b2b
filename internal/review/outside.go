package review

import (
	"cmp"
	"fmt"
	"time"

	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// Outsider is a guest that the plan does not reach, and that has a restart open.
type Outsider struct {
	Addr addr.Instance
	VM   string

	Owed     bool // it needs a restart or a start, as far as is known
	Down     bool // an earlier run took it down, and it has not been seen back
	Excused  bool // it was down, and has consent to be
	GoesLast bool // an earlier batch of the play left its restart to the end of this one
	OfPlay   bool // an earlier batch left it to the last, so that this run may rewrite its record
}

// Name returns what the log calls it, which is also how vms_allow can mean it.
func (o *Outsider) Name() string { return cmp.Or(o.VM, o.Addr.String()) }

// Occupant is a guest with a static address on a network.
type Occupant struct {
	VM        string
	Server    string // its endpoint
	AnyServer bool   // its provider has left the configuration, and may have been renamed to any
	Bridge    string
	VLAN      int
	Address   string // in CIDR form
	Unsettled bool   // the state lacks it, since its create was never settled
}

// Unsettled is a change that a run began without recording how it ended.
type Unsettled struct {
	Key    string        // as plan.Change.Key
	Addr   addr.Instance // zero for a deposed object
	VM     string
	Action plan.Action
	Who    string
	Time   time.Time

	VMID   int // of its guest; 0 for any other object
	Node   string
	Stored bool  // the state has its object
	Item   *Item // the change that settles it; nil if the plan has none

	Keeps string // where the kept disks of a replace are, in words

	Fate     Fate
	Occupant Occupant // if its Fate is Abandoned
}

// Subject names its object in a sentence.
func (u *Unsettled) Subject() string {
	if u.VMID == 0 {
		return u.Key
	}
	return fmt.Sprintf("%s (VMID %d)", u.Key, u.VMID)
}

// Fate is what was seen of the guest of a create that the plan does not settle.
type Fate int

// The fates.
const (
	Undecided  Fate = iota // it was not seen, or its own host's run will settle it
	Ended                  // it is gone, or the state holds it
	Supplanted             // it exists, and another guest has its address
	Abandoned              // it may exist, and its entry has left the configuration
)
