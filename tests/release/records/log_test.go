package records_test

import (
	"strings"
	"testing"
)

func TestAStoredLogIsRead(t *testing.T) {
	f := open(t, "log")
	f.Apply("b").OK()
	rest := f.CLI("log", "b").OK().Stdout
	for _, words := range []string{
		"apply by the-release: succeeded", "a: create, applied", "memory_mb: 2048",
		"state mv by the-release: succeeded", "b: move, applied",
		"apply by the-release: unfinished", "b: update (restart), planned", "cores: 2 -> 4",
		"4 of 4 runs",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, words); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", words, f.CLI("log", "b").Stdout)
		}
	}
}
