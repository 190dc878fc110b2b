package ansible_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var resultsLine = regexp.MustCompile(`"RESULTS (\S+)"`)

// loose are the keys whose values are prose, or differ from run to run. They must keep only their type.
var loose = []string{
	"digest", "vm_id", "versions", "file", "msg", "table", "reasons", "notes", "details", "detail", "next", "prepared",
}

func TestPlaybooksOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	onEachCore(t, func(t *testing.T, s *site) {
		dir := filepath.Join(s.Dir, "released")
		must(t, os.CopyFS(dir, os.DirFS("testdata/released")))
		varFile := filepath.Join(dir, "opentofu", "prod.tfvars")
		text, err := os.ReadFile(varFile)
		must(t, err)
		simulated := strings.NewReplacer("https://pve.example.com:8006/", s.Sim.Endpoint(), "= false", "= true")
		s.WriteFile(varFile, simulated.Replace(string(text)))
		play := func(inventory, playbook string, args ...string) *playLog {
			args = append(args, "-i", filepath.Join(dir, inventory), filepath.Join(dir, playbook))
			return s.logOf(s.StartProgram(s.tool("ansible-playbook"), args...))
		}
		whereIs := func(vm string) string { return fmt.Sprintf("%s is VM %d on pve1", vm, s.Guest(vm).VMID) }

		play("inventory.yml", "site.yml", "--limit", "id01", "--check", "--diff").recap("id01", "").lacks(" is VM ")
		s.NoWrites()

		log := play("inventory.yml", "manual.yml")
		line := resultsLine.FindStringSubmatch(log.text)
		if log.code != 0 || line == nil {
			t.Fatal(log.text)
		}
		log.recap("id01 web01", "").has(whereIs("id01"), whereIs("db01"), whereIs("web01"))
		printed, err := base64.StdEncoding.DecodeString(line[1])
		must(t, err)
		recorded, err := os.ReadFile("testdata/released/results.json")
		must(t, err)
		var was, is any
		must(t, json.Unmarshal(recorded, &was))
		must(t, json.Unmarshal(printed, &is))
		stillHolds(t, "results", was, is)

		play("fleet.yml", "site.yml", "--limit", "tag_web").recap("", "").
			has(whereIs("web01") + ", at 192.0.2.13").lacks("db01")
	})
}

// stillHolds fails the test unless is has all that was had. A mapping may have gained keys.
func stillHolds(t *testing.T, path string, was, is any) {
	t.Helper()
	if reflect.TypeOf(was) != reflect.TypeOf(is) {
		t.Errorf("%s was %#v, and is %#v", path, was, is)
		return
	}
	if slices.Contains(loose, strings.TrimPrefix(filepath.Ext(path), ".")) {
		return
	}
	switch was := was.(type) {
	case map[string]any:
		now, _ := is.(map[string]any)
		for key, value := range was {
			if _, ok := now[key]; !ok {
				t.Errorf("%s has lost %s", path, key)
				continue
			}
			stillHolds(t, path+"."+key, value, now[key])
		}
	case []any:
		now, _ := is.([]any)
		if len(now) != len(was) {
			t.Errorf("%s was %v, and is %v", path, was, now)
			return
		}
		for i := range was {
			stillHolds(t, fmt.Sprintf("%s[%d]", path, i), was[i], now[i])
		}
	default:
		if was != is {
			t.Errorf("%s was %#v, and is %#v", path, was, is)
		}
	}
}
