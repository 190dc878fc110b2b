package ansible

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
)

// setHosts reads the option hosts. An entry is a host's inventory variables,
// or a bare name, whose network is not known and so is not compared.
func (a *arguments) setHosts(value any) error {
	entries, err := items(value)
	if err != nil {
		return err
	}
	var faults fault.List
	var hosts []fleet.Host
	described := false
	for _, entry := range entries {
		if isMapping(entry) {
			variables, err := mapping(entry)
			if err != nil {
				return err
			}
			host, err := describedHost(variables)
			faults.Add(err)
			hosts = append(hosts, host)
			described = true
			continue
		}
		names, err := list(entry)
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
		"inventory_hostname":    into(&h.Name, text),
		"serverHostname":        into(&h.VM, text),
		"ansible_host":          into(&h.Address, text),
		"network_prefix_length": into(&h.PrefixLength, scalar),
		"network_gateway":       into(&h.Gateway, text),
		"network_dns":           into(&h.DNS, nameservers),
	}
	name, _ := text(variables["inventory_hostname"])
	if name == "" {
		return h, fault.New(fault.Request, "Host has no name", "An entry of hosts lacks a plain inventory_hostname.").
			Then("Give each entry as a name, or as a mapping with inventory_hostname.")
	}

	var faults fault.List
	for _, key := range slices.Sorted(maps.Keys(variables)) {
		set, ok := known[key]
		if !ok {
			names := slices.Sorted(maps.Keys(known))
			faults.Add(fault.New(fault.Request, "Unknown host variable",
				"Host %q has %q.%s", name, key, fault.Hint(key, names)).
				Then("An entry of hosts takes: %s.", strings.Join(names, ", ")))
		} else if value := variables[key]; !blank(value) {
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
	words, err := list(v)
	return append([]string{}, strings.Fields(strings.Join(words, " "))...), err
}
