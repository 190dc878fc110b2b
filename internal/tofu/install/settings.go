package install

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/opentofu/svchost"

	"fleet.vms/internal/home"
	"fleet.vms/internal/tofu/addr"
)

// settings is what OpenTofu's CLI configuration and environment say about providers and modules.
type settings struct {
	root      string // what relative paths start from
	web       *web
	explicit  bool // there is a provider_installation block, so nothing is implied
	methods   []method
	overrides map[addr.Provider]string
	installed []string // folders that OpenTofu unpacks into, used only if they match the lock file

	pluginCache string
	tokens      map[string]string      // by host
	services    map[hostService]string // the bases of APIs that are given in place of discovery
}

// hostService is one API of a host, such as modules.v1.
type hostService struct{ host, name string }

// method is a source, with the providers that it is asked for.
type method struct {
	source           source
	include, exclude []pattern
}

// pattern is a provider's source in which any part may be *.
type pattern [3]string

func (pat pattern) matches(p addr.Provider) bool {
	for i, part := range []string{p.Host, p.Namespace, p.Type} {
		if pat[i] != "*" && pat[i] != part {
			return false
		}
	}
	return true
}

func readSettings(root string, progress func(string)) (*settings, error) {
	s := &settings{
		root: root, overrides: map[addr.Provider]string{}, tokens: map[string]string{},
		services: map[hostService]string{},
	}
	s.web = newWeb(s.tokens, progress)
	for _, path := range configFiles() {
		if !exists(path) {
			progress("The CLI configuration " + path + " does not exist, so providers come from their default places")
		} else if err := s.readFile(path); err != nil {
			return nil, err
		}
	}
	for _, entry := range os.Environ() {
		name, token, _ := strings.Cut(entry, "=")
		if host, ok := strings.CutPrefix(name, "TF_TOKEN_"); ok && token != "" {
			s.tokens[hostKey(strings.NewReplacer("__", "-", "_", ".").Replace(host))] = token
		}
	}
	s.installed = []string{filepath.Join(s.dataDir(), "providers")}
	if dir := cmp.Or(os.Getenv("TF_PLUGIN_CACHE_DIR"), s.pluginCache); dir != "" {
		s.installed = append(s.installed, s.resolve(dir))
	}
	return s, nil
}

// dataDir returns the folder that `tofu init` fills.
func (s *settings) dataDir() string { return s.resolve(cmp.Or(os.Getenv("TF_DATA_DIR"), ".terraform")) }

// hostKey returns the one form of a host's name: in lower case and punycode, and without the port 443.
func hostKey(name string) string {
	if host, err := svchost.ForComparison(svchost.ForDisplay(name)); err == nil {
		return host.String()
	}
	return strings.ToLower(name)
}

// service returns the base of one of a host's APIs, or errNotOffered.
func (s *settings) service(ctx context.Context, host, name string) (*url.URL, error) {
	at := &url.URL{Scheme: "https", Host: host, Path: "/.well-known/terraform.json"}
	base := s.services[hostService{hostKey(host), name}]
	if base == "" {
		var offered map[string]any
		var err error
		if at, err = s.web.json(ctx, at, &offered); err != nil {
			return nil, err
		}
		base, _ = offered[name].(string)
	}
	if base == "" {
		return nil, errNotOffered
	}
	return resolveLink(at, base)
}

func (s *settings) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(s.root, path)
}

func (s *settings) secrets() []string { return slices.Sorted(maps.Values(s.tokens)) }

// sourcesOf returns the places to ask for p, in order.
func (s *settings) sourcesOf(p addr.Provider) []source {
	if !s.explicit {
		return s.implied(p)
	}
	var sources []source
	matches := func(pat pattern) bool { return pat.matches(p) }
	for _, m := range s.methods {
		if slices.ContainsFunc(m.exclude, matches) || len(m.include) > 0 && !slices.ContainsFunc(m.include, matches) {
			continue
		}
		sources = append(sources, cmp.Or[source](m.source, s.registry(p)))
	}
	return sources
}

func (s *settings) registry(p addr.Provider) registry {
	return registry{settings: s, host: p.Host}
}

// implied returns the well-known mirrors that hold any version of p, or else its registry.
func (s *settings) implied(p addr.Provider) []source {
	dirs := []string{s.resolve("terraform.d/plugins"), inHome(".terraform.d/plugins")}
	dataHome := cmp.Or(os.Getenv("XDG_DATA_HOME"), inHome(".local/share"))
	if dataHome != "" {
		dirs = append(dirs, filepath.Join(dataHome, "opentofu/plugins"), filepath.Join(dataHome, "terraform/plugins"))
	}
	for _, dir := range filepath.SplitList(cmp.Or(os.Getenv("XDG_DATA_DIRS"), "/usr/local/share:/usr/share")) {
		dirs = append(dirs, filepath.Join(dir, "terraform/plugins"))
	}
	if runtime.GOOS == "darwin" {
		const support = "/Library/Application Support/io.terraform/plugins"
		dirs = append(dirs, inHome(support), support)
	}
	var sources []source
	for _, dir := range dirs {
		if entries, _ := os.ReadDir(filepath.Join(dir, p.String())); filepath.IsAbs(dir) && len(entries) > 0 {
			sources = append(sources, folder(dir))
		}
	}
	if len(sources) == 0 {
		return []source{s.registry(p)}
	}
	return sources
}

// configFiles returns the CLI configuration's files, the main one first.
func configFiles() []string {
	if named := cmp.Or(os.Getenv("TF_CLI_CONFIG_FILE"), os.Getenv("TERRAFORM_CONFIG")); named != "" {
		return []string{named}
	}
	mains, dir := []string{inHome(".tofurc"), inHome(".terraformrc")}, inHome(".terraform.d")
	if xdg := os.Getenv("XDG_CONFIG_HOME"); xdg != "" {
		mains = append(mains, filepath.Join(xdg, "opentofu/tofurc"))
		if !exists(dir) {
			dir = filepath.Join(xdg, "opentofu")
		}
	}
	var files []string
	if i := slices.IndexFunc(mains, exists); i >= 0 {
		files = append(files, mains[i])
	}
	entries, _ := os.ReadDir(dir) // The folder is optional.
	for _, entry := range entries {
		if strings.HasSuffix(strings.TrimSuffix(entry.Name(), ".json"), ".tfrc") {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	return files
}

// inHome returns "" if there is no home folder.
func inHome(path string) string {
	path, err := home.Expand("~/" + path)
	if err != nil {
		return ""
	}
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
