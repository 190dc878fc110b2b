package install

import (
	"archive/zip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/dirhash"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

const (
	executablePrefix = "terraform-provider-"
	unpackedLimit    = 4 << 30
	entriesLimit     = 10000
)

// unpacked is a package on disk. The exported fields are its receipt in the cache.
type unpacked struct {
	dir    string
	H1     string `json:"h1"`
	ZH     string `json:"zh"`     // of the archive that it came from, if known
	Origin string `json:"origin"` // the source that offered that archive
}

func (u unpacked) matches(hashes []string) bool {
	return slices.Contains(hashes, u.H1) || u.ZH != "" && slices.Contains(hashes, u.ZH)
}

// inspect hashes the package in dir, which may be a link.
func inspect(dir string) (unpacked, error) {
	target, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return unpacked{}, err
	}
	h1, err := dirhash.HashDir(target, "", dirhash.Hash1)
	return unpacked{dir: dir, H1: h1}, err
}

// hashSingleFile returns the hash of a package that held only this file.
func hashSingleFile(path string) (string, error) {
	return dirhash.Hash1([]string{filepath.Base(path)}, func(string) (io.ReadCloser, error) { return os.Open(path) })
}

func hashArchive(path string) (string, error) {
	sum := sha256.New()
	err := hashFile(sum, path)
	return fmt.Sprintf("zh:%x", sum.Sum(nil)), err
}

func hashFile(sum io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(sum, f)
	return err
}

// executable returns the first file in dir that is named for p.
func executable(p addr.Provider, dir string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", fault.New(fault.Environment, "Provider cannot be read", "%s: %w.", p.Short(), err)
	}
	for _, entry := range entries {
		rest, ok := strings.CutPrefix(entry.Name(), executablePrefix+p.Type)
		if ok && !entry.IsDir() && (rest == "" || rest[0] == '_' || rest[0] == '.') {
			return filepath.Join(dir, entry.Name()), nil
		}
	}
	return "", fault.New(fault.Environment, "Provider has no executable",
		"%s holds no file named %s%s.", dir, executablePrefix, p.Type).
		Then("Put the provider's whole package there.")
}

// unzip unpacks plain files and folders into the new folder dir, and nothing outside it.
func unzip(archive, dir string) error {
	r, err := zip.OpenReader(archive)
	if err != nil {
		return err
	}
	defer r.Close()
	var size uint64 // The reader fails on a file that is longer than it claims.
	for _, f := range r.File {
		size += min(f.UncompressedSize64, unpackedLimit)
		if !filepath.IsLocal(f.Name) || !f.Mode().IsRegular() && !f.Mode().IsDir() {
			return fmt.Errorf("its entry %.200q is a link, or lies outside the package", f.Name)
		}
	}
	if size >= unpackedLimit || len(r.File) > entriesLimit {
		return fmt.Errorf("it holds more than %d GB or %d files", unpackedLimit>>30, entriesLimit)
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	for _, f := range r.File {
		if err := extract(f, filepath.Join(dir, f.Name)); err != nil {
			return err
		}
	}
	return nil
}

func extract(f *zip.File, to string) error {
	if f.Mode().IsDir() {
		return nil // Only files count towards a package's hash.
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	in, err := f.Open()
	if err != nil {
		return err
	}
	defer in.Close()
	mode := os.FileMode(0o644)
	if f.Mode()&0o111 != 0 || strings.HasPrefix(f.Name, executablePrefix) {
		mode = 0o755
	}
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}
