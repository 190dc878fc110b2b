package command

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
)

func TestTheManualsLayoutAndBadFlags(t *testing.T) {
	manual, err := os.ReadFile("../../../tests/pvesim/README.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(manual), "```json")
	example, _, _ = strings.Cut(example, "```")
	path := filepath.Join(t.TempDir(), "layout.json")
	if err := os.WriteFile(path, []byte(example), 0o600); err != nil {
		t.Fatal(err)
	}
	defaults := pvesim.Options{TimeScale: 1, Nodes: []string{"a"}}
	options, err := settings{cluster: defaults, layout: path}.options()
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(pvesim.Start(t, options).Nodes()); got != "[pve1 pve2]" {
		t.Errorf("got the nodes %s", got)
	}
	for want, flags := range map[string]settings{
		"Leave out -nodes":             {cluster: defaults, layout: path, nodesGiven: true},
		"Give the path of a JSON file": {cluster: defaults, layout: path + ".missing"},
		"-time-scale is 0":             {},
	} {
		if _, err := flags.options(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
