package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/plain"
	"fleet.vms/internal/tofu/plan"
)

// aborting is what operators search their notes for, word for word.
const aborting = "Aborting command because it would destroy some resources"

// Guards are the checks that need only the plan.
type Guards struct {
	Targets       *Targets
	Entries       Entries // gives faults their place in the tfvars; may be nil
	Consent       Consent
	RefuseRestart bool // vms_restart is refuse
	DeferRestart  bool // vms_restart is defer

	Forgetting []*review.Unsettled // the creates that the run gives up on
}

// Check judges each item. Nothing is destroyed, replaced or forgotten without consent,
// so prevent_destroy adds nothing here, and consent lifts it for that name alone.
func (g Guards) Check(r *review.Review) Verdict {
	j := judge{Guards: g, used: map[string]bool{}}
	for _, c := range r.Items {
		if c.Addr.Resource.Mode == addr.Data {
			continue
		}
		// With the wrong server, all else that the plan says of a guest is noise.
		if j.changedServer(c) {
			continue
		}
		j.loss(c)
		j.detached(c)
		j.downtime(c)
		if c.Excused {
			j.allows(c, down)
		}
	}
	for _, o := range r.Outsiders {
		if o.Excused {
			j.use(o.Addr, o.VM, down)
		}
	}
	for _, u := range g.Forgetting {
		j.forgotten(u)
	}
	j.orphans(r.Orphans)
	unused := slices.DeleteFunc(g.Consent.List(), func(grant string) bool { return j.used[grant] })
	if len(unused) > 0 && len(r.Failures) == 0 { // What could not be planned may need it.
		j.file(fault.New(fault.Request, "Consent was not used", "Nothing in this plan needs %s.", and(unused)).
			Then("Check the spelling, or take it out of vms_allow so that it can't apply to a later plan."), false)
	}
	return j.Verdict
}

// judge is the state of one Check.
type judge struct {
	Guards
	Verdict
	used map[string]bool
}

func (j *judge) allows(c *review.Item, action string) bool { return j.use(c.Addr, c.VM, action) }

// use reports whether there is consent for an action on an object, and notes that it was needed.
func (j *judge) use(at addr.Instance, vm, action string) bool {
	grants := j.Consent.covering(at, vm, action)
	for _, g := range grants {
		j.used[g.String()] = true
	}
	return len(grants) > 0
}

func (j *judge) refuse(c *review.Item, f *fault.Fault) {
	if c.IsVM() {
		f.Place = j.Entries[c.VM].place()
	}
	j.file(about(c, f), true)
}

// narrowest returns the smallest consent that permits action on c.
func narrowest(c *review.Item, action string) string { return c.Handle() + ":" + action }

func (j *judge) changedServer(c *review.Item) bool {
	was, now := c.StoredProvider, c.Provider
	if c.Server != review.OtherServer {
		return false
	}
	j.refuse(c, fault.New(fault.Guard, "VM would change its server",
		"%s is on %s, but the configuration now puts it on %s. Its disks would not follow.", subject(c), server(was), server(now)).
		Then("Set the server back. If the VM has really moved, forget it "+
			"(vms_state=forgotten with vms_allow=%s) and then adopt it (vms_state=adopted).", narrowest(c, forget)))
	return true
}

func server(p addr.ProviderConfig) string {
	if name, ok := p.Key.AsString(); ok {
		return "server " + strconv.Quote(name)
	}
	return p.String()
}

// loss refuses what would cost an object its data, or us our record of it.
func (j *judge) loss(c *review.Item) {
	switch {
	case c.Action == plan.Delete:
		j.deleted(c)
	case c.Action == plan.Replace && !j.allows(c, replace):
		j.refuse(c, fault.New(fault.Guard, aborting, "%s would be replaced%s: %s.", subject(c), withDisks(c), whyReplaced(c)).
			Then("Undo that to keep it, or consent with vms_allow=%s.", narrowest(c, replace)))
	case c.Action == plan.Forget && !j.allows(c, forget):
		j.refuse(c, fault.New(fault.Guard, "Forgetting needs consent", "%s would leave the state, and live on unmanaged.", subject(c)).
			Then("Consent with vms_allow=%s.", narrowest(c, forget)))
	// A replace that was killed between its two steps comes back as a vanished VM.
	case c.Action == plan.Create && c.Cause == plan.Vanished && c.Guest && !j.allows(c, recreate) && !j.allows(c, replace):
		j.refuse(c, fault.New(fault.Guard, "VM has vanished",
			"%s is in the state, but Proxmox no longer has it. It would be made again with blank disks.", subject(c)).
			Then("Restore it from a backup, or consent with vms_allow=%s.", narrowest(c, recreate)))
	}
}

// forgotten asks the same consent for a guest that may exist as for one that the state holds.
func (j *judge) forgotten(u *review.Unsettled) {
	if j.use(u.Addr, u.VM, forget) || u.VMID == 0 {
		return
	}
	f := fault.New(fault.Guard, "Forgetting needs consent",
		"The unsettled create of %s may have made VMID %d, which would live on unmanaged.", u.Key, u.VMID).
		Then("Consent with vms_allow=%s:forget.", cmp.Or(u.VM, u.Key))
	f.VM, f.Address = u.VM, u.Key
	j.file(f, true)
}

func (j *judge) deleted(c *review.Item) {
	allowed := j.allows(c, destroy) || (c.Deposed != "" && j.allows(c, replace))
	// A lost line in the tfvars must not destroy a host's VM, even if old consent lingers.
	if c.Cause == plan.Unconfigured && c.IsVM() && j.Targets.Has(c.VM) {
		j.refuse(c, fault.New(fault.Guard, aborting, "%s is in the state, but its entry has left the tfvars.", subject(c)).
			Then("%s", waysBack(c.VM)))
		return
	}
	if allowed {
		return
	}
	why, rename := "", ""
	switch {
	case c.Deposed != "":
		why = ": an earlier replacement left it behind"
	case c.Cause == plan.Unconfigured:
		why = ": it has left the configuration"
		rename = " If it was only renamed, first move it with `fleet-vms state mv`."
	}
	j.refuse(c, fault.New(fault.Guard, aborting, "%s would be destroyed%s%s.", subject(c), withDisks(c), why).
		Then("If that is what you want, consent with vms_allow=%s.%s", narrowest(c, destroy), rename))
}

// waysBack is the advice for a VM whose entry is gone.
func waysBack(vm string) string {
	return fmt.Sprintf("Put the entry back, or if it was renamed run `fleet-vms state mv %[1]s NEW-NAME`. "+
		"To destroy the VM, run with vms_state=absent and vms_allow=%[1]s:destroy; "+
		"to keep it unmanaged, with vms_state=forgotten and vms_allow=%[1]s:forget.", vm)
}

func withDisks(c *review.Item) string {
	if c.Guest {
		return ", and its disks lost"
	}
	return ""
}

func whyReplaced(c *review.Item) string {
	switch {
	case c.Cause == plan.Tainted:
		return "it is tainted, as after a create that failed halfway"
	case len(c.ForcedBy) > 0:
		names := make([]string, len(c.ForcedBy))
		for i, path := range c.ForcedBy {
			names[i] = forcing(c, path)
		}
		return "the change of " + and(names) + " forces it"
	case c.Cause == plan.Triggered:
		return "its replace_triggered_by has fired"
	}
	return "its provider can't change it in place"
}

func (j *judge) detached(c *review.Item) {
	if c.Action == plan.Update && len(c.Detaches) > 0 && !j.allows(c, detach) {
		j.refuse(c, fault.New(fault.Guard, "Disk would be detached", "%s would lose %s.", subject(c), and(c.Detaches)).
			Then("To keep it, have the entry or the configuration name it. Otherwise consent with vms_allow=%s.", narrowest(c, detach)))
	}
}

func (j *judge) downtime(c *review.Item) {
	why := cmp.Or(strings.Join(report.Reasons(c.Reasons), "; "), string(c.Impact))
	switch {
	case j.RefuseRestart && (c.TakesDown() || (c.Owed && c.Running)):
		j.refuse(c, fault.New(fault.Guard, "Running VM would go down", "%s would go down (%s), and vms_restart is refuse.", subject(c), why).
			Then("Run with vms_restart=allow when it may go down, or with vms_restart=defer to put a restart off."))
	case j.DeferRestart && c.Guest && c.Restarts() && c.NeedsOff:
		j.refuse(c, fault.New(fault.Guard, "Restart can't be deferred", "%s must be off for this change (%s), and vms_restart is defer.", subject(c), why).
			Then("Run with vms_restart=allow when it may go down."))
	}
}

// orphans warns of what other hosts' runs will refuse.
func (j *judge) orphans(orphans []plan.Orphan) {
	told := map[string]bool{}
	serverless := map[string][]string{}
	for _, s := range orphans {
		vm := j.Targets.VM(s.Addr)
		name := cmp.Or(vm, s.Addr.String())
		if s.Addr.Resource.Mode == addr.Data || told[name] {
			continue
		}
		told[name] = true
		if s.ProviderGone {
			serverless[server(s.Provider)] = append(serverless[server(s.Provider)], name)
		}
		if !s.Configured {
			j.file(j.left(s, vm), false)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(serverless)) {
		j.file(fault.New(fault.Configuration, "Server has left the configuration", "The state still has %s on %s. This run leaves them alone.",
			and(serverless[name]), name).Then("Put the server back, or forget each with vms_state=forgotten and vms_allow=NAME:forget."), false)
	}
}

func (j *judge) left(s plan.Orphan, vm string) *fault.Fault {
	if _, hasEntry := j.Entries[vm]; vm == "" || hasEntry {
		f := fault.New(fault.Configuration, "Resource has left the configuration", "%s is still in the state. This run leaves it alone.", s.Addr).
			Then("Put it back, or name it in vms_extra_targets and consent with vms_allow=%s:destroy.", s.Addr)
		f.Address = s.Addr.String()
		return f
	}
	f := fault.New(fault.Configuration, "Entry has left the tfvars", "VM %q is still in the state. This run leaves it alone.", vm).
		Then("%s", waysBack(vm))
	f.VM = vm
	return f
}

// forcing names one attribute that forces a replace, with both values if they are short and may be shown.
func forcing(c *review.Item, path cty.Path) string {
	before, after := plain.Value(c.Before, c.Sensitive...), plain.Value(c.After, c.Sensitive...)
	for _, step := range path {
		name, _ := plain.StepName(step)
		before, after = descend(before, name), descend(after, name)
	}
	values := fmt.Sprintf(" (%s -> %s)", brief(before), brief(after))
	if len(values) > 80 {
		values = ""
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
