package ansible

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/values"
)

// setHosts reads the option hosts. An entry is a host's inventory variables,
// or a bare name, whose network is not known and so is not compared.
func (a *arguments) setHosts(value any) error {
	entries, err := values.Items(value)
	if err != nil {
		return err
	}
	var faults fault.List
	var hosts []fleet.Host
	described := false
	for _, entry := range entries {
		if values.IsMapping(entry) {
			variables, err := values.Mapping(entry)
			if err != nil {
				return err
			}
			host, err := describedHost(variables)
			faults.Add(err)
			hosts = append(hosts, host)
			described = true
			continue
		}
		names, err := values.List(entry)
		if err != nil {
			return err
		}
		for _, name := range names {
			hosts = append(hosts, fleet.Host{Name: name, VM: strings.ToLower(name), Address: name})
		}
	}
	if len(faults) > 0 {
		return faults.Err()
	}

	seen := map[string]bool{}
	a.Hosts = slices.DeleteFunc(hosts, func(h fleet.Host) bool {
		repeated := seen[h.Name]
		seen[h.Name] = true
		return repeated
	})
	a.NoInventory = !described && len(hosts) > 0
	return nil
}

// describedHost applies the inventory's rules to one host's variables.
func describedHost(variables map[string]any) (fleet.Host, error) {
	var h fleet.Host
	known := options{
		"inventory_hostname":    values.Into(&h.Name, values.Text),
		"serverHostname":        values.Into(&h.VM, values.Text),
		"ansible_host":          values.Into(&h.Address, values.Text),
		"network_prefix_length": values.Into(&h.PrefixLength, values.Scalar),
		"network_gateway":       values.Into(&h.Gateway, values.Text),
		"network_dns":           values.Into(&h.DNS, nameservers),
	}
	name, _ := values.Text(variables["inventory_hostname"])
	if name == "" {
		return h, fault.New(fault.Request, "Host has no name", "An entry of hosts lacks a plain inventory_hostname.").
			Then("Give each entry as a name, or as a mapping with inventory_hostname.")
	}

	var faults fault.List
	for _, key := range slices.Sorted(maps.Keys(variables)) {
		set, ok := known[key]
		if key == addressMark {
			h.FollowsGuest = true
		} else if !ok {
			names := slices.Sorted(maps.Keys(known))
			faults.Add(fault.New(fault.Request, "Unknown host variable",
				"Host %q has %q.%s", name, key, fault.Hint(key, names)).
				Then("An entry of hosts takes: %s.", strings.Join(names, ", ")))
		} else if value := variables[key]; !values.Blank(value) {
			if err := set(value); err != nil {
				faults.Add(fault.New(fault.Configuration, "Invalid host variable", "%s of host %q %w.", key, name, err))
			}
		}
	}

	h.VM = strings.ToLower(cmp.Or(h.VM, h.Name))
	h.Address = cmp.Or(h.Address, h.Name)
	return h, faults.Err()
}

// nameservers is list that also takes spaces between entries, as resolvers and Proxmox write them.
func nameservers(v any) ([]string, error) {
	words, err := values.List(v)
	return append([]string{}, strings.Fields(strings.Join(words, " "))...), err
}
