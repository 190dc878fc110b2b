package walk_test

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"fleet.vms/tests/kit/testkit"
)

// finishedRun is one command of the product, with what the checks need to know of the time before it.
type finishedRun struct {
	*testkit.Outcome
	step      step
	before    state
	disturbed bool     // its mishap struck
	troubles  []string // what gave it cause to fail, from the start
}

func (r *finishedRun) killed() bool { return r.Code == -1 }

// served reports whether the run claims to have done all that this VM needs.
func (r *finishedRun) served(name string) bool {
	if !slices.Contains([]string{"apply", "rebuild"}, r.step.verb()) || !r.step.targets(hostOf(name)) {
		return false
	}
	host, listed := r.Hosts[name]
	return r.Code == 0 || r.Code == 3 && listed && !host.Failed
}

// errorsOf returns the text of the errors that are about this VM, or about the whole run.
func (r *finishedRun) errorsOf(name string) string {
	var texts []string
	for _, f := range r.Errors {
		if f.VM == name || f.VM == "" {
			texts = append(texts, f.Summary, f.Detail, f.Next)
		}
	}
	return strings.Join(texts, "\n")
}

// apply turns a step's hosts and options into a command line, and runs it.
func (w *walk) apply(s step) *finishedRun { return w.run(s, w.commandLine(s)...) }

// commands are how the command lines begin, by the verb of their step.
var commands = map[string][]string{
	"apply":   {"apply"},
	"plan":    {"plan"},
	"destroy": {"apply", "--state=absent"},
	"forget":  {"apply", "--state=forgotten"},
	"rebuild": {"apply", "--state=rebuilt"},
}

func (w *walk) commandLine(s step) []string {
	args := slices.Clone(commands[s.verb()])
	for _, host := range s.hosts() {
		args = append(args, w.hosts[host].name)
	}
	if len(s.hosts()) == 0 {
		args = append(args, "--all")
	}
	for _, consent := range s.options("allow") {
		host, action, _ := strings.Cut(consent, ":")
		args = append(args, "--allow="+w.hosts[host].name+":"+action)
	}
	for _, name := range []string{"restart", "max-down", "on-failure"} {
		if value := s.option(name); value != "" {
			args = append(args, "--"+name+"="+value)
		}
	}
	if keep := s.option("keep"); keep != "" {
		args = append(args, "--keep-disks="+keep)
	}
	if s.option("mishap") == "cut-database" {
		args = append(args, "--lock-timeout=2s") // also how long it tries to reconnect
	}
	return args
}

// run runs the product on the step's control node, through the step's mishap, and checks what came of it.
func (w *walk) run(s step, args ...string) *finishedRun {
	f := w.fleet
	pinned := w.pinNodes()
	r := &finishedRun{step: s, before: w.state, troubles: w.troubles(s)}
	w.model.begin(w.turnOf(s, pinned))

	accident := w.newAccident(s)
	f.Sim.SetHooks(accident.around(w.model.hooks()))
	r.Outcome = accident.befall(w.start(s, args))
	r.disturbed = accident.struck.Load()
	w.model.end()
	w.logRun(r)

	w.state = w.readState()
	w.checkRun(r)
	w.checkRecords()
	w.stopIfBroken(r.Outcome)
	return r
}

// start starts the product on the step's control node.
func (w *walk) start(s step, args []string) *testkit.Process {
	w.fleet.Home = w.homes[s.option("node")]
	w.fleet.Env["HOME"] = w.fleet.Home
	return w.fleet.Start(append(args, "--json")...)
}

func (w *walk) turnOf(s step, pinned []string) turn {
	maxDown, _ := strconv.Atoi(cmp.Or(s.option("max-down"), "1"))
	return turn{actor: product, step: s, maxDown: maxDown, doomed: w.doomed(s), pinned: pinned}
}

func (w *walk) logRun(r *finishedRun) {
	var notes []string
	if r.disturbed {
		notes = append(notes, "the mishap struck")
	}
	for _, c := range r.Changes {
		notes = append(notes, strings.Join([]string{c.VM, string(c.Impact), string(c.Status)}, " "))
	}
	for _, f := range r.Errors {
		notes = append(notes, strings.TrimSpace(f.VM+" "+strconv.Quote(f.Summary)))
	}
	w.t.Logf("  exit code %d: %s", r.Code, strings.Join(notes, ", "))
}

// doomed returns the guests that the step consents to destroy, by UUID.
func (w *walk) doomed(s step) []string {
	var ids []string
	for _, g := range w.model.present() {
		replaced := s.allows(g.host, "replace") && w.renumbered(g.host, g.VMID)
		if g.maker != hand && (replaced || s.allows(g.host, "destroy")) {
			ids = append(ids, g.id)
		}
	}
	return ids
}

func (w *walk) renumbered(host string, vmid int) bool {
	wanted, ok := w.hosts[host].entry["vm_id"]
	return ok && wanted != vmid
}

// pinNodes sets node_name where the manual asks for it: the starter finds a VM's node by its name,
// which fails while the VM has its old name or a twin. It returns the hosts that it pinned.
func (w *walk) pinNodes() []string {
	var pinned []string
	for letter, h := range w.hosts {
		delete(h.entry, "node_name")
		g := w.guestOf(letter)
		if g == nil {
			continue
		}
		twin := func(other guest) bool { return other.id != g.id && other.maker != hand && other.Name() == h.name }
		if g.Name() != h.name || slices.ContainsFunc(w.model.present(), twin) {
			h.entry["node_name"] = g.Node
			pinned = append(pinned, letter)
		}
	}
	return pinned
}
