package pvesim

import (
	"errors"
	"slices"
	"strings"
)

var (
	ruleTypes = map[string]string{
		"vm": "in out group", "ct": "in out group", "group": "in out forward",
		"cluster": "in out forward group", "host": "in out forward group",
	}
	icmpVersions = map[string]int{"icmp": 4, "icmpv6": 6, "ipv6-icmp": 6}
	hasPorts     = like(`udp|17|udplite|136|tcp|6|dccp|33|sctp|132`)
	isCardName   = like(`net\d+`)

	errMixedVersions = errors.New("detected mixed ipv4/ipv6 addresses in rule")
)

// verifyRule checks a rule's values against each other, and returns its IP version, or 0 if it is for both.
// Proxmox does not look for the security group or the card that a rule names.
func (f *firewallCall) verifyRule(r Settings) (version int, err error) {
	if err := firstError(f.checkRuleKind(r), checkRulePorts(r)); err != nil {
		return 0, err
	}
	version = icmpVersions[r["proto"]]
	for _, side := range []string{"source", "dest"} {
		own, err := f.sideVersion(side, r[side])
		switch {
		case err != nil:
			return 0, err
		case own == 0:
		case version == 0 || version == own:
			version = own
		case namesAlias(r[side]):
			return 0, errMixedVersions
		default:
			return 0, badParam(side, "%v", errMixedVersions)
		}
	}
	return version, findMacro(r["macro"]).check(r)
}

func (f *firewallCall) checkRuleKind(r Settings) error {
	switch kind, action := r["type"], r["action"]; {
	case !slices.Contains(strings.Fields(ruleTypes[f.env]), kind):
		return badParam("type", "invalid rule type '%s' for rule_env '%s'", kind, f.env)
	case kind == "forward" && action == "REJECT":
		return badParam("action", "cannot define REJECT rules on forward chain")
	case kind != "group" && policy("", action) != nil:
		return badParam("action", "unknown action '%s'", action)
	case r["iface"] != "" && f.env == "group":
		return badParam("type", "parameter -i not allowed for this rule type")
	case r["iface"] != "" && f.vars["vmid"] != "" && !isCardName(r["iface"]):
		return badParam("iface", `value does not match the regex pattern 'net\d+'`)
	case r["macro"] != "" && findMacro(r["macro"]).name == "":
		return badParam("macro", "unknown macro '%s'", r["macro"])
	}
	return nil
}

func checkRulePorts(r Settings) error {
	proto, icmp := r["proto"], icmpVersions[r["proto"]]
	for _, side := range []string{"dport", "sport"} {
		holdsTypes := icmp != 0 && side == "dport"
		switch err := checkPorts(r[side], holdsTypes); {
		case r[side] == "":
		case err != nil:
			return badParam(side, "%v", err)
		case proto == "":
			return badParam("proto", "missing property - '%s' requires this property", side)
		case !hasPorts(proto) && !holdsTypes:
			return badParam(side, "protocol '%s' does not support ports", proto)
		}
	}
	switch kind := r["icmp-type"]; {
	case kind == "":
	case icmp == 0:
		return badParam("proto", "missing property - 'icmp-type' requires this property")
	case r["dport"] != "":
		return badParam("icmp-type", "'icmp-type' cannot be specified together with 'dport'")
	case !slices.Contains(icmpTypes[icmp], kind):
		return badParam("icmp-type", "invalid icmp-type '%s' for proto '%s'", kind, proto)
	}
	return nil
}

// sideVersion finds what a rule's source or destination names. For that, Proxmox ignores a scope such as dc/.
func (f *firewallCall) sideVersion(side, value string) (int, error) {
	_, name := splitScope(strings.TrimPrefix(value, "+"))
	_, ownSet := f.IPSets[name]
	_, clusterSet := f.cluster.IPSets[name]
	switch {
	case namesIPSet(value) && !ownSet && !clusterSet:
		return 0, badParam(side, "no such ipset '%s'", name)
	case strings.HasPrefix(value, "+") && !namesIPSet(value):
		return 0, badParam(side, "invalid ipset name '%s'", value)
	case namesAlias(value) && f.findAlias(name) == nil:
		return 0, badParam(side, "no such alias '%s'", value)
	case namesAlias(value):
		return number(f.findAlias(value)["ipversion"]), nil
	}
	return addressListVersion(value)
}

// macro stands for one or more rules, each written PROTO/DPORT/SPORT.
type macro struct {
	name  string
	rules []string
}

// findMacro ignores the letters' case. It returns the zero value for a name that no macro has.
func findMacro(name string) macro {
	for known, rules := range macros {
		if strings.EqualFold(known, name) {
			return macro{known, strings.Fields(rules)}
		}
	}
	return macro{}
}

// check lets a rule say again what its macro says, but nothing else.
func (m macro) check(r Settings) error {
	for _, own := range m.rules {
		for i, value := range strings.Split(own, "/") {
			name := []string{"proto", "dport", "sport"}[i]
			if value != "" && r[name] != "" && r[name] != value {
				return badParam(name, "parameter '%s' already define in macro (value = '%s')", name, value)
			}
		}
	}
	return nil
}
