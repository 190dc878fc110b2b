package gateway

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"fleet.vms/internal/fault"
)

// Permit is what the review announced for one step of the apply. The zero Permit allows only harmless writes.
type Permit struct {
	Endpoint string
	VMID     int    // 0 if the step is no guest's, or if its create has yet to choose one
	Name     string // what to call the guest

	Off                 bool // it does not run now, so whatever this step starts, it may restart
	Start, Stop, Reboot bool
	Destroy             bool
	MigrateTo           string   // a node
	Loses               []string // slots, such as scsi1
	Volume              string   // one that the step erases
	// Grace, if set, turns a stop of the VM into a shutdown, which cuts the power only after so long.
	Grace time.Duration
	// Create allows anything on a guest that the run has made, but nothing on another that has the VMID.
	Create bool
}

func (p *Pass) allows(d deed, born bool) bool {
	switch {
	case d.kind == erase && d.subject == p.Volume:
		return true
	case p.Create:
		return born && (p.VMID == 0 || p.VMID == d.guest.VMID)
	case p.VMID == 0 || p.VMID != d.guest.VMID:
		return false
	}
	// To migrate a guest that is off, the provider takes it out of HA and then puts it back as it was.
	returnsToHA := d.byHA && p.MigrateTo != "" && p.Off
	ownStart := p.Off && p.started
	switch d.kind {
	case start:
		return p.Start || returnsToHA
	case stop:
		return p.Stop || ownStart || returnsToHA
	case reboot:
		return p.Reboot || ownStart
	case destroy, erase:
		return p.Destroy
	case migrate:
		return p.MigrateTo != "" && strings.EqualFold(p.MigrateTo, d.subject)
	case detach, swap:
		return slices.Contains(p.Loses, d.subject)
	}
	return false
}

// Pass is a Permit that is in force.
type Pass struct {
	Permit
	gateway  *Gateway
	seen     Seen
	started  bool
	call     followedCall
	amend    func(url.Values) // may be nil
	observer Observer         // likewise

	lastPower kind      // the latest power call that Proxmox took; bear before the first
	seenOff   time.Time // when the provider first saw the guest off since, if that was a reboot
}

// Seen is what the gateway saw of a guest while its Pass was open.
type Seen struct {
	WentDown bool // it was sent a shutdown or a reboot
	LeftOff  bool // and no start since
	Blocked  bool
}

// Open puts a permit in force, until the Pass is closed.
func (g *Gateway) Open(p Permit) *Pass {
	g.mu.Lock()
	defer g.mu.Unlock()
	pass := &Pass{Permit: p, gateway: g}
	g.passes = append(g.passes, pass)
	return pass
}

// Close ends a Pass, whose step has failed with err or not. It returns that failure,
// with what was blocked in the place of the provider's own words for it, even if the provider had none.
func (p *Pass) Close(err error) error {
	g := p.gateway
	g.mu.Lock()
	defer g.mu.Unlock()
	g.passes = slices.DeleteFunc(g.passes, func(other *Pass) bool { return other == p })
	return g.takeBlocks(err, func(b *block) bool { return b.pass == p || b.pass == nil && b.isIn(err) })
}

// Unclaimed is Close for what no step was found to have tried, and for all that was blocked before the apply.
func (g *Gateway) Unclaimed(err error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.takeBlocks(err, func(*block) bool { return true })
}

func (g *Gateway) takeBlocks(err error, own func(*block) bool) error {
	var faults fault.List
	rest := fault.All(err)
	g.blocked = slices.DeleteFunc(g.blocked, func(b *block) bool {
		if !own(b) {
			return false
		}
		faults = append(faults, b.fault)
		rest = slices.DeleteFunc(rest, func(f *fault.Fault) bool { return b.isIn(f) && f.Next == "" })
		return true
	})
	if len(faults) == 0 {
		return err
	}
	return append(faults, rest...).Err()
}

// Seen returns what has been seen of a guest under its open passes.
func (g *Gateway) Seen(endpoint string, vmid int) (all Seen) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range g.passesOf(endpoint, vmid) {
		all.WentDown = all.WentDown || p.seen.WentDown
		all.LeftOff = all.LeftOff || p.seen.LeftOff
		all.Blocked = all.Blocked || p.seen.Blocked
	}
	return all
}

// Born says that a guest is proven to be of a create's own making, though the gateway may not have seen it made.
func (g *Gateway) Born(endpoint string, vmid int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.born[guestKey{endpoint, vmid}] = true
}

func (g *Gateway) passesOf(endpoint string, vmid int) []*Pass {
	return slices.DeleteFunc(slices.Clone(g.passes), func(p *Pass) bool {
		return p.Endpoint != endpoint || p.VMID != vmid || vmid == 0
	})
}

func (g *Gateway) permitted(endpoint string, d deed) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	born := g.born[guestKey{endpoint, d.guest.VMID}]
	return slices.ContainsFunc(g.passes, func(p *Pass) bool { return p.Endpoint == endpoint && p.allows(d, born) })
}
