package fleet

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
)

const planTheRest = "This batch applied nothing, and what earlier batches applied stays. " +
	"Plan again, read what is left, and approve that digest."

// PlayPlan is what the first batch of a play keeps of the whole play's plan, for each batch to find its part in.
// It holds hashes in place of values. It lasts only as long as the play, so its JSON may change with any release.
type PlayPlan struct {
	Digest        string
	VMs           []string // the hosts'
	Configuration string   // a hash
	Variables     string
	Providers     []string
	Consents      []string
	Mode          []string
	Changes       map[string]plannedChange // by key: those that no batch has made yet
}

// PlayPlan returns what later batches need of the plan that has this digest.
func (p Parts) PlayPlan(digest string, hosts []Host) *PlayPlan {
	play := &PlayPlan{
		Digest: digest, Configuration: hashOf(p.Configuration), Variables: p.Variables, Providers: p.providers(),
		Consents: p.Consent.List(), Mode: set(p.Mode), Changes: map[string]plannedChange{},
	}
	for _, h := range hosts {
		play.VMs = append(play.VMs, h.VM)
	}
	for _, it := range p.Review.Items {
		if needsApproval(it) {
			play.Changes[it.Key()] = planned(it, p.Review.Endpoints[it.Provider])
		}
	}
	return play
}

// Covers reports whether the plan was made for all of a batch's hosts, and with its consents.
func (p *PlayPlan) Covers(g Goal) bool {
	return len(p.newConsents(g)) == 0 &&
		!slices.ContainsFunc(g.Hosts, func(h Host) bool { return !slices.Contains(p.VMs, h.VM) })
}

// Strike takes an item's change out of the plan, so that no later run of the play can make it again.
func (p *PlayPlan) Strike(it *review.Item) {
	if !onlyMoves(it) {
		delete(p.Changes, it.Key())
	}
}

func (p *PlayPlan) newConsents(g Goal) []string {
	return slices.DeleteFunc(g.Consent.List(), func(grant string) bool {
		return slices.Contains(p.Consents, grant) || g.isForOtherBatch(grant)
	})
}

// admit refuses a batch whose plan is not a part of the play's.
func (p *PlayPlan) admit(batch Parts, g Goal) (v Verdict) {
	var differing []string
	if hashOf(batch.Configuration) != p.Configuration {
		differing = append(differing, partNames[0])
	}
	if !isSubset(batch.providers(), p.Providers) {
		differing = append(differing, partNames[1])
	}
	if len(p.newConsents(g)) > 0 || !slices.Equal(set(batch.Mode), p.Mode) {
		differing = append(differing, partNames[3])
	}
	// In a check, no earlier batch has made the changes that this one builds on.
	if unapproved := p.unapproved(batch); len(unapproved) > 0 && !g.Check {
		differing = append(differing, partNames[4]+" of "+and(unapproved))
	}
	if len(differing) > 0 {
		v.Refusals.Add(fault.New(fault.Guard, "This is not the approved plan",
			"This batch's plan is no part of the play's. What differs: %s.", strings.Join(differing, "; ")).
			Then(planTheRest))
	} else if needless := p.needless(batch, g); len(needless) > 0 && !g.Check {
		v.Warnings.Add(fault.New(fault.Guard, "An approved change is no longer needed",
			"The play's plan changed %s, and this batch finds nothing to do there.", few(needless)).
			Then("If you did not expect that, look for an edit or another run since the play began."))
	}
	return v
}

// unapproved names the batch's changes that the play's plan lacks, has otherwise, or has given out before.
func (p *PlayPlan) unapproved(batch Parts) (names []string) {
	for _, it := range batch.Review.Items {
		if !inDigest(it) || !needsApproval(it) {
			continue
		}
		approved, found := p.Changes[it.Key()]
		if !found || !approved.allows(it, batch.Review.Endpoints[it.Provider], batch.Variables == p.Variables) {
			names = append(names, it.Name())
		}
	}
	return names
}

// needless names the batch's own objects that were to change, and no longer do.
func (p *PlayPlan) needless(batch Parts, g Goal) []string {
	names := map[string]bool{}
	for _, it := range batch.Review.Items {
		approved, found := p.Changes[it.Key()]
		// Any batch carries out every move.
		if found && approved.MovedFrom == "" && !it.Changes() && g.Targets.Has(it.VM) {
			names[it.Name()] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// isForOtherBatch reports whether a consent is about the VM of a host that another batch of the play serves.
func (g Goal) isForOtherBatch(grant string) bool {
	return NamesOneOf(grant, g.PlayHosts) && !NamesOneOf(grant, g.Hosts)
}

// mayNeedElsewhere reports whether a consent that this run has no use for may be another batch's.
// If the whole play was planned, that plan has told of each consent that no batch needs.
func (g Goal) mayNeedElsewhere(grant string) bool {
	return g.Approval.Play != nil || g.isForOtherBatch(grant)
}

// NamesOneOf reports whether an entry of vms_allow is about the VM of one of hosts, by name or as an address's key.
func NamesOneOf(entry string, hosts []Host) bool {
	entry = strings.ToLower(entry)
	name, _, _ := strings.Cut(entry, ":")
	return slices.ContainsFunc(hosts, func(h Host) bool {
		return strings.TrimSpace(name) == h.VM || strings.Contains(entry, `["`+h.VM+`"]`)
	})
}

func isSubset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(one string) bool { return !slices.Contains(all, one) })
}

func hashOf(plainData ...any) string { return fmt.Sprintf("%x", sha256.Sum256(encode(plainData))) }
