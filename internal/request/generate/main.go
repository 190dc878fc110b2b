// Command generate writes the table of options into the role, the plugins' docs and the manual,
// and the list of commands into the manual.
// Its one argument is the repository's top folder. It changes only what lies between two marker lines.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
)

const (
	beginMarker = "by go generate. Do not edit."
	endMarker   = "End of what is generated."
)

// parts gives what goes between the markers of each file.
var parts = map[string]func() string{
	"roles/vms/defaults/main.yml":       roleDefaults,
	"roles/vms/meta/argument_specs.yml": roleSpec,
	"plugins/doc_fragments/options.py":  docFragments,
	"docs/role.md":                      variableTable,
	"docs/cli.md":                       commandList,
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: generate REPOSITORY")
	}
	for name, part := range parts {
		if err := rewrite(filepath.Join(os.Args[1], name), part()); err != nil {
			log.Fatalf("%s: %v", name, err)
		}
	}
}

func rewrite(file, part string) error {
	old, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	text, err := splice(string(old), part)
	if err != nil {
		return err
	}
	return os.WriteFile(file, []byte(text), 0o644)
}

// splice returns text with part in place of the lines between its markers.
func splice(text, part string) (string, error) {
	begin, end := strings.Index(text, beginMarker), strings.Index(text, endMarker)
	if begin < 0 || end < begin || !strings.Contains(text[begin:end], "\n") {
		return "", fmt.Errorf("it needs a comment line that ends with %q, and a later one %q", beginMarker, endMarker)
	}
	begin += strings.Index(text[begin:], "\n") + 1
	end = strings.LastIndex(text[:end], "\n") + 1
	return text[:begin] + part + text[end:], nil
}
