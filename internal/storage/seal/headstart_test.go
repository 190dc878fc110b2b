package seal_test

import (
	"strings"
	"testing"

	"fleet.vms/internal/storage/seal"
)

func TestAGuessServesOnlyTheVeryKeyThatItDerived(t *testing.T) {
	settings := method("main", secret) + useMain
	writer, other := parse(t, settings), parse(t, settings)
	data := sealed(t, writer)
	sealed(t, other)
	for name, c := range map[string]struct {
		environment string
		hint        string
		derivations int
	}{
		"the same salt":                    {settings, string(writer.Hint()), 1},
		"another salt":                     {settings, string(other.Hint()), 2},
		"another passphrase":               {method("main", secret+"!") + useMain, string(writer.Hint()), 2},
		"no passphrase in the environment": {"", string(writer.Hint()), 1},
		"no hint":                          {settings, "", 1},
		"a torn hint":                      {settings, string(writer.Hint()[:20]), 1},
		"a cost beyond the limit":          {settings, strings.Replace(string(other.Hint()), "200000", "2000000000", 1), 1},
	} {
		t.Setenv(seal.Variable, c.environment)
		s := parse(t, settings)
		s.Join(seal.Guess([]byte(c.hint)))
		if got := open(t, s, data); string(got.Plain) != plain || s.Derivations() != c.derivations {
			t.Errorf("%s: got %q with %d derivations, want %d", name, got.Plain, s.Derivations(), c.derivations)
		}
	}
}
