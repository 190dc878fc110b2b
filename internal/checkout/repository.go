package checkout

import (
	"cmp"
	"context"
	"errors"
	"os"
	"regexp"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"fleet.vms/internal/fault"
)

// refs maps full names, and HEAD, to what they name. Annotated tags are peeled.
type refs = map[string]plumbing.Hash

// repository is an open source of commits.
type repository interface {
	refs() refs
	// objects returns a store that has the commit whose hash begins with id, if the repository does.
	objects(ctx context.Context, id string) (storer.EncodedObjectStorer, error)
	close()
}

func open(ctx context.Context, at location) (repository, error) {
	if at.scheme == "file" {
		return openLocal(at)
	}
	return openRemote(ctx, at)
}

var commitID = regexp.MustCompile(`^[0-9a-fA-F]{4,40}$`)

// resolve returns the hash, or the beginning of the hash, that version names.
func resolve(at location, known refs, version string) (string, error) {
	version = cmp.Or(version, "HEAD")
	branch, isBranch := known["refs/heads/"+version]
	tag, isTag := known["refs/tags/"+version]
	exact, isExact := known[version]
	switch {
	case plumbing.IsHash(version):
		return strings.ToLower(version), nil
	case isExact:
		return exact.String(), nil
	case isBranch && isTag && branch != tag:
		return "", fault.New(fault.Request, "Ambiguous git version",
			"%s has both a branch and a tag %q, at different commits.", at, version).
			Then("Write refs/heads/%s or refs/tags/%[1]s.", version)
	case isBranch:
		return branch.String(), nil
	case isTag:
		return tag.String(), nil
	case commitID.MatchString(version):
		return strings.ToLower(version), nil
	}
	return "", noSuchVersion(at, known, version)
}

func noSuchVersion(at location, known refs, version string) error {
	var names []string
	usual := ""
	for name, hash := range known {
		if ref := plumbing.ReferenceName(name); ref.IsBranch() || ref.IsTag() {
			names = append(names, ref.Short())
			if ref.IsBranch() && hash == known["HEAD"] && (usual == "" || ref.Short() < usual) {
				usual = ref.Short()
			}
		}
	}
	hint := fault.Hint(version, names)
	if len(names) == 0 {
		hint = " It is empty."
	} else if hint == "" && usual != "" {
		hint = " Its HEAD is at the branch \"" + usual + "\"."
	}
	return fault.New(fault.Request, "No such git version", "%s has no branch, tag or commit %q.%s", at, version, hint).
		Then("Push it, or name another in vms_repo_version (for a module, in its ref).")
}

func findCommit(ctx context.Context, at location, repo repository, id string) (*object.Commit, error) {
	store, err := repo.objects(ctx, id)
	if err != nil {
		return nil, err
	}
	found, err := matchCommits(store, id)
	switch {
	case err != nil:
		return nil, damaged(at, err)
	case len(found) == 0:
		return nil, noSuchVersion(at, repo.refs(), id)
	case len(found) > 1:
		return nil, fault.New(fault.Request, "Ambiguous git version",
			"%d commits of %s begin with %s.", len(found), at, id).
			Then("Give more digits of the hash.")
	}
	return found[0], nil
}

func matchCommits(store storer.EncodedObjectStorer, id string) ([]*object.Commit, error) {
	if plumbing.IsHash(id) {
		commit, err := object.GetCommit(store, peel(store, plumbing.NewHash(id)))
		if errors.Is(err, plumbing.ErrObjectNotFound) {
			return nil, nil
		}
		return []*object.Commit{commit}, err
	}
	all, err := store.IterEncodedObjects(plumbing.CommitObject)
	if err != nil {
		return nil, err
	}
	var found []*object.Commit
	err = object.NewCommitIter(store, all).ForEach(func(c *object.Commit) error {
		if strings.HasPrefix(c.Hash.String(), id) {
			found = append(found, c)
		}
		return nil
	})
	return found, err
}

func peel(store storer.EncodedObjectStorer, hash plumbing.Hash) plumbing.Hash {
	for {
		tag, err := object.GetTag(store, hash)
		if err != nil {
			return hash
		}
		hash = tag.Target
	}
}

func damaged(at location, err error) error {
	return fault.New(fault.Remote, "Cannot read the git repository", "%s: %w.", at, err).Then("Check it with git fsck.")
}

// local is a repository on this machine, read in place.
type local struct {
	store *filesystem.Storage
	known refs
}

func openLocal(at location) (repository, error) {
	dir := at.path
	if _, err := os.Stat(dir); err != nil {
		dir += ".git"
	}
	repo, err := git.PlainOpenWithOptions(dir, &git.PlainOpenOptions{EnableDotGitCommonDir: true})
	if errors.Is(err, git.ErrRepositoryNotExists) {
		return nil, fault.New(fault.Request, "No such git repository",
			"%s is not the top folder of a git repository.", at).
			Then("Correct the URL, or use vms_config_dir for a plain folder.")
	}
	if err != nil {
		return nil, damaged(at, err)
	}
	// Opened again, so that objects borrowed from another repository are found.
	files := repo.Storer.(*filesystem.Storage).Filesystem()
	l := &local{known: refs{}, store: filesystem.NewStorageWithOptions(files, cache.NewObjectLRUDefault(),
		filesystem.Options{AlternatesFS: osfs.New("/"), KeepDescriptors: true})}
	if err := l.list(); err != nil {
		l.close()
		return nil, damaged(at, err)
	}
	return l, nil
}

func (l *local) list() error {
	all, err := l.store.IterReferences()
	if err != nil {
		return err
	}
	return all.ForEach(func(ref *plumbing.Reference) error {
		// HEAD may name a branch that has no commit yet.
		if target, err := storer.ResolveReference(l.store, ref.Name()); err == nil {
			hash := target.Hash()
			if ref.Name().IsTag() {
				hash = peel(l.store, hash)
			}
			l.known[ref.Name().String()] = hash
		}
		return nil
	})
}

func (l *local) refs() refs { return l.known }

func (l *local) objects(context.Context, string) (storer.EncodedObjectStorer, error) {
	return l.store, nil
}

func (l *local) close() { _ = l.store.Close() }
