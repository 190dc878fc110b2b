package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"
)

// Agent is how a VM's guest agent behaves, if the VM's options enable one. The zero value answers at once.
type Agent struct {
	Silent    bool          // it never answers
	BootDelay time.Duration // it is silent for so long after each start
	Delay     time.Duration // each answer takes so long, a refusal too

	// These two are of DHCP, and so also hold for a container.
	Lease      netip.Addr    // the address of each card with no static one; a loopback one lets a play reach the guest
	LeaseDelay time.Duration // for so long after each start, such a card has only a link-local address
}

// SetAgent sets the agent of the VMs with this name, made or yet to be made.
func (s *Server) SetAgent(name string, agent Agent) {
	defer s.edit()()
	s.agents[name] = agent
}

func (s *Server) agentPrivileges() []string {
	if s.options.Major == 8 {
		return []string{"VM.Monitor"}
	}
	return []string{"VM.GuestAgent.Audit", "VM.GuestAgent.Unrestricted"}
}

func (g *Guest) hasAgent() bool {
	return isTrue(parseProperties(g.Config["agent"], "enabled")["enabled"])
}

func (s *Server) agentOf(g *Guest) Agent {
	if agent, named := s.agents[g.Name()]; named {
		return agent
	}
	return s.options.Agent
}

func (s *Server) agentAnswers(g *Guest) bool {
	agent := s.agentOf(g)
	booted := time.Since(cmp.Or(g.upSince, g.Started)) >= agent.BootDelay
	return g.Running && !g.Paused && g.hasAgent() && !agent.Silent && booted
}

//nolint:staticcheck // the errors are in Proxmox's words
func (s *Server) askAgent(c *call, g *Guest) error {
	if err := s.need(c, guestPath(g.VMID), s.agentPrivileges()...); err != nil {
		return err
	}
	if err := s.checkPresent(g); err != nil {
		return err
	}
	if g.Config["agent"] == "" {
		return errors.New("No QEMU guest agent configured")
	}
	s.pause(s.agentOf(g).Delay)
	if !g.hasProcess() {
		return fmt.Errorf("VM %d is not running", g.VMID)
	}
	if !s.agentAnswers(g) {
		return errors.New("QEMU guest agent is not running")
	}
	return nil
}

func (s *Server) agentPing(c *call, g *Guest) (any, error) {
	return object{"result": object{}}, s.askAgent(c, g)
}

func (s *Server) agentInterfaces(c *call, g *Guest) (any, error) {
	if err := s.askAgent(c, g); err != nil {
		return nil, err
	}
	interfaces := []object{describeInterface("lo", "00:00:00:00:00:00", netip.MustParsePrefix("127.0.0.1/8"))}
	for _, key := range sortedKeys(g.Config) {
		if family(key) == "net" {
			index := key[len("net"):]
			address := s.cardAddress(g, g.booted["ipconfig"+index])
			interfaces = append(interfaces, describeInterface("eth"+index, g.MAC(key), address))
		}
	}
	return object{"result": interfaces}, nil
}

// cardAddress is the static one in a card's settings, or else a lease from a range kept for documentation.
func (s *Server) cardAddress(g *Guest, settings string) netip.Prefix {
	if static, err := netip.ParsePrefix(parseProperties(settings, "")["ip"]); err == nil {
		return static
	}
	switch agent := s.agentOf(g); {
	case time.Since(cmp.Or(g.upSince, g.Started)) < agent.LeaseDelay:
		return netip.MustParsePrefix("169.254.7.7/16")
	case agent.Lease.Is4():
		return netip.PrefixFrom(agent.Lease, 24)
	}
	return netip.MustParsePrefix(fmt.Sprintf("198.51.100.%d/24", 1+g.VMID%254))
}

func describeInterface(name, mac string, address netip.Prefix) object {
	return object{
		"name": name, "hardware-address": strings.ToLower(mac),
		"ip-addresses": []object{
			{"ip-address": address.Addr().String(), "ip-address-type": "ipv4", "prefix": address.Bits()},
		},
	}
}
