package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/ready"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
)

// parallelQuestions bounds the questions of all waits together. One to a silent
// agent keeps a worker of Proxmox's busy for 3 s, and a node has only a few.
const parallelQuestions = 16

// Probe asks Proxmox about one running guest, as a ready.Guest. It writes nothing, and so needs no lock.
// One goroutine has it at a time.
type Probe struct {
	in       *instance
	guest    guest.Guest // as its value has it
	heard    guest.Guest // with only what it has told this probe, so that no earlier lease counts
	keyed    bool
	fallback string

	knowsAgent bool // heard.Agent is as Proxmox has it
	cardless   bool
	denials    int // in a row
}

// Probe returns the probe of an item's guest, whose value is now, or nil if that guest is not meant to run.
// fallback is where to connect to if the guest has no static address, and no way to tell its lease.
func (a *Adapter) Probe(ctx context.Context, it *review.Item, now cty.Value, fallback string) (*Probe, error) {
	typ := it.Addr.Resource.Type
	g := guest.Read(typ, now)
	if !g.Exists || g.Template {
		return nil, nil
	}
	in, err := a.through(ctx, it.Provider, it.Addr.String())
	if err != nil {
		return nil, err
	}
	if guest.IsKeyed(typ) && !guest.IsCloned(typ) { // Its value does not say whether it runs.
		status, _ := in.pve.Status(ctx, g.Ref())
		g.Started = status.Running()
	}
	if guest.IsKeyed(typ) {
		a.heard.Store(in.address, g)
	}
	if !g.Started {
		return nil, nil
	}
	return newProbe(in, g, guest.IsKeyed(typ), fallback), nil
}

// ProbeRebooted returns the probe of a guest that Reboot has restarted, or nil if this process goes down with it.
func (a *Adapter) ProbeRebooted(at addr.Instance, fallback string) *Probe {
	r := a.deferral(at)
	if a.policy.HomeAt(r.guest.Addresses()).Kind == review.HoldsMachine {
		return nil
	}
	return newProbe(r.in, r.guest, false, fallback)
}

func newProbe(in *instance, g guest.Guest, keyed bool, fallback string) *Probe {
	p := &Probe{in: in, guest: g, heard: g.Unheard(), keyed: keyed, fallback: fallback}
	p.knowsAgent = g.Agent || g.Container || !keyed && !isClone(g)
	return p
}

// Waited returns how long the guest's own step has waited for it already.
func (p *Probe) Waited() time.Duration { return p.in.recordsOf(p.in.address).waited }

// inTurn makes one call about a guest when there is room for it.
func (a *Adapter) inTurn(ctx context.Context, call func() error) error {
	select {
	case a.questions <- struct{}{}:
		defer func() { <-a.questions }()
		return call()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// tellsAddresses reports whether the guest is a container or has an agent enabled, which a clone may inherit.
func (p *Probe) tellsAddresses(ctx context.Context) (bool, error) {
	if !p.knowsAgent {
		err := p.in.inTurn(ctx, func() error {
			config, err := p.in.pve.Config(ctx, p.heard.Ref())
			enabled, _, _ := strings.Cut(config.Get("agent"), ",")
			p.heard.Agent = enabled == "1" || config.Part("agent", "enabled") == "1"
			p.cardless = config.Get("net0") == ""
			return err
		})
		if err != nil {
			return false, err
		}
		p.knowsAgent = true
	}
	return p.heard.Container || p.heard.Agent, nil
}

// listen asks for the guest's interfaces, and keeps the answer for its facts.
func (p *Probe) listen(ctx context.Context, within time.Duration) error {
	var interfaces []guest.Interface
	err := p.in.inTurn(ctx, func() (err error) {
		if interfaces, err = p.in.interfacesOf(ctx, p.heard, within); api.IsMissing(err) {
			p.heard = p.in.follow(ctx, p.heard)
		}
		return err
	})
	p.denials++
	if !api.IsDenied(err) {
		p.denials = 0
	}
	if err == nil && len(interfaces) > 0 {
		p.heard.Heard = interfaces
		p.in.heard.Store(p.in.address, p.heard)
	}
	return err
}

// Address returns the guest's static address, else its lease, else the fallback if it can't tell one.
func (p *Probe) Address(ctx context.Context) (string, error) {
	configured := p.guest.Unheard()
	if !configured.AwaitsLease() {
		return configured.Address(), nil
	}
	tells, err := p.tellsAddresses(ctx)
	switch {
	case err != nil:
		return "", err
	case !tells:
		return cmp.Or(configured.Address(), p.fallback), nil
	}
	if err := p.listen(ctx, fullProbe); err != nil {
		return "", p.explain(err, "Debian's and Ubuntu's cloud images have no qemu-guest-agent, and only that can tell "+
			"a lease. Give the guest a static address, or take an image that has the agent, "+
			"or disable the agent and put the guest's name in DNS.")
	}
	if p.heard.AwaitsLease() {
		return "", fault.New(fault.Remote, "", "it runs, but tells of no lease").
			Then("Check the DHCP server of its network, and its bridge and VLAN, or give it a static address.")
	}
	return p.heard.Address(), nil
}

// Agent returns nil if the guest's agent answers. For a container, which has none, Proxmox tells of its network.
func (p *Probe) Agent(ctx context.Context) error {
	tells, err := p.tellsAddresses(ctx)
	switch {
	case err != nil:
		return err
	case !tells:
		return ready.Hopeless{Err: fault.New(fault.Remote, "", "it has no guest agent enabled").
			Then("Enable its agent, or put a port such as tcp:22 into vms_ready in place of agent.")}
	}
	return p.explain(p.listen(ctx, fullProbe), "Debian's and Ubuntu's cloud images have no qemu-guest-agent. "+
		"Take an image that has it, or put a port such as tcp:22 into vms_ready in place of agent.")
}

// explain turns the failure of a question into the answer that a wait tells of. ifSilent is the advice for an agent.
func (p *Probe) explain(err error, ifSilent string) error {
	switch {
	case err == nil:
		return nil
	case p.denials >= lastingDenials && !p.guest.Container:
		return ready.Hopeless{Err: fault.New(fault.Remote, "", "%w", err).Then("%s", agentDenied(p.guest, "", err).Next)}
	case p.denials >= lastingDenials, errors.Is(err, api.ErrGivenUp):
		return ready.Hopeless{Err: fault.New(fault.Remote, "", "%w", err).Then("Check the server and the token.")}
	case p.guest.Container, api.IsUnreachable(err) && !errors.Is(err, context.DeadlineExceeded):
		return fault.New(fault.Remote, "", "%w", err).Then("Check the server, the node and the guest's console.")
	}
	reason := "no answer in time"
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code != 0 {
		reason = refusal.Reason
	}
	return fault.New(fault.Remote, "", "its guest agent is enabled, but silent (%s)", reason).Then("%s", ifSilent)
}
