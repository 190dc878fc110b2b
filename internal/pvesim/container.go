package pvesim

import (
	"cmp"
	"fmt"
)

var createContainerParams = takes(each("password ssh-public-keys", nil),
	each("start unique force restore ha-managed ignore-unpack-errors", boolean),
	rules{"vmid!": vmID, "ostemplate!": nil, "storage": storeID, "pool": poolID, "bwlimit": wholeNumber},
).andOptions(Container)

func (s *Server) createContainer(c *call) (any, error) {
	if isTrue(c.Params["restore"]) {
		return nil, errNoBackups
	}
	template := c.Params["ostemplate"]
	if err := s.needVolume(c, template); err != nil {
		return nil, err
	}
	options := c.options
	defaults := map[string]string{
		"rootfs": cmp.Or(c.Params["storage"], "local") + ":4", "hostname": "CT" + c.Params["vmid"],
		"arch": "amd64", "ostype": "debian", "memory": "512", "swap": "512",
	}
	for key, value := range defaults {
		options[key] = cmp.Or(options[key], value)
	}
	return s.create(c, Container, options, func(g *Guest) error {
		if s.volume(g.Node, template) == nil {
			return fmt.Errorf("volume '%s' does not exist", template)
		}
		return nil
	})
}

func (s *Server) updateContainer(c *call, g *Guest) (any, error) {
	if value, sent := c.Params["unprivileged"]; sent && value != cmp.Or(g.Config["unprivileged"], "0") {
		return nil, badParam("unprivileged", "unable to modify read-only option: 'unprivileged'")
	}
	return s.updateGuest(c, g)
}

func (s *Server) containerInterfaces(_ *call, g *Guest) (any, error) {
	if !g.Running {
		return nil, nil
	}
	interfaces := []object{}
	for _, key := range sortedKeys(g.Config) {
		if family(key) != "net" {
			continue
		}
		address := s.cardAddress(g, g.Config[key])
		row := describeInterface(parseProperties(g.Config[key], "name")["name"], g.MAC(key), address)
		row["hwaddr"], row["inet"] = g.MAC(key), address.String()
		row["ip-addresses"] = []object{
			{"ip-address": address.Addr().String(), "ip-address-type": "inet", "prefix": fmt.Sprint(address.Bits())},
		}
		interfaces = append(interfaces, row)
	}
	return interfaces, nil
}
