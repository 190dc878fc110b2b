package gateway

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
)

// BlockedMark begins the reason with which a blocked call is answered.
const BlockedMark = "blocked by fleet.vms: "

// block is a write that did not reach Proxmox.
type block struct {
	fault  *fault.Fault
	reason string // as the caller was told
	pass   *Pass  // of the step that tried it, if that is plain
}

func (b *block) isIn(err error) bool { return err != nil && strings.Contains(err.Error(), b.reason) }

// write sends a write on, unless it does what no open Pass permits. who is the caller, as a sentence's subject.
func (g *Gateway) write(ctx context.Context, client *api.Client, r *api.Request, who string) (*api.Answer, error) {
	c, unreadable := parse(r)
	deeds := c.deeds()
	g.mu.Lock()
	applying := g.applying
	g.mu.Unlock()
	switch {
	case !applying:
		deeds = []deed{{kind: early}}
	case unreadable != nil && (guestRoute.MatchString(c.path) || haRoute.MatchString(c.path)):
		deeds = append(deeds, deed{kind: murky})
	}
	unannounced, err := g.unannounced(ctx, client, deeds)
	if err != nil && !g.options.WarnOnly {
		// Without its status, or the caller would take the read's refusal for the write's.
		reason := "it was not sent, as its check failed: " + err.Error()
		return nil, &api.Error{Method: r.Method, Path: r.Path, Reason: reason}
	}
	if len(unannounced) > 0 {
		if b := g.object(client.Endpoint(), c, unannounced, who); b != nil {
			return refusal(http.StatusForbidden, b.reason), nil
		}
	}
	answered, err := g.observe(ctx, client.Endpoint(), c)
	if err != nil {
		reason := "it was not sent, as its way back could not be recorded: " + err.Error()
		return nil, &api.Error{Method: r.Method, Path: r.Path, Reason: reason}
	}
	if b := g.fenced(ctx, client.Endpoint(), c, deeds); b != nil {
		return refusal(http.StatusForbidden, b.reason), nil
	}
	answer, err := client.Send(ctx, r)
	g.witness(client.Endpoint(), deeds, answer)
	if answer != nil {
		answered()
	}
	return g.unlessTaken(ctx, client.Endpoint(), deeds, answer), err
}

// unannounced returns the deeds that have an effect and no permit. It reads the guest only if that decides it.
func (g *Gateway) unannounced(ctx context.Context, client *api.Client, deeds []deed) (found []deed, err error) {
	config := sync.OnceValues(func() (api.Config, error) { return client.Config(ctx, deeds[0].guest) })
	for _, d := range deeds {
		if d.kind == bear || g.permitted(client.Endpoint(), d) {
			continue
		}
		switch {
		case d.kind == detach || d.kind == wipe || d.kind == swap || d.kind == shrink:
			has, err := config()
			if err != nil {
				return found, err
			}
			if !d.harms(has) {
				continue
			}
		case (d.kind == start || d.kind == stop) && !d.byHA:
			if status, err := client.Status(ctx, d.guest); err == nil && status.Running() == (d.kind == start) {
				continue
			}
		}
		found = append(found, d)
	}
	return found, nil
}

// object records a write that the plan does not have. It returns nil if that is only to be warned of.
func (g *Gateway) object(endpoint string, c call, deeds []deed, who string) *block {
	g.mu.Lock()
	defer g.mu.Unlock()
	b := &block{}
	name := fmt.Sprintf("VMID %d", deeds[0].guest.VMID)
	if own := g.passesOf(endpoint, deeds[0].guest.VMID); len(own) > 0 {
		b.pass = own[0]
		if b.pass.Name != "" {
			name = fmt.Sprintf("%s (%s)", b.pass.Name, name)
		}
	} else if len(g.passes) == 1 {
		b.pass = g.passes[0]
	}
	var phrases []string
	for _, d := range deeds {
		phrases = append(phrases, d.phrase(name))
	}
	// Its parameters are left out, since any of them may be a secret.
	tried := fmt.Sprintf("%s with %s %s", strings.Join(phrases, " and to "), c.method, c.path)
	why := "The plan did not announce that."
	if deeds[0].kind == early {
		why = "Nothing may be written while a run plans or only checks."
	}
	if g.options.WarnOnly {
		g.options.Warn(fault.New(fault.Remote, "Unplanned write was let through",
			"%s asked to %s. %s", who, tried, why).
			Then("Look at what it did. Without vms_enforce=false, such a write is blocked."))
		return nil
	}
	b.fault = fault.New(fault.Remote, "Unplanned write was blocked", "%s tried to %s. %s", who, tried, why).
		Then("%s", wayOn(deeds[0].kind))
	b.reason = refusal(0, BlockedMark+"the plan does not allow to "+tried).Reason
	if b.pass != nil {
		b.pass.seen.Blocked = true
	}
	g.blocked = append(g.blocked, b)
	return b
}

// fenced records a write that must stay unsent since another run may hold the lock, or returns nil. WarnOnly has no
// say in that.
func (g *Gateway) fenced(ctx context.Context, endpoint string, c call, deeds []deed) *block {
	g.mu.Lock()
	holding := g.holding
	g.mu.Unlock()
	if holding == nil {
		return nil
	}
	err := holding(ctx)
	if err == nil {
		return nil
	}
	cause := fault.All(err)[0]
	b := &block{
		reason: refusal(0, BlockedMark+"without the state's lock, "+c.method+" "+c.path+" is not sent").Reason,
		fault: fault.New(fault.State, "A write to Proxmox was held back",
			"%s %s was not sent, since another run may be at work. %s", c.method, c.path, cause.Detail).
			Then("Run again, which finishes what was begun. If the state's server is on a VM that is now off, " +
				"first start that in Proxmox, and name it in vms_last."),
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(deeds) > 0 {
		if own := g.passesOf(endpoint, deeds[0].guest.VMID); len(own) > 0 {
			b.pass = own[0]
			b.pass.seen.Blocked = true
		}
	}
	g.blocked = append(g.blocked, b)
	return b
}

func wayOn(k kind) string {
	const otherwise = "Else lock another release of the provider, or let the call through with vms_enforce=false."
	if k == early {
		return "Take out what makes that call, if you can. " + otherwise
	}
	return "What was written before it is kept. Run again, which plans what is left, and a restart if one is owed. " +
		"If the same is blocked again, make that change in Proxmox or take the edit back. " + otherwise
}

// witness notes what a write that was sent has done. answer is nil if there was none, and it may have worked.
func (g *Gateway) witness(endpoint string, deeds []deed, answer *api.Answer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, d := range deeds {
		// The provider takes a create that meets another guest for a success, and goes on with that guest.
		if d.kind == bear && (answer == nil || answer.OK() || mayHaveMade(answer)) {
			g.born[guestKey{endpoint, d.guest.VMID}] = true
		}
		if answer == nil || !answer.OK() {
			continue
		}
		for _, p := range g.passesOf(endpoint, d.guest.VMID) {
			if d.kind == start || d.kind == stop || d.kind == reboot {
				p.seen.WentDown = p.seen.WentDown || d.kind != start
				p.seen.LeftOff = d.kind == stop
				p.lastPower, p.seenOff = d.kind, time.Time{}
				p.started = p.started || d.kind == start
			}
		}
	}
}
