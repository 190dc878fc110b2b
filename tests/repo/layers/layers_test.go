// Package layers holds the packages under internal to the shape that docs/architecture.md draws.
package layers

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

// edges names all that each package may import from internal, besides fault and home.
// A new edge is a decision: make it here.
var edges = map[string]string{
	// The ways in.
	"ansible": `fleet projectfile report request stateops storage/ledger values`,
	"cli": `doctor fleet importer project projectfile report request review scaffold semaphore stateops storage/ledger
		tofu/plain tofu/schema rules validate`,
	"semaphore": `projectfile report request tofu/config`,

	// One job each.
	"run": `claim fleet logbook owner project proxmox ready report request review storage/journal storage/ledger throttle
		storage/state tofu/addr tofu/engine tofu/plain tofu/plan tofu/provider rules`,
	"stateops": `fleet logbook project proxmox report request review storage/journal storage/ledger
		storage/state storage/store tofu/addr tofu/engine tofu/plain tofu/plan`,
	"doctor": `fleet project proxmox request review storage/journal storage/ledger storage/state storage/store
		tofu/addr tofu/engine tofu/eval tofu/plan tofu/provider tofu/schema`,
	"importer": `fleet logbook project proxmox report request review rules storage/ledger storage/state
		tofu/addr tofu/config tofu/engine tofu/eval tofu/plan`,
	"project": `checkout fleet logbook owner proxmox report request secrets storage/ledger storage/seal storage/state
		storage/store tofu/addr tofu/config tofu/engine tofu/eval tofu/funcs tofu/inputs
		tofu/install tofu/plain tofu/provider tofu/schema`,
	"owner": `fleet proxmox report storage/state tofu/addr tofu/config tofu/engine tofu/eval`,
	"validate": `fleet project proxmox ready report request review rules
		tofu/addr tofu/config tofu/engine tofu/eval tofu/plan tofu/schema`,
	"logbook":  `report review storage/ledger tofu/addr tofu/plan`,
	"scaffold": `proxmox report request`,
	"secrets":  `proxmox report storage/state tofu/addr tofu/engine tofu/plain`,

	// The options, and what writes their docs.
	"request":          `fleet rules`,
	"request/generate": `cli fleet request rules`,
	"values":           `request rules`,
	"projectfile":      `request values rules`,

	// Policy and text, which know no hypervisor.
	"fleet":    `claim report review tofu/addr tofu/change tofu/plain tofu/plan rules`,
	"rules":    `report review tofu/budget tofu/funcs tofu/plan`,
	"claim":    ``,
	"throttle": `review`,
	"ready":    ``,
	"report":   `review tofu/plain tofu/plan`,
	"review":   `tofu/addr tofu/plan`,

	// All that knows Proxmox. The compiler keeps others to its one public face.
	"proxmox": `proxmox/internal/api proxmox/internal/gateway proxmox/internal/guest proxmox/internal/impact
		proxmox/internal/lifecycle proxmox/internal/operation proxmox/internal/preflight proxmox/internal/describe
		report review storage/journal storage/state tofu/change tofu/addr tofu/config tofu/engine tofu/eval tofu/plain tofu/plan
		tofu/provider`,
	"proxmox/internal/api":             `tofu/addr`,
	"proxmox/internal/describe":        `proxmox/internal/api proxmox/internal/guest tofu/change tofu/schema`,
	"proxmox/internal/gateway":         `proxmox/internal/api`,
	"proxmox/internal/guest":           `proxmox/internal/api storage/state tofu/addr`,
	"proxmox/internal/guest/guesttest": ``,
	"proxmox/internal/impact":          `proxmox/internal/guest report review tofu/addr tofu/plain tofu/plan`,
	"proxmox/internal/lifecycle": `proxmox/internal/api proxmox/internal/gateway proxmox/internal/guest
		proxmox/internal/impact proxmox/internal/operation proxmox/internal/preflight ready report review storage/journal
		storage/state tofu/addr tofu/engine tofu/plan tofu/provider`,
	"proxmox/internal/operation": `proxmox/internal/api proxmox/internal/guest storage/journal storage/state tofu/addr
		tofu/plan`,
	"proxmox/internal/preflight": `proxmox/internal/api proxmox/internal/guest proxmox/internal/impact review tofu/addr
		tofu/plan`,

	// The engine, which knows no VM.
	"tofu/addr":   ``,
	"tofu/budget": ``,
	"tofu/change": `tofu/addr tofu/schema`,
	"tofu/config": `tofu/addr tofu/budget tofu/funcs`,
	"tofu/engine": `storage/state tofu/addr tofu/budget tofu/change tofu/config tofu/eval tofu/funcs
		tofu/plain tofu/plan tofu/provider tofu/schema`,
	"tofu/eval":     `tofu/addr tofu/budget tofu/config tofu/funcs`,
	"tofu/funcs":    `tofu/budget`,
	"tofu/inputs":   `tofu/budget tofu/change tofu/config`,
	"tofu/install":  `tofu/addr`,
	"tofu/plain":    ``,
	"tofu/plan":     `tofu/addr`,
	"tofu/provider": `tofu/addr tofu/budget tofu/schema`,
	"tofu/schema":   `tofu/addr tofu/budget`,

	// The state and its records, which know no VM either.
	"storage/journal": `storage/state`,
	"storage/ledger":  `claim storage/journal storage/seal storage/state storage/store tofu/addr`,
	"storage/seal":    ``,
	"storage/state":   `tofu/addr`,
	"storage/store":   ``,

	// The rest.
	"checkout":       ``,
	"home":           ``,
	"crash":          ``,
	"fault":          ``,
	"pvesim":         ``,
	"pvesim/command": `pvesim`,
}

// homes gives each big dependency the one package that may import it.
var homes = map[string]string{
	"github.com/opentofu/provider-client": "tofu/provider",
	"github.com/jackc/pgx":                "storage/store",
	"github.com/minio/":                   "storage/store",
	"github.com/go-git/":                  "checkout",
	"github.com/spf13/cobra":              "cli",
}

// imports returns what the source of each package under internal imports, without its tests.
func imports(t *testing.T) map[string][]string {
	t.Helper()
	internal := filepath.Join(testkit.Root(), "internal") + "/"
	all := map[string][]string{}
	err := filepath.WalkDir(internal, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		from := path.Dir(strings.TrimPrefix(name, internal))
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			all[from] = append(all[from], imported)
		}
		return nil
	})
	if err != nil || len(all) == 0 {
		t.Fatalf("read %d packages: %v", len(all), err)
	}
	return all
}

func TestEveryImportIsANamedEdge(t *testing.T) {
	for from, list := range imports(t) {
		for _, imported := range slices.Compact(slices.Sorted(slices.Values(list))) {
			to, isInternal := strings.CutPrefix(imported, "fleet.vms/internal/")
			allowed := to == "fault" || to == "home" || slices.Contains(strings.Fields(edges[from]), to)
			if isInternal && !allowed || strings.HasPrefix(imported, "fleet.vms/tests/") {
				t.Errorf("%s must not import %s", from, imported)
			}
			for prefix, home := range homes {
				if strings.HasPrefix(imported, prefix) && from != home {
					t.Errorf("%s imports %s, whose home is %s", from, imported, home)
				}
			}
		}
	}
}

func TestEveryNamedEdgeIsUsed(t *testing.T) {
	all := imports(t)
	for from, list := range edges {
		for to := range strings.FieldsSeq(list) {
			if !slices.Contains(all[from], "fleet.vms/internal/"+to) {
				t.Errorf("%s no longer imports %s: take that edge out", from, to)
			}
		}
	}
}
