package pvesim

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// rule judges one value. place is where it stands, such as net0 or net0.tag. A nil rule takes any text.
type rule func(place, value string) error

// rules are by the name of a parameter, or of a property in an option's value.
type rules map[string]rule

// each gives several names, with spaces between, the same rule.
func each(names string, r rule) rules {
	set := rules{}
	for name := range strings.FieldsSeq(names) {
		set[name] = r
	}
	return set
}

func (r rule) check(place, value string) error {
	if r == nil {
		return nil
	}
	return r(place, value)
}

func (r rule) and(next rule) rule {
	return func(place, value string) error { return firstError(r.check(place, value), next(place, value)) }
}

func boolean(_, value string) error {
	if value != "0" && value != "1" {
		return fmt.Errorf("type check ('boolean') failed - got '%s'", value)
	}
	return nil
}

const unbounded = math.MaxInt64

var (
	integerPattern = regexp.MustCompile(`^[+-]?\d+$`)
	decimalPattern = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
)

func integer(least, most int) rule { return numeric("integer", integerPattern, least, most) }

func decimal(least, most int) rule { return numeric("number", decimalPattern, least, most) }

func numeric(kind string, pattern *regexp.Regexp, least, most int) rule {
	return func(_, value string) error {
		switch n, _ := strconv.ParseFloat(value, 64); {
		case !pattern.MatchString(value):
			return fmt.Errorf("type check ('%s') failed - got '%s'", kind, value)
		case n > float64(most):
			return fmt.Errorf("value must have a maximum value of %d", most)
		case n < float64(least):
			return fmt.Errorf("value must have a minimum value of %d", least)
		}
		return nil
	}
}

// oneOf takes its words in the order in which Proxmox's refusal lists them.
func oneOf(words string) rule {
	all := strings.Fields(words)
	return func(_, value string) error {
		if !slices.Contains(all, value) {
			return fmt.Errorf("value '%s' does not have a value in the enumeration '%s'", value, strings.Join(all, ", "))
		}
		return nil
	}
}

func matching(pattern string) rule {
	matches := like(pattern)
	return func(_, value string) error {
		if !matches(value) {
			return errors.New("value does not match the regex pattern")
		}
		return nil
	}
}

func atMost(length int) rule {
	return func(_, value string) error {
		if utf8.RuneCountInString(value) > length {
			return fmt.Errorf("value may only be %d characters long", length)
		}
		return nil
	}
}

func invalidFormat(complaint string) error { return errors.New("invalid format - " + complaint + "\n") }

// format is a named format. Its complaint has VALUE where it quotes what was sent.
func format(valid func(string) bool, complaint string) rule {
	return func(_, value string) error {
		if !valid(value) {
			return invalidFormat(strings.ReplaceAll(complaint, "VALUE", value))
		}
		return nil
	}
}

func listOf(item rule) rule {
	return func(place, value string) error {
		for _, one := range splitList(value) {
			if err := item(place, one); err != nil {
				return err
			}
		}
		return nil
	}
}

// schema describes a request's parameters, or the properties in one option's value.
type schema struct {
	fields   rules
	required []string
	needs    map[string]string // a name that is only allowed together with another

	optionsOf Type // for a request that also takes a guest's options

	// Only for properties:
	main    string                 // the one that may be given without its name
	flags   []string               // booleans, which may also be written on, off, yes, no, true or false
	aliases map[string]string      // other names
	verify  func(properties) error // looks at them together, once each has passed
}

const (
	notInSchema = "property is not defined in schema and the schema does not allow additional properties"
	notOptional = "property is missing and it is not optional"
)

// faults returns every complaint, by place. prefix is empty, or an option's name and a dot.
func (sc schema) faults(prefix string, values map[string]string) map[string]string {
	faults := map[string]string{}
	for name, value := range values {
		r, known := sc.fields[name]
		if slices.Contains(sc.flags, name) {
			r, known = boolean, true
		}
		if !known {
			faults[prefix+name] = notInSchema
		} else if err := r.check(prefix+name, value); err != nil {
			faults[prefix+name] = err.Error()
		}
	}
	for _, name := range sc.required {
		if _, sent := values[name]; !sent {
			faults[prefix+name] = notOptional
		}
	}
	for name, other := range sc.needs {
		_, sent := values[name]
		_, otherSent := values[other]
		if sent && !otherSent {
			faults[prefix+other] = fmt.Sprintf("missing property required by '%s%s'", prefix, name)
		}
	}
	return faults
}

func badParams(faults map[string]string) error {
	if len(faults) == 0 {
		return nil
	}
	return &refusal{http.StatusBadRequest, "Parameter verification failed.", faults}
}

// parse takes a value apart, with each property under its proper name and each flag as 0 or 1.
func (sc schema) parse(value string) (properties, error) {
	p := properties{}
	for part := range strings.SplitSeq(value, ",") {
		name, v, named := strings.Cut(part, "=")
		switch {
		case strings.TrimSpace(part) == "":
			continue
		case named && (name == "" || v == ""):
			return nil, invalidFormat("missing key in comma-separated list property")
		case !named && sc.main == "":
			return nil, invalidFormat("value without key, but schema does not define a default key")
		case !named:
			name, v = sc.main, part
		}
		if _, repeated := p[name]; repeated {
			return nil, invalidFormat("duplicate key in comma-separated list property: " + name)
		}
		if proper, aliased := sc.aliases[name]; aliased {
			// A card's model stands for two properties: virtio=MAC.
			if proper == "macaddr" {
				if p[sc.main] != "" {
					return nil, invalidFormat("key alias '" + sc.main + "' is already defined")
				}
				p[sc.main] = name
			}
			name = proper
		}
		if slices.Contains(sc.flags, name) {
			v = normalFlag(v)
		}
		p[name] = v
	}
	return p, nil
}

func normalFlag(value string) string {
	switch {
	case isTrue(value):
		return "1"
	case slices.Contains([]string{"off", "no", "false"}, strings.ToLower(value)):
		return "0"
	}
	return value
}

// check is the rule for a value made of these properties.
func (sc schema) check(place, value string) error {
	p, err := sc.parse(value)
	if err != nil {
		return err
	}
	lines := []string{"format error"}
	faults := sc.faults(place+".", p)
	for _, name := range sortedKeys(faults) {
		lines = append(lines, name+": "+faults[name])
	}
	switch {
	case len(faults) > 0:
		return invalidFormat(strings.Join(lines, "\n"))
	case sc.verify != nil:
		return sc.verify(p)
	}
	return nil
}
