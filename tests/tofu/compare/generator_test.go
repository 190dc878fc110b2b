package compare

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"fleet.vms/tests/kit/testkit"
)

// TestGenerated plays configurations and edits drawn from seeds. A failure
// prints its scenario, ready to be trimmed and kept in testdata/scenarios.
func TestGenerated(t *testing.T) {
	playGenerated(t, 4, generate)
}

func TestGeneratedTargets(t *testing.T) {
	playGenerated(t, 2, generateTargeted)
}

func playGenerated(t *testing.T, count int, generate func(seed uint64) *txtar.Archive) {
	t.Helper()
	t.Parallel()
	testkit.Binary(t)
	if testkit.Whole() {
		count = 100
	}
	if text := os.Getenv("FLEET_TEST_GENERATED"); text != "" {
		var err error
		count, err = strconv.Atoi(text)
		must(t, err)
	}
	for i := range count {
		n := seed(t) + uint64(i)
		t.Run(fmt.Sprint("seed-", n), func(t *testing.T) {
			t.Parallel()
			archive := generate(n)
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("scenario:\n%s", txtar.Format(archive))
				}
			})
			play(t, archive)
		})
	}
}

// seed is that of the first generated configuration.
func seed(t *testing.T) uint64 {
	t.Helper()
	text := os.Getenv("FLEET_TEST_SEED")
	if text == "" {
		return 1
	}
	n, err := strconv.ParseUint(text, 10, 64)
	must(t, err)
	return n
}

// block is a generated resource, or a call of the module that wraps one.
type block struct {
	name       string
	kind       string // "data" for terraform_data, "random" or "module"
	repetition string
	input      int // changing it updates
	trigger    int // changing it replaces
	sensitive  bool
	moved      bool
	reshaped   bool // its repetition has changed
	lifecycle  map[string]string

	// These are earlier blocks, so there is never a cycle.
	uses, replacedWith, after, triggeredBy *block
}

type generator struct {
	*rand.Rand
	blocks  []*block
	history string // moved and removed blocks
	names   int
}

const generatedModule = `variable "input" {}
variable "trigger" {}
resource "terraform_data" "this" {
  input            = var.input
  triggers_replace = var.trigger
}
resource "terraform_data" "beside" {}
output "id" { value = terraform_data.this.id }
`

var repetitions = []string{"", "", "", "count = 0", "count = 1", "count = 2", `for_each = toset(["a"])`, `for_each = toset(["a", "b"])`}

func newGenerator(seed, stream uint64) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, stream))} //nolint:gosec // It must repeat.
	for range 3 + g.IntN(3) {
		g.add()
	}
	return g
}

func generate(seed uint64) *txtar.Archive {
	g := newGenerator(seed, 0)
	archive := &txtar.Archive{Files: []txtar.File{{Name: "m/main.tf", Data: []byte(generatedModule)}}}
	for step := 1; step <= 5; step++ {
		archive.Files = append(archive.Files, txtar.File{Name: fmt.Sprint(step, "/main.tf"), Data: []byte(g.text())})
		archive.Comment = fmt.Appendf(archive.Comment, "use %d\neither\n", step)
		for range 1 + g.IntN(3) {
			g.edit()
		}
	}
	return archive
}

func pick[T any](g *generator, options ...T) T { return options[g.IntN(len(options))] }

func (g *generator) newName() string {
	g.names++
	return fmt.Sprint("r", g.names)
}

func (g *generator) add() {
	b := &block{name: g.newName(), kind: pick(g, "data", "data", "data", "data", "data", "module", "module", "random"),
		repetition: pick(g, repetitions...), lifecycle: map[string]string{}}
	g.blocks = append(g.blocks, b)
	g.rewire(b)
	if g.IntN(2) == 0 {
		g.toggleLifecycle(b)
	}
}

func (g *generator) rewire(b *block) {
	earlier := g.blocks[:slices.Index(g.blocks, b)]
	for _, link := range []**block{&b.uses, &b.replacedWith, &b.after, &b.triggeredBy} {
		if *link = nil; len(earlier) > 0 && g.IntN(3) == 0 {
			*link = pick(g, earlier...)
		}
	}
}

func (g *generator) toggleLifecycle(b *block) {
	name := pick(g, "create_before_destroy", "create_before_destroy", "ignore_changes")
	switch {
	case b.lifecycle[name] != "":
		delete(b.lifecycle, name)
	case name == "create_before_destroy":
		b.lifecycle[name] = "true"
	case b.kind == "random":
		b.lifecycle[name] = pick(g, "all", "[keepers]", `[keepers["input"]]`)
	default:
		b.lifecycle[name] = pick(g, "all", "[input]", "[triggers_replace]")
	}
}

func (g *generator) edit() {
	b := pick(g, g.blocks...)
	pick(g,
		func() { b.input++ },
		func() { b.trigger++ },
		func() { g.blocks[0].trigger++ },
		func() { b.sensitive = !b.sensitive },
		func() { g.repeat(b) },
		func() { g.rewire(b) },
		func() { g.toggleLifecycle(b) },
		func() { g.rename(b) },
		func() { g.remove(b) },
		g.add,
	)()
}

// repeat and rename never give one block both a new repetition and a moved block, where we differ on purpose.
func (g *generator) repeat(b *block) {
	if !b.moved {
		b.repetition, b.reshaped = pick(g, repetitions...), true
	}
}

func (g *generator) rename(b *block) {
	from := b.address()
	b.name = g.newName()
	if b.moved = g.IntN(4) > 0 && !b.reshaped; b.moved {
		g.history += fmt.Sprintf("moved {\n  from = %s\n  to   = %s\n}\n", from, b.address())
	}
}

func (g *generator) remove(b *block) {
	if len(g.blocks) == 1 {
		return
	}
	g.blocks = slices.DeleteFunc(g.blocks, func(other *block) bool { return other == b })
	for _, other := range g.blocks {
		for _, link := range []**block{&other.uses, &other.replacedWith, &other.after, &other.triggeredBy} {
			if *link == b {
				*link = nil
			}
		}
	}
	if g.IntN(3) == 0 {
		g.history += fmt.Sprintf("removed {\n  from = %s\n  lifecycle { destroy = %v }\n}\n", b.address(), pick(g, true, false))
	}
}

func (g *generator) text() string {
	var text strings.Builder
	for _, b := range g.blocks {
		text.WriteString(b.text())
	}
	last := g.blocks[len(g.blocks)-1]
	return fmt.Sprintf("%soutput %q { value = %s }\n%s", &text, last.name, last.ids(), g.history)
}

func (b *block) address() string {
	return map[string]string{"data": "terraform_data.", "random": "random_uuid.", "module": "module."}[b.kind] + b.name
}

// ids is an expression for the IDs of b's instances, in one string.
func (b *block) ids() string {
	switch {
	case b == nil:
		return `""`
	case b.repetition == "":
		return b.address() + ".id"
	}
	return fmt.Sprintf(`join(",", [for one in %s : one.id])`, b.address())
}

func (b *block) text() string {
	input, trigger := fmt.Sprintf(`"%d ${%s}"`, b.input, b.uses.ids()), fmt.Sprintf(`"%d ${%s}"`, b.trigger, b.replacedWith.ids())
	// tofu's plan of a replacement shows an ignored input that has become sensitive.
	if ignored := b.lifecycle["ignore_changes"]; b.sensitive && (ignored == "" || ignored == "[triggers_replace]") {
		input = "sensitive(" + input + ")"
	}
	lines := []string{fmt.Sprintf(map[string]string{
		"data":   "resource \"terraform_data\" %q {\n  input = %s\n  triggers_replace = %s",
		"random": "resource \"random_uuid\" %q {\n  keepers = { input = %s, trigger = %s }",
		"module": "module %q {\n  source = \"./m\"\n  input = %s\n  trigger = %s",
	}[b.kind], b.name, input, trigger), b.repetition}
	if b.after != nil {
		lines = append(lines, "depends_on = ["+b.after.address()+"]")
	}
	var rules []string
	for name, value := range b.lifecycle {
		rules = append(rules, name+" = "+value)
	}
	// tofu fails on a trigger that has no instances.
	if by := b.triggeredBy; by != nil && by.kind != "module" && by.repetition != "count = 0" {
		rules = append(rules, "replace_triggered_by = ["+b.triggeredBy.address()+"]")
	}
	if slices.Sort(rules); len(rules) > 0 && b.kind != "module" {
		lines = append(lines, "lifecycle {\n    "+strings.Join(rules, "\n    ")+"\n  }")
	}
	return strings.Join(slices.DeleteFunc(lines, func(s string) bool { return s == "" }), "\n  ") + "\n}\n"
}
