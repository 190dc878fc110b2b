package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/go-version"
	regaddr "github.com/opentofu/registry-address/v2"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

// Modules finds the registry modules of one root module, for one run: it asks nothing twice.
// It is not safe for concurrent use.
type Modules struct {
	settings  *settings
	cache     cache
	installed map[string]installedModule // by Key

	bases    memo[string, *url.URL]
	versions memo[regaddr.ModulePackage, []string]
	dirs     memo[moduleRelease, string]
}

// ModuleCall is a module block.
type ModuleCall struct {
	Key     string // the names of the calls that lead to it, joined by dots
	Source  string
	Version string // the constraints; "" is any release
}

// Clone copies the git repository that a module source names into the new folder dir, and returns the source's
// subfolder. It returns false for a source of another kind.
type Clone func(source, dir string) (subdir string, isGit bool, err error)

// installedModule is a record that `tofu init` left.
type installedModule struct{ Key, Source, Version, Dir string }

// moduleRelease is one version of a registry's package.
type moduleRelease struct {
	regaddr.ModulePackage
	version string
}

func (r moduleRelease) String() string { return r.ForDisplay() + " " + r.version }

// memo keeps failures too, so that a registry that is down is waited for once.
type memo[K comparable, V any] map[K]func() (V, error)

func (m memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
	if m[key] == nil {
		v, err := compute()
		m[key] = func() (V, error) { return v, err }
	}
	return m[key]()
}

// NewModules reads OpenTofu's CLI configuration, and its list of the modules that it installed for root.
func NewModules(root string, progress func(string)) (*Modules, error) {
	s, err := readSettings(root, progress)
	if err != nil {
		return nil, err
	}
	// Every module is fetched before a run knows which it needs, so a dead registry must not hold it up for long.
	s.web.attempts, s.web.dialer.Timeout = 2, 5*time.Second
	s.web.failure, s.web.offline = "Module cannot be downloaded", "run `tofu get` in vms_config_dir"
	installed, err := readInstalled(filepath.Join(s.dataDir(), "modules", "modules.json"))
	return &Modules{
		settings: s, cache: cache{progress: progress}, installed: installed, bases: memo[string, *url.URL]{},
		versions: memo[regaddr.ModulePackage, []string]{}, dirs: memo[moduleRelease, string]{},
	}, err
}

func readInstalled(file string) (map[string]installedModule, error) {
	var manifest struct{ Modules []installedModule }
	text, err := os.ReadFile(file)
	if len(text) > 0 {
		err = json.Unmarshal(text, &manifest)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.New(fault.Environment, "List of installed modules cannot be read", "%w.", err).
			In(fault.Place{File: file}).Then("Delete it, and run `tofu get` if you use tofu there.")
	}
	installed := map[string]installedModule{}
	for _, record := range manifest.Modules {
		installed[record.Key] = record
	}
	return installed, nil
}

// Secrets returns the registries' tokens, for masking.
func (m *Modules) Secrets() []string { return m.settings.secrets() }

// ModuleRegistry reports whether source names a module in a registry, and whether anyone may publish in that one.
func ModuleRegistry(source string) (found, public bool) {
	parsed, err := regaddr.ParseModuleSource(source)
	host := parsed.Package.Host.String()
	return err == nil, err == nil && (host == addr.DefaultRegistry || host == terraformRegistry)
}

// Find returns the folder of a call's module. That is OpenTofu's own copy if it still fits the call, so that both
// plan the same version; its path may then be relative to the root module. Otherwise it is the newest release that
// fits, in our cache. It is "" for a source that is neither installed nor a registry's.
func (m *Modules) Find(ctx context.Context, call ModuleCall, clone Clone) (string, error) {
	source, err := regaddr.ParseModuleSource(call.Source)
	if err != nil {
		return m.installedDir(call.Key, call.Source, nil), nil //nolint:nilerr // It is a source of another kind.
	}
	c, err := parseModuleConstraint(call.Version)
	if err != nil {
		return "", err
	}
	if dir := m.installedDir(call.Key, source.String(), c); dir != "" {
		return dir, nil
	}
	for key := range m.installed {
		if strings.HasPrefix(key, call.Key+".") { // OpenTofu chooses anew below a module that it replaces.
			delete(m.installed, key)
		}
	}
	release, err := m.choose(ctx, source.Package, c)
	if err != nil {
		return "", err
	}
	dir, err := m.dirs.get(release, func() (string, error) { return m.obtain(ctx, release, clone) })
	if err != nil {
		return "", err
	}
	return subfolder(release, dir, source.Subdir)
}

func (m *Modules) installedDir(key, source string, c moduleConstraint) string {
	record := m.installed[key]
	if parsed, err := regaddr.ParseModuleSource(record.Source); err == nil {
		record.Source = parsed.String()
	}
	v, err := version.NewVersion(record.Version)
	fits := len(c) == 0 || err == nil && version.Constraints(c).Check(v)
	if record.Source != source || record.Dir == "" || !fits || !exists(m.settings.resolve(record.Dir)) {
		return ""
	}
	return record.Dir
}

func (m *Modules) choose(ctx context.Context, p regaddr.ModulePackage, c moduleConstraint) (moduleRelease, error) {
	if c.exact() {
		if v := c.newest(cachedVersions(p)); v != "" {
			return moduleRelease{p, v}, nil
		}
	}
	offered, err := m.versions.get(p, func() ([]string, error) { return m.listVersions(ctx, p) })
	if err != nil {
		return moduleRelease{}, err
	}
	if v := c.newest(offered); v != "" {
		return moduleRelease{p, v}, nil
	}
	f := fault.New(fault.Configuration, "No version of the module fits", "%s has no release.", p.ForDisplay())
	if newest := moduleConstraint(nil).newest(offered); newest != "" {
		f.Detail = fmt.Sprintf("%s has none that meets %.200q. Its newest is %s.",
			p.ForDisplay(), version.Constraints(c).String(), newest)
	}
	return moduleRelease{}, f.Then("Change the module's version. A pre-release must be named alone, with no operator.")
}

// subfolder returns the one folder in dir that the pattern names.
func subfolder(r moduleRelease, dir, pattern string) (string, error) {
	if pattern == "" {
		return dir, nil
	}
	found, _ := fs.Glob(os.DirFS(dir), pattern) // A pattern that is malformed, or that leads outside, names nothing.
	if len(found) != 1 {
		return "", fault.New(fault.Configuration, "Module not found", "%s has no one folder %.200q.", r, pattern).
			Then("Correct what follows // in the module's source, or its version.")
	}
	return filepath.Join(dir, found[0]), nil
}
