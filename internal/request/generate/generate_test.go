package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"gopkg.in/yaml.v3"

	"fleet.vms/internal/request"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	for name, part := range parts {
		got, err := os.ReadFile(filepath.Join("../../..", name))
		if err != nil {
			t.Fatal(err)
		}
		want, err := splice(string(got), part())
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(string(got), want); diff != "" {
			t.Errorf("%s is stale, so run go generate ./... (-has +needs):\n%s", name, diff)
		}
	}
}

func TestSpecsReadBackAsYAML(t *testing.T) {
	const doc = "Mind this: a colon, a # and a line that is long enough to be broken in two, so that " +
		"YAML has to join its parts again."
	for name, tc := range map[string]struct {
		option request.Option
		want   any
	}{
		"true":             {request.Option{Field: new(bool), Default: true}, true},
		"false":            {request.Option{Field: new(bool)}, false},
		"minutes":          {request.Option{Field: new(time.Duration), Default: 5 * time.Minute}, "5m"},
		"hours and a half": {request.Option{Field: new(time.Duration), Default: 90 * time.Minute}, "1h30m"},
		"seconds":          {request.Option{Field: new(time.Duration), Default: 30 * time.Second}, "30s"},
		"a word like bool": {request.Option{Field: new(string), Default: "false"}, "false"},
		"a list":           {request.Option{Field: new([]string), Default: []string{"a", "b"}}, []any{"a", "b"}},
	} {
		tc.option.Name, tc.option.Doc = "x", []string{doc}
		var got struct {
			X struct {
				Description []string
				Default     any
			}
		}
		err := yaml.Unmarshal([]byte(spec(tc.option, "", "")), &got)
		if err != nil || !cmp.Equal(got.X.Default, tc.want) || !cmp.Equal(got.X.Description, []string{doc}) {
			t.Errorf("%s: got %#v, %v", name, got, err)
		}
	}
}
