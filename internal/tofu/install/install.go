// Package install finds a provider's executable where OpenTofu would, checks it
// against the lock file, and downloads it if need be. It does the like for a
// registry's modules. It writes to its own cache alone, never to the
// configuration or to OpenTofu's folders.
package install

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/apparentlymart/go-versions/versions"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

const platform = runtime.GOOS + "_" + runtime.GOARCH

// Package is a provider that is ready to run.
type Package struct {
	Provider   addr.Provider
	Version    string // empty for a development override that the lock file does not name
	Executable string
	Hash       string // the h1: hash of what is on disk now
}

// Installer serves one root module. It is safe for concurrent use.
type Installer struct {
	locks    map[addr.Provider]lock
	settings *settings
	cache    cache
	progress func(string)
}

// source is a place that offers packages: a mirror or a registry.
type source interface {
	// String names the place, without secrets.
	String() string
	// versions returns none, and no error, for a provider that the place does not know.
	versions(ctx context.Context, p addr.Provider) (versions.List, error)
	// offer returns errNotOffered if the place has no such package for this platform.
	offer(ctx context.Context, w wanted) (*offer, error)
}

var errNotOffered = errors.New("not offered")

// wanted is one version of a provider, with the lock file's hashes for it, if any.
type wanted struct {
	provider addr.Provider
	version  versions.Version
	lock     lock
}

func (w wanted) String() string { return w.provider.Short() + " " + w.version.String() }

// under returns w's folder in the unpacked layout that mirrors and caches share.
func (w wanted) under(root string) string {
	return filepath.Join(root, w.provider.String(), w.version.String(), platform)
}

// offer is a package as a source has it: unpacked, or as an archive.
type offer struct {
	dir    string
	file   string
	fetch  func(ctx context.Context, to string) error
	hashes []string // if any, the package must match one
}

// New reads the root module's lock file and OpenTofu's CLI configuration. progress may be nil.
func New(rootModuleDir string, progress func(string)) (*Installer, error) {
	if progress == nil {
		progress = func(string) {}
	}
	root, err := filepath.Abs(rootModuleDir)
	if err != nil {
		return nil, err
	}
	locks, lockErr := readLocks(root)
	settings, settingsErr := readSettings(root, progress)
	if err := errors.Join(lockErr, settingsErr); err != nil {
		return nil, err
	}
	return &Installer{locks: locks, settings: settings, cache: cache{progress: progress}, progress: progress}, nil
}

// Secrets returns the registries' tokens, for masking.
func (i *Installer) Secrets() []string { return i.settings.secrets() }

// Version returns the version that Find would return, without installing it.
func (i *Installer) Version(ctx context.Context, p addr.Provider, constraints []string) (string, error) {
	if _, overridden := i.settings.overrides[p]; overridden {
		return i.lockedVersion(p), nil
	}
	w, err := i.choose(ctx, p, constraints)
	if err != nil {
		return "", err
	}
	return w.version.String(), nil
}

// Find returns the locked version of p, or with no lock the newest that meets
// the constraints. Every call hashes the package that it returns.
func (i *Installer) Find(ctx context.Context, p addr.Provider, constraints []string) (Package, error) {
	if dir, overridden := i.settings.overrides[p]; overridden {
		return i.override(p, dir)
	}
	w, err := i.choose(ctx, p, constraints)
	if err != nil {
		return Package{}, err
	}
	found, err := i.obtain(ctx, w)
	if err != nil {
		return Package{}, err
	}
	path, err := executable(p, found.dir)
	return Package{Provider: p, Version: w.version.String(), Executable: path, Hash: found.H1}, err
}

func (i *Installer) lockedVersion(p addr.Provider) string {
	if l, locked := i.locks[p]; locked {
		return l.version.String()
	}
	return ""
}

func (i *Installer) override(p addr.Provider, dir string) (Package, error) {
	i.progress(fmt.Sprintf("Using %s from %s, unchecked, as dev_overrides says", p.Short(), dir))
	path, err := executable(p, dir)
	if err != nil {
		return Package{}, err
	}
	hash, err := hashSingleFile(path)
	return Package{Provider: p, Version: i.lockedVersion(p), Executable: path, Hash: hash}, err
}

func (i *Installer) choose(ctx context.Context, p addr.Provider, texts []string) (wanted, error) {
	c, err := parseConstraints(p, texts)
	if err != nil {
		return wanted{}, err
	}
	if l, locked := i.locks[p]; locked {
		if !c.allowed.Has(l.version) {
			return wanted{}, fault.New(fault.Configuration, "Lock file does not fit the version constraints",
				"%s is locked at %s, and the configuration asks for %s.", p.Short(), l.version, c.text).
				In(l.place).Then("Run `tofu init -upgrade` and commit the lock file, or change the constraint.")
		}
		return wanted{provider: p, version: l.version, lock: l}, nil
	}
	if v, ok := c.only(); ok {
		return wanted{provider: p, version: v}, nil
	}
	var offered versions.List
	for _, s := range i.settings.sourcesOf(p) {
		more, err := s.versions(ctx, p)
		if err != nil {
			return wanted{}, err
		}
		offered = append(offered, more...)
	}
	if fitting := offered.Filter(c.allowed); len(fitting) > 0 {
		return wanted{provider: p, version: fitting.Newest()}, nil
	}
	return wanted{}, i.notFound(p, strings.TrimSpace(p.Short()+" "+c.text), nil)
}

// obtain looks in the caches first, and then takes the first source's offer.
func (i *Installer) obtain(ctx context.Context, w wanted) (unpacked, error) {
	var mismatched []string
	if w.lock.hasHashes() {
		for _, root := range i.settings.installed {
			if found, err := inspect(w.under(root)); err == nil && w.lock.accepts(found) {
				return found, nil
			} else if err == nil {
				mismatched = append(mismatched, found.dir)
			}
		}
		if found, ok := i.cache.find(w, w.lock.accepts); ok {
			return found, nil
		}
	}
	for _, s := range i.settings.sourcesOf(w.provider) {
		if found, err := i.obtainFrom(ctx, s, w); !errors.Is(err, errNotOffered) {
			return found, err
		}
	}
	return unpacked{}, i.notFound(w.provider, w.String(), mismatched)
}

func (i *Installer) obtainFrom(ctx context.Context, s source, w wanted) (unpacked, error) {
	// A release does not change, so what a server once gave need not be asked for again.
	if _, local := s.(folder); !local && !w.lock.hasHashes() {
		if found, ok := i.cache.find(w, func(u unpacked) bool { return u.Origin == s.String() }); ok {
			return found, nil
		}
	}
	o, err := s.offer(ctx, w)
	if err != nil {
		return unpacked{}, err
	}
	if o.dir == "" {
		return i.cache.add(ctx, w, s.String(), o)
	}
	found, err := inspect(o.dir)
	if err != nil {
		return unpacked{}, fault.New(fault.Environment, "Provider cannot be read", "%s: %w.", w, err)
	}
	return found, w.verify(found, o.dir)
}

func (i *Installer) notFound(p addr.Provider, what string, mismatched []string) error {
	var places []string
	for _, s := range i.settings.sourcesOf(p) {
		places = append(places, s.String())
	}
	detail := fmt.Sprintf("%s for %s is not in %s.", what, platform, strings.Join(places, ", nor in "))
	if len(places) == 0 {
		detail = fmt.Sprintf("No method of provider_installation includes %s.", p)
	}
	for _, dir := range mismatched {
		detail += fmt.Sprintf(" The copy in %s does not match the lock file.", dir)
	}
	return fault.New(fault.Environment, "Provider not found", "%s", detail).
		Then("Check the provider's source and version, and add it to your mirror if you use one.")
}
