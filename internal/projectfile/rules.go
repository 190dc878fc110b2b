package projectfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"gopkg.in/yaml.v3"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/rules"
	"fleet.vms/internal/values"
)

// rulesKey is the one setting in which Ansible fills in no template, so that both readers see the same rules.
const rulesKey = "rules"

// ParseRules reads rules that are typed as YAML or JSON: a list, or one alone.
// Its error finishes a sentence that starts with the option's name.
func ParseRules(text string) ([]rules.Rule, error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var document yaml.Node
	if err := decoder.Decode(&document); err != nil || !atEnd(decoder) {
		if json.Valid([]byte(text)) { // YAML lacks one of its escapes, the surrogate pair.
			return values.Rules(text)
		}
		return nil, errors.New(`must be YAML or JSON, as in {condition: 'impact != "restart"', message: 'Not today.'}`)
	}
	return readRules(document.Content[0], text, "")
}

// readRules reads the rules in node, which was parsed from text. With a path, each gets its line there.
func readRules(node *yaml.Node, text, path string) ([]rules.Rule, error) {
	if err := checkTags(node, strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n")); err != nil {
		return nil, err
	}
	var written any
	if err := node.Decode(&written); err != nil {
		return nil, errors.New("must have each key once in a rule: start each rule with a dash")
	}
	list, err := values.Rules(written)
	for i := range list {
		line := node.Line
		if node.Kind == yaml.SequenceNode {
			line = node.Content[i].Line
		}
		if path != "" {
			list[i].Place = fault.Place{File: path, Line: line}
		}
	}
	return list, err
}

// checkTags refuses a bare condition that starts with !. YAML takes that for a tag, and would drop the negation.
func checkTags(node *yaml.Node, lines []string) error {
	if node.Kind == yaml.ScalarNode && node.Line <= len(lines) {
		line := []rune(lines[node.Line-1])
		tagged := node.Column <= len(line) && line[node.Column-1] == '!'
		switch {
		case strings.HasPrefix(node.Tag, "!vault"):
			return errors.New("is vaulted, and only Ansible opens a vault: write the plain text")
		case tagged && node.Tag != "!unsafe":
			return fmt.Errorf("has a ! in line %d, which YAML reads as a tag: put the text in quotes", node.Line)
		}
	}
	for _, inner := range node.Content {
		if err := checkTags(inner, lines); err != nil {
			return err
		}
	}
	return nil
}

// addRules adds the file's rules to those that came by other ways.
func (f *File) addRules(into *[]rules.Rule) error {
	list, err := f.writtenRules()
	if err != nil {
		return fault.New(fault.Request, "Invalid value for rules", "rules %w.", err).In(f.place(rulesKey))
	}
	*into = append(*into, list...)
	return nil
}

// writtenRules goes by the file's text even if Ansible has parsed it, since that
// drops a bare ! and all but the last of a doubled key, and so a part of the rules.
func (f *File) writtenRules() ([]rules.Rule, error) {
	top, err := f.parse()
	if err != nil || top.Kind != yaml.MappingNode { // Only Ansible can read it, as when it is all in a vault.
		return values.Rules(f.Settings[rulesKey])
	}
	var written struct{ Rules yaml.Node }
	if err := top.Decode(&written); err != nil {
		return nil, errors.New("can't be read while a setting is written twice")
	}
	return readRules(&written.Rules, f.text, f.Path)
}
