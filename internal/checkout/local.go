package checkout

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/index"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// Local returns the commit that a file or a folder in the user's own clone is at, and whether it differs from that.
// The commit is "" if git does not have it. Unlike git status, it reads nothing else of a clone, which may be a whole
// home folder. isSource says which new files count as edits, and isOutput which changed ones do not.
func Local(at string, isSource, isOutput func(name string) bool) (commit string, edited bool) {
	c, err := openClone(at)
	if err != nil {
		return "", false
	}
	committed, err := c.committed()
	if err != nil || len(committed) == 0 {
		return "", false
	}
	staged := map[string]*index.Entry{}
	for _, e := range c.index.Entries {
		staged[e.Name] = e
	}
	folders := map[string]bool{}
	for name, hash := range committed {
		edited = edited || !isOutput(name) && !c.holds(name, hash, staged[name])
		if isSource(name) && name != c.within {
			folders[path.Dir(name)] = true
		}
	}
	// A source in any other folder is read only once a file in one of these points at it.
	for folder := range folders {
		files, _ := os.ReadDir(filepath.Join(c.top, folder)) // If it is gone, so are its files.
		edited = edited || slices.ContainsFunc(files, func(file os.DirEntry) bool {
			_, known := committed[path.Join(folder, file.Name())]
			return !known && isSource(file.Name())
		})
	}
	return c.head.Hash.String(), edited
}

// localClone is a clone with a work tree, and a place in it.
type localClone struct {
	top    string
	within string // relative to top, with slashes
	head   *object.Commit
	index  *index.Index
}

func openClone(at string) (*localClone, error) {
	at, err := filepath.EvalSymlinks(at)
	if err != nil {
		return nil, err
	}
	repo, err := git.PlainOpenWithOptions(at, &git.PlainOpenOptions{DetectDotGit: true, EnableDotGitCommonDir: true})
	if err != nil {
		return nil, err
	}
	work, err := repo.Worktree()
	if err != nil {
		return nil, err
	}
	ref, err := repo.Head()
	if err != nil {
		return nil, err
	}
	c := &localClone{top: work.Filesystem.Root()}
	if c.head, err = repo.CommitObject(ref.Hash()); err != nil {
		return nil, err
	}
	if c.index, err = repo.Storer.Index(); err != nil {
		return nil, err
	}
	c.within, err = filepath.Rel(c.top, at)
	return c, err
}

// committed returns the hash of each plain file that the commit has at the place, or below it.
func (c *localClone) committed() (map[string]plumbing.Hash, error) {
	tree, err := c.head.Tree()
	if err != nil {
		return nil, err
	}
	files := map[string]plumbing.Hash{}
	if c.within == "." {
		return files, addFiles(files, tree, "")
	}
	entry, err := tree.FindEntry(c.within)
	if err != nil {
		return nil, err
	}
	if entry.Mode != filemode.Dir {
		return map[string]plumbing.Hash{c.within: entry.Hash}, nil
	}
	if tree, err = tree.Tree(c.within); err != nil {
		return nil, err
	}
	return files, addFiles(files, tree, c.within)
}

func addFiles(files map[string]plumbing.Hash, tree *object.Tree, folder string) error {
	for _, entry := range tree.Entries {
		name := strings.TrimPrefix(folder+"/"+entry.Name, "/")
		if entry.Mode == filemode.Regular || entry.Mode == filemode.Executable {
			files[name] = entry.Hash
		}
		if entry.Mode != filemode.Dir {
			continue
		}
		below, err := tree.Tree(entry.Name)
		if err == nil {
			err = addFiles(files, below, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// holds reports whether a file has the content with this hash. Like git, it believes the index of a file that was not
// touched since. That also covers a file that git stores in another form, as git-crypt has it do.
func (c *localClone) holds(name string, hash plumbing.Hash, staged *index.Entry) bool {
	file := filepath.Join(c.top, name)
	info, err := os.Stat(file)
	if err != nil || !info.Mode().IsRegular() {
		return staged != nil && staged.SkipWorktree
	}
	if staged != nil && staged.ModifiedAt.Equal(info.ModTime()) && int64(staged.Size) == info.Size() {
		return staged.Hash == hash
	}
	content, err := os.ReadFile(file) //nolint:gosec // A file of the user's own configuration.
	return err == nil && plumbing.ComputeHash(plumbing.BlobObject, content) == hash
}
