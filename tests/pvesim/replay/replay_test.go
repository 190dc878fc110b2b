// Package replay_test holds the simulator to what Proxmox VE itself answered. testdata/README.md has the format.
package replay_test

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
)

func readLayout(t *testing.T, folder string) *pvesim.Layout {
	t.Helper()
	path := filepath.Join(folder, "layout.json")
	if _, err := os.Stat(path); err != nil {
		path = "testdata/layout.json"
	}
	layout, err := pvesim.ReadLayout(path)
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestSimulatorAnswersAsProxmoxDid(t *testing.T) {
	t.Parallel()
	folder := cmp.Or(os.Getenv("FLEET_TEST_RECORDINGS"), "testdata")
	files, _ := filepath.Glob(filepath.Join(folder, "*.jsonl"))
	if len(files) == 0 {
		t.Fatalf("There is no *.jsonl in %s. Set FLEET_TEST_RECORDINGS to a folder's absolute path, or unset it.", folder)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			for _, difference := range replay(t, readLayout(t, folder), file, readFile(t, file)) {
				t.Error(difference)
			}
		})
	}
}

// Each case falsifies one line of a recording, and the replay has to point at it.
func TestDoctoredAnswerIsFound(t *testing.T) {
	t.Parallel()
	const file = "snapshot-formats.jsonl"
	for name, c := range map[string]struct {
		line           int
		old, new, want string
	}{
		"status":          {22, `"status":500`, `"status":200`, ":22: POST /nodes/pve1/qemu/611/snapshot: status"},
		"refusal":         {22, "reserved name", "taken name", ":22: POST /nodes/pve1/qemu/611/snapshot: reason"},
		"parameter":       {24, "40 characters", "41 characters", ": errors.snapname"},
		"task":            {5, "is not available", "is missing", ":5: GET /nodes/pve1/tasks/UPID/status: exitstatus"},
		"no task":         {4, `"data":"UPID:`, `"data":"`, ":4: POST /nodes/pve1/qemu/610/snapshot: data"},
		"option":          {8, "disk-0.raw", "disk-1.raw", ":8: GET /nodes/pve1/qemu/610/config: scsi0"},
		"option's type":   {34, `"cores":2`, `"cores":"2"`, ":34: GET /nodes/pve1/qemu/611/config: cores"},
		"option too many": {34, `"cores":2,`, "", ":34: GET /nodes/pve1/qemu/611/config: cores"},
		"row":             {33, `"name":"s1"`, `"name":"s9"`, ":33: GET /nodes/pve1/qemu/611/snapshot: rows"},
		"field of a row":  {51, "2147483648", "2147483649", "size of files:611/vm-611-disk-0.qcow2"},
		"type in a row":   {33, `"snaptime":1798213858`, `"snaptime":"soon"`, "type of snaptime of s1"},
		"field":           {3, `"hasFeature":0`, `"hasFeature":1`, ":3: GET /nodes/pve1/qemu/610/feature: hasFeature"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lines := strings.Split(readFile(t, "testdata/"+file), "\n")
			if !strings.Contains(lines[c.line-1], c.old) {
				t.Fatalf("line %d has no %s", c.line, c.old)
			}
			lines[c.line-1] = strings.ReplaceAll(lines[c.line-1], c.old, c.new)
			found := replay(t, readLayout(t, "testdata"), file, strings.Join(lines[:c.line], "\n"))
			if !slices.ContainsFunc(found, func(text string) bool { return strings.Contains(text, c.want) }) {
				t.Errorf("want %q among %q", c.want, found)
			}
		})
	}
}
