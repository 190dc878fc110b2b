package scaffold

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"fleet.vms/internal/fault"
)

// Asker is the user at a terminal.
type Asker interface {
	// Say shows one line.
	Say(line string)
	// Ask returns the line that is typed at a prompt. A secret is not echoed.
	Ask(ctx context.Context, prompt string, secret bool) (string, error)
}

// errCancelled is the answer of a user who has pressed Ctrl-C or Ctrl-D, or has gone.
var errCancelled = errors.New("cancelled")

// askUntil repeats a question until take accepts the answer.
func (s *setup) askUntil(ctx context.Context, prompt string, secret bool, take func(answer string) error) error {
	for {
		answer, err := s.Asker.Ask(ctx, prompt, secret)
		if err != nil {
			return err
		}
		err = take(strings.TrimSpace(answer))
		if err == nil {
			return nil
		}
		// The next step of such a fault names a flag, which is of no use at a prompt.
		for _, f := range s.masked(fault.All(err)) {
			s.Asker.Say(f.Summary + ". " + f.Detail)
		}
	}
}

// choice is one line of a menu.
type choice struct {
	value string // as a flag would give it
	label string // shown in place of value, if set
	note  string
}

// menu offers choices, of which the first is the default. take gets the value of the one
// whose number is typed, or else the answer itself.
func (s *setup) menu(ctx context.Context, question, prompt string, choices []choice, take func(string) error) error {
	s.showMenu(question, choices)
	return s.askUntil(ctx, prompt+" [1]: ", false, func(answer string) error {
		return take(picked(answer, choices))
	})
}

func (s *setup) showMenu(question string, choices []choice) {
	s.Asker.Say("")
	s.Asker.Say(question)
	for i, c := range choices {
		line := c.label
		if line == "" {
			line = printable(c.value)
		}
		if c.note != "" {
			line += "  (" + printable(c.note) + ")"
		}
		s.Asker.Say(fmt.Sprintf("%3d  %s", i+1, line))
	}
}

func picked(answer string, choices []choice) string {
	if answer == "" {
		return choices[0].value
	}
	if n, err := strconv.Atoi(answer); err == nil && n >= 1 && n <= len(choices) {
		return choices[n-1].value
	}
	return answer
}

// printable quotes a text that would else move a terminal's cursor.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

func values(choices []choice) []string {
	var all []string
	for _, c := range choices {
		all = append(all, c.value)
	}
	return all
}

// listed names things for a message.
func listed(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	var shown []string
	for _, name := range slices.Sorted(slices.Values(names)) {
		shown = append(shown, printable(name))
	}
	return strings.Join(shown, ", ")
}
