package fault

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// Nearest returns the name that a misspelt word most likely meant, or "" if none is close.
func Nearest(word string, names []string) string {
	best, bestDistance := "", max(2, len(word)/3)+1
	for _, name := range slices.Sorted(slices.Values(names)) {
		d := levenshtein.Distance(strings.ToLower(word), strings.ToLower(name), nil)
		// A dropped suffix, as in memory for memory_mb, is as likely as two slips.
		if len(word) > 2 && len(name) > 2 && (strings.HasPrefix(name, word) || strings.HasPrefix(word, name)) {
			d = min(d, 2)
		}
		if d == 2 && letters(word) == letters(name) { // Two swapped letters are one slip.
			d = 1
		}
		if d < bestDistance {
			best, bestDistance = name, d
		}
	}
	return best
}

func letters(word string) string {
	return string(slices.Sorted(slices.Values([]rune(strings.ToLower(word)))))
}

// Hint returns a sentence, with a leading space, that offers the nearest name; or "".
func Hint(word string, names []string) string {
	if name := Nearest(word, names); name != "" {
		return fmt.Sprintf(" Did you mean %q?", name)
	}
	return ""
}
