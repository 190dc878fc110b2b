package install

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apparentlymart/go-versions/versions"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

// folder is a filesystem mirror, packed or unpacked.
type folder string

func (f folder) String() string { return string(f) }

func (f folder) versions(_ context.Context, p addr.Provider) (versions.List, error) {
	dir := filepath.Join(string(f), p.String())
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.New(fault.Environment, "Provider mirror cannot be read", "%w.", err)
	}
	var names []string
	for _, entry := range entries {
		if name, packed := strings.CutSuffix(entry.Name(), "_"+platform+".zip"); packed {
			names = append(names, strings.TrimPrefix(name, executablePrefix+p.Type+"_"))
		} else if exists(filepath.Join(dir, name, platform)) {
			names = append(names, name)
		}
	}
	return parseVersions(names), nil
}

func (f folder) offer(_ context.Context, w wanted) (*offer, error) {
	dir := w.under(string(f))
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return &offer{dir: dir}, nil // If it cannot be read, the error comes when it is hashed.
	}
	name := executablePrefix + w.provider.Type + "_" + w.version.String() + "_" + platform + ".zip"
	file := filepath.Join(string(f), w.provider.String(), name)
	if exists(file) {
		return &offer{file: file}, nil
	}
	return nil, errNotOffered
}

// networkMirror is a server of the network mirror protocol. It signs nothing.
type networkMirror struct {
	web  *web
	base *url.URL
}

func (m networkMirror) String() string { return display(m.base) }

func (m networkMirror) versions(ctx context.Context, p addr.Provider) (versions.List, error) {
	var index struct{ Versions map[string]struct{} }
	_, err := m.web.json(ctx, m.base.JoinPath(p.String(), "index.json"), &index)
	if err != nil && !errors.Is(err, errNotOffered) {
		return nil, err
	}
	return parseVersions(slices.Collect(maps.Keys(index.Versions))), nil
}

func (m networkMirror) offer(ctx context.Context, w wanted) (*offer, error) {
	var release struct {
		Archives map[string]struct {
			URL    string
			Hashes []string
		}
	}
	at, err := m.web.json(ctx, m.base.JoinPath(w.provider.String(), w.version.String()+".json"), &release)
	if err != nil {
		return nil, err
	}
	archive, ok := release.Archives[platform]
	if !ok {
		return nil, errNotOffered
	}
	link, err := resolveLink(at, archive.URL)
	if err != nil {
		return nil, err
	}
	return &offer{fetch: m.web.downloader(link), hashes: archive.Hashes}, nil
}

// unsupported is a method that OpenTofu has and we lack. It fails only the providers that reach it.
type unsupported string

func (u unsupported) String() string { return string(u) }

func (u unsupported) versions(_ context.Context, p addr.Provider) (versions.List, error) {
	return nil, u.refuse(p)
}

func (u unsupported) offer(_ context.Context, w wanted) (*offer, error) {
	return nil, u.refuse(w.provider)
}

func (u unsupported) refuse(p addr.Provider) error {
	return fault.New(fault.Environment, "Installation method is not supported",
		"The CLI configuration takes %s from an %s.", p.Short(), u).
		Then("Copy the provider to a folder with `tofu providers mirror`, and name that in a filesystem_mirror.")
}
