package fleet

import (
	"slices"
	"strings"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
)

// Goal is what a run is asked for, parsed.
type Goal struct {
	State string // vms_state
	Check bool

	Hosts       []Host
	NoInventory bool     // the hosts are bare VM names, so no network is compared
	Typed       bool     // a person typed the names, so one that leads to nothing is an error
	Template    string   // vms_target
	Targets     *Targets // the hosts'
	Extra       []addr.Target
	All         bool

	Consent  Consent
	Approval Approval
}

// Aims returns all of the goal's targets.
func (g Goal) Aims() []addr.Target {
	if g.All {
		return []addr.Target{{}}
	}
	return slices.Concat(g.Targets.List(), g.Extra)
}

// AimsAt reports whether an instance lies in one of the goal's targets.
func (g Goal) AimsAt(i addr.Instance) bool {
	return g.All || g.Targets.Has(g.Targets.VM(i)) || g.IsExtra(i)
}

// IsExtra reports whether an instance lies in one of the extra targets.
func (g Goal) IsExtra(i addr.Instance) bool {
	return slices.ContainsFunc(g.Extra, func(t addr.Target) bool { return t.Contains(i) })
}

func (g Goal) removes() bool { return g.State == "absent" || g.State == "forgotten" }

// Evidence is all that Judge goes by besides the review.
type Evidence struct {
	Policy     review.Policy
	Entries    Entries
	Declared   map[string]Network // the networks that were compared before the plan
	Undeclared []Field
	BuiltIn    bool // see Guards

	Configuration string // see Parts
	Providers     []ProviderPackage
	Now           time.Time
	Spent         bool // the approved digest was used before
}

// Judge returns every reason not to apply a review, what to warn of, and its digest.
func Judge(r *review.Review, g Goal, e Evidence) Verdict {
	v := Verdict{Refusals: e.Entries.locate(r.Refusals), Warnings: slices.Clone(r.Warnings)}
	v.Add(g.CompareNetworks(plannedNetworks(r, e.Declared)))
	v.Add(Guards{
		Targets: g.Targets, Entries: e.Entries, Consent: g.Consent, Forgetting: g.Forgets(r),
		RefuseRestart: e.Policy.Restart == "refuse", DeferRestart: e.Policy.Restart == "defer", BuiltIn: e.BuiltIn,
	}.Check(r))
	v.Add(e.Entries.Duplicates(r))
	v.Add(e.Entries.Twins(r))
	v.Add(e.Entries.Undeclared(e.Undeclared, r))
	v.Add(checkLast(r, e.Policy, g.Targets, e.Entries))
	v.Add(g.unsettled(r))
	v.Add(g.owedElsewhere(r))
	v.Add(g.notBack(r))
	v.Add(g.idleTargets(r, e.Entries))

	parts := Parts{
		Configuration: e.Configuration, Providers: e.Providers, Targets: g.Aims(), Consent: g.Consent, Review: r,
		Mode: []string{"state=" + g.State, "restart=" + e.Policy.Restart},
	}
	v.Digest = parts.Digest(e.Now)
	v.Refusals.Add(g.Approval.Pass(parts, e.Now, e.Spent))
	return v
}

// plannedNetworks returns, from their resources, the networks of the VMs that are not among those declared.
func plannedNetworks(r *review.Review, declared map[string]Network) map[string]Network {
	networks := map[string]Network{}
	for vm, it := range r.Guests() {
		if _, done := declared[vm]; !done && !it.Config.IsNull() {
			n := it.Network
			networks[vm] = Network{
				Address: n.Address, Gateway: n.Gateway, DNS: n.DNS, Sensitive: n.Sensitive,
				Place: func() fault.Place { return it.Place },
			}
		}
	}
	return networks
}

// CompareNetworks refuses the hosts whose inventory disagrees with these networks of their VMs.
func (g Goal) CompareNetworks(networks map[string]Network) (v Verdict) {
	if g.NoInventory || g.removes() {
		return v
	}
	notes, err := CheckNetwork(g.Hosts, networks)
	v.Refusals.Add(err)
	if len(notes) == 0 {
		return v
	}
	remark := Remark{Text: strings.Join(notes, "\n"), ByVM: map[string]string{}}
	for _, h := range g.Hosts {
		if own, _ := CheckNetwork([]Host{h}, networks); len(own) > 0 {
			remark.ByVM[h.VM] = strings.Join(own, "\n")
		}
	}
	v.Remarks = append(v.Remarks, remark)
	return v
}
