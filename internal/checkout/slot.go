package checkout

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/gofrs/flock"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/home"
)

const manifestFormat = 1

// manifest says what a slot's tree should hold.
type manifest struct {
	Format int             `json:"format"`
	Commit string          `json:"commit"`
	Files  map[string]file `json:"files"`
	// Generated are files that a run made, as local_file does. Discarding them
	// would plan them again in every run.
	Generated []string `json:"products"`
}

// slot is a kept tree that this run alone uses. A run takes the first one that
// is free, so runs in turn see the same absolute path, whatever their commit.
type slot struct {
	manifest
	tree string
	lock *flock.Flock
}

func acquire(dir string, at location) (*slot, error) {
	folder, err := repositoryFolder(dir, at)
	if err != nil {
		return nil, diskFault(err)
	}
	for n := 0; ; n++ {
		tree := filepath.Join(folder, strconv.Itoa(n))
		s := &slot{tree: tree, lock: flock.New(tree + ".lock")}
		switch locked, err := s.lock.TryLock(); {
		case err != nil:
			return nil, diskFault(fmt.Errorf("locking %s: %w", s.lock.Path(), err))
		case locked:
			s.load()
			return s, nil
		}
	}
}

func (s *slot) release() { _ = s.lock.Unlock() }

// load ignores a manifest that is torn or of another format.
func (s *slot) load() {
	data, err := os.ReadFile(s.tree + ".json")
	if err != nil || json.Unmarshal(data, &s.manifest) != nil || s.Format != manifestFormat {
		s.manifest = manifest{Format: manifestFormat}
	}
}

func (s *slot) save() error {
	data, err := json.Marshal(s.manifest)
	if err != nil {
		return err
	}
	return os.WriteFile(s.tree+".json", data, 0o600)
}

// repositoryFolder returns the folder for at's slots. Nothing else in dir is
// ever touched, be it an old clone or the user's own files.
func repositoryFolder(dir string, at location) (string, error) {
	sum := sha256.Sum256([]byte(at.String()))
	name := fmt.Sprintf("fleet-vms-%x", sum[:8])
	if dir != "" {
		return privateFolder(filepath.Join(expandHome(dir), name))
	}
	if cached, err := home.Cache("checkouts", name); err == nil {
		if folder, err := privateFolder(cached); err == nil {
			return folder, nil
		}
	}
	// A service's user may have no home that it can write to.
	return privateFolder(filepath.Join(os.TempDir(), fmt.Sprintf("%s-%d", name, os.Geteuid())))
}

func privateFolder(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return "", err
	}
	if owner, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(owner.Uid) != os.Geteuid() {
		return "", fmt.Errorf("%s is a link, or belongs to another user", dir)
	}
	// The folder may lie in a clone of the user's, where it must never be committed.
	if _, err := os.Lstat(filepath.Join(dir, ".gitignore")); err != nil {
		if err := os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600); err != nil {
			return "", err
		}
	}
	return filepath.Abs(dir)
}

func diskFault(err error) error {
	return fault.New(fault.Environment, "Cannot keep the checkout", "%w.", err).
		Then("Set vms_local_checkout to a folder that you can write to, on a disk with room.")
}
