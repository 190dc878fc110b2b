package pvesim

import (
	"fmt"
	"slices"
	"strconv"
)

var (
	securityGroupName = firewallName.and(atMost(18))

	ruleFields = rules{
		"type": oneOf("in out forward group"), "action": firewallName.and(atMost(20)), "macro": atMost(128),
		"iface":  interfaceName,
		"source": addressSpec, "dest": addressSpec, "proto": format(isProtocol, "unknown protocol 'VALUE'"),
		"sport": portSpec(false), "dport": portSpec(true),
		"icmp-type": format(isICMPType, "invalid icmp-type value 'VALUE'"),
		"enable":    wholeNumber, "log": logLevel, "comment": nil,
	}
	rulePlace = rules{"pos": wholeNumber, "digest": digestRule}
)

func ruleRoutes(path string, own rules) []firewallRoute {
	required := rules{"type!": ruleFields["type"], "action!": ruleFields["action"]}
	return []firewallRoute{
		{"GET", path, own, onRules(listRules)},
		{"POST", path, merge(own, ruleFields, rulePlace, required), onRules(createRule)},
		{"GET", path + "/{pos}", merge(own, rules{"pos": wholeNumber}), onRules(readRule)},
		{"PUT", path + "/{pos}", merge(own, ruleFields, rulePlace, editParams, rules{"moveto": wholeNumber}),
			onRules(updateRule)},
		{"DELETE", path + "/{pos}", merge(own, rulePlace), onRules(deleteRule)},
	}
}

// onRules gives a handler the rules of the firewall, or of the security group in the path.
func onRules(handle func(*firewallCall, *[]Settings) (any, error)) func(*Server, *firewallCall) (any, error) {
	return func(_ *Server, f *firewallCall) (any, error) {
		if f.env != "group" {
			return handle(f, &f.Rules)
		}
		group, err := f.securityGroup()
		if err != nil {
			return nil, err
		}
		answer, err := handle(f, &group.Entries)
		f.Groups[f.vars["group"]] = group
		return answer, err
	}
}

// ruleRows marks a rule that names an alias or an IP set which has since been removed.
func (f *firewallCall) ruleRows(all []Settings) []object {
	rows := listed(all)
	for pos, row := range rows {
		row["pos"] = pos
		version, err := f.verifyRule(all[pos])
		if version != 0 {
			row["ipversion"] = version
		}
		if err != nil {
			row["errors"] = refusalOf(err).params
		}
	}
	return rows
}

func listRules(f *firewallCall, all *[]Settings) (any, error) { return f.ruleRows(*all), nil }

func (f *firewallCall) position(all []Settings) (int, error) {
	pos, err := strconv.Atoi(f.vars["pos"])
	if err != nil || pos >= len(all) {
		err = fmt.Errorf("no rule at position %s", f.vars["pos"])
	}
	return pos, firstError(f.checkDigest(digestOf(all)), err)
}

func readRule(f *firewallCall, all *[]Settings) (any, error) {
	pos, err := f.position(*all)
	if err != nil {
		return nil, err
	}
	row := f.ruleRows(*all)[pos]
	row["pos"] = f.vars["pos"] // as text, unlike in the list
	return row, nil
}

// createRule puts the rule first, whatever pos says, and leaves it off unless it is told otherwise.
func createRule(f *firewallCall, all *[]Settings) (any, error) {
	r, err := f.editRule(Settings{"enable": "0"})
	if err != nil {
		return nil, err
	}
	*all = slices.Insert(*all, 0, r)
	return nil, nil
}

// updateRule ignores all other parameters if it is to move the rule, which goes before the one at moveto.
func updateRule(f *firewallCall, all *[]Settings) (any, error) {
	pos, err := f.position(*all)
	if err != nil {
		return nil, err
	}
	r := (*all)[pos]
	to := min(number(f.Params["moveto"]), len(*all))
	if f.Params["moveto"] == "" || to == pos {
		(*all)[pos], err = f.editRule(r)
		return nil, err
	}
	*all = slices.Insert(slices.Delete(*all, pos, pos+1), to-bit(to > pos), r)
	return nil, nil
}

// editRule returns a rule as it is read back after the request's changes.
func (f *firewallCall) editRule(r Settings) (Settings, error) {
	for name, value := range f.sent(ruleFields) {
		r[name] = value
		if value == "-" {
			delete(r, name)
		}
	}
	for _, name := range splitList(f.Params["delete"]) {
		if _, known := merge(ruleFields, rulePlace)[name]; !known {
			return nil, badParam("delete", "no such property ('%s')", name)
		}
		if name == "type" || name == "action" {
			return nil, badParam("delete", "unable to delete required property '%s'", name)
		}
		delete(r, name)
	}
	r = withoutBlanks(r)
	if _, err := f.verifyRule(r); err != nil {
		return nil, err
	}
	r["enable"] = strconv.Itoa(bit(r["enable"] != "0"))
	r["macro"] = findMacro(r["macro"]).name
	if r["type"] == "group" {
		r = without(r, "source", "dest", "proto", "dport", "sport", "log", "icmp-type")
	}
	return withoutBlanks(r), nil
}

func deleteRule(f *firewallCall, all *[]Settings) (any, error) {
	pos, err := f.position(*all)
	if err == nil {
		*all = slices.Delete(*all, pos, pos+1)
	}
	return nil, err
}

var securityGroupRoutes = []firewallRoute{
	{"GET", "/groups", nil, listSecurityGroups},
	{"POST", "/groups", rules{
		"group!": securityGroupName, "rename": securityGroupName, "comment": nil, "digest": digestRule,
	}, (*Server).saveSecurityGroup},
	{"DELETE", "/groups/{group}", rules{"group": securityGroupName}, deleteSecurityGroup},
}

func (f *firewallCall) securityGroup() (FirewallList, error) {
	group, found := f.Groups[f.vars["group"]]
	if !found {
		return group, fmt.Errorf("no such security group '%s'", f.vars["group"])
	}
	return group, nil
}

func listSecurityGroups(_ *Server, f *firewallCall) (any, error) {
	return listed(headings(f.Groups, "group")), nil
}

// saveSecurityGroup carries a new name into every rule that has the old one.
func (s *Server) saveSecurityGroup(f *firewallCall) (any, error) {
	if err := f.saveHeading(f.Groups, "group", "Security group"); err != nil {
		return nil, err
	}
	everywhere := slices.Clone(f.Rules)
	for _, other := range s.firewalls {
		everywhere = append(everywhere, other.Rules...)
	}
	for _, r := range everywhere {
		if r["type"] == "group" && r["action"] == f.Params["rename"] {
			r["action"] = f.Params["group"]
		}
	}
	return nil, nil
}

// deleteSecurityGroup does not ask whether a rule names the group.
func deleteSecurityGroup(_ *Server, f *firewallCall) (any, error) {
	group, err := f.securityGroup()
	if len(group.Entries) > 0 {
		return nil, fmt.Errorf("Security group '%s' is not empty", f.vars["group"]) //nolint:staticcheck // Proxmox's words
	}
	delete(f.Groups, f.vars["group"])
	return nil, err
}
