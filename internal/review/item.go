package review

import (
	"cmp"

	"fleet.vms/internal/tofu/plan"
)

// Item is one change of the plan, and what it means in the world.
type Item struct {
	*plan.Change
	VM    string     // the VM that it belongs to; "" for none
	Cause plan.Cause // the plan's, unless the journal knows better
	Effect

	Release string // of its provider, as in 0.111.1; "" if that is not known
	Entry   Entry
	Server  Server
	Home    Home   // why the run itself depends on this guest, if it does
	KeepUp  bool   // the apply must not take it down, even for a restart that no rule foresaw
	Play    string // the play whose last batch restarts it, if its Restart is AfterPlay
	Aside   bool   // it is a mere note that comes or goes with its guest, and is told of only if it fails
	Placed  bool   // it is a new guest whose node the run chose, or an image for such a one
	Excused bool   // it has consent to be down, and holds up no other
	// OwnMAC is set if its MAC is not the state's since a change or a revert of ours, whose outcome was not stored.
	OwnMAC  bool
	Reverts bool // an earlier run began to put its old settings back, which this one finishes in place of its change

	AwaitsSupply bool // it needs something that the plan itself makes, and that could not be checked yet

	Vetted   bool           // it is a replace whose create is checked once more, just before its destroy
	Supplies []*plan.Change // the changes that go before that check

	FormerDisks []FormerDisk // the volumes that it is known to have lost, oldest first
	Reattaches  []Volume     // those that it gets back, where the provider would make blank ones
	Doubts      []Doubt      // the blank disks that need consent

	PartOf  *plan.Change   // the guest that Proxmox keeps it with, as it does an HA entry
	RestsOn []*plan.Change // what the plan destroys, and its old guest can't be without
	// Together are the guests, with its own, of which none can come back until all have gone down. It may be empty.
	Together []*Item

	KeepDisks   []string     // vms_keep_disks, if it is rebuilt or destroyed
	Rebuild     *Rebuild     // nil unless this run rebuilds it
	OpenRebuild *OpenRebuild // nil unless an earlier run's rebuild of it is on record
	WasRebuilt  bool         // this run would rebuild it, had the run that it finishes not done so
	Carry       *Carry       // nil unless kept disks wait for it

	Finishes int // the VMID of the half-made guest that its create goes on with; 0 for none
	// Namesakes are the VMIDs on its server whose hosts go by their labels, so that a new guest may have their names.
	Namesakes []int
}

// Effect is what a change does, in terms that need no knowledge of any one provider.
// The worst impact can hide a restart, so the guards and the throttle read the other fields.
type Effect struct {
	Impact  Impact
	Reasons []Reason
	Notes   []Note

	Differences []Difference // all that the plan changes, uncut

	Guest     bool     // it is a VM or a container
	Supported bool     // it is a guest of a type that has rules, checks and operations
	Running   bool     // it runs now
	Restart   Restart  // when a running guest goes down and comes back, or may
	Stops     bool     // a running guest goes down and stays down, is replaced or is destroyed
	NeedsOff  bool     // the change can't be written while it runs, so its restart can't be deferred
	Owed      bool     // an earlier run left it a restart
	Down      bool     // an earlier run took it down, and it has not been seen back
	InReplace bool     // an earlier run began to replace it while it ran
	Detaches  []string // the disks that it loses, by interface
	Erases    []Volume // the volumes that go with it, or that a rebuild takes from it
	Keeps     []Volume // those that a rebuild or a replace carries over
	Addresses []string // its IP addresses, as configured and as its agent reports them
	Pools     []string // what a create contends for with other creates, such as a node's store
	Load      Load
}

// Restart says when a guest is restarted.
type Restart int

// The times of a restart.
const (
	Never       Restart = iota
	Now                 // with its change, as soon as the throttle has room
	Deferred            // in a later run: it stays up, and the restart is owed
	AfterUnlock         // at the very end, since the run lives on it
	AfterPlay           // likewise, but at the end of the play's last batch
)

// Entry says how an object that exists already enters the state.
type Entry int

// The ways into the state.
const (
	Imported  Entry = iota // by an import block, if it enters at all
	Adopted                // by vms_state=adopted
	Recovered              // an earlier run made it, and did not record that
)

// Server says where the configuration puts a guest, compared with the state.
type Server int

// The kinds of server.
const (
	SameServer    Server = iota
	RenamedServer        // another key, under which the very same guest answers
	OtherServer          // the guest is not there, and its disks would not follow
)

// Volume is a volume that a change erases or keeps.
type Volume struct {
	ID    string // as in local-zfs:vm-100-disk-0
	Drive string // where it is attached; "" if it is only named for the VMID
	Size  string // as in 20G; "" if it is not known
}

// Restarts reports whether the guest needs a restart, now or later.
func (e Effect) Restarts() bool { return e.Restart != Never }

// TakesDown reports whether a running guest goes down, now or later.
func (e Effect) TakesDown() bool { return e.Restarts() || e.Stops }

// Changes reports whether there is anything to tell of the item.
func (it *Item) Changes() bool { return it.Change.Changes() || it.Owed || it.SwapsDisks() }

// SwapsDisks reports whether the guest gets volumes that the plan itself knows nothing of.
func (it *Item) SwapsDisks() bool { return it.Rebuild != nil || it.Carry != nil }

// IsVM reports whether the item is a VM itself, rather than something that goes with one.
func (it *Item) IsVM() bool { return it.Guest && it.VM != "" && it.Deposed == "" }

// Name returns what the log calls the item's object.
func (it *Item) Name() string {
	if it.IsVM() {
		return it.VM
	}
	return it.Key()
}

// Handle returns the narrowest name by which vms_allow can mean the item.
func (it *Item) Handle() string {
	if it.Deposed != "" || !it.Guest {
		return it.Addr.String()
	}
	return cmp.Or(it.VM, it.Addr.String())
}

// GoesLast reports whether the item waits for all others, because the run lives on its guest.
func (it *Item) GoesLast() bool { return it.Home.Kind != NotHome && it.Changes() }

// NeedsPlace reports whether this run takes the guest down, and so adds to those that are down.
func (it *Item) NeedsPlace() bool {
	return (it.Restart == Now || it.Restart == AfterUnlock || it.ReplacesRunning()) && !it.Down
}

// ReplacesRunning reports whether the item replaces a guest that runs.
func (it *Item) ReplacesRunning() bool { return it.Guest && it.Running && it.Action == plan.Replace }

// Outage names what takes the item's guest away and brings it back: a restart, a replace or a rebuild.
func (it *Item) Outage() string {
	switch {
	case it.Impact == ImpactRebuild:
		return string(ImpactRebuild)
	case it.Action == plan.Replace || it.InReplace && it.Down:
		return string(ImpactReplace)
	}
	return string(ImpactRestart)
}

// Load is the memory that a change adds to a node, and what is free there, in bytes. It is zero if that is not known.
type Load struct {
	Node        string // with its server
	Bytes, Free int64
}
