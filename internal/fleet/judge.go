package fleet

import (
	"slices"
	"time"

	"fleet.vms/internal/review"
	"fleet.vms/internal/rules"
	"fleet.vms/internal/tofu/addr"
)

// Goal is what a run is asked for, parsed.
type Goal struct {
	State string // vms_state
	Check bool

	Hosts       []Host
	PlayHosts   []Host   // of all batches, if the run is one of a play's
	NoInventory bool     // the hosts are bare VM names, so no network is compared
	Typed       bool     // a person typed the names, so one that leads to nothing is an error
	Template    string   // vms_target
	Targets     *Targets // the hosts'
	Extra       []addr.Target
	All         bool
	Strict      bool // each host must have a guest

	KeepDisks []string
	Consent   Consent
	Approval  Approval
	Rules     rules.Set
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

// Removes reports whether the targets are to leave the state.
func (g Goal) Removes() bool { return g.State == "absent" || g.State == "forgotten" }

// Evidence is all that Judge goes by besides the review.
type Evidence struct {
	Policy     review.Policy
	Entries    Entries
	Roster     review.Roster
	Undeclared []Field
	BuiltIn    bool                                  // see Guards
	Unready    []addr.Instance                       // likewise
	GuestNames func(*review.Item) (name, old string) // for the rules

	Configuration string // see Parts
	Variables     string // likewise
	Providers     []ProviderPackage
	Now           time.Time
	Spent         bool // the approved digest was used before
}

// Judge returns every reason not to apply a review, what to warn of, and its digest.
func Judge(r *review.Review, g Goal, e Evidence) Verdict {
	v := Verdict{Refusals: e.Entries.locate(r.Refusals), Warnings: slices.Clone(r.Warnings)}
	v.Add(g.CompareNetworks(e.Roster, e.Entries))
	v.Add(Guards{
		Targets: g.Targets, Entries: e.Entries, Consent: g.Consent, Forgetting: g.Forgets(r), Unready: e.Unready,
		RefuseRestart: e.Policy.Restart == "refuse", DeferRestart: e.Policy.Restart == "defer", BuiltIn: e.BuiltIn,
		Elsewhere: g.mayNeedElsewhere,
	}.Check(r))
	v.Refusals = append(v.Refusals, g.Rules.Check(g.ruled(r), e.GuestNames)...)
	v.Add(CheckClaims(e.Roster, e.Entries))
	v.Add(e.Entries.Undeclared(e.Undeclared, r))
	v.Add(checkLast(r, e.Policy, g.Targets, e.Roster))
	v.Add(checkTogether(r, e.Policy.MaxDown))
	v.Add(g.unsettled(r))
	v.Add(g.owedElsewhere(r))
	v.Add(g.notBack(r))
	v.Add(openRebuilds(r, e.Policy))
	v.Add(g.idleTargets(r, e.Entries))

	parts := Parts{
		Configuration: e.Configuration, Providers: e.Providers, Targets: g.Aims(), Consent: g.Consent, Review: r,
		Mode: []string{"state=" + g.State, "restart=" + e.Policy.Restart},
	}
	parts.Variables = e.Variables
	v.Parts = parts
	if play := g.Approval.Play; play != nil {
		v.Digest = play.Digest
		v.Add(play.admit(parts, g))
		return v
	}
	v.Digest = parts.Digest(e.Now)
	v.Refusals.Add(g.Approval.Pass(parts, e.Now, e.Spent))
	return v
}
