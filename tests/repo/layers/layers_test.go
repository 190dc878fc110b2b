// Package layers holds the packages under internal to the order that docs/architecture.md draws.
package layers

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

// layers lists the packages from the top down. One may import its own layer and those below.
var layers = [][]string{
	{"ansible", "cli", "semaphore"},
	{"run", "stateops", "doctor", "facts", "project", "request", "report"},
	{"fleet", "throttle", "proxmox"},
	{"storage", "tofu", "checkout", "fault", "pvesim"},
}

// homes gives each big dependency the one package that may import it.
var homes = map[string]string{
	"github.com/opentofu/provider-client": "tofu",
	"github.com/jackc/pgx":                "storage",
	"github.com/go-git/":                  "checkout",
	"github.com/spf13/cobra":              "cli",
}

func depth(pkg string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, pkg) })
}

func TestImportsPointDownwards(t *testing.T) {
	internal := filepath.Join(testkit.Root(), "internal") + "/"
	files := 0
	err := filepath.WalkDir(internal, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		files++
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			checkImport(t, strings.TrimPrefix(path, internal), imported)
		}
		return nil
	})
	if err != nil || files == 0 {
		t.Fatalf("read %d files: %v", files, err)
	}
}

func checkImport(t *testing.T, file, imported string) {
	t.Helper()
	from, _, _ := strings.Cut(file, "/")
	inner, isInternal := strings.CutPrefix(imported, "fleet.vms/internal/")
	to, _, _ := strings.Cut(inner, "/")
	switch {
	case depth(from) < 0:
		t.Errorf("%s is in no layer", from)
	case isInternal && depth(to) < depth(from):
		t.Errorf("%s imports %s, which lies above it", file, imported)
	case isInternal && from == "fleet" && to == "proxmox", strings.HasPrefix(imported, "fleet.vms/tests/"):
		t.Errorf("%s must not know %s", file, imported)
	}
	for prefix, home := range homes {
		if strings.HasPrefix(imported, prefix) && from != home {
			t.Errorf("%s imports %s, whose home is %s", file, imported, home)
		}
	}
}
