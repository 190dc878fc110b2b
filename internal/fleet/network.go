package fleet

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/plain"
)

// defaultPrefixLength is the inventory's network_prefix_length where it gives none.
const defaultPrefixLength = "24"

// Network is what the configuration gives a VM. What is empty is not compared.
type Network struct {
	Address   string // in CIDR form, or "dhcp"
	Gateway   string
	DNS       []string
	Sensitive bool               // its values must not be shown
	Place     func() fault.Place // where the user wrote it; may be nil
}

func (n Network) place() fault.Place {
	if n.Place == nil {
		return fault.Place{}
	}
	return n.Place()
}

func (n Network) show(value string) string {
	if n.Sensitive {
		return plain.Sensitive
	}
	return value
}

// CheckNetwork compares each host's network with its VM's; a host whose VM is
// not among networks is passed over. All mismatches come in one fault. The
// notes, for the log, say what could not be compared.
func CheckNetwork(hosts []Host, networks map[string]Network) (notes []string, err error) {
	var lines, named, gateless []string
	for _, h := range hosts {
		n, ok := networks[h.VM]
		if !ok {
			continue
		}
		c := comparison{network: n}
		c.addressing(h)
		c.nameservers(h)
		if c.named {
			named = append(named, h.Name)
		}
		if c.gateless {
			gateless = append(gateless, h.Name)
		}
		for _, m := range c.mismatches {
			if place := n.place(); place.File != "" {
				m += " (" + place.String() + ")"
			}
			lines = append(lines, h.Name+": "+m+".")
		}
	}
	if len(named) > 0 {
		notes = append(notes, "The address of "+few(named)+" was not compared, since ansible_host is a name.")
	}
	if len(gateless) > 0 {
		notes = append(notes, "The gateway of "+few(gateless)+" was not compared, since network_gateway is not set.")
	}
	if len(lines) > 0 {
		err = fault.New(fault.Configuration, "The inventory and the VM's settings disagree on the network",
			"%s", strings.Join(lines, "\n")).Then("Make the two agree.")
	}
	return notes, err
}

// comparison gathers the findings for one host.
type comparison struct {
	network         Network
	mismatches      []string
	named, gateless bool
}

func (c *comparison) expect(same bool, what, variable, inventory, configured string) {
	if !same {
		c.mismatches = append(c.mismatches, fmt.Sprintf("the %s is %s in the inventory (%s), but %s for the VM",
			what, inventory, variable, c.network.show(configured)))
	}
}

func (c *comparison) addressing(h Host) {
	configured := strings.TrimSpace(c.network.Address)
	if configured == "" || strings.EqualFold(configured, "dhcp") {
		return
	}
	address, length, hasLength := strings.Cut(configured, "/")
	c.named = isName(h.Address)
	if !c.named {
		c.expect(sameAddress(h.Address, address), "address", "ansible_host", h.Address, address)
	}
	if hasLength {
		want := cmp.Or(strings.TrimPrefix(strings.TrimSpace(h.PrefixLength), "/"), defaultPrefixLength)
		c.expect(sameNumber(want, length), "prefix length", "network_prefix_length", want, length)
	}
	if gateway := c.network.Gateway; gateway != "" {
		c.gateless = h.Gateway == ""
		if !c.gateless {
			c.expect(sameAddress(h.Gateway, gateway), "gateway", "network_gateway", h.Gateway, gateway)
		}
	}
}

// nameservers compares in order, since a resolver asks the first one first.
func (c *comparison) nameservers(h Host) {
	want, got, variable := words(h.DNS...), words(c.network.DNS...), "network_dns"
	if len(want) == 0 {
		want, variable = words(h.Gateway), "network_dns, which defaults to the gateway"
	}
	if len(want) > 0 && len(got) > 0 {
		c.expect(slices.EqualFunc(want, got, sameAddress), "list of nameservers", variable,
			strings.Join(want, " "), strings.Join(got, " "))
	}
}

// words splits values that were typed as one string.
func words(values ...string) []string {
	return strings.FieldsFunc(strings.Join(values, " "), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// isName tells a host name from an address. A mistyped address, such as
// 192.0.2.300, is no name: it must fail the comparison rather than escape it.
func isName(s string) bool {
	return !strings.Contains(s, ":") && (s == "" || strings.ContainsFunc(s, unicode.IsLetter))
}

func parseAddress(s string) (netip.Addr, bool) {
	a, err := netip.ParseAddr(strings.Trim(strings.TrimSpace(s), "[]"))
	return a.Unmap(), err == nil
}

func sameAddress(a, b string) bool {
	x, okX := parseAddress(a)
	y, okY := parseAddress(b)
	if okX && okY {
		return x == y
	}
	return strings.EqualFold(strings.TrimSpace(a), strings.TrimSpace(b))
}

func sameNumber(a, b string) bool {
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	return errX == nil && errY == nil && x == y
}
