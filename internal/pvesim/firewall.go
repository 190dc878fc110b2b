package pvesim

import (
	"slices"
	"strconv"
	"strings"
)

// Firewall is one of Proxmox's firewall files: the cluster's, a node's or a guest's. It filters nothing.
type Firewall struct {
	Options Settings                `json:"options,omitempty"`
	Rules   []Settings              `json:"rules,omitempty"`
	Aliases map[string]Settings     `json:"aliases,omitempty"` // by name, in lower case
	IPSets  map[string]FirewallList `json:"ipsets,omitempty"`
	Groups  map[string]FirewallList `json:"groups,omitempty"` // only the cluster has security groups
}

// FirewallList is an IP set with its addresses, or a security group with its rules.
type FirewallList struct {
	Comment string     `json:"comment,omitempty"`
	Entries []Settings `json:"entries,omitempty"`
}

const clusterFirewall = "cluster"

func guestFirewall(vmid int) string { return "guests/" + strconv.Itoa(vmid) }

// Firewalls returns a copy of each firewall that holds anything, under cluster, nodes/NAME or guests/VMID.
func (s *Server) Firewalls() map[string]Firewall {
	s.mu.Lock()
	defer s.mu.Unlock()
	return deepCopy(s.firewalls)
}

// Firewall returns a copy of the firewall of this VMID, which Proxmox keeps whether or not there is such a guest.
func (s *Server) Firewall(vmid int) Firewall { return s.Firewalls()[guestFirewall(vmid)] }

func (s *Server) saveFirewall(key string, f Firewall) {
	s.firewalls[key] = f
	if len(f.Options)+len(f.Rules)+len(f.Aliases)+len(f.IPSets)+len(f.Groups) == 0 {
		delete(s.firewalls, key)
	}
}

// cloneFirewall replaces whatever an earlier guest with the clone's VMID has left.
func (s *Server) cloneFirewall(source, clone *Guest) {
	s.saveFirewall(guestFirewall(clone.VMID), deepCopy(s.firewalls[guestFirewall(source.VMID)]))
}

// firewallLevel is what differs between the firewalls of the cluster, a node and a guest.
type firewallLevel struct {
	env         string // Proxmox's name for it
	path        string
	read, write string // privileges
	settable    rules
}

var (
	logLevel = oneOf("emerg alert crit err warning notice info debug nolog")
	policy   = oneOf("ACCEPT REJECT DROP")

	rateLimitSchema = schema{main: "enable", flags: []string{"enable"}, fields: rules{
		"rate": matching(`[1-9][0-9]*/(second|minute|hour|day)`), "burst": wholeNumber,
	}}
	clusterFirewallOptions = merge(each("policy_in policy_out", policy), rules{
		"enable": wholeNumber, "ebtables": boolean, "policy_forward": oneOf("ACCEPT DROP"),
		"log_ratelimit": rateLimitSchema.check,
	})
	nodeFirewallOptions = merge(
		each("enable nosmurfs tcpflags ndp nf_conntrack_allow_invalid protection_synflood log_nf_conntrack nftables",
			boolean),
		each("log_level_in log_level_out log_level_forward tcp_flags_log_level smurf_log_level", logLevel),
		each("protection_synflood_rate protection_synflood_burst", integer(-unbounded, unbounded)),
		rules{
			"nf_conntrack_max": integer(32768, unbounded), "nf_conntrack_tcp_timeout_syn_recv": integer(30, 60),
			"nf_conntrack_tcp_timeout_established": integer(7875, unbounded),
			"nf_conntrack_helpers": listOf(
				format(like(`amanda|ftp|irc|netbios-ns|pptp|sane|sip|snmp|tftp`), "unknown helper VALUE")),
		})
	guestFirewallOptions = merge(each("enable macfilter dhcp ndp radv ipfilter", boolean),
		each("policy_in policy_out", policy), each("log_level_in log_level_out", logLevel))
)

// firewallCall is a request to one firewall. It works on a copy, which is saved if a write succeeds.
type firewallCall struct {
	*call
	firewallLevel
	Firewall
	cluster Firewall
}

type firewallRoute struct {
	method, path string
	params       rules
	handle       func(*Server, *firewallCall) (any, error)
}

func firewallRoutes() []route {
	cluster := firewallLevel{"cluster", "/cluster", "Sys.Audit", "Sys.Modify", clusterFirewallOptions}
	node := firewallLevel{"host", "/nodes/{node}", "Sys.Audit", "Sys.Modify", nodeFirewallOptions}
	vm := firewallLevel{"vm", vmPath, "VM.Audit", "VM.Config.Network", guestFirewallOptions}
	container := firewallLevel{"ct", ctPath, "VM.Audit", "VM.Config.Network", guestFirewallOptions}
	group := firewallLevel{"group", "/cluster", "Sys.Audit", "Sys.Modify", nil}
	return slices.Concat(
		cluster.routes(cluster.ownRoutes(), aliasRoutes, ipSetRoutes, securityGroupRoutes),
		group.routes(ruleRoutes("/groups/{group}", rules{"group": securityGroupName})),
		node.routes(node.ownRoutes()),
		vm.routes(vm.ownRoutes(), aliasRoutes, ipSetRoutes),
		container.routes(container.ownRoutes(), aliasRoutes, ipSetRoutes),
	)
}

// ownRoutes are those that every firewall has.
func (level firewallLevel) ownRoutes() []firewallRoute {
	return append(ruleRoutes("/rules", nil),
		firewallRoute{"GET", "/options", nil, readFirewallOptions},
		firewallRoute{"PUT", "/options", merge(level.settable, editParams), setFirewallOptions})
}

func (level firewallLevel) routes(lists ...[]firewallRoute) (all []route) {
	for _, r := range slices.Concat(lists...) {
		all = append(all, on(r.method, level.path+"/firewall"+r.path, level.handler(r)))
	}
	return all
}

// handler does not look for the guest: Proxmox takes rules for a VMID that is free, or is on another node.
func (level firewallLevel) handler(r firewallRoute) handler {
	params := takes(r.params)
	return func(s *Server, c *call) (any, error) {
		key, path := clusterFirewall, "/"
		switch {
		case c.vars["vmid"] != "":
			key, path = guestFirewall(c.VMID), guestPath(c.VMID)
		case c.vars["node"] != "":
			key, path = "nodes/"+c.vars["node"], "/nodes/"+c.vars["node"]
		}
		denied := s.need(c, path, level.read)
		if c.IsWrite() {
			denied = s.need(c, path, level.write)
		} else if r.path == "/groups" {
			denied = nil // anybody may list them
		}
		if err := firstError(denied, c.checkParams(params)); err != nil {
			return nil, err
		}
		f := &firewallCall{c, level, deepCopy(s.firewalls[key]), s.firewalls[clusterFirewall]}
		f.Aliases, f.IPSets, f.Groups = editable(f.Aliases), editable(f.IPSets), editable(f.Groups)
		answer, err := r.handle(s, f)
		if err == nil && c.IsWrite() {
			s.saveFirewall(key, f.Firewall)
		}
		return answer, err
	}
}

func readFirewallOptions(_ *Server, f *firewallCall) (any, error) {
	row := f.Options.row(strings.Join(sortedKeys(f.settable), " "))
	row["digest"] = digestOf(f.Options)
	return row, nil
}

func setFirewallOptions(_ *Server, f *firewallCall) (any, error) {
	if err := f.checkDigest(digestOf(f.Options)); err != nil {
		return nil, err
	}
	for _, name := range splitList(f.Params["delete"]) {
		if _, known := f.settable[name]; !known {
			return nil, badParam("delete", "no such option '%s'", name)
		}
		delete(f.Options, name)
	}
	f.Options = withoutBlanks(merge(f.Options, f.sent(f.settable)))
	return nil, nil
}

// listed gives each entry of a list the digest of the whole.
func listed(entries []Settings) []object {
	rows, digest := []object{}, digestOf(entries)
	for _, entry := range entries {
		row := entry.row("enable ipversion nomatch")
		row["digest"] = digest
		rows = append(rows, row)
	}
	return rows
}

// headings lists IP sets or security groups. nameKey is what the API calls their names.
func headings(lists map[string]FirewallList, nameKey string) (entries []Settings) {
	for _, name := range sortedKeys(lists) {
		entries = append(entries, withoutBlanks(Settings{nameKey: name, "comment": lists[name].Comment}))
	}
	return entries
}

// saveHeading makes, renames or describes an IP set or a security group. Its name is read back in lower case.
func (f *firewallCall) saveHeading(lists map[string]FirewallList, nameKey, noun string) error {
	name, old := f.Params[nameKey], f.Params["rename"]
	_, taken := lists[name]
	list, found := lists[old]
	switch stale := f.checkDigest(digestOf(headings(lists, nameKey))); {
	case old == "" && taken:
		return badParam(nameKey, "%s '%s' already exists", noun, name)
	case old == "":
		list = lists[strings.ToLower(name)]
	case stale != nil:
		return stale
	case !found:
		return badParam(nameKey, "%s '%s' does not exist", noun, old)
	case taken && name != old:
		return badParam(nameKey, "%s '%s' does already exist", noun, name)
	}
	if comment, sent := f.Params["comment"]; sent {
		list.Comment = strings.TrimSpace(comment)
	}
	delete(lists, old)
	lists[strings.ToLower(name)] = list
	return nil
}
