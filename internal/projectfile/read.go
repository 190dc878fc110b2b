package projectfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"

	"fleet.vms/internal/fault"
)

// maxSize bounds a project file, in bytes.
const maxSize = 1 << 20

// ErrNotOurs is the cause of the fault for a file that is YAML but no project file, such as a playbook.
var ErrNotOurs = errors.New("not a project file")

// Read parses the project file at an absolute path.
func Read(path string) (*File, error) {
	f := &File{Path: path, Settings: map[string]any{}, lines: map[string]int{}}
	top, err := f.parse()
	if err != nil {
		return nil, err
	}
	var head struct{ Plugin any }
	// This also finds a key that is written twice at the top, which is told below.
	if top.Kind != yaml.MappingNode || (top.Decode(&head) == nil && head.Plugin != Plugin) {
		notOurs := fault.New(fault.Request, "Not a project file", "It lacks the line plugin: %s.", Plugin).
			In(fault.Place{File: path}).Then("Add that line, or name another file with --project-file.")
		notOurs.Cause = ErrNotOurs
		return nil, notOurs
	}
	var settings map[string]value
	// The first decoding finds doubled keys at any depth, and aliases that would not end.
	if err := top.Decode(new(any)); err != nil {
		return nil, malformed(path, err)
	}
	if err := top.Decode(&settings); err != nil {
		return nil, malformed(path, err)
	}
	for key, v := range settings {
		f.Settings[key] = v.plain
	}
	for i := 0; i < len(top.Content); i += 2 {
		f.lines[top.Content[i].Value] = top.Content[i].Line
	}
	return f, nil
}

// parse returns the top node of a file's one document.
func (f *File) parse() (*yaml.Node, error) {
	path := f.Path
	file, err := os.Open(path)
	if err != nil {
		return nil, cannotRead(err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return nil, cannotRead(err)
	}
	if len(data) > maxSize {
		return nil, fault.New(fault.Request, "Project file is too large", "It has more than %d MB.", maxSize>>20).
			In(fault.Place{File: path}).Then("Move large values from variables into the var file.")
	}
	f.text = string(data)
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var document yaml.Node
	switch err := decoder.Decode(&document); {
	case errors.Is(err, io.EOF):
		return &document, nil
	case err != nil:
		return nil, withLikelyCause(malformed(path, err), string(data))
	}
	if !atEnd(decoder) {
		return nil, malformed(path, errors.New("a second document follows the first; remove the --- between them"))
	}
	return document.Content[0], nil
}

func atEnd(decoder *yaml.Decoder) bool { return errors.Is(decoder.Decode(new(yaml.Node)), io.EOF) }

func cannotRead(err error) error {
	return fault.New(fault.Request, "Cannot read the project file", "%w.", err).
		Then("Correct --project-file, or set it to none.")
}

func malformed(path string, err error) *fault.Fault {
	cause := strings.NewReplacer("yaml: ", "", "unmarshal errors:", "").Replace(err.Error())
	return fault.New(fault.Request, "Project file is not valid YAML", "%s.", strings.Join(strings.Fields(cause), " ")).
		In(fault.Place{File: path}).
		Then("Save it as UTF-8, indent with spaces, and put quotes around a value with a colon or a brace in it.")
}

// slips are what pasting leaves in a file, and what the parser's own words do not name.
var slips = []struct {
	pattern *regexp.Regexp
	next    string
}{
	{regexp.MustCompile("^```"), "Remove the Markdown fence in line %d."},
	{regexp.MustCompile(`^ *\t`), "Line %d is indented with a tab: use spaces."},
	{regexp.MustCompile(`(^ *|:)\x{a0}`), "Line %d has a no-break space: type a plain one."},
}

func withLikelyCause(f *fault.Fault, text string) *fault.Fault {
	for i, line := range strings.Split(text, "\n") {
		for _, slip := range slips {
			if slip.pattern.MatchString(line) {
				return f.Then(slip.next, i+1)
			}
		}
	}
	return f
}

// unreadable stands for a setting that the command line cannot be sure to read as Ansible does.
// It is an error only if the setting is used.
type unreadable struct{ cause, next string }

const giveItOtherwise = "Write the plain value, or outrank it with its flag or its FLEET_VMS_* variable."

// Ansible reads YAML 1.1, which has more spellings of booleans and numbers than our parser's 1.2.
var (
	trueWord    = regexp.MustCompile(`^(true|True|TRUE|yes|Yes|YES|on|On|ON)$`)
	falseWord   = regexp.MustCompile(`^(false|False|FALSE|no|No|NO|off|Off|OFF)$`)
	plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)
	// Octal, binary, hexadecimal, base 60, a fraction with an exponent or half its digits, and 1_000.
	otherNumber = regexp.MustCompile(`^[-+]?(0[0-7_]*|0b[01_]+|0x[\da-fA-F_]+|[1-9][\d_]*(:[0-5]?\d)*|` +
		`(\d[\d_]*\.[\d_]*|\.\d[\d_]*)([eE][-+]\d+)?)$`)
	template = regexp.MustCompile(`\{[{%#]`)
)

// value is a part of the file, as Ansible would hand it to us.
type value struct{ plain any }

func (v *value) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		v.plain = scalar(node)
		return nil
	}
	var parts []value
	if node.Kind == yaml.SequenceNode {
		// As pointers, since the parser drops a null from any other list.
		var entries []*value
		if err := node.Decode(&entries); err != nil {
			return err
		}
		list := make([]any, len(entries))
		for i, entry := range entries {
			if entry != nil {
				list[i] = entry.plain
				parts = append(parts, *entry)
			}
		}
		v.plain = list
	} else {
		var entries map[string]value
		if err := node.Decode(&entries); err != nil {
			return err
		}
		mapping := map[string]any{}
		for key, entry := range entries {
			mapping[key] = entry.plain
			parts = append(parts, entry)
		}
		v.plain = mapping
	}
	for _, part := range parts {
		if why, is := part.plain.(unreadable); is {
			v.plain = why
		}
	}
	return nil
}

func scalar(node *yaml.Node) any {
	text, isBare := node.Value, node.Style == 0
	switch {
	case node.Tag == "!unsafe":
		return text
	case strings.HasPrefix(node.Tag, "!vault"):
		return unreadable{"is vaulted, and only Ansible opens a vault", giveItOtherwise}
	case template.MatchString(text):
		return unreadable{"holds a template, and only Ansible fills those in", giveItOtherwise}
	case !isBare:
		return text
	case trueWord.MatchString(text):
		return true
	case falseWord.MatchString(text):
		return false
	case plainNumber.MatchString(text):
		return json.Number(text)
	case otherNumber.MatchString(text):
		return unreadable{"holds what Ansible would read as a number, and spell otherwise", "Put it in quotes."}
	}
	return text
}
