package plan

import "slices"

// Impact is what a change does to a running guest.
type Impact string

// The impacts. Their names are part of the result.
const (
	ImpactNone    Impact = "none"
	ImpactLive    Impact = "live"
	ImpactStart   Impact = "start"
	ImpactMigrate Impact = "migrate"
	ImpactRestart Impact = "restart"
	ImpactUnknown Impact = "unknown"
	ImpactStop    Impact = "stop"
	ImpactDetach  Impact = "detach"
	ImpactCreate  Impact = "create"
	ImpactReplace Impact = "replace"
	ImpactDestroy Impact = "destroy"
)

var mildestFirst = []Impact{
	ImpactNone, ImpactLive, ImpactStart, ImpactMigrate, ImpactRestart, ImpactUnknown,
	ImpactStop, ImpactDetach, ImpactCreate, ImpactReplace, ImpactDestroy,
}

// Worse returns the worse of two impacts.
func (i Impact) Worse(o Impact) Impact {
	if slices.Index(mildestFirst, o) > slices.Index(mildestFirst, i) {
		return o
	}
	return i
}

// Effect is what a change means in the world, in terms that need no knowledge
// of any one provider. The worst impact can hide a restart, so guards and
// ordering read the flags.
type Effect struct {
	Impact  Impact
	Reasons []string // one for each difference, as in "cores 4 -> 8"; never a secret
	Notes   []string // what else to know, such as what stays pending

	// OtherServer says that the configuration puts it on a server where it is not. A renamed server is no other.
	OtherServer bool

	Guest     bool     // it is a VM or a container
	Running   bool     // it runs now
	Restarts  bool     // a running guest goes down and comes back, or may
	Stops     bool     // a running guest goes down and stays down, is replaced or is destroyed
	NeedsOff  bool     // the change can't be written while it runs, so its restart can't be held back
	Owed      bool     // an earlier run left it a restart
	Detaches  []string // the disks that it loses, by interface
	Addresses []string // its IP addresses, as configured and as its agent reports them
	Pools     []string // what a create contends for with other creates, such as a node's store
}

// TakesDown reports whether a running guest goes down.
func (e Effect) TakesDown() bool { return e.Restarts || e.Stops }
