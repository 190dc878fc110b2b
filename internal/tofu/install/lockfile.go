package install

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apparentlymart/go-versions/versions"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

const (
	lockFile          = ".terraform.lock.hcl"
	terraformRegistry = "registry.terraform.io"
)

// lock is one provider's entry in the lock file.
type lock struct {
	version versions.Version
	hashes  []string
	place   fault.Place
	carried bool // over from Terraform's entry
}

// hasHashes reports whether l says what the package must be.
func (l lock) hasHashes() bool { return len(l.hashes) > 0 }

func (l lock) accepts(u unpacked) bool { return !l.hasHashes() || u.matches(l.hashes) }

// verify refuses a package from origin that the lock file does not list.
func (w wanted) verify(u unpacked, origin string) error {
	if w.lock.accepts(u) {
		return nil
	}
	f := fault.New(fault.Environment, "Provider does not match the lock file",
		"%s from %s has the hash %s, which the lock file does not list. It was not run.", w, origin, u.H1).
		In(w.lock.place)
	if u.ZH == "" && !slices.ContainsFunc(w.lock.hashes, func(h string) bool { return strings.HasPrefix(h, "h1:") }) {
		f.Detail += " The lock file has only zh: hashes, by which an unpacked package cannot be checked."
	}
	return f.Then("If you trust this package, add its hash with `tofu providers lock -platform=%s`. "+
		"If not, replace it.", platform)
}

func readLocks(root string) (map[addr.Provider]lock, error) {
	text, err := os.ReadFile(filepath.Join(root, lockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fault.New(fault.Environment, "Lock file cannot be read", "%w.", err)
	}
	locks, err := parseLocks(text)
	faults := fault.All(err)
	for _, f := range faults {
		f.Next = "Restore the lock file from git, or write it anew with `tofu init`."
	}
	return locks, faults.Err()
}

func parseLocks(text []byte) (map[addr.Provider]lock, error) {
	file, diags := hclsyntax.ParseConfig(text, lockFile, hcl.InitialPos)
	if diags.HasErrors() {
		return nil, diags[:1]
	}
	content, diags := file.Body.Content(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		{Type: "provider", LabelNames: []string{"source"}},
		{Type: "module", LabelNames: []string{"path"}}, // reserved by OpenTofu, and as yet meaningless
	}})
	if diags.HasErrors() {
		return nil, diags
	}
	locks := map[addr.Provider]lock{}
	for _, block := range content.Blocks.OfType("provider") {
		p, err := addr.ParseProvider(block.Labels[0])
		if err != nil {
			return nil, fault.Config(block.DefRange, "Invalid lock file", "%w.", err)
		}
		if _, twice := locks[p]; twice {
			return nil, fault.Config(block.DefRange, "Invalid lock file", "%s is locked twice.", p)
		}
		if locks[p], err = parseLock(block); err != nil {
			return nil, err
		}
	}
	carryOver(locks)
	return locks, nil
}

// twin returns the provider of the same name in the default registry.
func twin(p addr.Provider) addr.Provider {
	p.Host = addr.DefaultRegistry
	return p
}

// carryOver locks HashiCorp's providers at the versions that Terraform chose, as OpenTofu does. It builds them
// anew, so their hashes differ. Another namespace may have another owner in each registry.
func carryOver(locks map[addr.Provider]lock) {
	for p, l := range locks {
		if _, own := locks[twin(p)]; !own && p.Host == terraformRegistry && p.Namespace == "hashicorp" {
			locks[twin(p)] = lock{version: l.version, place: l.place, carried: true}
		}
	}
}

// LockWarnings tells of each entry that Terraform wrote and that is ignored, wholly or but for its version.
// required reports whether the configuration names a provider.
func LockWarnings(root string, required func(addr.Provider) bool) fault.List {
	locks, _ := readLocks(root) // New reports a lock file that cannot be read.
	var warnings fault.List
	for p, l := range locks {
		if p.Host != terraformRegistry || required(p) {
			continue
		}
		f := fault.New(fault.Configuration, "Lock file entry is ignored",
			"It locks %s at %s, but %s means the provider in %s.", p, l.version, twin(p).Short(), addr.DefaultRegistry).
			Then("Run `tofu init` and commit the lock file.")
		switch other, locked := locks[twin(p)]; {
		case other.carried:
			f.Summary = "Lock file entry's hashes are ignored"
			f.Detail += " The version is kept, as tofu keeps it."
		case !locked:
			f.Detail += " As with tofu, the newest version that fits the constraints is taken."
			f.Next = "To stay at " + l.version.String() + ", require that version. " + f.Next
		}
		warnings = append(warnings, f.In(l.place))
	}
	return warnings.Sorted()
}

func parseLock(block *hcl.Block) (lock, error) {
	var entry struct {
		Version     string   `hcl:"version"`
		Constraints string   `hcl:"constraints,optional"`
		Hashes      []string `hcl:"hashes,optional"`
	}
	if diags := gohcl.DecodeBody(block.Body, nil, &entry); diags.HasErrors() {
		return lock{}, diags
	}
	v, err := parseVersion(entry.Version)
	if err != nil {
		return lock{}, fault.Config(block.DefRange, "Invalid lock file",
			"%.200q is not a version: %w.", entry.Version, err)
	}
	return lock{version: v, hashes: entry.Hashes, place: fault.At(block.DefRange)}, nil
}
