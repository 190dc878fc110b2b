package compare

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"fleet.vms/internal/fault"
	"fleet.vms/tests/kit/testkit"
)

func TestScenarios(t *testing.T) {
	t.Parallel()
	testkit.Binary(t)
	files, err := filepath.Glob("testdata/scenarios/*.txtar")
	must(t, err)
	if len(files) < 100 {
		t.Fatalf("found only %d scenarios", len(files))
	}
	for i, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".txtar")
		t.Run(name, func(t *testing.T) {
			if !testkit.InTurn(i, 4) {
				t.Skip("not in this commit's sample; FLEET_TEST_WHOLE=1 plays it")
			}
			t.Parallel()
			archive, err := txtar.ParseFile(file)
			must(t, err)
			play(t, archive)
		})
	}
}

// match is one scenario, played in two worlds that start alike. At each step
// tofu acts in one and we in the other, and then they swap: so each always
// takes over from the other, and the two worlds must stay alike.
type match struct {
	t            *testing.T
	theirs, ours *world
}

var wordPattern = regexp.MustCompile(`'([^']*)'|(\S+)`)

func play(t *testing.T, archive *txtar.Archive) {
	t.Helper()
	m := &match{t, newWorld(t, archive), newWorld(t, archive)}
	for line := range strings.Lines(string(archive.Comment)) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		t.Log(">", line)
		var words []string
		for _, found := range wordPattern.FindAllStringSubmatch(line, -1) {
			words = append(words, found[1]+found[2])
		}
		switch verb := words[0]; verb {
		case "apply", "same", "fail", "refuse", "either":
			m.step(verb, readOptions(words[1:]))
			m.theirs, m.ours = m.ours, m.theirs
		case "targeted":
			m.targeted(readOptions(words[1:]))
		case "unsupported":
			m.unsupported(readOptions(words[1:]))
		case "alone":
			m.alone(readOptions(words[1:]))
		case "decline":
			m.ourRefusal(readOptions(words[1:]))
		case "stored":
			m.stored(words[1:])
		case "differ":
			m.differ(readOptions(words[1:]))
		default:
			m.theirs.do(verb, words[1:])
			m.ours.do(verb, words[1:])
		}
	}
}

// options is the rest of a step's line.
type options struct {
	tofu, ours []string // flags
	targeted   bool
	unlike     string   // the address whose values differ on purpose
	warnings   []string // words that both must have in a warning, or after a ! neither
	words      []string
}

func readOptions(words []string) options {
	var o options
	for _, word := range words {
		switch flag, value, _ := strings.Cut(word, "="); flag {
		case "-target":
			o.tofu, o.ours, o.targeted = append(o.tofu, word), append(o.ours, "--extra-target", value), true
		case "-host":
			o.ours, o.targeted = append(o.ours, "--target", value), true
		case "-vm":
			name, address, _ := strings.Cut(value, "=")
			o.tofu, o.ours = append(o.tofu, "-target="+address), append(o.ours, name)
		case "-allow":
			o.ours = append(o.ours, "--allow", value)
		case "-warns":
			o.warnings = append(o.warnings, value)
		case "-unlike":
			o.unlike = value
		default:
			o.words = append(o.words, word)
		}
	}
	if !o.targeted {
		o.ours = append(o.ours, "--all")
	}
	return o
}

func (m *match) step(verb string, o options) {
	t := m.t
	before := m.ours.storedState()
	plan := m.theirs.tofuPlan(o)
	if verb == "either" {
		t.Log("tofu says", plan.verdict(), plan.refusal)
	} else if verb != plan.verdict() && (verb != "fail" || plan.refusal != "") {
		t.Fatalf("the scenario says %q, but tofu says %q\n%s", verb, plan.verdict(), plan.refusal)
	}
	if plan.refusal != "" {
		m.refused(plan.refusal, o)
		return
	}
	o.ours = append(o.ours, plan.consents()...)
	ourPlan := m.ours.fleetVMs("plan", append(o.ours, "--values"))
	if len(ourPlan.Errors) > 0 {
		t.Fatalf("tofu plans it, but we refuse:\n%v", ourPlan.Errors.Err())
	}
	secrets := leaves(m.theirs.neutral(plan.secrets()))
	theirChanges, ourChanges := plan.changes(), plannedChanges(ourPlan)
	shown := func(w *world, changes []change) any { return hideCopies(w.neutral(changes), secrets) }
	plannedAlike := o.unlike == "" || cmp.Equal(shown(m.theirs, theirChanges), shown(m.ours, ourChanges))
	m.equal("planned changes", shown(m.theirs, o.alike(theirChanges)), shown(m.ours, o.alike(ourChanges)))
	m.equal("state after our plan", before, m.ours.storedState())

	applied, result := m.theirs.tofu("apply", "-state="+m.theirs.state, "-backup=-", m.theirs.planFile()), m.ours.fleetVMs("apply", o.ours)
	if failed := applied.code != 0; verb != "either" && failed != (verb == "fail") {
		t.Fatalf("the scenario says %q, but tofu's apply ends with %d\n%s", verb, applied.code, applied.stderr)
	} else if failed != (len(result.Errors) > 0) {
		t.Fatalf("only one apply failed\ntofu: %s\nours: %v", applied.stderr, result.Errors.Err())
	}
	m.mentions(result.Errors, o.words)
	m.has("what tofu printed", plan.printed+applied.stdout, o.warnings)
	m.has("our warnings", strings.Join(result.Warnings, "\n"), o.warnings)
	// We never save a state just for its data sources, or for a null that has become an empty collection.
	saved := m.ours.storedState() != before
	theirs, ours := m.theirs.outcome(saved), m.ours.outcome(saved)
	if !saved {
		emptyAsNull(theirs)
		emptyAsNull(ours)
	}
	for _, c := range plan.changes() {
		allowEarlyFlag(theirs[c.Address], ours[c.Address])
	}
	if o.unlike != "" && plannedAlike {
		if theirs[o.unlike] == nil || ours[o.unlike] == nil || cmp.Equal(theirs[o.unlike], ours[o.unlike]) {
			t.Fatalf("%s must be planned or stored differently", o.unlike)
		}
		theirs[o.unlike] = ours[o.unlike]
	}
	m.equal("outcome", theirs, ours)
}

// alike leaves only the action of the change whose values differ on purpose.
func (o options) alike(changes []change) []change {
	for i, c := range changes {
		if c.Address == o.unlike {
			changes[i].Before, changes[i].After = nil, nil
		}
	}
	return changes
}

// stored checks the state that we wrote in the last step, after which the worlds have swapped.
func (m *match) stored(words []string) {
	m.has("our state", m.theirs.compactState(), words)
}

// allowEarlyFlag covers an object that a step has just written. tofu may leave
// out an inherited create_before_destroy until its next refresh, and the next
// step compares it then.
func allowEarlyFlag(theirs, ours any) {
	const flag = "create_before_destroy"
	if t, ok := theirs.(object); ok {
		if o, ok := ours.(object); ok && o[flag] == true {
			t[flag] = true
		}
	}
}

var fileAndLine = regexp.MustCompile(`^\s*Error: .*\s+(with .*\s+)?on [^<]\S* line \d`)

// refused checks that we refuse for a reason of the same kind, and change nothing.
func (m *match) refused(reason string, o options) {
	errs := m.ourRefusal(o)
	guarded := !slices.ContainsFunc(errs, func(f *fault.Fault) bool { return f.Blame != fault.Guard })
	// Any destroy is refused without consent, so a guard counts only if it is tofu's, or the scenario quotes it.
	if guarded != strings.Contains(reason, "prevent_destroy") && (!guarded || len(o.words) == 0) {
		m.t.Fatalf("refused for different reasons\ntofu: %s\nours: %v", reason, errs.Err())
	}
	if !guarded && fileAndLine.MatchString(reason) && !slices.ContainsFunc(errs, func(f *fault.Fault) bool { return f.Line > 0 }) {
		m.t.Fatalf("only tofu names a line\ntofu: %s\nours: %v", reason, errs.Err())
	}
}

func (m *match) ourRefusal(o options) fault.List {
	state, outcome := m.ours.storedState(), m.ours.outcome(true)
	errs := m.ours.fleetVMs("apply", o.ours).Errors
	if len(errs) == 0 {
		m.t.Fatal("we do not refuse it")
	}
	m.mentions(errs, o.words)
	m.equal("state after our refusal", state, m.ours.storedState())
	m.equal("world after our refusal", outcome, m.ours.outcome(true))
	return errs
}

// unsupported checks that what tofu can plan is refused by name and line.
func (m *match) unsupported(o options) {
	if plan := m.theirs.tofuPlan(o); plan.refusal != "" {
		m.t.Fatalf("tofu refuses it too:\n%s", plan.refusal)
	}
	m.ourRefusal(o)
}

// alone applies a targeted run that tofu would refuse or plan otherwise, in both worlds.
// tofu must then plan just the step's words, as ADDRESS=ACTION, for the whole configuration.
func (m *match) alone(o options) {
	for _, w := range []*world{m.theirs, m.ours} {
		if errs := w.fleetVMs("apply", o.ours).Errors; len(errs) > 0 {
			m.t.Fatalf("we refuse it:\n%v", errs.Err())
		}
	}
	plan := m.theirs.tofuPlan(options{})
	if plan.refusal != "" {
		m.t.Fatalf("tofu has no plan after it:\n%s", plan.refusal)
	}
	m.equal("what tofu plans after it", strings.Join(o.words, " "), strings.Join(actions(plan.changes()), " "))
}

func actions(changes []change) []string {
	var words []string
	for _, c := range changes {
		words = append(words, c.Address+"="+c.Action)
	}
	return words
}

// differ checks a plan that departs from tofu's on purpose: see the package comment. Its words are ADDRESS=ACTION.
func (m *match) differ(o options) {
	plan, result := m.theirs.tofuPlan(o), m.ours.fleetVMs("plan", o.ours)
	if len(result.Errors) > 0 {
		m.t.Fatalf("we refuse it:\n%v", result.Errors.Err())
	}
	m.equal("our planned actions", o.words, actions(plannedChanges(result)))
	if plan.refusal == "" && slices.Equal(o.words, actions(plan.changes())) {
		m.t.Fatal("tofu plans the same")
	}
}

func (m *match) mentions(errs fault.List, words []string) {
	m.has("our error", fmt.Sprint(errs.Err()), words)
}

// has checks the words of a step. One that starts with ! must be absent.
func (m *match) has(what, text string, words []string) {
	for _, word := range words {
		if word, absent := strings.CutPrefix(word, "!"); strings.Contains(text, word) == absent {
			m.t.Fatalf("%s is wrong about %q:\n%s", what, word, text)
		}
	}
}

func (m *match) equal(what string, want, got any) {
	m.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		m.t.Fatalf("%s (-expected +ours):\n%s", what, diff)
	}
}
