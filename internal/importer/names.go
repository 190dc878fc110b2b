package importer

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/tofu/addr"
)

// reserved are the names that mean something else to Ansible.
var reserved = []string{"all", "ungrouped", "localhost"}

var unfit = regexp.MustCompile(`[^a-z0-9.-]+`)

// maxStem keeps a file's name within what any file system takes.
const maxStem = 100

// stemOf returns as much of a guest's name as a host, a label and a file can have.
func stemOf(f *proxmox.Found) string {
	stem := unfit.ReplaceAllString(strings.ToLower(f.Name), "-")
	stem = strings.Trim(stem[:min(len(stem), maxStem)], ".-")
	switch {
	case stem != "":
		return stem
	case f.Container:
		return "ct"
	}
	return "vm"
}

// nameCandidates gives each its host, its address and its file. A guest keeps its name as its host only if no other
// has that name, imported or not, so that neither the order of imports nor a later one changes what a host means.
func (j *job) nameCandidates() {
	taken := j.takenNames()
	bearers := map[string]int{}
	for _, c := range j.candidates {
		if !c.Template {
			bearers[strings.ToLower(c.Name)]++
		}
	}
	labels := j.takenLabels()
	place := func(c *candidate, name string) bool {
		at := addr.Instance{Resource: addr.Resource{Mode: addr.Managed, Type: c.Type(), Name: proxmox.Label(name)}}
		host := proxmox.LabelledHost(at)
		// A label must name a host only where that is meant, and then none that is some guest's name.
		fits := host == "" && (c.Template && bearers[name] == 0 || !c.Template && bearers[name] == 1)
		if name != stemOf(c.Found) {
			fits = bearers[host] == 0
		} else {
			host = name
		}
		if !fits || taken[host] || labels[at.Resource.Name] {
			return false
		}
		taken[host], labels[at.Resource.Name] = true, true
		c.Addr, c.host, c.file = at, host, j.folder.freeName(host)
		return true
	}
	for _, c := range j.candidates {
		stem := stemOf(c.Found)
		if c.resumed || c.described || stem == strings.ToLower(c.Name) && place(c, stem) {
			continue
		}
		name, suffix := stem, "--"+strconv.Itoa(c.VMID)
		for n := 2; !place(c, name+suffix); n++ { // as when two clusters have one name under one VMID
			name = stem + "-" + strconv.Itoa(n)
		}
	}
}

// takenNames returns all by which a host finds a guest today, or may.
func (j *job) takenNames() map[string]bool {
	taken := map[string]bool{}
	for _, name := range reserved {
		taken[name] = true
	}
	for name := range j.Entries() {
		taken[strings.ToLower(name)] = true
	}
	for _, k := range j.known {
		if !k.template {
			taken[k.name], taken[k.key] = true, true
		}
	}
	return taken
}

// takenLabels returns those that the root module has or had. A moved or a removed block would act on a new one.
func (j *job) takenLabels() map[string]bool {
	labels := map[string]bool{}
	add := func(module addr.Module, r addr.Resource) {
		if len(module) == 0 && proxmox.IsAnyGuest(r) {
			labels[r.Name] = true
		}
	}
	root := j.Config.Root
	for r := range root.Resources {
		add(nil, r)
	}
	for _, move := range root.Moves {
		add(move.From.Module, move.From.Resource)
		add(move.To.Module, move.To.Resource)
	}
	for _, removed := range root.Removed {
		add(removed.From.Module, removed.From.Resource)
	}
	for _, o := range j.ledger.State().Objects() {
		add(o.Addr.Module, o.Addr.Resource)
	}
	for _, op := range j.ledger.Journal().Operations() {
		if at, err := addr.ParseInstance(op.Address); err == nil {
			add(at.Module, at.Resource)
		}
	}
	return labels
}

// choose picks the candidates that were asked for. A name that fits none, or several, stops the import.
func (j *job) choose() error {
	for _, c := range j.candidates {
		c.chosen = j.discovers || c.resumed || len(j.names) == 0 && !c.Template && !c.described
	}
	var faults fault.List
	for _, name := range j.names {
		faults.Add(j.chooseNamed(strings.ToLower(name)))
	}
	return faults.Err()
}

func (j *job) chooseNamed(name string) error {
	vmid, _ := strconv.Atoi(name)
	// A VMID goes before a name, and a name that the state has only counts if no other guest bears it.
	if done, err := j.chooseOne(name, func(c *candidate) bool { return c.VMID == vmid }); done {
		return err
	}
	if j.isHeld(func(k known) bool { return vmid != 0 && k.vmid == vmid }) {
		return nil
	}
	named := func(c *candidate) bool { return strings.EqualFold(c.Name, name) || c.host == name }
	if done, err := j.chooseOne(name, func(c *candidate) bool { return named(c) && !c.Template }); done {
		return err
	}
	if j.isHeld(func(k known) bool { return k.name == name || k.key == name }) {
		return nil
	}
	if done, err := j.chooseOne(name, named); done {
		return err
	}
	return j.noSuchGuest(name)
}

func (j *job) chooseOne(name string, fits func(*candidate) bool) (done bool, err error) {
	var hosts []string
	var last *candidate
	for _, c := range j.candidates {
		if fits(c) {
			hosts, last = append(hosts, c.host+" (VMID "+strconv.Itoa(c.VMID)+")"), c
		}
	}
	switch len(hosts) {
	case 0:
		return false, nil
	case 1:
		last.chosen = true
		return true, nil
	}
	return true, fault.New(fault.Request, "Several guests fit", "%q may be %s.", name, report.Few(hosts)).
		Then("Nothing was imported. Name each in that way, or by its VMID.")
}

func (j *job) isHeld(fits func(known) bool) bool {
	i := slices.IndexFunc(j.known, func(k known) bool { return k.stored && fits(k) })
	if i >= 0 && !slices.Contains(j.held, j.known[i].at.String()) {
		j.held = append(j.held, j.known[i].at.String())
		j.warnIfBlockless(j.known[i])
	}
	return i >= 0
}

// warnIfBlockless helps one who has deleted an imported guest's file, and imports again to get it back.
func (j *job) warnIfBlockless(k known) {
	root := j.Config.Root
	if len(k.at.Module) > 0 || root.Resources[k.at.Resource] != nil || k.host() == "" || k.template {
		return
	}
	j.Warn(fault.New(fault.Configuration, "Guest has no block",
		"%s is in the state but not in the configuration, so tofu may plan to destroy it.", k.at).
		Then("Put its file back. For a new one, run `fleet-vms apply %[1]s --state forgotten --allow %[1]s:forget`, "+
			"and import it again.", k.host()))
}

// noSuchGuest fails only that name if it may be the name of a guest that could not be read.
func (j *job) noSuchGuest(name string) error {
	var names []string
	hidden := len(j.failures) > 0
	for _, c := range j.candidates {
		names = append(names, c.host)
		hidden = hidden || c.Obstacle != nil && c.Name == ""
	}
	f := fault.New(fault.Request, "No such guest", "No guest that the token can see has the name or VMID %.200q.%s",
		name, fault.Hint(name, names)).Then("`fleet-vms discover` lists them.")
	if hidden {
		f.Detail += " It may be on a server or a node that does not answer."
		j.failures.Add(f)
		return nil
	}
	return f
}
