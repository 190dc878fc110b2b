package pvesim

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// Interfaces are the bridges and VLANs that were made on a node through the API, by name.
type Interfaces struct {
	Written map[string]Settings `json:"written,omitempty"`
	Applied map[string]Settings `json:"applied,omitempty"` // as of the last reload
}

var (
	interfaceName   = format(like(`(?i)[a-z][a-z0-9_]{1,20}([:.]\d+)?`), "invalid network interface name 'VALUE'")
	interfaceFields = rules{
		"type!": nil, "comments": nil, "autostart": boolean, "mtu": integer(1280, 65520),
		"cidr":    format(isNetwork(isIPv4), "value does not look like a valid CIDRv4 network"),
		"cidr6":   format(isNetwork(isIPv6), "value does not look like a valid CIDRv6 network"),
		"gateway": ipv4, "gateway6": ipv6,
		"bridge_ports": listOf(interfaceName), "bridge_vlan_aware": boolean,
		"bridge_vids":     listOf(format(vlanRangePattern.MatchString, "invalid VLAN configuration 'VALUE'")),
		"vlan-raw-device": interfaceName, "vlan-id": integer(1, 4094),
	}
	interfaceID     = rules{"iface!": interfaceName}
	vlanNamePattern = regexp.MustCompile(`^(?:(\S+)\.|vlan)(\d+)$`)
)

var interfaceRoutes = []route{
	changeNetwork("POST", "", (*Server).createInterface, interfaceID, interfaceFields),
	changeNetwork("PUT", "/{iface}", (*Server).updateInterface, interfaceID, interfaceFields, rules{"delete": configIDs}),
	changeNetwork("DELETE", "/{iface}", (*Server).deleteInterface, interfaceID),
	changeNetwork("PUT", "", (*Server).reloadNetwork, rules{"regenerate-frr": boolean}),
	changeNetwork("DELETE", "", (*Server).revertNetwork),
}

func changeNetwork(method, path string, handle func(*Server, *call, *node) (any, error), params ...rules) route {
	return on(method, "/nodes/{node}/network"+path, func(s *Server, c *call) (any, error) {
		if err := s.need(c, "/nodes/"+c.vars["node"], "Sys.Modify"); err != nil {
			return nil, err
		}
		if kind := c.Params["type"]; kind != "" && kind != "bridge" && kind != "vlan" {
			reason := "the simulator makes no interface of type " + kind
			return nil, &refusal{status: http.StatusNotImplemented, reason: reason}
		}
		if err := c.checkParams(takes(params...)); err != nil {
			return nil, err
		}
		return handle(s, c, s.nodes[c.vars["node"]])
	})
}

// inLayout reports whether the node had this interface from the start.
func (n *node) inLayout(name string) bool {
	named := func(b Bridge) bool { return b.Name == name }
	return name == physicalPort || n.layout != nil && slices.ContainsFunc(n.layout.Bridges, named)
}

func (n *node) checkChangeable(name string) error {
	switch {
	case n.inLayout(name):
		return &refusal{status: http.StatusNotImplemented, reason: "the simulator cannot change " + name + " of its layout"}
	case n.made.Written[name] == nil:
		return badParam("iface", "interface does not exist")
	}
	return nil
}

func (*Server) createInterface(c *call, n *node) (any, error) {
	name := c.Params["iface"]
	if n.inLayout(name) || n.made.Written[name] != nil {
		return nil, badParam("iface", "interface already exists")
	}
	return nil, n.writeInterface(name, c.sent(interfaceFields))
}

func (*Server) updateInterface(c *call, n *node) (any, error) {
	name := c.vars["iface"]
	if err := n.checkChangeable(name); err != nil {
		return nil, err
	}
	kept := Settings(without(n.made.Written[name], splitList(c.Params["delete"])...))
	return nil, n.writeInterface(name, merge(kept, c.sent(interfaceFields)))
}

// writeInterface takes any port that no other has, as a layout does not tell a node's network cards.
func (n *node) writeInterface(name string, set Settings) error {
	for _, other := range sortedKeys(n.made.Written) {
		if err := checkShared(set, n.made.Written[other], other); err != nil && other != name {
			return err
		}
	}
	set["bridge_ports"] = strings.Join(sortedSet(set["bridge_ports"]), " ")
	set["bridge_vids"] = cmp.Or(strings.Join(splitList(set["bridge_vids"]), " "), "2-4094")
	if _, aware := set["bridge_vlan_aware"]; aware {
		set["bridge_vlan_aware"] = "1" // even a 0 is written as yes
	} else {
		delete(set, "bridge_vids")
	}
	if m := vlanNamePattern.FindStringSubmatch(name); m != nil && set["type"] == "vlan" {
		set["vlan-raw-device"], set["vlan-id"] = cmp.Or(set["vlan-raw-device"], m[1]), m[2]
	}
	n.made.Written = editable(n.made.Written)
	n.made.Written[name] = withoutBlanks(set)
	return nil
}

func checkShared(set, other Settings, otherName string) error {
	for key, noun := range map[string]string{"gateway": "Default gateway", "gateway6": "Default ipv6 gateway"} {
		if set[key] != "" && other[key] != "" {
			return badParam(key, "%s already exists on interface '%s'.", noun, otherName)
		}
	}
	for _, port := range splitList(set["bridge_ports"]) {
		if slices.Contains(splitList(other["bridge_ports"]), port) {
			return badParam("bridge_ports", "%s is already used on interface '%s'.", port, otherName)
		}
	}
	return nil
}

// deleteInterface does not ask whether a guest uses it.
func (*Server) deleteInterface(c *call, n *node) (any, error) {
	err := n.checkChangeable(c.vars["iface"])
	delete(n.made.Written, c.vars["iface"])
	return nil, err
}

func (*Server) revertNetwork(_ *call, n *node) (any, error) {
	n.made.Written = deepCopy(n.made.Applied)
	return nil, nil
}

func (s *Server) reloadNetwork(c *call, n *node) (any, error) {
	return s.spawn(c, job{kind: "srvreload", id: "networking", guest: &Guest{}, guestless: true, do: func() error {
		n.made.Applied = deepCopy(n.made.Written)
		s.dropLostCards(c.vars["node"])
		return nil
	}})
}

// madeBridge returns a bridge of the API's making that is up, or nil.
func (n *node) madeBridge(name string) *Bridge {
	set := n.made.Applied[name]
	if set["type"] != "bridge" || !isTrue(set["autostart"]) {
		return nil
	}
	return &Bridge{
		Name: name, VLANAware: set["bridge_vlan_aware"] != "", VIDs: set["bridge_vids"], NoPorts: set["bridge_ports"] == "",
	}
}

func (n *node) madeRow(name string) object {
	set := n.made.Written[name]
	row := merge(interfaceRow(name, set["type"]), set.row("autostart bridge_vlan_aware"))
	if !isTrue(set["autostart"]) {
		delete(row, "autostart")
	}
	if !isTrue(n.made.Applied[name]["autostart"]) {
		delete(row, "active")
	}
	if set["type"] == "bridge" {
		row["bridge_ports"], row["bridge_stp"], row["bridge_fd"] = set["bridge_ports"], "off", "0"
	}
	if set["comments"] != "" {
		row["comments"] = set["comments"] + "\n"
	}
	for _, family := range []string{"", "6"} {
		if network, err := netip.ParsePrefix(set["cidr"+family]); err == nil {
			row["address"+family], row["netmask"+family] = network.Addr().String(), fmt.Sprint(network.Bits())
			row["method"+family] = "static"
		}
	}
	return row
}
