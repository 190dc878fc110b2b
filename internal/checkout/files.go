package checkout

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
)

// holds reports whether the tree is the commit whose hash begins with id, once untracked files are removed.
func (s *slot) holds(id string) bool {
	if !strings.HasPrefix(s.Commit, id) {
		return false
	}
	missing, err := s.clean()
	return err == nil && len(missing) == 0
}

// fill makes the tree hold files, writing only those that differ.
func (s *slot) fill(commit string, files map[string]file) error {
	s.Commit, s.Files = commit, files
	if err := s.save(); err != nil {
		return diskFault(err)
	}
	missing, err := s.clean()
	if err != nil {
		return diskFault(err)
	}
	// Through a Root, no link can lead a write out of the tree.
	root, err := os.OpenRoot(s.tree)
	if err != nil {
		return diskFault(err)
	}
	defer root.Close()
	for name, f := range missing {
		if err := f.write(root, name); err != nil {
			return diskFault(err)
		}
	}
	return nil
}

// clean removes all that the manifest does not list, and returns the files that are then missing.
func (s *slot) clean() (map[string]file, error) {
	if info, err := os.Lstat(s.tree); err != nil || !info.IsDir() {
		return s.Files, errors.Join(os.RemoveAll(s.tree), os.Mkdir(s.tree, 0o700))
	}
	missing, folders := maps.Clone(s.Files), parents(slices.Collect(maps.Keys(s.Files)))
	generatedFolders := parents(s.Generated)
	err := s.walk(func(name, full string, d fs.DirEntry) error {
		f, tracked := s.Files[name]
		_, generated := slices.BinarySearch(s.Generated, name)
		switch {
		case tracked && f.matches(full):
			delete(missing, name)
			return nil
		case !tracked && d.IsDir() && (folders[name] || generatedFolders[name]):
			return nil
		case !tracked && !folders[name] && generated && d.Type().IsRegular():
			return nil
		}
		if err := os.RemoveAll(full); err != nil || !d.IsDir() {
			return err
		}
		return fs.SkipDir
	})
	return missing, err
}

func parents(names []string) map[string]bool {
	found := map[string]bool{}
	for _, name := range names {
		for dir := path.Dir(name); dir != "." && !found[dir]; dir = path.Dir(dir) {
			found[dir] = true
		}
	}
	return found
}

// walk visits all that is below the tree's top, following no link.
func (s *slot) walk(visit func(name, full string, d fs.DirEntry) error) error {
	return filepath.WalkDir(s.tree, func(full string, d fs.DirEntry, err error) error {
		if err != nil || full == s.tree {
			return err
		}
		return visit(full[len(s.tree)+1:], full, d)
	})
}

// configurationFile matches the files that would become part of a configuration just by being there.
var configurationFile = regexp.MustCompile(`\.(tf|tofu|tfvars)(\.json)?$|\.terraform\.lock\.hcl$`)

// recordGenerated records the files that appeared while the run had the tree.
func (s *slot) recordGenerated() error {
	var generated []string
	err := s.walk(func(name, _ string, d fs.DirEntry) error {
		if _, tracked := s.Files[name]; !tracked && d.Type().IsRegular() && !configurationFile.MatchString(name) {
			generated = append(generated, name)
		}
		return nil
	})
	slices.Sort(generated)
	if err != nil || slices.Equal(generated, s.Generated) {
		return err
	}
	s.Generated = generated
	return s.save()
}

// matches goes by content, never by times.
func (f file) matches(full string) bool {
	info, err := os.Lstat(full)
	if err != nil {
		return false
	}
	if f.Mode == filemode.Symlink {
		target, err := os.Readlink(full)
		return err == nil && plumbing.ComputeHash(plumbing.BlobObject, []byte(target)).String() == f.Hash
	}
	if !info.Mode().IsRegular() || (info.Mode()&0o100 != 0) != (f.Mode == filemode.Executable) {
		return false
	}
	r, err := os.Open(full)
	if err != nil {
		return false
	}
	defer r.Close()
	h := plumbing.NewHasher(plumbing.BlobObject, info.Size())
	_, err = io.Copy(h, r)
	return err == nil && h.Sum().String() == f.Hash
}

func (f file) write(root *os.Root, name string) error {
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	r, err := f.blob.Reader()
	if err != nil {
		return err
	}
	defer r.Close()
	if f.Mode == filemode.Symlink {
		target, err := io.ReadAll(r)
		if err != nil {
			return err
		}
		return root.Symlink(string(target), name)
	}
	perm := fs.FileMode(0o644)
	if f.Mode == filemode.Executable {
		perm = 0o755
	}
	w, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = io.Copy(w, r)
	return errors.Join(err, w.Close())
}
