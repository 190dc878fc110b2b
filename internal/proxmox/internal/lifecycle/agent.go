package lifecycle

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/operation"
)

// The provider asks a guest's agent for its addresses until agent.timeout is
// over, in every read. So it is told not to ask at all, and we make that one
// request in its place.

const (
	quickProbe = time.Second      // for an answer in a refresh, which has the stored addresses to fall back on
	fullProbe  = 10 * time.Second // for an answer on which something depends
)

// reported names the attributes that come from the agent.
var reported = []string{"ipv4_addresses", "ipv6_addresses", "mac_addresses", "network_interface_names"}

// defaultAgent is what the provider takes a missing agent block for.
var defaultAgent = attributes{
	"enabled": cty.False, "trim": cty.False, "type": cty.StringVal("virtio"), "timeout": cty.StringVal("15m"),
}

// withoutAgentWait returns v with an agent block that makes the provider skip its wait.
// Two values that differ only in how they wait become equal, so that such a change restarts nothing.
func withoutAgentWait(v cty.Value) cty.Value {
	if !v.Type().HasAttribute("agent") {
		return v
	}
	agent := newBlock(v, "agent", defaultAgent)
	if own := blocks(v, "agent"); len(own) > 0 {
		agent = own[0]
	}
	agent = with(agent, attributes{"timeout": cty.StringVal("1s")}) // for a provider too old to skip the wait
	if agent.Type().HasAttribute("wait_for_ip") {
		skip := attributes{"disabled": cty.True, "ipv4": cty.False, "ipv6": cty.False}
		agent = withBlocks(agent, "wait_for_ip", newBlock(agent, "wait_for_ip", skip))
	}
	return withBlocks(v, "agent", agent)
}

// withAgentWait returns what the provider would have made of sent, given what it made of withoutAgentWait(sent).
func (in *instance) withAgentWait(got, sent cty.Value) cty.Value {
	list := blocks(got, "agent")
	if len(list) == 0 {
		return got
	}
	if own := blocks(sent, "agent"); len(own) > 0 {
		return withBlocks(got, "agent", withFrom(list[0], own[0], "timeout", "wait_for_ip"))
	}
	agent := with(list[0], attributes{"timeout": defaultAgent["timeout"]})
	if agent.Type().HasAttribute("wait_for_ip") {
		agent = withBlocks(agent, "wait_for_ip")
	}
	if isClone(in.guest(sent)) || with(agent, defaultAgent).RawEquals(agent) {
		return withBlocks(got, "agent")
	}
	return withBlocks(got, "agent", agent)
}

// answer is an agent's list of network interfaces.
type answer struct {
	level  operation.AgentLevel
	Result []struct {
		Name      string `json:"name"`
		MAC       string `json:"hardware-address"`
		Addresses []struct {
			Address string `json:"ip-address"`
			Type    string `json:"ip-address-type"`
		} `json:"ip-addresses"`
	} `json:"result"`
}

// mayHaveAgent includes a clone, which can inherit an agent that its value does not show.
func mayHaveAgent(g guest.Guest) bool {
	return !g.Container && (g.Agent || isClone(g) && len(g.Value.Get("agent").List()) == 0)
}

func skipsAddresses(g guest.Guest) bool {
	return g.Value.Get("agent", "wait_for_ip", "disabled").Bool()
}

// ask puts one question to a running guest's agent. Any failure is silence.
func (in *instance) ask(ctx context.Context, g guest.Guest, within time.Duration) answer {
	a, _ := in.probe(ctx, g, within)
	return a
}

// agentLevel returns how much a guest's agent says before a restart, which is what the restart then waits for.
// One lost answer must not pass for a guest that has no agent.
func (in *instance) agentLevel(ctx context.Context, g guest.Guest) (operation.AgentLevel, error) {
	answeredOnce := len(g.Value.Get("network_interface_names").List()) > 0
	for try := 1; ; try++ {
		a, err := in.probe(ctx, g, fullProbe)
		lost := api.IsUnreachable(err) && !errors.Is(err, context.DeadlineExceeded)
		switch {
		case api.IsDenied(err) && (try > 1 || !answeredOnce):
			in.opts.Log.Warn(agentDenied(g, "counts as back as soon as it runs", err))
			return a.level, nil
		case lost && try == readTries:
			return a.level, unanswered(g, "ask the guest agent of", err)
		case !lost && (err == nil || !answeredOnce || try > 1):
			return a.level, nil
		}
		if err := sleep(ctx, time.Duration(try)*firstRetry); err != nil {
			return a.level, err
		}
	}
}

// probe is ask, with the cause of a silence.
func (in *instance) probe(ctx context.Context, g guest.Guest, within time.Duration) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	var a answer
	path := g.Ref().Path() + "/agent/network-get-interfaces"
	if !mayHaveAgent(g) {
		return answer{}, nil
	}
	if err := in.pve.Call(ctx, http.MethodGet, path, nil, &a); err != nil {
		return answer{}, err
	}
	has := map[string]bool{}
	for _, nic := range a.Result {
		for _, address := range nic.Addresses {
			ip, err := netip.ParseAddr(address.Address)
			onCard := ip.IsLoopback() && slices.Contains(g.MACs(), strings.ToUpper(nic.MAC)) // as in a simulation
			if err == nil && (ip.IsGlobalUnicast() || onCard) && nic.Name != "lo" {
				has[address.Type] = true
			}
		}
	}
	wanted := g.Value.Get("agent", "wait_for_ip")
	a.level = operation.Answering
	if len(has) > 0 && (has["ipv4"] || !wanted.Get("ipv4").Bool()) && (has["ipv6"] || !wanted.Get("ipv6").Bool()) {
		a.level = operation.Addressed
	}
	return a, nil
}

// probeAgain is probe within a wait. A probe that runs out of time can't tell a silent agent
// from a silent Proxmox, so it is followed by a call that can. The wait ends if that stays unanswered.
func (in *instance) probeAgain(ctx context.Context, g guest.Guest) (answer, error) {
	a, silence := in.probe(ctx, g, fullProbe)
	if errors.Is(silence, context.DeadlineExceeded) {
		_, _ = in.pve.Status(ctx, g.Ref()) // The client keeps count.
	}
	return a, silence
}

// into returns v with the answer in it, as the provider stores one. An answer without addresses empties the lists.
func (a answer) into(v cty.Value) cty.Value {
	if a.level != operation.Addressed || skipsAddresses(guest.Read(guest.VMType, v)) {
		none := texts(nil)
		nested := cty.ListValEmpty(cty.List(cty.String))
		return with(v, attributes{
			"ipv4_addresses": nested, "ipv6_addresses": nested, "mac_addresses": none, "network_interface_names": none,
		})
	}
	var ipv4, ipv6 []cty.Value
	var macs, names []string
	for _, nic := range a.Result {
		byType := map[string][]string{}
		for _, address := range nic.Addresses {
			byType[address.Type] = append(byType[address.Type], address.Address)
		}
		ipv4, ipv6 = append(ipv4, texts(byType["ipv4"])), append(ipv6, texts(byType["ipv6"]))
		macs, names = append(macs, strings.ToUpper(nic.MAC)), append(names, nic.Name)
	}
	return with(v, attributes{
		"ipv4_addresses": cty.ListVal(ipv4), "ipv6_addresses": cty.ListVal(ipv6),
		"mac_addresses": texts(macs), "network_interface_names": texts(names),
	})
}

func texts(list []string) cty.Value {
	if len(list) == 0 {
		return cty.ListValEmpty(cty.String)
	}
	values := make([]cty.Value, len(list))
	for i, s := range list {
		values[i] = cty.StringVal(s)
	}
	return cty.ListVal(values)
}

func reportsAddresses(g guest.Guest) bool { return g.Started && mayHaveAgent(g) && !skipsAddresses(g) }

// question gets the answer of a guest's agent.
type question func(guest.Guest) answer

func (in *instance) asking(ctx context.Context, within time.Duration) question {
	return func(g guest.Guest) answer { return in.ask(ctx, g, within) }
}

// askAhead asks the stored guest's agent while the guest is being read. Its
// answer is used only if the guest is still there; else the question is put anew.
func (in *instance) askAhead(ctx context.Context, stored guest.Guest) question {
	var early chan answer
	if reportsAddresses(stored) {
		early = make(chan answer, 1)
		go func() { early <- in.ask(ctx, stored, quickProbe) }()
	}
	return func(g guest.Guest) answer {
		if early != nil && g.Ref() == stored.Ref() {
			return <-early
		}
		return in.ask(ctx, g, quickProbe)
	}
}

// withAddresses fills in what a guest's agent reports now. If it is silent,
// what it reported in earlier stays, so that silence alone changes nothing.
func (in *instance) withAddresses(v, earlier cty.Value, ask question) cty.Value {
	g, was := in.guest(v), in.guest(earlier)
	if !reportsAddresses(g) {
		return v
	}
	a := ask(g)
	if a.level == operation.Addressed {
		return a.into(v)
	}
	if was.Started && was.Value.Get("ipv4_addresses").Set() {
		in.unaddressed = a.level == operation.Answering
		return withFrom(v, earlier, reported...)
	}
	return v
}

func agentTimeout(g guest.Guest) time.Duration {
	if d, err := time.ParseDuration(g.Value.Get("agent", "timeout").Text()); err == nil {
		return d
	}
	return 15 * time.Minute
}

// awaitAgent returns v with its addresses once the guest's agent says at
// least this much, or api.ErrTimeout after bound, or the 403 that ended the wait.
func (in *instance) awaitAgent(
	ctx context.Context, v cty.Value, least operation.AgentLevel, bound time.Duration,
) (cty.Value, error) {
	g := in.guest(v)
	if !mayHaveAgent(g) {
		return v, nil
	}
	var a answer
	err := in.await(ctx, g, "its guest agent", bound, func() (bool, error) {
		var silence error
		if a, silence = in.probeAgain(ctx, g); api.IsMissing(silence) {
			g = in.follow(ctx, g)
		}
		return a.level >= least, denialBefore(least, silence)
	})
	if !g.Agent && a.level == operation.Silent { // a clone that has none
		return v, err
	}
	return a.into(v), err
}

// awaitAddresses fills in the addresses of a guest that was just started. It waits for
// them only where they can be expected: a blank VM has no system to run an
// agent, unless its configuration says that it waits for one.
func (in *instance) awaitAddresses(ctx context.Context, v cty.Value) (cty.Value, error) {
	g := in.guest(v)
	least := operation.Silent
	expected := !isBlank(g) || len(g.Value.Get("agent", "wait_for_ip").List()) > 0 || in.hasCommands
	if g.Agent && !skipsAddresses(g) && expected {
		least = operation.Addressed
	}
	if least == operation.Addressed && in.opts.ReadyTimeout > 0 && !in.hasCommands && !g.Value.Get("reboot").Bool() {
		return in.awaitIfNeeded(ctx, v)
	}
	v, err := in.awaitAgent(ctx, v, least, agentTimeout(g))
	if api.IsDenied(err) {
		in.remote.Warn(agentDenied(g, "runs, but its addresses are not known", err))
		return v, nil
	}
	if errors.Is(err, api.ErrTimeout) {
		in.remote.Warn(fault.New(fault.Remote, "Guest agent is silent",
			"%s runs, but reported no address within %s.", label(g), agentTimeout(g)).
			Then("Check that qemu-guest-agent runs in it."))
		return v, nil
	}
	return v, err
}
