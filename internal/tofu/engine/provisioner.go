package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/config"
	"fleet.vms/internal/tofu/eval"
	"fleet.vms/internal/tofu/plain"
	"fleet.vms/internal/tofu/plan"
	"fleet.vms/internal/tofu/provider"
	"fleet.vms/internal/tofu/schema"
)

// An object is stored as tainted from its create until the last of its commands has succeeded.
// So whenever a run ends in between, the next one knows that the object is not finished.

// quotedLines is how many lines of a failed command's output its fault has.
const quotedLines = 20

var localExec = &schema.Block{Attributes: map[string]*schema.Attribute{
	"command":     {Type: cty.String, Required: true},
	"interpreter": {Type: cty.List(cty.String), Optional: true},
	"working_dir": {Type: cty.String, Optional: true},
	"environment": {Type: cty.Map(cty.String), Optional: true},
	"quiet":       {Type: cty.Bool, Optional: true},
}}

func runsOnCreate(p *config.Provisioner) bool { return !p.OnDestroy }

// createProvisioners returns those that the item's change runs after its create, or after finishing one.
func (it *item) createProvisioners() []*config.Provisioner {
	if it.Action != plan.Create && it.Action != plan.Replace && !it.Unfinished {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(it.block.Provisioners), func(p *config.Provisioner) bool {
		return p.OnDestroy
	})
}

// destroyProvisioners returns those that the item's change runs before its destroy, and the module that has them.
// As in OpenTofu, none runs for an object that is tainted, or that create_before_destroy has deposed.
func (w *Work) destroyProvisioners(it *item) (all []*config.Provisioner, m *config.Module) {
	deposed := it.Deposed != "" || it.Action == plan.Replace && it.CreateFirst
	if !it.Destroys() || it.prior.Value.IsNull() || it.tainted || it.Unfinished || deposed {
		return nil, nil
	}
	c := w.engine.Program.Config
	if it.block != nil {
		all, m = it.block.Provisioners, it.block.Module
	} else if block, in := removedBlock(c, it.Addr); block != nil {
		all, m = block.Provisioners, in
		if own := c.Module(it.Addr.Module); own != nil {
			m = own
		}
	}
	return slices.DeleteFunc(slices.Clone(all), runsOnCreate), m
}

// planCommands notes in the plan what the item's change will run, and refuses what can't be. i is nil for a removal.
func (w *Work) planCommands(it *item, i *eval.Instance) error {
	var faults fault.List
	onDestroy, m := w.destroyProvisioners(it)
	for _, p := range append(onDestroy, it.createProvisioners()...) {
		arguments, err := cty.NilVal, p.Unsupported
		switch {
		case err != nil:
		case p.OnDestroy:
			arguments, err = w.root.DestroyProvisioner(m, it.Addr, p, localExec, mark(it.prior.Value, it.priorMarks))
		default:
			arguments, err = w.planCreateCommand(it, i, p)
		}
		if err == nil {
			err = checkCommand(p, arguments)
		}
		if err != nil && isUnavailable(err) {
			return err
		}
		faults.Add(eval.About(it.Addr.String(), err))
		if err == nil {
			it.Commands = append(it.Commands, plannedCommand(p, arguments))
		}
	}
	return faults.Err()
}

func (w *Work) planCreateCommand(it *item, i *eval.Instance, p *config.Provisioner) (_ cty.Value, err error) {
	if slices.ContainsFunc(p.Body.Refs, it.block.IsNamedBy) {
		// Its own block has no value before this plan is done, so it is read off the state and the plan so far.
		if i, err = instanceIn(w.view(w.expecting(it), true), it); err != nil {
			return cty.NilVal, err
		}
	}
	return w.allowingLateFiles(func(d eval.Decoder) (cty.Value, error) {
		return i.Provisioner(p, d, it.expectedSelf())
	})
}

// expectedSelf is what the commands of a create will see of their object.
// One that is unfinished may still lack what its create was waiting for, such as its addresses.
func (it *item) expectedSelf() cty.Value {
	if it.Unfinished {
		return cty.DynamicVal
	}
	return mark(it.After, it.marks)
}

// expecting is the World as it will be after the apply, for an item that is not in the plan yet.
// The other instances of its block may still be in the making, and are unknown.
func (w *Work) expecting(it *item) eval.World {
	return func(i *eval.Instance) (cty.Value, error) {
		switch {
		case i.Addr.Equal(it.Addr):
			return it.expectedSelf(), nil
		case i.Block == it.block:
			return cty.DynamicVal, nil
		}
		return w.expected(i)
	}
}

func provisionerIn(root *eval.Scope, it *item, p *config.Provisioner, self cty.Value) (cty.Value, error) {
	i, err := instanceIn(root, it)
	if err != nil {
		return cty.NilVal, err
	}
	return i.Provisioner(p, localExec, self)
}

func checkCommand(p *config.Provisioner, arguments cty.Value) error {
	command, _ := arguments.GetAttr("command").Unmark()
	if command.IsKnown() && (command.IsNull() || command.AsString() == "") {
		return fault.Config(p.Range, "Invalid local-exec provisioner", "Its command is null or empty.")
	}
	return nil
}

func plannedCommand(p *config.Provisioner, arguments cty.Value) plan.Command {
	shown, _ := plain.Value(arguments).(map[string]any)
	maps.DeleteFunc(shown, func(_ string, v any) bool { return v == nil })
	c := plan.Command{
		OnDestroy: p.OnDestroy, Continues: p.Continues, Place: fault.At(p.Range), Arguments: shown,
		Text: fmt.Sprint(shown["command"]),
	}
	if quiet, set := shown["quiet"]; set && quiet != false {
		c.Text = hiddenByQuiet
	}
	return c
}

const hiddenByQuiet = "(not shown, as it has quiet = true)"

// provisionCreated runs the commands of a create. The object is stored, and is the World's by now.
func (a *applier) provisionCreated(ctx context.Context, it *item) error {
	for _, p := range it.createProvisioners() {
		root := it.scope
		// The apply's own evaluation would keep its block's value for good, although other instances are still to come.
		if slices.ContainsFunc(p.Body.Refs, it.block.IsNamedBy) {
			root = a.newRoot(root.World)
		}
		arguments, err := provisionerIn(root, it, p, a.Value(it.Addr))
		if err == nil {
			err = a.execute(ctx, it, p, arguments)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *applier) provisionDestroy(ctx context.Context, it *item) error {
	all, m := a.destroyProvisioners(it)
	for _, p := range all {
		arguments, err := a.root.DestroyProvisioner(m, it.Addr, p, localExec, mark(it.prior.Value, it.priorMarks))
		if err == nil {
			err = a.execute(ctx, it, p, arguments)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// execute runs one local-exec provisioner.
func (a *applier) execute(ctx context.Context, it *item, p *config.Provisioner, marked cty.Value) error {
	if !marked.IsWhollyKnown() {
		return stillUnknown().In(fault.At(p.Range))
	}
	if err := a.Recorder.Ready(ctx); err != nil {
		return err
	}
	arguments, secrets := unmark(marked)
	a.engine.learn(arguments, secrets)
	say := func(line string) { a.Output(it.Change, line) }
	var last []string
	relay := func(line string) {
		last = append(last[max(len(last)-quotedLines+1, 0):], line)
		say(line)
	}
	if len(secrets) > 0 {
		relay = func(string) {}
		say("its command and its output are not shown, as it has a sensitive or an ephemeral argument")
	} else {
		say("running " + plannedCommand(p, marked).Text)
	}
	err := checkCommand(p, arguments)
	if err == nil {
		err = a.engine.command(arguments).Run(ctx, relay)
	}
	if err == nil {
		return nil
	}
	if len(secrets) > 0 {
		err = withoutNames(err)
	}
	f := commandFault(p, err, last)
	f.Address = it.Addr.String()
	switch {
	case p.Continues && ctx.Err() == nil:
		a.Warn(f.Then("It has on_failure = continue, so the run went on."))
		return nil
	case p.OnDestroy:
		return f.Then("The object was not destroyed. Mend the command, and run again.")
	}
	return f.Then("The object is stored as tainted, so the next run plans to replace it, which needs consent. " +
		"Mend the command first.")
}

// withoutNames returns why a program did not start, without the name of the program or of its folder.
func withoutNames(err error) error {
	if e, ok := errors.AsType[*exec.Error](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

func commandFault(p *config.Provisioner, err error, output []string) *fault.Fault {
	quote := ""
	if len(output) > 0 {
		quote = " Its output ends with:\n  " + strings.Join(output, "\n  ")
	}
	return fault.New(fault.Remote, "Provisioner failed",
		"The command of local-exec did not succeed: %v.%s", err, quote).
		In(fault.At(p.Range))
}

// command returns the process for a provisioner's arguments. As for a provider, paths start at the root module.
func (e *Engine) command(arguments cty.Value) provider.Command {
	c := provider.Command{Dir: e.Program.Config.Root.Dir}
	if interpreter := arguments.GetAttr("interpreter"); !interpreter.IsNull() {
		for _, word := range interpreter.Elements() {
			if !word.IsNull() {
				c.Args = append(c.Args, word.AsString())
			}
		}
	}
	if len(c.Args) == 0 {
		c.Args = []string{"/bin/sh", "-c"}
	}
	c.Args = append(c.Args, arguments.GetAttr("command").AsString())
	if dir := arguments.GetAttr("working_dir"); !dir.IsNull() && filepath.IsAbs(dir.AsString()) {
		c.Dir = dir.AsString()
	} else if !dir.IsNull() {
		c.Dir = filepath.Join(c.Dir, dir.AsString())
	}
	c.Env = append(slices.Clone(e.Environment), "PWD="+c.Dir)
	if environment := arguments.GetAttr("environment"); !environment.IsNull() {
		for name, value := range environment.Elements() {
			if !value.IsNull() {
				c.Env = append(c.Env, name.AsString()+"="+value.AsString())
			}
		}
	}
	return c
}
