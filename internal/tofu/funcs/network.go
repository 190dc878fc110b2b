package funcs

import (
	"errors"
	"fmt"
	"math/big"
	"net"
	"regexp"
	"strings"

	"github.com/apparentlymart/go-cidr/cidr"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/gocty"
)

func networkFunctions() table {
	prefix, newbits := param("prefix", cty.String), param("newbits", cty.Number)
	return table{
		"cidrcontains": define(cty.Bool, texts("containing_prefix", "contained_ip_or_prefix"),
			inNetwork(networkContains)),
		"cidrhost":    define(cty.String, params{prefix, param("hostnum", cty.Number)}, inNetwork(host)),
		"cidrnetmask": define(cty.String, params{prefix}, inNetwork(netmask)),
		"cidrsubnet":  define(cty.String, params{prefix, newbits, param("netnum", cty.Number)}, inNetwork(subnet)),
		"cidrsubnets": function.New(&function.Spec{
			Params:       params{prefix},
			VarParam:     &newbits,
			Type:         function.StaticReturnType(cty.List(cty.String)),
			RefineResult: notNull,
			Impl:         func(args []cty.Value, _ cty.Type) (cty.Value, error) { return inNetwork(subnets)(args) },
		}),
	}
}

// whole returns argument i as a whole number.
func whole[N int | *big.Int](args []cty.Value, i int) (N, error) {
	var n N
	if err := gocty.FromCtyValue(args[i], &n); err != nil {
		return n, function.NewArgError(i, err)
	}
	return n, nil
}

var leadingZeros = regexp.MustCompile(`(^|[.:])0+([0-9a-fA-F])`)

// unpadded drops the leading zeros that the language reads as decimal and Go refuses.
func unpadded(address string) string { return leadingZeros.ReplaceAllString(address, "$1$2") }

func parseNetwork(s string) (*net.IPNet, error) {
	_, network, err := net.ParseCIDR(unpadded(s))
	if err != nil {
		return nil, fmt.Errorf("%q is not an address with a prefix length, such as 192.0.2.0/24", s)
	}
	return network, nil
}

// inNetwork hands body its first argument as a network.
func inNetwork(body func(*net.IPNet, []cty.Value) (cty.Value, error)) func([]cty.Value) (cty.Value, error) {
	return func(args []cty.Value) (cty.Value, error) {
		network, err := parseNetwork(args[0].AsString())
		if err != nil {
			return cty.NilVal, function.NewArgError(0, err)
		}
		return body(network, args)
	}
}

func host(network *net.IPNet, args []cty.Value) (cty.Value, error) {
	n, err := whole[*big.Int](args, 1)
	if err != nil {
		return cty.NilVal, err
	}
	ip, err := cidr.HostBig(network, n)
	return cty.StringVal(ip.String()), err
}

func netmask(network *net.IPNet, _ []cty.Value) (cty.Value, error) {
	if network.IP.To4() == nil {
		return cty.NilVal, function.NewArgErrorf(0, "only an IPv4 network has a netmask")
	}
	return cty.StringVal(net.IP(network.Mask).String()), nil
}

func subnet(network *net.IPNet, args []cty.Value) (cty.Value, error) {
	bits, err := whole[int](args, 1)
	if err != nil {
		return cty.NilVal, err
	}
	n, err := whole[*big.Int](args, 2)
	if err != nil {
		return cty.NilVal, err
	}
	part, err := cidr.SubnetBig(network, bits, n)
	if err != nil {
		return cty.NilVal, err
	}
	return cty.StringVal(part.String()), nil
}

// subnets lays the subnets out in order, each at the first free address that suits its size.
func subnets(network *net.IPNet, args []cty.Value) (cty.Value, error) {
	if len(args) == 1 {
		return cty.ListValEmpty(cty.String), nil
	}
	ones, size := network.Mask.Size()
	var parts []cty.Value
	var last *net.IPNet
	for i := 1; i < len(args); i++ {
		bits, err := whole[int](args, i)
		if err != nil {
			return cty.NilVal, err
		}
		if most := min(32, size-ones); bits < 1 || bits > most {
			return cty.NilVal, function.NewArgErrorf(i, "%s can be extended by 1 to %d bits", network, most)
		}
		next, wrapped := &net.IPNet{IP: network.IP, Mask: net.CIDRMask(ones+bits, size)}, false
		if last != nil {
			next, wrapped = cidr.NextSubnet(last, ones+bits)
		}
		if wrapped || !network.Contains(next.IP) {
			return cty.NilVal, function.NewArgErrorf(i, "%s has no room for a /%d after %s", network, ones+bits, last)
		}
		parts, last = append(parts, cty.StringVal(next.String())), next
	}
	return cty.ListVal(parts), nil
}

func networkContains(network *net.IPNet, args []cty.Value) (cty.Value, error) {
	first, last, err := span(args[1].AsString())
	if err != nil {
		return cty.NilVal, function.NewArgError(1, err)
	}
	if (first.To4() == nil) != (network.IP.To4() == nil) {
		return cty.NilVal, errors.New("one argument is IPv4 and the other IPv6")
	}
	return cty.BoolVal(network.Contains(first) && network.Contains(last)), nil
}

// span returns the first and last address of a network, or one address twice.
func span(s string) (first, last net.IP, err error) {
	if strings.Contains(s, "/") {
		network, err := parseNetwork(s)
		if err != nil {
			return nil, nil, err
		}
		first, last = cidr.AddressRange(network)
		return first, last, nil
	}
	first = net.ParseIP(unpadded(s))
	if first == nil {
		return nil, nil, fmt.Errorf("%q is neither an address nor a network", s)
	}
	return first, first, nil
}
