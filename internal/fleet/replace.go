package fleet

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/plain"
	"fleet.vms/internal/tofu/plan"
)

// longestValues is the room that a refusal has for an attribute's two values.
const longestValues = 320

// replaced refuses a replacement, and says how the object can be kept.
func (j *judge) replaced(it *review.Item) {
	lines := append(j.waysToKeep(it), "To replace it, consent with vms_allow="+j.lacks(it, replace)+".")
	j.refuse(it, fault.New(fault.Guard, aborting,
		"%s would be replaced%s: %s.", subject(it), withDisks(it), whyReplaced(it)).
		Then("%s", strings.Join(lines, "\n")))
}

func whyReplaced(it *review.Item) string {
	if it.Cause == plan.Tainted {
		return "it is tainted, as after a create that failed halfway"
	}
	var causes, names []string
	for _, path := range it.ForcedBy {
		within := func(other cty.Path) bool { return len(other) > len(path) && other.HasPrefix(path) }
		if !slices.ContainsFunc(it.ForcedBy, within) {
			names = append(names, forcing(it, path))
		}
	}
	if len(names) > 0 {
		causes = append(causes, "the change of "+and(names)+" forces it")
	}
	if it.Cause == plan.Triggered {
		causes = append(causes, "its replace_triggered_by has fired")
	}
	if len(causes) == 0 {
		return "its provider can't change it in place"
	}
	return strings.Join(causes, ", and ")
}

// waysToKeep returns the sentences that say how to keep an object that would be replaced.
func (j *judge) waysToKeep(it *review.Item) []string {
	switch {
	case it.Cause == plan.Tainted && it.IsVM() && it.Supported:
		return []string{fmt.Sprintf("To keep it as it is, forget it (vms_state=forgotten with vms_allow=%s) "+
			"and then adopt it (vms_state=adopted).", j.narrowest(it, forget))}
	case it.Cause == plan.Tainted:
		return []string{"To keep it as it is, run `tofu untaint` on it."}
	case it.Cause == plan.Triggered && it.TriggeredBy == nil:
		return []string{"It fired in a roll that stopped before this one's turn. " +
			"To keep it, apply once without its replace_triggered_by."}
	case it.Cause == plan.Triggered:
		return []string{"To keep it, undo that, or take the trigger out of replace_triggered_by."}
	}
	ways := migration(it)
	if ways == nil || len(it.ForcedBy) > 1 {
		ways = append(ways, "To keep it, "+j.undo(it)+".")
	}
	if len(it.KeptBy) == 0 || j.BuiltIn {
		return ways
	}
	entries := make([]string, len(it.KeptBy))
	for i, path := range it.KeptBy {
		entries[i] = change.Format(path)
	}
	whom := "the object"
	if !it.Addr.Key.IsZero() || len(it.Addr.Module.String()) > 0 {
		whom = "any existing instance of that block"
	}
	return append(ways,
		fmt.Sprintf("Or put this in its resource block (%s), merged with any lifecycle block there:", it.Place),
		"  lifecycle { ignore_changes = ["+strings.Join(entries, ", ")+"] }",
		"Edits of what it lists then no longer reach "+whom+".")
}

// undo says how to take back what forces a replacement, in the words of the tfvars if it is an entry's vm_id.
func (j *judge) undo(it *review.Item) string {
	vmid := cty.GetAttrPath("vm_id")
	onlyVMID := len(it.ForcedBy) == 1 && it.ForcedBy[0].Equals(vmid) && !slices.ContainsFunc(it.Sensitive, vmid.Equals)
	entry := j.Entries[it.VM]
	if !it.IsVM() || !onlyVMID || strconv.Itoa(entry.VMID) != text(fields(it.After)["vm_id"]) {
		return "undo that"
	}
	return "set vm_id in its entry to " + text(fields(it.Before)["vm_id"])
}

// forcing names one attribute that forces a replace, with both values as far as they may be shown.
func forcing(it *review.Item, path cty.Path) string {
	before, after := plain.Value(it.Before, it.Sensitive...), plain.Value(it.After, it.Sensitive...)
	for _, step := range path {
		name, _ := plain.StepName(step)
		before, after = descend(before, name), descend(after, name)
	}
	values := fmt.Sprintf(" (%s -> %s)", brief(before), brief(after))
	// Next to an escape such as \n, a short secret would not be found.
	if len(values) > longestValues || strings.Contains(values, `\`) {
		values = " (--diff has its values)"
	}
	return change.Format(path) + values
}

// descend takes one step into a plain value. What stands in for a value stands in for its parts too.
func descend(v any, name string) any {
	switch v := v.(type) {
	case map[string]any:
		return v[name]
	case []any:
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(v) {
			return v[i]
		}
		return nil
	}
	return v
}

func brief(v any) string {
	if v == plain.Sensitive || v == plain.Unknown {
		return fmt.Sprint(v)
	}
	return string(encode(v))
}
