// Package importer finds the guests that the state lacks, writes a block for each, and adopts them.
// It writes nothing to Proxmox, and leaves all knowledge of the provider to package proxmox.
//
// Neither a block without its state entry nor an entry without its block is safe: tofu would create the one, and
// destroy the other. So an import takes three steps, and may die after any write:
//
//  1. Each file appears whole, marked as unfinished: it has an import block, and ignores all changes.
//     A run that meets it takes the guest in as it is.
//  2. The state gets the entries, and is saved.
//  3. Each file is replaced by its finished form.
//
// The next import does all three again for each file that is still unfinished.
package importer

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/project"
	"fleet.vms/internal/proxmox"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
	"fleet.vms/internal/rules"
	"fleet.vms/internal/storage/ledger"
	"fleet.vms/internal/storage/state"
	"fleet.vms/internal/tofu/engine"
)

// Discover lists the guests that the state lacks, and tries of each whether it can be imported.
// It takes no lock and writes nothing.
func Discover(ctx context.Context, req request.Request, progress func(string)) *Result {
	req.Check = true
	return (&job{discovers: true}).perform(ctx, req, progress)
}

// Import imports the guests with these names, hosts or VMIDs. With none, it imports all but templates.
func Import(ctx context.Context, req request.Request, names []string, progress func(string)) *Result {
	return (&job{names: names}).perform(ctx, req, progress)
}

// job is one discovery or import. Each field after the first two is set once, in this order.
type job struct {
	discovers bool
	names     []string

	*project.Project
	rules      rules.Set
	engine     *engine.Engine
	ledger     *ledger.Ledger
	folder     *folder
	known      []known
	session    *proxmox.Session
	candidates []*candidate
	failures   fault.List // of servers and names, while the rest goes on
	held       []string   // the hosts that were asked for, and that the state has already
	imported   bool
}

// candidate is a guest that the state lacks, with what is to become of it.
type candidate struct {
	*proxmox.Found
	proxmox.Placing
	host, file string
	resumed    bool // an earlier import left its file unfinished
	described  bool // the configuration has a block of the user's for it
	chosen     bool

	description *proxmox.Description
	err         error // why it can't be imported
}

func (c *candidate) ready() bool { return c.chosen && c.err == nil }

func (j *job) perform(ctx context.Context, req request.Request, progress func(string)) *Result {
	j.Project = project.New(req, progress)
	defer j.Close()
	err := j.do(ctx)
	if ctx.Err() != nil && !j.imported {
		err = fault.New(fault.Environment, "Run was interrupted", "No guest was changed.").Then("Run again to finish.")
	}
	return j.result(err)
}

func (j *job) do(ctx context.Context) (err error) {
	if !j.discovers && (j.Request.Starter || j.Request.RepoURL != "") {
		return notOnDisk(j.Request)
	}
	if j.rules, err = rules.Parse(j.Request.Rules); err != nil {
		return err
	}
	if err := j.Open(ctx); err != nil {
		return err
	}
	j.engine = j.NewEngine()
	options := j.LedgerOptions(j.Location)
	options.NoLock = j.discovers
	j.Log.Doing("opening the state")
	if j.ledger, err = ledger.Open(ctx, options); err != nil {
		return err
	}
	return errors.Join(j.withState(ctx), j.ledger.Close(ctx))
}

func notOnDisk(req request.Request) error {
	const summary = "Nowhere to write the guests' blocks"
	if req.Starter {
		return fault.New(fault.Request, summary, "The starter is built in, and takes no files.").
			Then("Start a project of your own with `fleet-vms init`, and import there. " +
				"Or give the guest an entry in the tfvars, and run with vms_state=adopted.")
	}
	return fault.New(fault.Request, summary,
		"The configuration is a clone of vms_repo_url, which the next run replaces.").
		Then("Clone the repository yourself, and import with --config-dir and the same state. " +
			"Then commit and push the new files before any other run.")
}

func (j *job) withState(ctx context.Context) (err error) {
	if err := j.RefuseFork(ctx, j.ledger); err != nil {
		return err
	}
	if j.folder, err = openFolder(j.Config, j.Warn); err != nil {
		return err
	}
	j.Log.Doing("listing the guests")
	if err := j.findCandidates(ctx); err != nil {
		return err
	}
	j.nameCandidates()
	if err := j.choose(); err != nil {
		return err
	}
	j.Log.Doing("reading the guests")
	j.describe(ctx)
	j.applyRules()
	if err := j.Gateway.Blocked(ctx.Err()); err != nil || j.Request.Check {
		return err
	}
	j.Log.Doing("writing the configuration and the state")
	return j.keep(ctx)
}

func (j *job) describe(ctx context.Context) {
	_ = each(j.ready(), j.Request.Parallelism, func(c *candidate) error { // Each guest fails alone.
		c.err = c.ReadPending(ctx)
		return nil
	})
	describer := j.session.NewDescriber(j.Masker)
	_ = each(j.ready(), j.Request.Parallelism, func(c *candidate) error {
		c.description, c.err = describer.Describe(ctx, c.Found, c.Placing)
		return nil
	})
}

func (j *job) ready() (list []*candidate) {
	for _, c := range j.candidates {
		if c.ready() {
			list = append(list, c)
		}
	}
	return list
}

// keep imports the guests that are ready for it.
func (j *job) keep(ctx context.Context) error {
	defer j.folder.removeSpares()
	ready := j.ready()
	if len(ready) == 0 {
		return nil
	}
	if err := j.ledger.Ready(ctx); err != nil {
		return err
	}
	return j.logged(ctx, ready, func() error { return j.write(ctx, ready) })
}

// write takes the three steps.
func (j *job) write(ctx context.Context, ready []*candidate) error {
	if err := j.folder.begin(ready); err != nil {
		return err
	}
	var edits []state.Edit
	for _, c := range ready {
		edits = append(edits, state.Edit{Addr: c.Addr, Object: c.description.Object})
	}
	err := j.ledger.Record(ctx, edits...)
	if err == nil {
		// A new state has no outputs yet, which tofu would count as a change.
		j.ledger.SetOutputs(j.engine.SurveyAfresh(ctx, j.ledger.State()).CompleteOutputs())
		// The journal is not enough, since tofu does not read it.
		err = j.ledger.Save(ctx)
	}
	if err == nil {
		err = j.ledger.Err()
	}
	if err == nil {
		err = j.folder.finish(ready)
	}
	if err != nil {
		return errors.Join(err, notFinished(ready))
	}
	j.imported = true
	if j.Request.Target != fleet.Auto {
		j.Warn(fault.New(fault.Request, "Imported guests are no hosts yet",
			"vms_target is %q, and only auto finds a guest by its name.", j.Request.Target).
			Then("Set vms_target to auto for these hosts."))
	}
	return nil
}

func notFinished(ready []*candidate) error {
	var files []string
	for _, c := range ready {
		files = append(files, c.file)
	}
	return fault.New(fault.Environment, "Import is not finished",
		"These files may be marked as unfinished, which keeps any run from changing their guests: %s.",
		report.Few(files)).Then("Mend the cause, and run the import again.")
}

// each calls fn for some items at a time, and returns the first error.
func each[T any](items []T, limit int, fn func(T) error) error {
	var group errgroup.Group
	group.SetLimit(max(limit, 1))
	for _, item := range items {
		group.Go(func() error { return fn(item) })
	}
	return group.Wait()
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
