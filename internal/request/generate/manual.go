package main

import (
	"regexp"
	"strings"
	"time"

	"fleet.vms/internal/request"
)

var (
	markup      = regexp.MustCompile(`\b[COV]\(([^)]*)\)`)
	placeholder = regexp.MustCompile("`([^`]*)`")
)

// unmark turns ansible-doc's markup into words between quotes, with options named as the role's variables.
func unmark(text, quote string) string {
	return markup.ReplaceAllString(strings.ReplaceAll(text, "O(", "O("+rolePrefix), quote+"${1}"+quote)
}

func variableTable() string {
	table := "\n" + row("Variable", "Default", "Means") + row("---", "---", "---")
	for _, o := range optionsOf(request.Role) {
		means := strings.TrimSpace(unmark(strings.Join(o.Doc, " "), "`") + " " + o.Manual)
		table += row(code(rolePrefix+o.Name), code(roleDefault(o)), means)
	}
	return table + "\n"
}

func flagTable() string {
	table := "\n" + row("Flag", "Default from", "Means") + row("---", "---", "---")
	for _, o := range optionsOf(request.Commands) {
		usage := strings.TrimSpace("--" + o.FlagName() + " " + valueName(o))
		table += row(code(usage), code(o.EnvName()), strings.ToUpper(o.Help[:1])+o.Help[1:])
	}
	return table + "\n"
}

// valueName is what stands for a flag's value, or "" if it takes none.
func valueName(o request.Option) string {
	if named := placeholder.FindStringSubmatch(o.Help); named != nil {
		return named[1]
	}
	switch o.Field.(type) {
	case *int:
		return "N"
	case *time.Duration:
		return "DURATION"
	}
	return strings.Join(o.Choices, "|")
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
