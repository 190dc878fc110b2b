// Package values reads an option's value in every form in which Ansible hands it over: typed in YAML, turned into a
// string by a template or by -e, or answered in a survey. A number is a json.Number.
//
// A reader's error finishes a sentence that starts with the option's name, and never quotes free text,
// which may be a secret.
package values

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/request"
)

// Blank reports whether v means "not set", as null and a survey's empty answer do.
func Blank(v any) bool {
	s, isText := v.(string)
	return v == nil || isText && strings.TrimSpace(s) == ""
}

// unwrap takes off the markers that Ansible's JSON may put around a string.
func unwrap(v any) (any, error) {
	if m, ok := v.(map[string]any); ok && len(m) == 1 {
		if inner, ok := m["__ansible_unsafe"]; ok {
			return inner, nil
		}
		if _, ok := m["__ansible_vault"]; ok {
			return nil, errors.New("is still encrypted: " +
				`pass the vaulted value through a template, as in "{{ name | string }}"`)
		}
	}
	return v, nil
}

// Text reads one word or sentence, without the space around it.
func Text(v any) (string, error) {
	v, err := unwrap(v)
	if err != nil {
		return "", err
	}
	switch v := v.(type) {
	case nil:
		return "", nil
	case string:
		if holdsTemplate(v) {
			return "", errors.New("holds a template that Ansible did not fill in: define the variables that it uses")
		}
		return strings.TrimSpace(v), nil
	case json.Number:
		if strings.ContainsAny(v.String(), ".eE") {
			return "", errors.New("was read by YAML as a fraction, which turns 1.10 into 1.1: put it in quotes")
		}
		return v.String(), nil
	case bool:
		return "", errors.New("was read by YAML as true or false: put it in quotes")
	default:
		return "", errors.New("must be one value, not a list or a mapping")
	}
}

// holdsTemplate reports whether text has Jinja's braces, other than in the name of a folder that exists.
func holdsTemplate(text string) bool {
	last := max(strings.LastIndex(text, "{{"), strings.LastIndex(text, "{%"))
	if last < 0 {
		return false
	}
	name, _, _ := strings.Cut(text[last:], "/")
	_, err := os.Stat(text[:last] + name)
	return err != nil || !filepath.IsAbs(text)
}

// Scalar is Text for the readers that go on to parse it, and so take any number or boolean.
func Scalar(v any) (string, error) {
	switch v.(type) {
	case bool, json.Number:
		return fmt.Sprint(v), nil
	}
	return Text(v)
}

func oneOf(choices ...string) func(any) (string, error) {
	return func(v any) (string, error) {
		s, err := Scalar(v)
		if err != nil || slices.Contains(choices, s) {
			return s, err
		}
		if near := fault.Nearest(s, choices); near != "" {
			return "", fmt.Errorf("must be one of %s; the nearest is %s", strings.Join(choices, ", "), near)
		}
		return "", fmt.Errorf("must be one of %s", strings.Join(choices, ", "))
	}
}

// Bool reads true or false, in any of the spellings that Ansible takes.
func Bool(v any) (bool, error) {
	s, err := Scalar(v)
	if err != nil {
		return false, err
	}
	switch strings.ToLower(s) {
	case "true", "yes", "on", "y", "t", "1":
		return true, nil
	case "false", "no", "off", "n", "f", "0":
		return false, nil
	}
	return false, errors.New("must be true or false")
}

func opposite(v any) (bool, error) {
	value, err := Bool(v)
	return err == nil && !value, err
}

func count(v any) (int, error) {
	s, err := Scalar(v)
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(strings.TrimSuffix(s, ".0"), 10, 32)
	if err != nil || n < 1 {
		return 0, errors.New("must be a whole number, 1 or more")
	}
	return int(n), nil
}

func duration(v any) (time.Duration, error) {
	s, err := Scalar(v)
	if err != nil {
		return 0, err
	}
	if seconds, err := strconv.ParseFloat(s, 64); err == nil && seconds >= 0 && seconds < math.MaxInt32 {
		return time.Duration(seconds * float64(time.Second)), nil
	}
	d, err := time.ParseDuration(s)
	if err != nil || d < 0 {
		return 0, errors.New("must be a number of seconds, or a time such as 90s, 10m or 1h30m")
	}
	return d, nil
}

// Items returns the entries of a list, which may also come as JSON text or as its one entry.
func Items(v any) ([]any, error) {
	v, err := unwrap(v)
	if err != nil {
		return nil, err
	}
	switch v := v.(type) {
	case []any:
		return v, nil
	case string:
		if strings.HasPrefix(strings.TrimSpace(v), "[") {
			var entries []any
			if !fromJSON(v, &entries) {
				return nil, errors.New("starts like a list but is not JSON: give a list, " +
					"or its entries with commas between")
			}
			return entries, nil
		}
	}
	return []any{v}, nil
}

// List reads a list of words, any entry of which may hold several with commas
// between. The result is never nil, so an empty list differs from none.
func List(v any) ([]string, error) {
	entries, err := uncutList(v)
	if err != nil {
		return nil, err
	}
	words := []string{}
	for _, entry := range entries {
		words = append(words, split(entry)...)
	}
	return words, nil
}

func uncutList(v any) ([]string, error) {
	entries, err := Items(v)
	if err != nil {
		return nil, err
	}
	words := []string{}
	for _, entry := range entries {
		if IsMapping(entry) {
			return nil, errors.New(`must be a list of strings: YAML reads an entry with ": " in it as a mapping`)
		}
		s, err := Text(entry)
		if err != nil {
			return nil, err
		}
		words = append(words, s)
	}
	return words, nil
}

// IsMapping reports whether v is a mapping, and no mere marker around a string.
func IsMapping(v any) bool {
	v, _ = unwrap(v)
	_, ok := v.(map[string]any)
	return ok
}

// split cuts s at commas and line ends, except inside the quoted key of an address.
func split(s string) []string {
	var words []string
	start, quoted := 0, false
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\' && quoted:
			i++
		case c == '"':
			quoted = !quoted
		case (c == ',' || c == '\n') && !quoted:
			words = append(words, strings.TrimSpace(s[start:i]))
			start = i + 1
		}
	}
	words = append(words, strings.TrimSpace(s[start:]))
	return slices.DeleteFunc(words, func(word string) bool { return word == "" })
}

// Mapping reads a mapping, which may also come as JSON text. Its strings are
// the user's data and stay as they are: cloud-init text has braces of its own.
func Mapping(v any) (map[string]any, error) {
	v, err := plain(v)
	if err != nil {
		return nil, err
	}
	m, ok := v.(map[string]any)
	if s, isText := v.(string); isText {
		ok = fromJSON(s, &m) && m != nil
	}
	if !ok {
		return nil, errors.New("must be a mapping, or a JSON object as text")
	}
	return m, nil
}

// fromJSON reads text with its numbers kept as typed, and reports whether that went well.
func fromJSON(text string, into any) bool {
	text = strings.TrimPrefix(text, "\ufeff")
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return json.Valid([]byte(text)) && decoder.Decode(into) == nil
}

// plain unwraps v and, in place, everything in it.
func plain(v any) (any, error) {
	v, err := unwrap(v)
	if err != nil {
		return nil, err
	}
	switch v := v.(type) {
	case map[string]any:
		for key, inner := range v {
			if v[key], err = plain(inner); err != nil {
				return nil, err
			}
		}
	case []any:
		for i, inner := range v {
			if v[i], err = plain(inner); err != nil {
				return nil, err
			}
		}
	}
	return v, nil
}

// backendConfig reads a mapping, a text, or a list of these.
func backendConfig(v any) (request.BackendConfig, error) {
	entries, err := Items(v)
	if err != nil {
		return nil, err
	}
	var config request.BackendConfig
	for _, entry := range entries {
		entry, err := plain(entry)
		if err != nil {
			return nil, err
		}
		_, isText := entry.(string)
		settings, isMapping := entry.(map[string]any)
		switch {
		case Blank(entry) || (isMapping && len(settings) == 0):
		case isText || isMapping:
			config = append(config, entry)
		default:
			return nil, errors.New("must be a mapping, a file's path, or a list of these")
		}
	}
	return config, nil
}

func textMapping(v any) (map[string]string, error) {
	m, err := Mapping(v)
	if err != nil {
		return nil, err
	}
	texts := make(map[string]string, len(m))
	for key, value := range m {
		if texts[key], err = Text(value); err != nil {
			return nil, fmt.Errorf("has a value that %w", err)
		}
	}
	return texts, nil
}

// listMapping reads a mapping whose values are each one word or a list of them.
func listMapping(v any) (map[string][]string, error) {
	m, err := Mapping(v)
	if err != nil {
		return nil, err
	}
	lists := make(map[string][]string, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		lists[key], err = quotedList(m[key])
		if err != nil {
			return nil, fmt.Errorf("has a value for %q that %w", key, err)
		}
	}
	return lists, nil
}

// quotedList is List for words that must not have been numbers: YAML reads 0012 as octal, and 12:34 in base 60.
func quotedList(v any) ([]string, error) {
	entries, err := Items(v)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if _, isNumber := entry.(json.Number); isNumber {
			return nil, errors.New("was read by YAML as a number: put it in quotes")
		}
	}
	return List(entries)
}
