package report

import (
	"regexp"
	"strings"
)

var backticks = regexp.MustCompile("`+")

// codeSpan returns any text as inline code on one line.
func codeSpan(text string) string {
	text = Visible(text)
	longest := ""
	for _, run := range backticks.FindAllString(text, -1) {
		longest = max(longest, run)
	}
	if longest != "" || text == "" {
		text = " " + text + " " // or a backtick at either end would join the delimiter
	}
	return longest + "`" + text + "`" + longest
}

// codeBlock returns any text as a fenced block.
func codeBlock(text string) string { return "```text\n" + blockLines(text) + "```\n\n" }

// foldedBlock returns a block that opens on a click. The title must be our own.
func foldedBlock(title, text string) string {
	return "<details><summary>" + title + "</summary>\n\n" + codeBlock(text) + "</details>\n\n"
}

// blockLines returns text as lines of which none can close a fence. It leaves such lines as they are.
func blockLines(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		line = Visible(strings.TrimSuffix(line, "\n"))
		if bare := strings.TrimLeft(line, " "); strings.HasPrefix(bare, "```") {
			line = "    " + bare // A fence is indented by three spaces at most.
		}
		out.WriteString(line + "\n")
	}
	return out.String()
}

// clip returns at most the first characters of a text, and marks a cut.
func clip(text string, most int) string {
	for at := range text {
		if most--; most < 0 {
			return text[:at] + " [...]"
		}
	}
	return text
}
