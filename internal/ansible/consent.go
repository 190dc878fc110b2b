package ansible

import (
	"maps"
	"slices"

	"fleet.vms/internal/fleet"
	"fleet.vms/internal/values"
)

// consent is one host's allow, beside the hosts that its options ask for.
type consent struct {
	Hosts any `json:"hosts"`
	Allow any `json:"allow"`
}

// withConsents returns c with one allow, made of those of its hosts. A host cannot consent for a VM that only
// others ask for: with a run each, its word would not count for them either.
func (c call) withConsents() call {
	if !slices.ContainsFunc(c.Consents, func(own consent) bool { return !values.Blank(own.Allow) }) {
		return c
	}
	c.Options = maps.Collect(maps.All(c.Options))
	inRun := vmsOf(c.Options["hosts"])
	allow := []any{}
	for _, own := range c.Consents {
		if values.Blank(own.Allow) {
			continue
		}
		entries, err := values.List(own.Allow)
		if err != nil {
			c.Options["allow"] = own.Allow // The option's reader says what is wrong with it.
			return c
		}
		asked := vmsOf(own.Hosts)
		for _, entry := range entries {
			counts := fleet.NamesOneOf(entry, asked) || !fleet.NamesOneOf(entry, inRun)
			if counts && !slices.Contains(allow, any(entry)) {
				allow = append(allow, entry)
			}
		}
	}
	c.Options["allow"] = allow
	return c
}

// vmsOf returns the hosts in a value of the option hosts. Its faults are told when the options are read.
func vmsOf(hosts any) []fleet.Host {
	var a arguments
	if values.Blank(hosts) || a.setHosts(hosts) != nil {
		return nil
	}
	return a.Hosts
}
