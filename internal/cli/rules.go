package cli

import (
	"errors"
	"fmt"
	"strings"

	"fleet.vms/internal/projectfile"
	"fleet.vms/internal/rules"
)

// ruleList is a repeatable flag that only ever adds: to its variable, and to the project file's rules.
type ruleList struct{ into *[]rules.Rule }

func (r ruleList) String() string { return "" }
func (r ruleList) Type() string   { return "yaml" }

func (r ruleList) Set(text string) error {
	if strings.TrimSpace(text) == "" { // Most likely a script's variable came out empty.
		return errors.New("it is empty; for no more rules, write []")
	}
	list, err := projectfile.ParseRules(text)
	if err != nil {
		return fmt.Errorf("it %w", err)
	}
	*r.into = append(*r.into, list...)
	return nil
}
