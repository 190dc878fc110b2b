package gateway

import (
	"context"
	"net/http"
	"regexp"

	"fleet.vms/internal/proxmox/internal/api"
)

// The provider repeats a create that Proxmox refuses for its VMID, takes the second refusal for a success,
// and goes on to write to the guest that has the VMID. So it only hears of that refusal if the guest is its own.

var (
	// clash matches how the cluster's file system refuses a VMID that is in use on another node.
	// A clone learns that only as the outcome of its task.
	clash = regexp.MustCompile(`/\d+\.conf' failed: File exists`)
	// saysTaken matches each of Proxmox's refusals of a VMID that is in use.
	saysTaken = regexp.MustCompile(`already exists|` + clash.String())
)

// Birth is the making of one guest under a VMID that others may take at any moment.
type Birth struct {
	Endpoint string
	VMID     int
	// SentBefore is set if a request of an earlier run for the same guest may still reach Proxmox.
	SentBefore bool
	// IsOwn is asked about the guest that has the VMID, if an earlier request may have made it. Nil proves nothing.
	IsOwn func(context.Context) bool
}

// Outcome is what became of a Birth's VMID.
type Outcome int

// The outcomes.
const (
	Uncontested Outcome = iota // nothing shows that another guest has it
	Lost                       // another guest has it, and no request has made anything
	Doubtful                   // a guest has it that an earlier request may have made, but nothing proves that
)

type birth struct {
	Birth
	accepted bool // Proxmox has begun a task for it
	unclear  bool // a request may have made the guest, and its caller does not know
	refused  bool // its caller was stopped, since the VMID is in use
}

// Attend calls send, which makes a guest, and keeps that from going on with another's.
func (g *Gateway) Attend(b Birth, send func() error) (Outcome, error) {
	key := guestKey{b.Endpoint, b.VMID}
	attended := &birth{Birth: b, unclear: b.SentBefore}
	g.mu.Lock()
	g.births[key] = attended
	g.mu.Unlock()

	err := send()

	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.births, key)
	if !attended.refused && (err == nil || !clash.MatchString(err.Error())) {
		return Uncontested, err
	}
	delete(g.born, key)
	if attended.unclear {
		return Doubtful, err
	}
	return Lost, err
}

// unlessTaken returns the answer to a write, or a refusal that ends the create if that has met another's guest.
// answer is nil if there was none.
func (g *Gateway) unlessTaken(ctx context.Context, endpoint string, deeds []deed, answer *api.Answer) *api.Answer {
	if len(deeds) == 0 || deeds[0].kind != bear {
		return answer
	}
	b := g.noteAnswer(guestKey{endpoint, deeds[0].guest.VMID}, answer)
	if b == nil || answer == nil || answer.OK() || !saysTaken.MatchString(answer.Reason) || g.isOwn(ctx, b) {
		return answer
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	b.refused = true
	return refusal(http.StatusConflict, "another guest has this VMID")
}

// noteAnswer returns the birth that a create belongs to, or nil.
func (g *Gateway) noteAnswer(key guestKey, answer *api.Answer) *birth {
	g.mu.Lock()
	defer g.mu.Unlock()
	b := g.births[key]
	if b != nil {
		// The provider repeats even a create that was accepted, if it can't read how its task ended.
		b.unclear = b.unclear || b.accepted || answer == nil || mayHaveMade(answer)
		b.accepted = b.accepted || answer != nil && answer.OK()
	}
	return b
}

func (g *Gateway) isOwn(ctx context.Context, b *birth) bool {
	g.mu.Lock()
	unclear := b.unclear
	g.mu.Unlock()
	return unclear && b.IsOwn != nil && b.IsOwn(ctx)
}

func mayHaveMade(refused *api.Answer) bool {
	return refused.Code >= http.StatusInternalServerError && !saysTaken.MatchString(refused.Reason)
}
