package install

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	regaddr "github.com/opentofu/registry-address/v2"

	"fleet.vms/internal/home"
)

// moduleReceipt describes an entry of the modules' cache, which is made and mended as a provider's is:
//
//	HOST/NAMESPACE/NAME/SYSTEM/VERSION/{package/,receipt.json}
//
// Each file has a hash of its own, since a run may add others, as a local_file under path.module does.
type moduleReceipt struct {
	Subdir string            `json:"subdir"` // where the registry says that the module is
	Files  map[string]string `json:"files"`
}

func moduleFolder(p regaddr.ModulePackage) (string, error) {
	return home.Cache("modules", p.Host.String(), p.Namespace, p.Name, p.TargetSystem)
}

// cachedVersions returns the names in p's folder, of which some are no versions.
func cachedVersions(p regaddr.ModulePackage) []string {
	dir, err := moduleFolder(p)
	if err != nil {
		return nil
	}
	names, _ := fs.Glob(os.DirFS(dir), "*") // A missing folder has none.
	return names
}

// obtain returns a release's folder in the cache, and installs it if it is not intact there.
func (m *Modules) obtain(ctx context.Context, r moduleRelease, clone Clone) (string, error) {
	folder, err := moduleFolder(r.ModulePackage)
	if err != nil {
		return "", unwritable(err)
	}
	entry := filepath.Join(folder, r.version)
	receipt, intact := readModule(entry)
	if !intact {
		if receipt, err = m.install(ctx, r, entry, clone); err != nil {
			return "", err
		}
	}
	m.cache.progress(fmt.Sprintf("Using the module %s", r))
	return subfolder(r, filepath.Join(entry, packageDir), receipt.Subdir)
}

func readModule(entry string) (receipt moduleReceipt, intact bool) {
	text, err := os.ReadFile(filepath.Join(entry, receiptFile))
	if err != nil || json.Unmarshal(text, &receipt) != nil || len(receipt.Files) == 0 {
		return receipt, false
	}
	for name, want := range receipt.Files {
		if got, err := fingerprint(filepath.Join(entry, packageDir, name)); err != nil || got != want {
			return receipt, false
		}
	}
	return receipt, true
}

func (m *Modules) install(ctx context.Context, r moduleRelease, entry string, clone Clone) (moduleReceipt, error) {
	lock, err := m.cache.lock(ctx, filepath.Dir(entry), r)
	if err != nil {
		return moduleReceipt{}, err
	}
	defer lock.Close()
	if receipt, intact := readModule(entry); intact {
		return receipt, nil
	}
	m.cache.progress(fmt.Sprintf("Installing the module %s", r))
	staging := filepath.Join(filepath.Dir(entry), stagingDir)
	defer os.RemoveAll(staging)
	if err := errors.Join(os.RemoveAll(staging), os.Mkdir(staging, 0o700)); err != nil {
		return moduleReceipt{}, unwritable(err)
	}
	subdir, err := m.download(ctx, r, filepath.Join(staging, packageDir), clone)
	if err != nil {
		return moduleReceipt{}, err
	}
	receipt := moduleReceipt{Subdir: subdir}
	if err := receipt.publish(staging, entry); err != nil {
		return moduleReceipt{}, unwritable(err)
	}
	return receipt, nil
}

// publish records the files in staging, and turns it into the entry.
func (r moduleReceipt) publish(staging, entry string) error {
	dir := filepath.Join(staging, packageDir)
	r.Files = map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, file fs.DirEntry, err error) error {
		if err == nil && !file.IsDir() {
			r.Files[name], err = fingerprint(filepath.Join(dir, name))
		}
		return err
	})
	if err != nil {
		return err
	}
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(staging, receiptFile), text, 0o600); err != nil {
		return err
	}
	if err := os.RemoveAll(entry); err != nil {
		return err
	}
	return os.Rename(staging, entry)
}

// fingerprint returns a file's hash, or where a link leads.
func fingerprint(file string) (string, error) {
	if target, err := os.Readlink(file); err == nil {
		return "-> " + target, nil
	}
	sum := sha256.New()
	err := hashFile(sum, file)
	return hex.EncodeToString(sum.Sum(nil)), err
}
