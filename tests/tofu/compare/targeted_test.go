package compare

import (
	"fmt"
	"strings"

	"github.com/rogpeppe/go-internal/txtar"
)

// generateTargeted is like generate, but runs for some blocks or instances alone before each whole run.
func generateTargeted(seed uint64) *txtar.Archive {
	g := newGenerator(seed, 1)
	archive := &txtar.Archive{Files: []txtar.File{{Name: "m/main.tf", Data: []byte(generatedModule)}}}
	for step := 1; step <= 3; step++ {
		archive.Files = append(archive.Files, txtar.File{Name: fmt.Sprint(step, "/main.tf"), Data: []byte(g.text())})
		archive.Comment = fmt.Appendf(archive.Comment, "use %d\neither %s\neither\n", step, g.targets())
		for range 2 + g.IntN(3) {
			g.edit()
		}
	}
	return archive
}

func (g *generator) targets() string {
	var flags []string
	for range 1 + g.IntN(2) {
		b := pick(g, g.blocks...)
		flags = append(flags, "-target="+b.address()+pick(g, b.keys()...))
	}
	return strings.Join(flags, " ")
}

// keys returns what may follow b's address in a target.
func (b *block) keys() []string {
	return append(map[string][]string{
		"count = 1": {"[0]"}, "count = 2": {"[0]", "[1]"},
		`for_each = toset(["a"])`: {`["a"]`}, `for_each = toset(["a", "b"])`: {`["a"]`, `["b"]`},
	}[b.repetition], "")
}
