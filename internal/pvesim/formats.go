package pvesim

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// Proxmox's named formats, each with the words of its refusal.

func like(pattern string) func(string) bool {
	return regexp.MustCompile(`^(?:` + pattern + `)$`).MatchString
}

const (
	dnsLabel    = `[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?`
	uuidShape   = `[a-fA-F0-9]{8}(-[a-fA-F0-9]{4}){3}-[a-fA-F0-9]{12}`
	rangesShape = `\d+(-\d+)?(;\d+(-\d+)?)*`
	storeShape  = `(?i)[a-z][a-z0-9_.-]*[a-z0-9]`
)

var (
	isDNSName = like(`(` + dnsLabel + `\.)*` + dnsLabel)

	dnsName  = format(isDNSName, "value does not look like a valid DNS name")
	nodeName = format(like(dnsLabel), "value does not look like a valid node name")
	configID = format(like(`(?i)[a-z][a-z0-9_-]+`), "invalid configuration ID 'VALUE'")
	storeID  = format(like(`..+`), "storage ID 'VALUE' cannot be shorter than 2 characters").and(
		format(like(storeShape), "storage ID 'VALUE' contains illegal characters"))
	volumeID    = format(like(storeShape+`:.+`), "unable to parse volume ID 'VALUE'")
	bridgeID    = format(like(`[-_.\w]+`), "invalid bridge ID 'VALUE'")
	poolID      = format(like(`[A-Za-z0-9._-]+(/[A-Za-z0-9._-]+)*`), "pool name 'VALUE' contains invalid characters")
	urlEncoded  = format(like(`[-%a-zA-Z0-9_.!~*'()]*`), "invalid urlencoded string: VALUE")
	diskSize    = format(like(`\d+(\.\d+)?([KMGT](iB)?)?`), "value does not look like a valid disk size: VALUE")
	tagList     = listOf(format(like(`(?i)[a-z0-9_][a-z0-9_+.-]*`), "invalid characters in tag"))
	addressList = listOf(format(isAddress, "value does not look like a valid address: VALUE"))
	vmID        = integer(-unbounded, unbounded).and(
		format(like(`[1-9]\d{2,8}`), "value does not look like a valid VM ID"))
	macAddress = format(like(`(?i)[a-f0-9][02468ace](:[a-f0-9]{2}){5}`),
		"value does not look like a valid unicast MAC address")
	startupOrder = format(like(`(?:,*(order=|up=|down=)?\d+(?:,+|$))+`), "unable to parse startup options")

	contentKind = format(like(`images|rootdir|vztmpl|iso|backup|snippets|import|none`), "invalid content type 'VALUE'")

	ipv4       = format(isIPv4, "value does not look like a valid IPv4 address")
	ipv6       = format(isIPv6, "value does not look like a valid IPv6 address")
	ipv4Config = format(isNetwork(isIPv4, "dhcp", "manual"),
		"value does not look like a valid ipv4 network configuration")
	ipv6Config = format(isNetwork(isIPv6, "dhcp", "manual", "auto"),
		"value does not look like a valid ipv6 network configuration")
)

func isIPv4(value string) bool {
	address, err := netip.ParseAddr(value)
	return err == nil && address.Is4()
}

func isIPv6(value string) bool {
	address, err := netip.ParseAddr(value)
	return err == nil && address.Is6() && address.Zone() == ""
}

func isAddress(value string) bool { return isIPv6(value) || isDNSName(value) }

// isNetwork takes one of the words, or an address with a prefix of at least 8 bits.
func isNetwork(isIP func(string) bool, words ...string) func(string) bool {
	return func(value string) bool {
		prefix, err := netip.ParsePrefix(value)
		return slices.Contains(words, value) || err == nil && isIP(prefix.Addr().String()) && prefix.Bits() >= 8
	}
}

// volumeOr also takes a host's path, and the given words.
func volumeOr(words ...string) rule {
	return func(place, value string) error {
		if slices.Contains(words, value) || strings.HasPrefix(value, "/") {
			return nil
		}
		return volumeID(place, value)
	}
}

func hotplugFeatures(place, value string) error {
	if value == "0" || value == "1" {
		return nil
	}
	return hotplugFeatureList(place, value)
}

var hotplugFeatureList = listOf(
	format(like(`network|disk|cpu|memory|usb|cloudinit`), "invalid hotplug feature 'VALUE'"))
