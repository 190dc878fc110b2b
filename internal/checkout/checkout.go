// Package checkout puts the files of one git commit on disk, with no git
// program. It knows nothing of what the files mean.
//
// No git objects are kept. A kept tree has a manifest of its commit and of each
// file's hash. Each run asks the remote what its version names now, and checks
// every file; only if either differs does it fetch, and then just that commit.
// Since nothing on disk is trusted, a kill at any point costs one more fetch.
package checkout

import (
	"context"
	"fmt"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"fleet.vms/internal/fault"
)

// TokenVariable names the environment variable that holds TOKEN or USER:TOKEN for https.
const TokenVariable = "FLEET_VMS_GIT_TOKEN" //nolint:gosec // A name, not a credential.

// Options says what to check out.
type Options struct {
	URL      string
	Version  string // a branch, tag or commit; "" is the remote's default branch
	Dir      string // where trees are kept, in a subfolder of our own; "" is a private cache
	Home     string // for a module source: the configuration's own URL, whose host alone may get the token
	Progress func(string)
	Warn     func(*fault.Fault)

	// ThirdParty says that a stranger chose the URL. It gets the token only if Home is on the same host.
	ThirdParty bool
}

// Tree is the files of one commit. No other run uses Dir until Close.
type Tree struct {
	Dir    string
	Commit string

	slot *slot
}

// Close frees the tree for the next run. It is safe to call twice.
func (t *Tree) Close() error {
	s := t.slot
	if s == nil {
		return nil
	}
	t.slot = nil
	defer s.release()
	return s.recordGenerated()
}

// Clone returns the files that o.Version names at this moment. Its errors are
// faults, and hold no credential.
func Clone(ctx context.Context, o Options) (*Tree, error) {
	at, err := locate(o.URL)
	if err != nil {
		return nil, err
	}
	var parent location
	if o.Home != "" {
		if parent, err = locate(o.Home); err != nil {
			return nil, err
		}
		at = at.namedBy(parent)
	}
	if o.ThirdParty && !strings.EqualFold(at.host, parent.host) {
		at.token = ""
	}
	s, err := acquire(o.Dir, at)
	if err != nil {
		return nil, err
	}
	if o.Progress == nil {
		o.Progress = func(string) {}
	}
	if err := update(ctx, s, at, o); err != nil {
		s.release()
		return nil, err
	}
	return &Tree{Dir: s.tree, Commit: s.Commit, slot: s}, nil
}

func update(ctx context.Context, s *slot, at location, o Options) error {
	version := strings.TrimSpace(o.Version)
	// A whole commit hash can never come to name anything else.
	if plumbing.IsHash(version) && s.holds(strings.ToLower(version)) {
		return nil
	}
	repo, err := open(ctx, at)
	if err != nil {
		return err
	}
	defer repo.close()
	warnOfRoute(at, o.Warn)
	id, err := resolve(at, repo.refs(), version)
	if err != nil {
		return err
	}
	if s.holds(id) {
		return nil
	}
	o.Progress(fmt.Sprintf("Fetching %s at %.12s", at, id))
	commit, err := findCommit(ctx, at, repo, id)
	if err != nil {
		return err
	}
	c := &contents{files: map[string]file{}, folders: map[string]bool{}}
	defer c.close()
	if err := c.addCommit(ctx, at, commit, ""); err != nil {
		return err
	}
	return s.fill(commit.Hash.String(), c.files)
}
