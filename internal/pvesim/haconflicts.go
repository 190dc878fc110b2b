package pvesim

import (
	"fmt"
	"maps"
	"slices"
)

// haRuleSet holds the rules that are not disabled, by their kind.
type haRuleSet struct{ byNode, together, apart []Settings }

func sortHARules(all []Settings) (set haRuleSet) {
	for _, r := range all {
		switch {
		case r["disable"] != "":
		case r["type"] == nodeAffinity:
			set.byNode = append(set.byNode, r)
		case r["affinity"] == "positive":
			set.together = append(set.together, r)
		default:
			set.apart = append(set.apart, r)
		}
	}
	return set
}

// haRuleFaults returns the reasons why the HA manager could not keep r together with all the others.
func (s *Server) haRuleFaults(all []Settings, r Settings) []string {
	set := sortHARules(all)
	faults := map[string][]string{}
	blame := func(reason string, culprits ...Settings) {
		for _, culprit := range culprits {
			faults[culprit["rule"]] = append(faults[culprit["rule"]], reason)
		}
	}
	set.checkSizes(len(s.nodes), blame)
	set.checkTogether(blame)
	set.checkNodes(blame)
	return faults[r["rule"]]
}

type blamer func(reason string, culprits ...Settings)

// shared returns those of the resources that r names too.
func shared(resources []string, r Settings) []string {
	return slices.DeleteFunc(resourcesOf(r), func(sid string) bool { return !slices.Contains(resources, sid) })
}

// naming returns the rules that name any of the resources.
func naming(resources []string, all []Settings) []Settings {
	return slices.DeleteFunc(slices.Clone(all), func(r Settings) bool { return len(shared(resources, r)) == 0 })
}

func (set haRuleSet) checkSizes(nodes int, blame blamer) {
	for _, r := range set.byNode {
		for _, sid := range resourcesOf(r) {
			if len(naming([]string{sid}, set.byNode)) > 1 {
				blame(fmt.Sprintf("resource '%s' is already used in another node affinity rule", sid), r)
			}
		}
	}
	for _, r := range slices.Concat(set.together, set.apart) {
		if len(resourcesOf(r)) < 2 {
			blame("rule is ineffective as there are less than two resources", r)
		}
	}
	for _, r := range set.apart {
		if len(resourcesOf(r)) > nodes {
			blame("rule defines more resources than available nodes", r)
		}
	}
}

// companions returns all the resources that r keeps on one node, also by way of other rules.
func (set haRuleSet) companions(r Settings) []string {
	resources := resourcesOf(r)
	for range set.together {
		for _, other := range naming(resources, set.together) {
			resources = append(resources, resourcesOf(other)...)
		}
		resources = slices.Compact(slices.Sorted(slices.Values(resources)))
	}
	return resources
}

func (set haRuleSet) checkTogether(blame blamer) {
	for _, r := range set.together {
		resources := set.companions(r)
		for _, other := range set.apart {
			if len(shared(resources, other)) > 1 {
				blame("rule shares two or more resources with a negative resource affinity rule", r)
				blame("rule shares two or more resources with a positive resource affinity rule", other)
			}
		}
		if tied := naming(resources, set.byNode); len(tied) > 1 {
			blame("resources are in multiple node affinity rules", r)
			blame("at least one resource is in a positive resource affinity rule and there are other resources "+
				"in at least one other node affinity rule already", tied...)
		}
	}
}

func ranksNodes(r Settings) bool {
	return len(slices.Compact(slices.Sorted(maps.Values(prioritiesOf(r))))) > 1
}

func (set haRuleSet) checkNodes(blame blamer) {
	for _, r := range slices.Concat(set.together, set.apart) {
		tied := naming(resourcesOf(r), set.byNode)
		if slices.ContainsFunc(tied, ranksNodes) {
			blame("resources are in node affinity rules with multiple priorities", r)
			blame("resources are in a resource affinity rule and cannot be in a node affinity rule "+
				"with multiple priorities", tied...)
		}
		nodes, placed := map[string]int{}, 0
		for _, other := range tied {
			maps.Copy(nodes, prioritiesOf(other))
			placed += len(shared(resourcesOf(r), other))
		}
		if r["affinity"] == "negative" && len(nodes) < placed {
			blame("two or more resources are restricted to less nodes than available to the resources", r)
			blame("at least one resource is in a negative resource affinity rule and this rule would restrict "+
				"these to less nodes than available to the resources", tied...)
		}
	}
}
