package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	physicalPort = "eno1"
	localZone    = "/sdn/zones/localnetwork/"
)

// bridge returns a bridge that guests can use, or nil. A node with no layout has every bridge.
func (n *node) bridge(name string) *Bridge {
	if n.layout == nil {
		return &Bridge{Name: name, VLANAware: true}
	}
	for _, b := range n.layout.Bridges {
		if b.Name == name && !b.Inactive {
			return &b
		}
	}
	return n.madeBridge(name)
}

// checkPlug is the node's verdict on joining a card to its bridge. A VLAN that the bridge's
// port does not carry is no fault: the card is plugged in, and its frames go nowhere.
func (n *node) checkPlug(card properties) error {
	switch b := n.bridge(card["bridge"]); {
	case card["bridge"] == "":
		return nil
	case b == nil:
		return fmt.Errorf("interface %s does not exist", card["bridge"])
	case b.OVS || b.VLANAware:
		return nil
	case card["trunks"] != "":
		return errors.New("vlan aware feature need to be enabled to use trunks")
	case card["tag"] != "" && b.NoPorts:
		return fmt.Errorf("no physical interface on bridge '%s'", b.Name)
	}
	return nil
}

func (b Bridge) row() object {
	row := interfaceRow(b.Name, "bridge")
	if b.Inactive {
		delete(row, "active")
	}
	if address, bits, found := strings.Cut(b.CIDR, "/"); found {
		row["method"], row["cidr"], row["address"], row["netmask"] = "static", b.CIDR, address, bits
	}
	if b.Gateway != "" {
		row["gateway"] = b.Gateway
	}
	ports := physicalPort
	if b.NoPorts {
		ports = ""
	}
	if b.OVS {
		row["type"], row["ovs_type"], row["ovs_ports"] = "OVSBridge", "OVSBridge", ports
		return row
	}
	row["bridge_ports"], row["bridge_stp"], row["bridge_fd"] = ports, "off", "0"
	if b.VLANAware {
		row["bridge_vlan_aware"], row["bridge_vids"] = 1, cmp.Or(b.VIDs, "2-4094")
	}
	return row
}

func interfaceRow(name, kind string) object {
	return object{
		"iface": name, "type": kind, "active": 1, "autostart": 1,
		"families": []string{"inet"}, "method": "manual", "method6": "manual",
	}
}

// interfaces is empty for a node with no layout, which tells a client that nothing is known. Once
// one is made there, it has to own up to some bridges: vmbr0, and those that guests use.
func (s *Server) interfaces(name string) []object {
	n := s.nodes[name]
	if n.layout == nil && len(n.made.Written) == 0 {
		return nil
	}
	rows := []object{interfaceRow(physicalPort, "eth")}
	layout := n.layout
	if layout == nil {
		layout = s.impliedLayout(name)
	}
	for _, b := range layout.Bridges {
		rows = append(rows, b.row())
	}
	for _, made := range sortedKeys(n.made.Written) {
		rows = append(rows, n.madeRow(made))
	}
	return rows
}

func (s *Server) impliedLayout(name string) *NodeLayout {
	used := "vmbr0"
	for _, g := range s.guests {
		for _, key := range g.cards() {
			used += " " + parseProperties(g.Config[key], "")["bridge"]
		}
	}
	layout := &NodeLayout{}
	for _, bridge := range sortedSet(used) {
		if s.nodes[name].made.Written[bridge] == nil {
			layout.Bridges = append(layout.Bridges, Bridge{Name: bridge, VLANAware: true})
		}
	}
	return layout
}

// seesBridge also counts a privilege on any one of the bridge's VLANs.
func (s *Server) seesBridge(c *call, name string) bool {
	paths := []string{localZone + name}
	for path := range c.account.acl {
		if strings.HasPrefix(path, localZone+name+"/") {
			paths = append(paths, path)
		}
	}
	return slices.ContainsFunc(paths, func(path string) bool { return s.holds(c, path, "SDN.Audit", "SDN.Use") })
}

var interfaceListParams = takes(rules{"type": oneOf("bridge bond eth alias vlan fabric " +
	"OVSBridge OVSBond OVSPort OVSIntPort vnet any_bridge any_local_bridge include_sdn")})

// listInterfaces silently leaves out the bridges that the caller may not see.
func (s *Server) listInterfaces(c *call) (any, error) {
	asked := cmp.Or(c.Params["type"], "include_sdn")
	rows := []object{}
	for _, row := range s.interfaces(c.vars["node"]) {
		isBridge := row["type"] == "bridge" || row["type"] == "OVSBridge"
		matches := asked == "include_sdn" || asked == row["type"] || isBridge && strings.HasPrefix(asked, "any_")
		if matches && (!isBridge || s.seesBridge(c, fmt.Sprint(row["iface"]))) {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func (s *Server) readInterface(c *call) (any, error) {
	if err := s.need(c, "/nodes/"+c.vars["node"], "Sys.Audit"); err != nil {
		return nil, err
	}
	for _, row := range s.interfaces(c.vars["node"]) {
		if row["iface"] == c.vars["iface"] {
			return row, nil
		}
	}
	return nil, badParam("iface", "interface does not exist")
}
