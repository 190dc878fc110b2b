package main

import (
	"fmt"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"fleet.vms/internal/fleet"
	"fleet.vms/internal/request"
	"fleet.vms/internal/rules"
)

const (
	rolePrefix = "vms_"
	lineWidth  = 120
)

func optionsOf(ways request.Way) []request.Option { return new(request.Request).Options(ways) }

func roleDefaults() string {
	var out strings.Builder
	for _, o := range optionsOf(request.Role) {
		out.WriteString("\n" + wrap("# ", "# ", unmark(o.Doc[0], "")))
		out.WriteString(strings.TrimSpace(rolePrefix+o.Name+": "+roleDefault(o)) + "\n")
	}
	return out.String() + "\n"
}

func roleSpec() string {
	var out strings.Builder
	for _, o := range optionsOf(request.Role) {
		out.WriteString(spec(o, "      ", rolePrefix))
	}
	return out.String()
}

// docFragments gives the options that all plugins share one fragment, and each plugin another for the rest of its own.
func docFragments() string {
	shared := func(o request.Option) bool { return o.For&request.Plugins == request.Plugins }
	fragment := func(name string, way request.Way, ofShared bool) string {
		var specs strings.Builder
		for _, o := range optionsOf(way) {
			if shared(o) == ofShared {
				specs.WriteString(spec(o, "  ", ""))
			}
		}
		body := "options:\n" + specs.String()
		if specs.Len() == 0 {
			body = "options: {}\n"
		}
		return fmt.Sprintf("    %s = r\"\"\"\n%s\"\"\"\n\n", name, body)
	}
	return fragment("DOCUMENTATION", request.Plugins, true) +
		fragment("VMS", request.Module, false) +
		fragment("VMS_INFO", request.InfoModule, false) +
		fragment("VMS_STATE", request.StateModule, false) +
		fragment("INVENTORY", request.Inventory, false)
}

// spec returns an option as Ansible documents one. prefix goes before its name, and before those that it mentions.
func spec(o request.Option, indent, prefix string) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s%s%s:\n%s  description:\n", indent, prefix, o.Name, indent)
	for _, paragraph := range o.Doc {
		paragraph = strings.ReplaceAll(paragraph, "O(", "O("+prefix)
		out.WriteString(wrap(indent+"    - ", indent+"      ", scalar(paragraph)))
	}
	set := func(key, value string) {
		if value != "" {
			fmt.Fprintf(&out, "%s  %s: %s\n", indent, key, value)
		}
	}
	kind, elements := ansibleType(o)
	set("type", kind)
	set("elements", elements)
	if o.Required {
		set("required", "true")
	}
	if o.Choices != nil {
		choices := make([]string, len(o.Choices))
		for i, choice := range o.Choices {
			choices[i] = scalar(choice)
		}
		set("choices", "["+strings.Join(choices, ", ")+"]")
	}
	set("default", documentedDefault(o))
	return out.String()
}

func ansibleType(o request.Option) (kind, elements string) {
	switch o.Field.(type) {
	case nil, *string, *time.Duration:
		if o.Path != request.NoPath {
			return "path", ""
		}
		return "str", ""
	case *bool:
		return "bool", ""
	case *int:
		return "int", ""
	case *[]string:
		return "list", "str"
	case *[]fleet.Host, *[]rules.Rule:
		return "list", "raw"
	case *map[string]string, *map[string][]string, *map[string]any:
		return "dict", ""
	case *request.BackendConfig:
		return "raw", ""
	}
	panic(fmt.Sprintf("the option %s is a %T, which has no type in Ansible's docs", o.Name, o.Field))
}

// documentedDefault returns an option's default as YAML, or "" if it has none to show.
func documentedDefault(o request.Option) string {
	if _, isBool := o.Field.(*bool); isBool {
		return scalar(o.Default == true || o.Negated)
	}
	switch value := o.Default.(type) {
	case nil:
		return ""
	case time.Duration:
		return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(value.String())
	default:
		return scalar(value)
	}
}

// roleDefault is documentedDefault, with an empty list or map where that means the same as none.
func roleDefault(o request.Option) string {
	if o.Default != nil || o.NilMeansAll {
		return documentedDefault(o)
	}
	switch kind, _ := ansibleType(o); kind {
	case "list":
		return "[]"
	case "dict", "raw":
		return "{}"
	}
	return documentedDefault(o)
}

// scalar returns a value as one line of YAML, in quotes if it needs them.
func scalar(value any) string {
	var node yaml.Node
	if err := node.Encode(value); err != nil {
		panic(err)
	}
	if node.Kind != yaml.ScalarNode {
		node.Style = yaml.FlowStyle
	}
	text, err := yaml.Marshal(&node)
	if err != nil {
		panic(err)
	}
	return strings.TrimSpace(string(text))
}

// wrap breaks text into lines. The first starts with first, and the others with rest.
func wrap(first, rest, text string) string {
	words := strings.Fields(text)
	lines, line := "", first+words[0]
	for _, word := range words[1:] {
		if len(line)+1+len(word) > lineWidth {
			lines += line + "\n"
			line = rest + word
		} else {
			line += " " + word
		}
	}
	return lines + line + "\n"
}
