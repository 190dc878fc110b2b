package pvesim

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

var (
	aliasName   = firewallName.and(atMost(64)) // or an IP set's
	aliasFields = rules{"name!": aliasName, "cidr!": ipOrCIDR, "comment": nil}
	inPath      = rules{"name": aliasName}
	withDigest  = rules{"digest": digestRule}
	setAddress  = rules{"name": aliasName, "cidr!": ipOrAlias}
	setEntry    = merge(setAddress, rules{"nomatch": boolean, "comment": nil})
)

var aliasRoutes = []firewallRoute{
	{"GET", "/aliases", nil, listAliases},
	{"POST", "/aliases", aliasFields, createAlias},
	{"GET", "/aliases/{name}", inPath, readAlias},
	{"PUT", "/aliases/{name}", merge(aliasFields, withDigest, rules{"rename": aliasName}), updateAlias},
	{"DELETE", "/aliases/{name}", merge(inPath, withDigest), deleteAlias},
}

func (f *firewallCall) aliasList() (entries []Settings) {
	for _, name := range sortedKeys(f.Aliases) {
		entries = append(entries, f.Aliases[name])
	}
	return entries
}

func listAliases(_ *Server, f *firewallCall) (any, error) { return listed(f.aliasList()), nil }

func createAlias(_ *Server, f *firewallCall) (any, error) { return nil, f.putAlias(f.Params["name"]) }

func (f *firewallCall) putAlias(name string) error {
	if f.Aliases[strings.ToLower(name)] != nil {
		return badParam("name", "alias '%s' already exists", name)
	}
	network, _ := parseNetwork(f.Params["cidr"])
	f.Aliases[strings.ToLower(name)] = withoutBlanks(Settings{
		"name": name, "cidr": withoutHostPrefix(f.Params["cidr"], network), "comment": f.Params["comment"],
		"ipversion": strconv.Itoa(ipVersion(network.Addr())),
	})
	return nil
}

func withoutHostPrefix(text string, network netip.Prefix) string {
	if network.IsSingleIP() {
		text, _, _ = strings.Cut(text, "/")
	}
	return text
}

func readAlias(_ *Server, f *firewallCall) (any, error) {
	alias := f.Aliases[strings.ToLower(f.vars["name"])]
	if alias == nil {
		return nil, badParam("name", "no such alias")
	}
	return alias.row("ipversion"), nil
}

// updateAlias leaves the old name in the rules that have it.
func updateAlias(s *Server, f *firewallCall) (any, error) {
	_, missing := readAlias(s, f)
	_, stale := deleteAlias(s, f)
	if err := firstError(stale, missing); err != nil {
		return nil, err
	}
	name := f.vars["name"]
	if !strings.EqualFold(name, f.Params["rename"]) {
		name = cmp.Or(f.Params["rename"], name)
	}
	return nil, f.putAlias(name)
}

func deleteAlias(_ *Server, f *firewallCall) (any, error) {
	err := f.checkDigest(digestOf(f.aliasList()))
	delete(f.Aliases, strings.ToLower(f.vars["name"]))
	return nil, err
}

// findAlias resolves NAME, dc/NAME or guest/NAME. A guest's own alias hides the cluster's.
func (f *firewallCall) findAlias(reference string) Settings {
	scope, name := splitScope(strings.ToLower(reference))
	if own := f.Aliases[name]; own != nil && scope != "dc" && f.vars["vmid"] != "" {
		return own
	}
	if scope == "guest" {
		return nil
	}
	return f.cluster.Aliases[name]
}

func splitScope(reference string) (scope, name string) {
	if scope, name, scoped := strings.Cut(reference, "/"); scoped {
		return scope, name
	}
	return "", reference
}

var ipSetRoutes = []firewallRoute{
	{"GET", "/ipset", nil, listIPSets},
	{"POST", "/ipset", merge(withDigest, rules{"name!": aliasName, "rename": aliasName, "comment": nil}), saveIPSet},
	{"GET", "/ipset/{name}", inPath, onIPSet(listAddresses)},
	{"DELETE", "/ipset/{name}", merge(inPath, rules{"force": boolean}), deleteIPSet},
	{"POST", "/ipset/{name}", setEntry, onIPSet(addAddress)},
	{"GET", "/ipset/{name}/{cidr}", setAddress, onIPSet(readAddress)},
	{"PUT", "/ipset/{name}/{cidr}", merge(setEntry, withDigest), onIPSet(updateAddress)},
	{"DELETE", "/ipset/{name}/{cidr}", merge(setAddress, withDigest), onIPSet(deleteAddress)},
}

func listIPSets(_ *Server, f *firewallCall) (any, error) {
	return listed(headings(f.IPSets, "name")), nil
}

func saveIPSet(_ *Server, f *firewallCall) (any, error) {
	return nil, f.saveHeading(f.IPSets, "name", "IPSet")
}

func (f *firewallCall) ipSet() (FirewallList, error) {
	set, found := f.IPSets[f.vars["name"]]
	if !found {
		return set, fmt.Errorf("no such IPSet '%s'", f.vars["name"])
	}
	return set, nil
}

// deleteIPSet does not ask whether a rule names the set.
func deleteIPSet(_ *Server, f *firewallCall) (any, error) {
	set, err := f.ipSet()
	if len(set.Entries) > 0 && !isTrue(f.Params["force"]) {
		return nil, fmt.Errorf("IPSet '%s' is not empty", f.vars["name"])
	}
	delete(f.IPSets, f.vars["name"])
	return nil, err
}

// onIPSet gives a handler the addresses of the set in the path. They are saved in the alphabet's order.
func onIPSet(handle func(*firewallCall, *[]Settings) (any, error)) func(*Server, *firewallCall) (any, error) {
	return func(_ *Server, f *firewallCall) (any, error) {
		set, err := f.ipSet()
		if err := firstError(err, f.checkDigest(digestOf(set.Entries))); err != nil {
			return nil, err
		}
		answer, err := handle(f, &set.Entries)
		slices.SortFunc(set.Entries, func(a, b Settings) int { return cmp.Compare(a["cidr"], b["cidr"]) })
		f.IPSets[f.vars["name"]] = set
		return answer, err
	}
}

func listAddresses(_ *firewallCall, entries *[]Settings) (any, error) { return listed(*entries), nil }

func hasAddress(cidr string) func(Settings) bool {
	return func(entry Settings) bool { return entry["cidr"] == cidr }
}

func (f *firewallCall) addressEntry(cidr string) Settings {
	entry := withoutBlanks(Settings{"cidr": cidr, "comment": f.Params["comment"]})
	if isTrue(f.Params["nomatch"]) {
		entry["nomatch"] = "1"
	}
	return entry
}

// addAddress saves a network without its host bits, and a single address without its prefix.
func addAddress(f *firewallCall, entries *[]Settings) (any, error) {
	cidr := f.Params["cidr"]
	network, err := parseNetwork(cidr)
	switch {
	case err != nil && f.findAlias(cidr) == nil:
		_, name := splitScope(cidr)
		return nil, fmt.Errorf("no such alias '%s'", name)
	case err != nil:
	case network.Bits() == 0:
		return nil, badParam("cidr", "a zero prefix is not allowed in ipset entries")
	case strings.Contains(cidr, "/"):
		cidr = withoutHostPrefix(network.Masked().String(), network)
	}
	if slices.ContainsFunc(*entries, hasAddress(cidr)) {
		return nil, badParam("cidr", "address '%s' already exists", cidr)
	}
	*entries = append(*entries, f.addressEntry(cidr))
	return nil, nil
}

func readAddress(f *firewallCall, entries *[]Settings) (any, error) {
	at := slices.IndexFunc(*entries, hasAddress(f.vars["cidr"]))
	if at < 0 {
		return nil, badParam("cidr", "no such IP/Network")
	}
	return listed(*entries)[at], nil
}

func updateAddress(f *firewallCall, entries *[]Settings) (any, error) {
	at := slices.IndexFunc(*entries, hasAddress(f.vars["cidr"]))
	if at < 0 {
		return nil, badParam("cidr", "no such IP/Network")
	}
	(*entries)[at] = f.addressEntry(f.vars["cidr"])
	return nil, nil
}

func deleteAddress(f *firewallCall, entries *[]Settings) (any, error) {
	*entries = slices.DeleteFunc(*entries, hasAddress(f.vars["cidr"]))
	return nil, nil
}
