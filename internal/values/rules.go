package values

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"fleet.vms/internal/rules"
)

// Rules reads a list of rules, or one alone, which may also come as JSON text.
// Their texts stay as they are: braces in them are HCL's or the team's, and no template that was left unfilled.
func Rules(v any) ([]rules.Rule, error) {
	const shape = "must be a list of mappings, each with a condition and a message"
	if Blank(v) {
		return nil, nil
	}
	entries, err := Items(v)
	if err != nil {
		return nil, errors.New(shape)
	}
	var list []rules.Rule
	for i, entry := range entries {
		fields, err := Mapping(entry)
		if err != nil {
			return nil, errors.New(shape)
		}
		texts := map[string]string{}
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if texts[key], err = ruleText(key, fields[key]); err != nil {
				return nil, fmt.Errorf("has, in rule %d, %w", i+1, err)
			}
		}
		list = append(list, rules.Rule{Condition: texts["condition"], Message: texts["message"]})
	}
	return list, nil
}

func ruleText(key string, value any) (string, error) {
	if key != "condition" && key != "message" {
		return "", fmt.Errorf("the key %.40q, where only condition and message belong", key)
	}
	switch value.(type) {
	case nil:
		return "", nil
	case []any, map[string]any, map[any]any:
		return "", fmt.Errorf("a %s that YAML read as a list or a mapping: put it in single quotes", key)
	}
	return strings.TrimSpace(fmt.Sprint(value)), nil
}
