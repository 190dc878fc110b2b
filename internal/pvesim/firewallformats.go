package pvesim

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

const firewallNameShape = `[A-Za-z][A-Za-z0-9_-]+`

var (
	firewallName = matching(firewallNameShape)
	namesAlias   = like(`(dc/|guest/)?` + firewallNameShape)
	namesIPSet   = like(`\+(dc/|guest/|sdn/)?` + firewallNameShape)
	isPortRange  = like(`\d+(:\d+)?`)

	ipOrCIDR = formatBy(func(value string) error {
		_, err := parseNetwork(value)
		return err
	})
	addressSpec = atMost(512).and(formatBy(func(value string) error {
		_, err := addressListVersion(value)
		return err
	}))
)

// formatBy is a named format whose complaint depends on what is wrong.
func formatBy(verify func(string) error) rule {
	return func(_, value string) error {
		if err := verify(value); err != nil {
			return invalidFormat(err.Error())
		}
		return nil
	}
}

func ipOrAlias(place, value string) error {
	if namesAlias(value) {
		return nil
	}
	return ipOrCIDR(place, value)
}

// parseNetwork takes an address for the network that holds it alone.
func parseNetwork(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil && address.Zone() == "" {
		return netip.PrefixFrom(address, address.BitLen()), nil
	}
	network, err := netip.ParsePrefix(text)
	if err != nil {
		return network, errors.New("value does not look like a valid IP address or CIDR network")
	}
	return network, nil
}

func ipVersion(address netip.Addr) int { return 6 - 2*bit(address.Is4()) }

var errCommas = errors.New("extraneous commas in list")

// addressListVersion checks a rule's source or destination. It returns 0 for an alias or an IP set.
func addressListVersion(list string) (version int, err error) {
	if list == "" || strings.HasPrefix(list, "+") || namesAlias(list) {
		return 0, nil
	}
	if strings.HasSuffix(list, ",") {
		return 0, errCommas
	}
	for item := range strings.SplitSeq(list, ",") {
		address, err := firstAddress(item)
		switch {
		case err != nil:
			return 0, fmt.Errorf("invalid IP address: %w", err)
		case version != 0 && version != ipVersion(address):
			return 0, fmt.Errorf("detected mixed ipv4/ipv6 addresses in address list '%s'", list)
		case item != list && strings.Contains(item, "-"):
			return 0, errors.New("you can't use a range in a list")
		}
		version = ipVersion(address)
	}
	return version, nil
}

// firstAddress reads an address, a network or a range. Here, unlike in an alias, a network may have no host bits.
func firstAddress(item string) (netip.Addr, error) {
	from, to, isRange := strings.Cut(item, "-")
	network, err := parseNetwork(from)
	if isRange {
		last, lastErr := netip.ParseAddr(to)
		if lastErr != nil || last.Is4() != network.Addr().Is4() || last.Less(network.Addr()) {
			return last, fmt.Errorf("invalid range %s", item)
		}
	}
	if err == nil && network != network.Masked() {
		err = fmt.Errorf("invalid prefix %s", item)
	}
	return network.Addr(), err
}

func portSpec(orICMP bool) rule {
	return formatBy(func(list string) error { return checkPorts(list, orICMP) })
}

func checkPorts(list string, orICMP bool) error {
	if list == "" {
		return nil
	}
	if strings.HasSuffix(list, ",") {
		return errCommas
	}
	numbers, icmp := 0, false
	for item := range strings.SplitSeq(list, ",") {
		ends := strings.Split(item, ":")
		switch from, to := ends[0], ends[len(ends)-1]; {
		case orICMP && item != "" && isICMPType(item):
			icmp = true
		case slices.Contains(serviceNames, item):
		case !isPortRange(item):
			return fmt.Errorf("invalid port '%s'", item)
		case number(from) > 65535:
			return fmt.Errorf("invalid port '%s'", from)
		case number(to) > 65535:
			return fmt.Errorf("invalid port '%s'", to)
		case number(from) > number(to):
			return fmt.Errorf("backwards range '%s' not allowed, did you mean '%s:%s'?", item, to, from)
		default:
			numbers += len(ends)
		}
	}
	if icmp && numbers > 0 {
		return errors.New("ICMP ports not allowed in port range")
	}
	if numbers > 15 {
		return errors.New("too many entries in port list (> 15 numbers)")
	}
	return nil
}

func isProtocol(name string) bool { return name == "" || slices.Contains(protocolNames, name) }

func isICMPType(name string) bool {
	return name == "" || slices.Contains(icmpTypes[4], name) || slices.Contains(icmpTypes[6], name)
}
