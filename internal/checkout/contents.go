package checkout

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"fleet.vms/internal/fault"
)

// Limits far above any configuration, so that a wrong URL fills neither memory nor disk.
const (
	maxBytes   = 512 << 20
	maxEntries = 100_000
	maxDepth   = 64
)

func tooLarge(at location) error {
	return fault.New(fault.Request, "Git repository is too large",
		"%s has over %d MiB, %d files or %d levels of folders.", at, maxBytes>>20, maxEntries, maxDepth).
		Then("Name a branch or tag, which is fetched without its history; or clone it yourself and set vms_config_dir.")
}

// file is one file or symbolic link of a commit.
type file struct {
	Mode filemode.FileMode `json:"mode"`
	Hash string            `json:"hash"`

	blob *object.Blob
}

// contents lists a commit and its submodules. It is complete, and within the
// limits, before anything is written.
type contents struct {
	files   map[string]file // by slash path
	folders map[string]bool
	size    int64
	opened  []repository
}

func (c *contents) close() {
	for _, repo := range c.opened {
		repo.close()
	}
}

// walk is the listing of one repository, whose files go under prefix.
type walk struct {
	*contents
	at     location
	top    *object.Tree
	prefix string
}

func (c *contents) addCommit(ctx context.Context, at location, commit *object.Commit, prefix string) error {
	top, err := commit.Tree()
	if err != nil {
		return damaged(at, err)
	}
	return walk{c, at, top, prefix}.addTree(ctx, top, "")
}

func (w walk) addTree(ctx context.Context, tree *object.Tree, dir string) error {
	for _, entry := range tree.Entries {
		name := path.Join(dir, entry.Name)
		if err := w.admit(dir, entry.Name); err != nil {
			return err
		}
		var err error
		switch entry.Mode {
		case filemode.Dir:
			err = w.addFolder(ctx, tree, entry, name)
		case filemode.Submodule:
			err = w.addSubmodule(ctx, entry, name)
		default:
			err = w.addFile(tree, entry, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// admit refuses what git itself would not check out, and what is over the limits.
func (w walk) admit(dir, base string) error {
	full := path.Join(w.prefix, dir, base)
	_, taken := w.files[full]
	if taken || w.folders[full] || base == "" || base == "." || base == ".." || strings.EqualFold(base, ".git") ||
		strings.Contains(base, "/") {
		return damaged(w.at, fmt.Errorf("the folder %q has a forbidden or repeated name, %q", path.Clean(dir), base))
	}
	if len(w.files)+len(w.folders) >= maxEntries || strings.Count(full, "/") > maxDepth {
		return tooLarge(w.at)
	}
	return nil
}

func (w walk) addFolder(ctx context.Context, parent *object.Tree, entry object.TreeEntry, name string) error {
	w.folders[path.Join(w.prefix, name)] = true
	tree, err := parent.Tree(entry.Name)
	if err != nil {
		return damaged(w.at, fmt.Errorf("%s: %w", name, err))
	}
	return w.addTree(ctx, tree, name)
}

func (w walk) addFile(parent *object.Tree, entry object.TreeEntry, name string) error {
	f, err := parent.TreeEntryFile(&entry)
	if err != nil {
		return damaged(w.at, fmt.Errorf("%s: %w", name, err))
	}
	w.size += f.Size
	if w.size > maxBytes {
		return tooLarge(w.at)
	}
	mode := entry.Mode
	if mode == filemode.Deprecated {
		mode = filemode.Regular
	}
	w.files[path.Join(w.prefix, name)] = file{Mode: mode, Hash: entry.Hash.String(), blob: &f.Blob}
	return nil
}

func (w walk) addSubmodule(ctx context.Context, entry object.TreeEntry, name string) error {
	w.folders[path.Join(w.prefix, name)] = true
	url, err := w.submoduleURL(name)
	if err != nil {
		return fault.New(fault.Configuration, "Submodule has no URL", "%s has a submodule %s: %w.", w.at, name, err).
			Then("Add it with git submodule add, or drop it with git rm --cached %s.", name)
	}
	at, err := w.at.submodule(url)
	if err != nil {
		return err
	}
	repo, err := open(ctx, at)
	if err != nil {
		return err
	}
	w.opened = append(w.opened, repo)
	commit, err := findCommit(ctx, at, repo, entry.Hash.String())
	if err != nil {
		return err
	}
	return w.addCommit(ctx, at, commit, path.Join(w.prefix, name))
}

func (w walk) submoduleURL(name string) (string, error) {
	modules := config.NewModules()
	if f, err := w.top.File(".gitmodules"); err == nil {
		text, err := f.Contents()
		if err == nil {
			err = modules.Unmarshal([]byte(text))
		}
		if err != nil {
			return "", fmt.Errorf(".gitmodules: %w", err)
		}
	}
	for _, m := range modules.Submodules {
		if path.Clean(m.Path) == name {
			return m.URL, nil
		}
	}
	return "", errors.New(".gitmodules does not list it")
}
