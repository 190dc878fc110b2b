package ansible

import (
	"maps"
	"net/netip"
	"regexp"
	"slices"

	"fleet.vms/internal/projectfile"
	"fleet.vms/internal/report"
	"fleet.vms/internal/values"
)

// inventoryResult is the fleet as an inventory.
type inventoryResult struct {
	Failed   bool            `json:"failed"`
	Msg      string          `json:"msg"`
	Warnings []string        `json:"warnings"`
	Hosts    []inventoryHost `json:"hosts"`
	Project  *projectResult  `json:"project"` // null unless the source is a project file
}

// projectResult tells the plugin to hand its file's settings to the role. It does so with each value as it is written,
// so that a secret behind a template or a vault stays there.
type projectResult struct {
	Paths map[string]string `json:"paths"` // the settings that it must replace
}

type inventoryHost struct {
	Name   string         `json:"name"`
	Vars   map[string]any `json:"vars"`
	Groups []string       `json:"groups"`
	// Yielding names the variables that the plugin leaves out if the user has set them, if only for a group.
	Yielding []string `json:"yielding"`
}

func (r inventoryResult) failed() bool { return r.Failed }

// projectFile returns the inventory plugin's source if that is a project file, and else nil.
func (c call) projectFile() *projectfile.File {
	if c.Caller != inventory || !projectfile.Is(c.Source, c.Options) {
		return nil
	}
	return &projectfile.File{Path: c.Source, Settings: c.Options}
}

// inventoryAnswer makes a host of each guest, with the very variables that the network check reads.
// Where no guest is found, as with another provider's, the entries of var.vms are the hosts.
func inventoryAnswer(r *report.Result, project *projectfile.File) inventoryResult {
	out := inventoryResult{Failed: r.Failed, Msg: r.Msg, Warnings: filled(r).Warnings, Hosts: []inventoryHost{}}
	if project != nil {
		out.Project = &projectResult{project.Paths()}
	}
	for _, name := range slices.Sorted(maps.Keys(r.VMs)) {
		listing, isGuest := r.Listings[name]
		if !isGuest && len(r.Listings) > 0 {
			continue
		}
		settings := r.VMs[name]
		if isGuest && !listing.Described {
			settings = asEntry(listing, r.Guests[name])
		}
		variables := hostVariables(settings)
		if listing.Provisional {
			// A playbook for var.vms reaches an entry with no address by its name, or by what group_vars say.
			setProvisional(variables, listing, project != nil || !listing.Entered)
		}
		variables["vms_name"], variables["vms_vm"] = name, r.VMs[name]
		if guest := r.Guests[name]; isGuest && guest != nil {
			variables["vms_guest"] = guest
		}
		// The variable would outrank the remote_user of a playbook that was written for 0.1.0.
		if listing.User != "" && (project != nil || listing.ByName && !listing.Entered) {
			variables["ansible_user"] = listing.User
		}
		yielding := []string{"ansible_user"}
		if project != nil || listing.Provisional && !listing.Described {
			yielding = append(yielding, "ansible_host") // In 0.1.0 a static address has the rank of any host's variable.
		}
		out.Hosts = append(out.Hosts, inventoryHost{name, variables, groups(settings), yielding})
	}
	return out
}

// addressMark is the variable that tells the role which ansible_host is ours to change: the one that equals it.
// It is "" for a host that has none yet.
const addressMark = "__vms_address"

// setProvisional lets a host's address follow its guest, or else takes away one that is only a lease.
func setProvisional(variables map[string]any, l report.Listing, follows bool) {
	_, given := variables["ansible_host"]
	switch {
	case l.Described && given: // The entry has the last word.
	case follows:
		variables[addressMark] = l.Address
		if l.Address != "" {
			variables["ansible_host"] = l.Address
		}
	case l.PrefixLength == 0:
		delete(variables, "ansible_host")
	}
}

// asEntry returns a guest's listing in the words of the starter's entries. Its address may be of either family.
func asEntry(l report.Listing, g *report.Guest) map[string]any {
	entry := map[string]any{
		"ipv4_address": l.Address, "ipv4_gateway": l.Gateway, "dns_servers": l.DNS, "server": l.Server, "tags": l.Tags,
	}
	if l.PrefixLength > 0 {
		entry["ipv4_prefix_length"] = l.PrefixLength
	}
	if g.Node != nil {
		entry["node_name"] = *g.Node
	}
	return entry
}

func hostVariables(entry map[string]any) map[string]any {
	variables := map[string]any{}
	address, _ := entry["ipv4_address"].(string)
	if prefix, err := netip.ParsePrefix(address); err == nil {
		variables["ansible_host"], variables["network_prefix_length"] = prefix.Addr().String(), prefix.Bits()
	} else if _, err := netip.ParseAddr(address); err == nil {
		variables["ansible_host"] = address
		if length := entry["ipv4_prefix_length"]; length != nil {
			variables["network_prefix_length"] = length
		}
	}
	if gateway := entry["ipv4_gateway"]; !values.Blank(gateway) {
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
