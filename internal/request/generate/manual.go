package main

import (
	"cmp"
	"regexp"
	"strings"

	"fleet.vms/internal/cli"
	"fleet.vms/internal/request"
)

var markup = regexp.MustCompile(`\b[COV]\(([^)]*)\)`)

// unmark turns ansible-doc's markup into words between quotes, with options named as the role's variables.
func unmark(text, quote string) string {
	return markup.ReplaceAllString(strings.ReplaceAll(text, "O(", "O("+rolePrefix), quote+"${1}"+quote)
}

func variableTable() string {
	table := "\n" + row("Variable", "Default", "Means") + row("---", "---", "---")
	for _, o := range optionsOf(request.Role) {
		means := cmp.Or(o.Manual, unmark(o.Doc[0], "`"))
		table += row(code(rolePrefix+o.Name), code(roleDefault(o)), means)
	}
	return table + "\n"
}

func commandList() string {
	list := "\n"
	for _, command := range cli.Summaries() {
		list += "- " + code(command.Name) + ": " + command.Short + ".\n"
	}
	return list + "\n"
}

func row(cells ...string) string {
	line := "|"
	for _, cell := range cells {
		if cell != "" {
			line += " " + strings.ReplaceAll(cell, "|", `\|`)
		}
		line += " |"
	}
	return line + "\n"
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}
