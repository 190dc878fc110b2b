package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/report"
	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

// aborting is what operators search their notes for, word for word.
const aborting = "Aborting command because it would destroy some resources"

// Guards are the checks that need only the plan.
type Guards struct {
	Targets       *Targets
	Entries       Entries // gives faults their place in the tfvars, and their words
	Consent       Consent
	RefuseRestart bool // vms_restart is refuse
	DeferRestart  bool // vms_restart is defer
	BuiltIn       bool // the configuration is the starter in the program, which nobody can edit

	Forgetting []*review.Unsettled // the creates that the run gives up on
	Unready    []addr.Instance     // the guests that earlier runs started, and that have not answered vms_ready since

	Elsewhere func(grant string) bool // reports whether another batch of the play may need a consent; may be nil
}

// Check judges each item. Nothing is destroyed, replaced or forgotten without consent,
// so prevent_destroy adds nothing here, and consent lifts it for that name alone.
// To edit it out instead, as tofu demands, would unguard every VM of the module.
func (g Guards) Check(r *review.Review) Verdict {
	j := judge{Guards: g, used: map[string]bool{}, fates: map[grant]bool{}}
	for _, it := range r.Items {
		if action, lost := losses[it.Action]; lost && it.IsVM() {
			j.fates[grant{it.VM, action}] = true
		}
	}
	for _, it := range r.Items {
		if it.Addr.Resource.Mode == addr.Data {
			continue
		}
		// With the wrong server, all else that the plan says of a guest is noise.
		if j.changedServer(it) {
			continue
		}
		j.loss(it)
		j.rebuilt(it)
		j.detached(it)
		j.blankDisks(it)
		j.downtime(it)
		if it.Excused {
			j.allows(it, down)
		}
	}
	for _, o := range r.Outsiders {
		if o.Excused {
			j.use(o.Addr, o.VM, down)
		}
	}
	for _, at := range g.Unready {
		j.use(at, g.Targets.VM(at), down)
	}
	for _, u := range g.Forgetting {
		j.forgotten(u)
	}
	j.orphans(r)
	unused := slices.DeleteFunc(g.Consent.List(), func(grant string) bool {
		return j.used[grant] || g.Elsewhere != nil && g.Elsewhere(grant)
	})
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
	used  map[string]bool
	fates map[grant]bool // the consents that the guests' own losses take
}

var losses = map[plan.Action]string{plan.Delete: destroy, plan.Replace: replace, plan.Forget: forget}

func (j *judge) allows(it *review.Item, action string) bool { return j.use(it.Addr, it.VM, action) }

// use reports whether there is consent for an action on an object, and notes that it was needed.
func (j *judge) use(at addr.Instance, vm, action string) bool {
	grants := j.Consent.covering(at, vm, action)
	for _, g := range grants {
		j.used[g.String()] = true
	}
	return len(grants) > 0
}

func (j *judge) refuse(it *review.Item, f *fault.Fault) {
	if it.IsVM() {
		f.Place = j.Entries[it.VM].place()
	}
	j.file(about(it, f), true)
}

// narrowest returns the smallest consent that permits action on an item.
// What shares the fate of its guest needs no more than that guest's.
func (j *judge) narrowest(it *review.Item, action string) string {
	if whole := (grant{it.VM, action}); it.Deposed == "" && j.fates[whole] {
		return whole.String()
	}
	return it.Handle() + ":" + action
}

// lacks is narrowest for a refusal that this consent lifts.
func (j *judge) lacks(it *review.Item, action string) string {
	consent := j.narrowest(it, action)
	j.Missing = append(j.Missing, consent)
	return consent
}

func (j *judge) changedServer(it *review.Item) bool {
	was, now := it.StoredProvider, it.Provider
	if it.Server != review.OtherServer {
		return false
	}
	j.refuse(it, fault.New(fault.Guard, "VM would change its server",
		"%s is on %s, but the configuration now puts it on %s. Its disks would not follow.",
		subject(it), server(was), server(now)).
		Then("Set the server back. If the VM has really moved, forget it "+
			"(vms_state=forgotten with vms_allow=%s) and then adopt it (vms_state=adopted).", j.narrowest(it, forget)))
	return true
}

func server(p addr.ProviderConfig) string {
	if name, ok := p.Key.AsString(); ok {
		return "server " + strconv.Quote(name)
	}
	return p.String()
}

// loss refuses what would cost an object its data, or us our record of it.
func (j *judge) loss(it *review.Item) {
	switch {
	case it.Action == plan.Delete:
		j.deleted(it)
	case it.Action == plan.Replace && !j.allows(it, replace):
		j.replaced(it)
	case it.Action == plan.Forget && !j.allows(it, forget):
		j.refuse(it, fault.New(fault.Guard, "Forgetting needs consent",
			"%s would leave the state, and live on unmanaged.", subject(it)).
			Then("Consent with vms_allow=%s.", j.lacks(it, forget)))
		// A replace that was killed between its two steps comes back as a vanished VM.
	case it.Action == plan.Create && it.Cause == plan.Vanished && it.Guest &&
		!j.allows(it, recreate) && !j.allows(it, replace):
		j.refuse(it, fault.New(fault.Guard, "VM has vanished",
			"%s is in the state, but Proxmox no longer has it. It would be made again with blank disks.", subject(it)).
			Then("Restore it from a backup, or consent with vms_allow=%s.", j.lacks(it, recreate)))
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
	if u.Keeps != "" {
		f = fault.New(fault.Guard, "Forgetting needs consent",
			"The replace of %s is not finished. Once it is forgotten, no guest gets its kept disks: %s.",
			u.Key, u.Keeps).
			Then("Finish it with vms_state=present, or consent with vms_allow=%s:forget.", cmp.Or(u.VM, u.Key))
	}
	f.VM, f.Address = u.VM, u.Key
	j.Missing = append(j.Missing, cmp.Or(u.VM, u.Key)+":"+forget)
	j.file(f, true)
}

func (j *judge) deleted(it *review.Item) {
	if it.Aside { // its guest's verdict stands for both
		return
	}
	allowed := j.allows(it, destroy) || (it.Deposed != "" && j.allows(it, replace))
	// A lost line in the tfvars must not destroy a host's VM, even if old consent lingers.
	if it.Cause == plan.Unconfigured && it.IsVM() && j.Targets.Has(it.VM) {
		gone := "its entry has left the tfvars"
		if !j.cameFromEntry(it.Addr) {
			gone = "it has left the configuration"
		}
		j.refuse(it, fault.New(fault.Guard, aborting, "%s is in the state, but %s.", subject(it), gone).
			Then("%s", j.restoreAdvice(it.Addr, it.VM)))
		return
	}
	if allowed {
		return
	}
	why, rename := "", ""
	switch {
	case it.Deposed != "":
		why = ": an earlier replacement left it behind"
	case it.Cause == plan.Unconfigured:
		why = ": it has left the configuration"
		rename = " If it was only renamed, first move it with `fleet-vms state mv`."
	}
	j.refuse(it, fault.New(fault.Guard, aborting, "%s would be destroyed%s%s.", subject(it), withDisks(it), why).
		Then("If that is what you want, consent with vms_allow=%s.%s", j.lacks(it, destroy), rename))
}

// cameFromEntry reports whether a VM's object is where an entry of var.vms puts one.
// A guest that was found by its name need have nothing to do with a variable that is called so.
func (j *judge) cameFromEntry(at addr.Instance) bool {
	return j.Entries != nil && j.Targets.Keyed(at) == j.Targets.VM(at)
}

// restoreAdvice says what to do about a VM whose entry or block is gone.
func (j *judge) restoreAdvice(at addr.Instance, vm string) string {
	restore := "Put the entry back, or if it was renamed run `fleet-vms state mv %[1]s NEW-NAME`. "
	if !j.cameFromEntry(at) {
		restore = "Put it back, or if its address has changed write a moved block or run `fleet-vms state mv`. "
	}
	return fmt.Sprintf(restore+"To destroy the VM, run with vms_state=absent and vms_allow=%[1]s:destroy; "+
		"to keep it unmanaged, with vms_state=forgotten and vms_allow=%[1]s:forget.", vm)
}

func withDisks(it *review.Item) string {
	if len(it.Keeps) > 0 {
		return ", and its disks lost but for " + volumes(it.Keeps)
	}
	if it.Guest {
		return ", and its disks lost"
	}
	return ""
}

func (j *judge) detached(it *review.Item) {
	if it.Action != plan.Update {
		j.displaced(it)
	} else if len(it.Detaches) > 0 && !j.allows(it, detach) {
		j.refuse(it, fault.New(fault.Guard, "Disk would be detached",
			"%s would lose %s.", subject(it), and(it.Detaches)).
			Then("To keep it, have the configuration name it. Otherwise consent with vms_allow=%s.",
				j.lacks(it, detach)))
	}
}

// blankDisks refuses a new disk where the edit may be meant to undo a detach.
func (j *judge) blankDisks(it *review.Item) {
	if len(it.Doubts) == 0 || j.allows(it, recreate) {
		return
	}
	for _, d := range it.Doubts {
		j.refuse(it, fault.New(fault.Guard, "Disk would come back blank",
			"%s would get a new, blank volume at %s. %s", subject(it), d.Drive, d.Why).
			Then("%s For a blank one, consent with vms_allow=%s, which erases nothing.",
				d.Way, j.lacks(it, recreate)))
	}
}

// displaced refuses a clone whose own drives land on the disks that it gets from its source.
// One that its configuration deletes by name needs no consent: it is a copy, and nobody's data.
func (j *judge) displaced(it *review.Item) {
	lost := slices.DeleteFunc(slices.Clone(it.Reasons), func(r review.Reason) bool {
		return r.Kind != review.Displaced
	})
	if len(lost) > 0 && !j.allows(it, detach) {
		j.refuse(it, fault.New(fault.Guard, "Disk would be detached",
			"%s would be made without some of its source's disks: %s.", subject(it), and(report.Reasons(lost))).
			Then("To keep them, give what takes their place a free slot. Otherwise consent with vms_allow=%s.",
				j.lacks(it, detach)))
	}
}

func (j *judge) downtime(it *review.Item) {
	why := cmp.Or(strings.Join(report.Reasons(it.Reasons), "; "), string(it.Impact))
	switch {
	case j.RefuseRestart && (it.TakesDown() || (it.Owed && it.Running)):
		j.refuse(it, fault.New(fault.Guard, "Running VM would go down",
			"%s would go down (%s), and vms_restart is refuse.", subject(it), why).
			Then("Run with vms_restart=allow when it may go down, or with vms_restart=defer to put a restart off."))
	case j.DeferRestart && it.Guest && it.Restarts() && it.NeedsOff:
		j.refuse(it, fault.New(fault.Guard, "Restart can't be deferred",
			"%s must be off for this change (%s), and vms_restart is defer.", subject(it), why).
			Then("Run with vms_restart=allow when it may go down."))
	}
}

// orphans warns of what other hosts' runs will refuse.
func (j *judge) orphans(r *review.Review) {
	staying := j.stayingVMs(r)
	told := map[string]bool{}
	serverless := map[string][]string{}
	for _, s := range r.Orphans {
		vm := j.Targets.VM(s.Addr)
		if staying[vm] { // Only something that goes with it has left.
			vm = ""
		}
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
		j.file(fault.New(fault.Configuration, "Server has left the configuration",
			"The state still has %s on %s. This run leaves them alone.",
			few(serverless[name]), name).
			Then("Put the server back, or forget each with vms_state=forgotten and vms_allow=NAME:forget."), false)
	}
}

// stayingVMs returns the VMs that have a stored guest which is no orphan.
func (j *judge) stayingVMs(r *review.Review) map[string]bool {
	if len(r.Orphans) == 0 {
		return nil
	}
	orphaned, staying := map[string]bool{}, map[string]bool{}
	for _, s := range r.Orphans {
		orphaned[s.Addr.String()] = true
	}
	for _, o := range r.Stored {
		if o.Guest && !orphaned[o.Addr.String()] {
			staying[j.Targets.VM(o.Addr)] = true
		}
	}
	return staying
}

func (j *judge) left(s plan.Orphan, vm string) *fault.Fault {
	if _, hasEntry := j.Entries[vm]; vm == "" || hasEntry {
		f := fault.New(fault.Configuration, "Resource has left the configuration",
			"%s is still in the state. This run leaves it alone.", s.Addr).
			Then("Put it back, or name it in vms_extra_targets and consent with vms_allow=%s:destroy.", s.Addr)
		f.Address = s.Addr.String()
		return f
	}
	summary := "Entry has left the tfvars"
	if !j.cameFromEntry(s.Addr) {
		summary = "VM has left the configuration"
	}
	f := fault.New(fault.Configuration, summary, "VM %q is still in the state. This run leaves it alone.", vm).
		Then("%s", j.restoreAdvice(s.Addr, vm))
	f.VM = vm
	return f
}
