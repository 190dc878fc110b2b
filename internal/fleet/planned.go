package fleet

import (
	"slices"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/plain"
	"fleet.vms/internal/tofu/plan"
)

// plannedChange is one change of a PlayPlan.
type plannedChange struct {
	Hash      string      // of all that the digest has of it, but for its move
	MovedFrom string      `json:",omitempty"`
	Open      *openChange `json:",omitempty"`
	// Download is set for an image that a placed guest may need, on whichever node. Its key tells its source.
	Download bool `json:",omitempty"`
}

// openChange is a change that uses values which only an apply tells, such as the id of a shared image.
// Its plan assumed the worst of them. A later batch knows them, and may so have less to do, but never more.
type openChange struct {
	Unknown   [][]string // the paths of those values
	Unsourced []string   // the new disks of a rebuild whose source is such a value
	Hash      string     // of the rest
	Action    plan.Action
	TakesDown bool
	Stops     bool
	Losses    []string
}

func planned(it *review.Item, endpoint string) plannedChange {
	c := plannedChange{Hash: exactHash(it, endpoint), MovedFrom: movedFrom(it), Download: !inDigest(it)}
	if len(unknownPaths(it.Config)) > 0 || len(it.Commands) > 0 || len(unsourced(it)) > 0 {
		c.Open = &openChange{
			Unknown: unknownPaths(it.After), Unsourced: unsourced(it),
			Action: it.Action, TakesDown: it.TakesDown(), Stops: it.Stops, Losses: lossesOf(it),
		}
		c.Open.Hash = c.Open.hash(it, endpoint)
	}
	return c
}

// allows reports whether an item is this change. An edit could put any value where the plan had an unknown one,
// so such a value counts as the approved one only while the variables are the same.
func (c plannedChange) allows(it *review.Item, endpoint string, sameVariables bool) bool {
	if from := movedFrom(it); from != "" && from != c.MovedFrom {
		return false
	}
	if onlyMoves(it) { // The rest of its change is left to its own batch.
		return true
	}
	if c.Download {
		return !it.Destroys()
	}
	return exactHash(it, endpoint) == c.Hash || c.Open != nil && sameVariables && c.Open.allows(it, endpoint)
}

func (c openChange) allows(it *review.Item, endpoint string) bool {
	milder := it.Action == plan.Keep || it.Action == plan.Update && c.Action == plan.Replace
	return (it.Action == c.Action || milder) &&
		(c.TakesDown || !it.TakesDown()) &&
		(c.Stops || !it.Stops) &&
		isSubset(lossesOf(it), c.Losses) &&
		c.hash(it, endpoint) == c.Hash
}

func unsourced(it *review.Item) (drives []string) {
	if it.Rebuild == nil {
		return nil
	}
	for _, d := range it.Rebuild.Disks {
		if d.Origin != review.Blank && d.From == "" {
			drives = append(drives, d.Drive)
		}
	}
	return drives
}

func lossesOf(it *review.Item) []string {
	lost := slices.Clone(it.Detaches)
	for _, v := range it.Erases {
		lost = append(lost, erasure(v))
	}
	return lost
}

// unmoved returns a copy of an item without its move, which the first batch makes for all.
func unmoved(it *review.Item) *review.Item {
	copied, change := *it, *it.Change
	change.MovedFrom = nil
	copied.Change = &change
	return &copied
}

func onlyMoves(it *review.Item) bool { return it.MovedFrom != nil && !unmoved(it).Changes() }

func exactHash(it *review.Item, endpoint string) string {
	return hashOf(endpoint, approvedFields(unmoved(it)))
}

// hash leaves out the values that the play's plan did not know, and all that follows from them.
func (c openChange) hash(it *review.Item, endpoint string) string {
	it = unmoved(it)
	it.After = withUnknown(it.After, c.Unknown)
	if it.Rebuild != nil {
		it.Rebuild = &review.Rebuild{Disks: slices.Clone(it.Rebuild.Disks)}
		for i, d := range it.Rebuild.Disks {
			if slices.Contains(c.Unsourced, d.Drive) {
				it.Rebuild.Disks[i].From = ""
			}
		}
	}
	it.Action, it.CreateFirst, it.Commands = "", false, nil
	it.Impact, it.Restart, it.Stops, it.Detaches, it.Erases = "", review.Never, false, nil, nil
	return hashOf(endpoint, approvedFields(it))
}

// unknownPaths returns where a value is unknown. A set's elements have no path, so one stands for the set.
func unknownPaths(v cty.Value) (paths [][]string) {
	if v == cty.NilVal {
		return nil
	}
	for path, part := range cty.DeepValues(v) {
		inSet := slices.ContainsFunc(paths, func(known []string) bool { return startsWith(stepNames(path), known) })
		if !inSet && (!part.IsKnown() || part.Type().IsSetType() && !part.IsWhollyKnown()) {
			paths = append(paths, stepNames(path))
		}
	}
	return paths
}

// withUnknown returns v with an unknown value at each of the paths that it has.
func withUnknown(v cty.Value, paths [][]string) cty.Value {
	if v == cty.NilVal {
		return v
	}
	blanked, _ := cty.Transform(v, func(path cty.Path, part cty.Value) (cty.Value, error) {
		names := stepNames(path)
		if slices.ContainsFunc(paths, func(unknown []string) bool { return slices.Equal(names, unknown) }) {
			return cty.UnknownVal(part.Type()), nil
		}
		return part, nil
	})
	return blanked
}

func stepNames(path cty.Path) []string {
	names := make([]string, len(path))
	for i, step := range path {
		names[i], _ = plain.StepName(step)
	}
	return names
}

func startsWith(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}
