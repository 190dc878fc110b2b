package compare

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/txtar"
)

// generateTargeted is like generate, but runs for some blocks or instances alone before each whole run.
func generateTargeted(seed uint64) *txtar.Archive {
	g := newGenerator(seed, 1)
	archive := &txtar.Archive{Files: []txtar.File{{Name: "m/main.tf", Data: []byte(generatedModule)}}}
	for step := 1; step <= 3; step++ {
		archive.Files = append(archive.Files, txtar.File{Name: fmt.Sprint(step, "/main.tf"), Data: []byte(g.text())})
		archive.Comment = fmt.Appendf(archive.Comment, "use %d\n%seither\n", step, g.targetedStep())
		for range 2 + g.IntN(3) {
			g.edit()
		}
	}
	return archive
}

// targetedStep aims at one instance, or at up to two blocks. It keeps clear of three differences on purpose:
// a block with no instances, an instance of a block that another target needs whole,
// and an instance of a module whose other keys have left.
func (g *generator) targetedStep() string {
	const none = "count = 0"
	var empty func(b *block) bool
	empty = func(b *block) bool {
		needs := slices.DeleteFunc([]*block{b.uses, b.replacedWith, b.after, b.triggeredBy}, func(b *block) bool { return b == nil })
		return b.repetition == none && len(needs) > 0 || slices.ContainsFunc(needs, empty)
	}
	blocks := slices.DeleteFunc(slices.Clone(g.blocks), empty)
	if len(blocks) == 0 {
		return ""
	}
	b := pick(g, blocks...)
	if keys := instanceKeys[b.repetition]; keys != nil && g.IntN(2) == 0 && (b.kind != "module" || !b.reshaped) {
		return "targeted -target=" + b.address() + pick(g, keys...) + "\n"
	}
	return "targeted -target=" + b.address() + " -target=" + pick(g, blocks...).address() + "\n"
}

var instanceKeys = map[string][]string{
	"count = 1": {"[0]"}, "count = 2": {"[0]", "[1]"},
	`for_each = toset(["a"])`: {`["a"]`}, `for_each = toset(["a", "b"])`: {`["a"]`, `["b"]`},
}

// targeted is a step for any targets, which allows for the deliberate differences of a targeted run.
// The plans must be equal, ours must hold, and the outcomes must be equal wherever tofu's plan holds too.
func (m *match) targeted(o options) {
	plan := m.theirs.tofuPlan(o)
	if strings.Contains(plan.refusal, "Moved resource instances excluded by targeting") {
		// Only we can do that. The whole run that follows shows whether tofu can go on from it.
		o.ours = append(o.ours, m.theirs.tofuPlan(options{}).consents()...)
		m.applyOurs(m.theirs, o)
		m.applyOurs(m.ours, o)
		m.equal("outcome of our two runs", m.theirs.outcome(true), m.ours.outcome(true))
		return
	}
	if plan.refusal != "" {
		m.t.Fatalf("tofu has no plan:\n%s", plan.refusal)
	}
	o.ours = append(o.ours, plan.consents()...)
	ours := m.ours.fleetVMs("plan", append(o.ours, "--values"))
	secrets := leaves(m.theirs.neutral(plan.secrets()))
	must(m.t, ours.Errors.Err())
	m.equal("planned changes",
		hideCopies(m.theirs.neutral(plan.changes()), secrets), hideCopies(m.ours.neutral(plannedChanges(ours)), secrets))

	before := m.theirs.storedState()
	m.theirs.mustTofu("apply", "-state="+m.theirs.state, "-backup=-", m.theirs.planFile())
	m.applyOurs(m.ours, o)
	m.equal("what tofu still plans after us", []string(nil), actions(m.ours.tofuPlan(o).changes()))
	if len(m.theirs.tofuPlan(o).changes()) == 0 && !strings.Contains(m.theirs.storedState(), `"deposed"`) {
		m.equal("outcome", targetedOutcome(m.theirs), targetedOutcome(m.ours))
	} else {
		m.t.Log("tofu did not apply all of its plan")
	}

	// The whole run that follows needs two worlds that are alike in all, and so both get our state.
	must(m.t, os.WriteFile(m.theirs.state, []byte(before), 0o600))
	m.applyOurs(m.theirs, o)
	m.equal("outcome of our two runs", m.theirs.outcome(true), m.ours.outcome(true))
}

func (m *match) applyOurs(w *world, o options) {
	if errs := w.fleetVMs("apply", o.ours).Errors; len(errs) > 0 {
		m.t.Fatalf("our apply fails:\n%v", errs.Err())
	}
}

// targetedOutcome leaves out the outputs, and the flag that an object inherits from those outside the run.
// It gives no lasting alias, since tofu's objects are thrown away.
func targetedOutcome(w *world) object {
	kept := aliases{names: maps.Clone(w.aliases.names), count: maps.Clone(w.aliases.count)}
	defer func() { w.aliases = kept }()
	outcome := w.outcome(true)
	for name, part := range outcome {
		delete(part.(object), "create_before_destroy")
		if strings.HasPrefix(name, "output.") {
			delete(outcome, name)
		}
	}
	return outcome
}
