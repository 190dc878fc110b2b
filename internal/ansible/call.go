package ansible

import (
	"context"
	"fmt"
	"maps"
	"os"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/projectfile"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
	"fleet.vms/internal/values"
)

// caller is the part of the collection that asks.
type caller string

const (
	vmsModule   caller = "vms"
	infoModule  caller = "vms_info"
	stateModule caller = "vms_state"
	role        caller = "role"
	inventory   caller = "inventory"
)

// call is what a plugin sends, and what an arguments file amounts to.
type call struct {
	Caller  caller         `json:"caller"`
	Options map[string]any `json:"options"` // as the user typed them

	Check        bool   `json:"check"`
	InventoryDir string `json:"inventory_dir"`
	Serial       bool   `json:"serial"`       // the play runs in batches
	Play         string `json:"play"`         // names the play in all its batches
	MoreBatches  bool   `json:"more_batches"` // a later batch follows
	PerHost      bool   `json:"per_host"`     // each host runs the role's tasks by itself
	Semaphore    any    `json:"semaphore"`    // semaphore_vars.task_details, if the play has it

	Whole wholePlay `json:"whole_play"`

	InventoryDirs []string `json:"inventory_dirs"` // of all hosts; InventoryDir is the first one's

	Source string `json:"source"` // the inventory plugin's file

	Project map[string]any `json:"project"` // the role's variables, less the prefix, if a module is to take them

	ProjectRules any `json:"project_rules"` // those of the project file, which no variable or option outranks

	Consents []consent `json:"consents"` // each host's own allow, if the hosts' options differ

	VariableNames []string `json:"variable_names"` // of all the play's vms_* variables, less the prefix
}

// moduleCall reads an arguments file. The name under which the binary lies in
// library/ says which module it is.
func moduleCall(data []byte) (call, error) {
	c := call{Caller: vmsModule}
	if err := decode(data, &c.Options); err != nil {
		return c, err
	}
	var err error
	if mode, ok := c.Options["_ansible_check_mode"]; ok {
		if c.Check, err = values.Bool(mode); err != nil {
			return c, invalid("_ansible_check_mode", err)
		}
	}
	switch name, _ := c.Options["_ansible_module_name"].(string); {
	case strings.HasSuffix(name, "_info"):
		c.Caller = infoModule
	case strings.HasSuffix(name, "_state"):
		c.Caller = stateModule
	}
	maps.DeleteFunc(c.Options, func(name string, _ any) bool { return strings.HasPrefix(name, "_ansible_") })
	return c, nil
}

// withProject returns c with the project's settings for the options that it takes and its task leaves out.
func (c call) withProject() call {
	c.Options = maps.Collect(maps.All(c.Options))
	for _, o := range projectfile.Options(new(request.Request)) {
		_, given := c.Options[o.Name]
		if value, isSet := c.Project[o.Name]; isSet && !given && o.For&ways[c.Caller] != 0 {
			c.Options[o.Name] = value
		}
	}
	return c
}

// answer does what c asks and shapes the result for its caller.
func (c call) answer(ctx context.Context, engine Engine, progress func(string)) answer {
	args, err := c.withProject().withConsents().arguments()
	args.Batches = c.withProject().batches()
	result := func(runner Runner) *report.Result {
		if err != nil {
			return refusal(err)
		}
		return runner(ctx, args.Request, progress)
	}
	switch c.Caller {
	case role:
		r := result(engine.Run)
		r.Warnings = append(misspellings(c.VariableNames), r.Warnings...)
		out := roleAnswer(r, args.Hosts, c.PerHost)
		out.Env = args.Env
		return out
	case stateModule:
		return stateAnswer(ctx, args, err, progress)
	case inventory:
		return inventoryAnswer(result(engine.Info), c.projectFile())
	case infoModule:
		return moduleAnswer(result(engine.Info))
	default:
		return moduleAnswer(result(engine.Run))
	}
}

// who names a Semaphore task and its user. It is "" anywhere else.
func (c call) who() string {
	details, _ := c.Semaphore.(map[string]any)
	id, _ := values.Text(details["id"])
	if id == "" {
		id = os.Getenv("SEMAPHORE_TASK_ID")
	}
	if id == "" {
		return ""
	}
	if user, _ := values.Text(details["username"]); user != "" {
		return fmt.Sprintf("Semaphore task %s by %s", id, user)
	}
	return "Semaphore task " + id
}

// refusal is the result of a request that never reached a run.
func refusal(err error) *report.Result {
	faults := fault.All(err)
	texts := make([]string, len(faults))
	for i, f := range faults {
		texts[i] = "Error: " + f.Error()
	}
	return &report.Result{Failed: true, Msg: strings.Join(texts, "\n\n"), Errors: faults}
}
