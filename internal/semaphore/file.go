// Package semaphore makes a Semaphore project run the role. Semaphore loads no
// plugins, so the work is done through its REST API and plain Ansible templates.
package semaphore

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"fleet.vms/internal/fault"
)

const (
	// FileName is the name that init gives the project file.
	FileName = "fleet-semaphore.yml"

	formatVersion = "1"
	maxFileSize   = 1 << 20
)

// File is the project file.
type File struct {
	Version     string `yaml:"version"`
	URL         string `yaml:"url"`
	Project     string `yaml:"project"`
	Prefix      string `yaml:"prefix"` // starts every name, so that one project can hold several fleets
	SemaphoreVM Names  `yaml:"semaphore_vm"`

	Repository  Repository `yaml:"repository"`
	PlaybookDir string     `yaml:"playbook_dir"`
	Inventory   Inventory  `yaml:"inventory"`

	Variables   map[string]any    `yaml:"variables"`
	Environment map[string]string `yaml:"environment"`
	Secrets     Names             `yaml:"secrets"`
	Drift       Drift             `yaml:"drift"`
}

// Repository is a git repo, with at most one way to sign in to it.
type Repository struct {
	URL         string `yaml:"url"`
	Branch      string `yaml:"branch"`
	SSHKeyEnv   string `yaml:"ssh_key_env"`
	Login       string `yaml:"login"`
	PasswordEnv string `yaml:"password_env"`
	Key         string `yaml:"key"` // a key that the project already has
}

// Inventory is an inventory file, in the playbooks' repo or in one of its own.
type Inventory struct {
	Path       string      `yaml:"path"`
	Repository *Repository `yaml:"repository"`
}

// Drift says what the Drift template looks at, and when.
type Drift struct {
	Target   Names  `yaml:"target"`
	Schedule string `yaml:"schedule"`
}

// Names is a list of names, which may also be typed as one string. It is nil
// if it was left blank, and empty if it was written as [].
type Names []string

// UnmarshalYAML reads a list or a string.
func (n *Names) UnmarshalYAML(node *yaml.Node) error {
	list := []string{node.Value}
	if node.Kind != yaml.ScalarNode {
		if err := node.Decode(&list); err != nil {
			return err
		}
		*n = Names{}
	}
	*n = append(*n, strings.Fields(strings.ReplaceAll(strings.Join(list, " "), ",", " "))...)
	return nil
}

// Load reads and checks a project file, and reports all its faults at once.
func Load(path string) (*File, error) {
	root, err := readYAML(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fault.New(fault.Request, "No project file", "%s does not exist.", path).
			Then("Run fleet-vms semaphore init in the playbooks' repo, or name the file with --file.")
	}
	if err != nil {
		return nil, err
	}
	c := checker{path: path, root: root}
	// A later format may have other keys, so the version is judged before them.
	switch version := child(root, "version"); {
	case version == nil:
		c.fail("version", "is missing, so the file is empty or is no project file. Start from the one that init writes")
	case version.Value != formatVersion:
		c.fail("version",
			"must be %s, the format that this fleet-vms reads. A later one needs a later fleet-vms", formatVersion)
	default:
		c.shape(root, reflect.TypeFor[File](), "")
	}
	if len(c.faults) > 0 {
		return nil, c.faults.Err()
	}
	var f File
	keepAsTyped(root)
	if err := root.Decode(&f); err != nil {
		return nil, yamlFault(path, err)
	}
	f.normalize()
	c.values(&f)
	return &f, c.faults.Err()
}

// keepAsTyped makes text of each date or number that would reach the role spelt otherwise,
// such as the tag 1.10 or the commit 0123456.
func keepAsTyped(node *yaml.Node) {
	for _, inner := range node.Content {
		keepAsTyped(inner)
	}
	var value any
	if slices.Contains([]string{"!!int", "!!float", "!!timestamp"}, node.Tag) && node.Decode(&value) == nil {
		if sent, _ := json.Marshal(value); string(sent) != node.Value {
			node.Tag = "!!str"
		}
	}
}

// normalize fills in the defaults, and drops the spaces that come with pasted text.
func (f *File) normalize() {
	for _, s := range []*string{&f.URL, &f.Project, &f.Prefix, &f.PlaybookDir, &f.Inventory.Path, &f.Drift.Schedule} {
		*s = strings.TrimSpace(*s)
	}
	f.URL = strings.TrimSuffix(strings.TrimRight(f.URL, "/"), "/api")
	f.PlaybookDir = cmp.Or(f.PlaybookDir, ".")
	for _, r := range []*Repository{&f.Repository, f.Inventory.Repository} {
		if r != nil {
			r.URL, r.Branch = strings.TrimSpace(r.URL), cmp.Or(strings.TrimSpace(r.Branch), "main")
		}
	}
}

// Unencrypted reports whether what is sent to Semaphore leaves this machine unencrypted.
func (f *File) Unencrypted() bool {
	u, err := url.Parse(f.URL)
	return err == nil && u.Scheme == "http" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()
}

// readYAML returns the mapping that is a file's one document. An empty file is an empty mapping.
func readYAML(path string) (*yaml.Node, error) {
	invalid := func(text string) error {
		return fault.New(fault.Configuration, "Invalid YAML", "%s", text).In(fault.Place{File: path})
	}
	if info, err := os.Stat(path); err == nil && info.Size() > maxFileSize {
		return nil, invalid("The file is larger than 1 MiB.")
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return cmp.Or(root, &yaml.Node{Kind: yaml.MappingNode}), nil
		case err != nil:
			return nil, withPasteHint(data, yamlFault(path, err))
		case document.Content[0].Tag == "!!null":
		case root != nil:
			return nil, invalid("The file holds more than one document. Remove the --- between them.")
		case document.Content[0].Kind != yaml.MappingNode:
			return nil, invalid("The file must hold keys and their values.")
		default:
			root = document.Content[0]
			root.HeadComment = strings.TrimSpace(document.HeadComment + "\n" + root.HeadComment)
			root.FootComment = strings.TrimSpace(root.FootComment + "\n" + document.FootComment)
		}
	}
}

var yamlLine = regexp.MustCompile(`line (\d+): (.*)`)

// withPasteHint names what came along from a web page, which no editor shows as wrong.
func withPasteHint(data []byte, f *fault.Fault) *fault.Fault {
	switch {
	case bytes.Contains(data, []byte("```")):
		return f.Then("Remove the lines with ```, which are Markdown.")
	case bytes.ContainsRune(data, '\u00a0'):
		return f.Then("The file has a no-break space (U+00A0). Type a plain space in its place.")
	}
	return f
}

func yamlFault(path string, err error) *fault.Fault {
	place, text := fault.Place{File: path}, strings.TrimPrefix(err.Error(), "yaml: ")
	if m := yamlLine.FindStringSubmatch(text); m != nil {
		place.Line, _ = strconv.Atoi(m[1]) // digits
		text = m[2]
	}
	return fault.New(fault.Configuration, "Invalid YAML", "%s.", text).In(place).
		Then("Save the file as UTF-8, indent it with spaces, and quote a value that starts with * or holds a colon.")
}

// child returns the value under a key of a mapping, or nil.
func child(node *yaml.Node, key string) *yaml.Node {
	for i := 0; node != nil && node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == key {
			return node.Content[i+1]
		}
	}
	return nil
}
