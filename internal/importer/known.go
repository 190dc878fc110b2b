package importer

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/engine"
	"fleet.vms/internal/tofu/eval"
)

// known is a guest as the configuration or the state has it. One that both have is there twice.
type known struct {
	at       addr.Instance
	provider addr.ProviderConfig
	name     string // in lower case
	key      string // the host that its address names, if it names one
	vmid     int    // 0 if it leaves that to Proxmox
	template bool
	stored   bool // this is the state's record
	unmade   bool // this is the configuration's, and the state has none
	anywhere bool // its provider instance is not known, or gave no list, so it may be on any server
}

func (k known) host() string { return cmp.Or(k.key, k.name) }

// findCandidates lists the guests that the state lacks, and sets aside those that must not get a block.
func (j *job) findCandidates(ctx context.Context) error {
	// The entry of an unfinished file may come from its import block, and so is made anew.
	stored := j.ledger.State()
	for _, file := range j.folder.unfinished {
		stored.Apply(state.Edit{Addr: file.at})
	}
	survey := j.engine.SurveyAfresh(ctx, stored)
	providers, err := j.connect(ctx, survey)
	if err != nil {
		return err
	}
	targets, err := fleet.NewTargets(j.Request.Target, nil)
	if err != nil {
		return err
	}
	j.known = j.knownGuests(survey, targets)
	j.session = proxmox.NewSession(ctx, proxmox.Options{
		Engine: j.engine, Gateway: j.Gateway, Check: true, State: stored, Names: targets, Log: j.Log,
		Release: j.ProviderRelease,
	})
	found, failures := j.session.Discover(ctx, providers)
	for _, p := range providers {
		j.failures.Add(failures[p])
	}
	if len(failures) == len(providers) {
		all := j.failures
		j.failures = nil
		return all.Err()
	}
	for i, k := range j.known {
		j.known[i].anywhere = !slices.Contains(providers, k.provider) || failures[k.provider] != nil
	}
	open := proxmox.Operations(j.ledger.Journal(), stored)
	for _, f := range found {
		c := &candidate{Found: f}
		c.Provider = f.Through[0]
		j.matchBlock(c)
		c.Reference, err = reference(j.Config.Root, c.Provider)
		c.err = cmp.Or(unsettledCreate(open, f), c.err, err)
		if c.err == nil && f.Obstacle != nil {
			c.err = f.Obstacle
		}
		j.candidates = append(j.candidates, c)
	}
	j.warnOfStrayFiles()
	return nil
}

func (j *job) knownGuests(survey *engine.Survey, targets *fleet.Targets) []known {
	var all []known
	read := func(at addr.Instance, provider addr.ProviderConfig, v cty.Value) known {
		naming := proxmox.NamingOf(at.Resource, v)
		return known{
			at: at, provider: provider, name: strings.ToLower(naming.Name), template: naming.Template,
			key: cmp.Or(proxmox.LabelledHost(at), strings.ToLower(targets.Keyed(at))), vmid: proxmox.VMIDOf(at.Resource, v),
		}
	}
	for _, o := range survey.State.Objects() {
		if proxmox.IsAnyGuest(o.Addr.Resource) {
			wanted := map[string]bool{}
			for name := range shapeOf(o.Addr.Resource) {
				wanted[name] = true
			}
			k := read(o.Addr, o.Provider, engine.Decode(o, wanted))
			k.stored = true
			all = append(all, k)
		}
	}
	imports := importedVMIDs(survey)
	for _, i := range j.configuredGuests(survey) {
		var provider addr.ProviderConfig
		if p, err := i.Provider(); err == nil {
			provider = p.Addr
		}
		k := read(i.Addr, provider, i.Sketch(shapeOf(i.Addr.Resource)))
		k.vmid = cmp.Or(imports[i.Addr.String()], k.vmid)
		k.unmade = survey.State.Get(i.Addr) == nil
		all = append(all, k)
	}
	return all
}

func shapeOf(r addr.Resource) eval.Shape {
	shape := proxmox.NamingShape(r)
	maps.Copy(shape, proxmox.VMIDShape(r))
	return shape
}

// configuredGuests warns of each block and module whose guests can't be told.
func (j *job) configuredGuests(survey *engine.Survey) (all []*eval.Instance) {
	doubt := func(what string, err error) {
		if err != nil {
			j.Warn(fault.New(fault.Configuration, "Some configured guests are not known",
				"Those of %s can't be told yet: %s.", what, fault.All(err)[0].Summary).
				Then("Do not import a guest that it describes."))
		}
	}
	for _, m := range survey.Config.Modules {
		for _, name := range config.Names(m.Calls) {
			doubt(m.Path.Join("module."+name), m.Calls[name].Unsupported)
		}
		for _, r := range m.SortedResources() {
			if proxmox.IsAnyGuest(r.Addr) {
				instances, err := survey.Root.Find(addr.Target{Module: m.Path, Resource: r.Addr})
				doubt(r.Block(), err)
				all = append(all, instances...)
			}
		}
	}
	return all
}

// importedVMIDs returns the VMID that each import block names, by the address that it aims at.
func importedVMIDs(survey *engine.Survey) map[string]int {
	vmids := map[string]int{}
	for _, block := range survey.Config.Root.Imports {
		imports, _ := survey.Root.Imports(block) // A plan says what is wrong with one.
		for _, imp := range imports {
			vmids[imp.To.String()], _ = strconv.Atoi(path.Base(imp.ID))
		}
	}
	return vmids
}

// describes reports whether a configured guest that is not made may be one that was found.
// With no VMID, its name is all that an adoption would go by.
func (k known) describes(f *proxmox.Found) bool {
	if !k.unmade || !k.anywhere && !slices.Contains(f.Through, k.provider) {
		return false
	}
	if k.vmid != 0 {
		return k.vmid == f.VMID
	}
	return k.name != "" && strings.EqualFold(k.name, f.Name) && proxmox.IsContainer(k.at.Resource) == f.Container
}

// matchBlock finds the block that a candidate has already: one in an unfinished file, or one of the user's.
func (j *job) matchBlock(c *candidate) {
	for _, file := range j.folder.unfinished {
		isOwn := func(k known) bool { return k.at.Equal(file.at) && !k.anywhere && k.describes(c.Found) }
		if i := slices.IndexFunc(j.known, isOwn); i >= 0 && file.at.Resource.Type == c.Type() {
			own := j.known[i]
			c.resumed, c.Addr, c.Provider, c.file, c.host = true, own.at, own.provider, file.name, own.host()
			return
		}
	}
	i := slices.IndexFunc(j.known, func(k known) bool { return k.describes(c.Found) })
	if i < 0 {
		return
	}
	own := j.known[i]
	c.described, c.Addr, c.host = true, own.at, own.host()
	which := "--extra-target '" + own.at.String() + "'"
	if c.host != "" && !own.template {
		which = c.host
	}
	c.err = fault.New(fault.Guard, "Guest has a block already", "%s describes it.", own.at).
		Then("Adopt it with `fleet-vms apply %s --state adopted`. "+
			"If that block is meant for another guest, give it another vm_id.", which)
}

func unsettledCreate(open []proxmox.Pending, f *proxmox.Found) error {
	for _, op := range open {
		if op.Creates() && op.Holder == nil && op.VMID == f.VMID {
			return fault.New(fault.Guard, "Guest may be half made",
				"A run began to create %s under its VMID, and did not record the outcome.", op.Address).
				Then("Run for that guest first, which finishes it.")
		}
	}
	return nil
}

func (j *job) warnOfStrayFiles() {
	for _, file := range j.folder.unfinished {
		if !slices.ContainsFunc(j.candidates, func(c *candidate) bool { return c.file == file.name }) {
			j.Warn(fault.New(fault.Configuration, "Import is not finished",
				"%s is unfinished, and its guest was not found.", file.name).
				Then("Run again when its server answers. If the guest is gone, delete the file."))
		}
	}
}
