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

const lockFile = ".terraform.lock.hcl"

// lock is one provider's entry in the lock file.
type lock struct {
	version versions.Version
	hashes  []string
	place   fault.Place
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
	return locks, nil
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
