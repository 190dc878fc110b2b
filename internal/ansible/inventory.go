package ansible

import (
	"maps"
	"net/netip"
	"regexp"
	"slices"

	"fleet.vms/internal/report"
)

// inventoryResult is the fleet as an inventory.
type inventoryResult struct {
	Failed   bool            `json:"failed"`
	Msg      string          `json:"msg"`
	Warnings []string        `json:"warnings"`
	Hosts    []inventoryHost `json:"hosts"`
}

type inventoryHost struct {
	Name   string         `json:"name"`
	Vars   map[string]any `json:"vars"`
	Groups []string       `json:"groups"`
}

func (r inventoryResult) failed() bool { return r.Failed }

// inventoryAnswer makes a host of each entry, with the very variables that the network check reads.
func inventoryAnswer(r *report.Result) inventoryResult {
	out := inventoryResult{Failed: r.Failed, Msg: r.Msg, Warnings: filled(r).Warnings, Hosts: []inventoryHost{}}
	for _, name := range slices.Sorted(maps.Keys(r.VMs)) {
		entry := r.VMs[name]
		out.Hosts = append(out.Hosts, inventoryHost{name, hostVariables(name, entry), groups(entry)})
	}
	return out
}

func hostVariables(name string, entry map[string]any) map[string]any {
	variables := map[string]any{"vms_name": name, "vms_vm": entry}
	address, _ := entry["ipv4_address"].(string)
	if prefix, err := netip.ParsePrefix(address); err == nil {
		variables["ansible_host"], variables["network_prefix_length"] = prefix.Addr().String(), prefix.Bits()
	} else if _, err := netip.ParseAddr(address); err == nil {
		variables["ansible_host"] = address
		if length := entry["ipv4_prefix_length"]; length != nil {
			variables["network_prefix_length"] = length
		}
	}
	if gateway := entry["ipv4_gateway"]; !blank(gateway) {
		variables["network_gateway"] = gateway
	}
	if servers := words(entry["dns_servers"]); len(servers) > 0 {
		variables["network_dns"] = servers
	}
	return variables
}

var notInGroupName = regexp.MustCompile(`[^A-Za-z0-9_]`)

func groups(entry map[string]any) []string {
	names := []string{}
	kinds := []struct{ prefix, field string }{{"server_", "server"}, {"node_", "node_name"}, {"tag_", "tags"}}
	for _, kind := range kinds {
		for _, word := range words(entry[kind.field]) {
			names = append(names, kind.prefix+notInGroupName.ReplaceAllString(word, "_"))
		}
	}
	return names
}

// words returns the strings in a fact that is one string or a list. Facts come
// from the user's configuration, so any other shape has none.
func words(fact any) []string {
	switch fact := fact.(type) {
	case string:
		if fact != "" {
			return []string{fact}
		}
	case []string:
		return fact
	case []any:
		var all []string
		for _, entry := range fact {
			all = append(all, words(entry)...)
		}
		return all
	}
	return nil
}
