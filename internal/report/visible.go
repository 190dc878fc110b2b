package report

import (
	"strconv"
	"strings"
	"unicode"
)

// Visible spells out each character that would end a line, hide text, turn its direction or steer a terminal.
// It is for text that others wrote.
func Visible(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(unquoted(strconv.QuoteRune(r)))
		}
	}
	return out.String()
}
