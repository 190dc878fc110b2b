package walk_test

import (
	"slices"
	"strings"
)

// step is a verb, the hosts that it is about, and options, as in "apply a b node=2 mishap=kill-after at=start".
// A host is one letter. Its VM is named a1 at first, and a2 after a rename.
type step []string

func parseSteps(text string) []step {
	var steps []step
	for line := range strings.SplitSeq(text, ";") {
		if words := strings.Fields(line); len(words) > 0 {
			steps = append(steps, words)
		}
	}
	return steps
}

func formatSteps(steps []step) string {
	var lines []string
	for _, s := range steps {
		lines = append(lines, s.String())
	}
	return strings.Join(lines, "; ")
}

func (s step) String() string { return strings.Join(s, " ") }

func (s step) verb() string { return s[0] }

func (s step) hosts() []string {
	return slices.DeleteFunc(slices.Clone(s[1:]), func(word string) bool { return strings.Contains(word, "=") })
}

// options returns each value that the step gives for a name.
func (s step) options(name string) []string {
	var values []string
	for _, word := range s {
		if value, ok := strings.CutPrefix(word, name+"="); ok {
			values = append(values, value)
		}
	}
	return values
}

func (s step) option(name string) string { return strings.Join(s.options(name), ",") }

func (s step) allows(host, action string) bool {
	return slices.Contains(s.options("allow"), host+":"+action)
}

// targets reports whether a run is for this host. One that names none is for all.
func (s step) targets(host string) bool {
	return len(s.hosts()) == 0 || slices.Contains(s.hosts(), host)
}

// runs returns the steps that a "together" joins with "+".
func (s step) runs() []step { return parseSteps(strings.ReplaceAll(s[1:].String(), " + ", ";")) }

// with returns a step that has the hosts and the options of both.
func (s step) with(other step) step {
	both := slices.Concat(s, other[1:])
	if len(s.hosts()) == 0 || len(other.hosts()) == 0 {
		hosts := both.hosts()
		return slices.DeleteFunc(both, func(word string) bool { return slices.Contains(hosts, word) })
	}
	return both
}

// hostOf returns the host that a VM's name belongs to.
func hostOf(name string) string { return name[:min(1, len(name))] }
