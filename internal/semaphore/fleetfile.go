package semaphore

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/projectfile"
	"fleet.vms/internal/request"
	"fleet.vms/internal/tofu/config"
)

// backendSecrets names the variables that open each backend.
var backendSecrets = map[string][]string{
	"pg":   {"PG_CONN_STR"},
	"s3":   {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"},
	"http": {"TF_HTTP_USERNAME", "TF_HTTP_PASSWORD"},
}

// takenSettings are those that say something about Semaphore's project.
var takenSettings = []string{
	"config_dir", "env", "project_dir", "var_file", "backend", "local_state_dir", "required_env", "last",
}

// fleetFile is a repo's fleet-vms.yml. It becomes Semaphore's inventory, which hands the role every setting.
// So none is copied, and an edit there needs no new setup.
type fleetFile struct {
	repo, name string
	req        request.Request // has no default but that of env
	root       *config.Module  // nil unless the configuration is on disk, and can be read
	hasLast    bool
}

// readFleetFile returns nil if the repo has none.
func readFleetFile(repo string) (*fleetFile, error) {
	if err := request.Absolute(&repo); err != nil {
		return nil, err
	}
	exists := func(name string) bool { return request.Exists(filepath.Join(repo, name)) }
	i := slices.IndexFunc(projectfile.Names, exists)
	if i < 0 {
		return nil, nil
	}
	f := &fleetFile{repo: repo, name: projectfile.Names[i]}
	file, err := projectfile.Read(filepath.Join(repo, f.name))
	if errors.Is(err, projectfile.ErrNotOurs) {
		return nil, nil // A playbook may well have this name.
	}
	if err != nil {
		return nil, err
	}
	f.req.Env = request.Defaults().Env
	err = file.Apply(&f.req, func(o request.Option) bool {
		return !slices.Contains(takenSettings, o.Name) || file.NeedsAnsible(o.Name)
	})
	f.root = f.readRoot()
	f.hasLast = len(f.req.Last) > 0 || file.NeedsAnsible("last")
	return f, err
}

// readRoot fetches nothing. A fault in the configuration is for a plan to tell of.
func (f *fleetFile) readRoot() *config.Module {
	if f.req.ConfigDir == "" {
		return nil
	}
	dir := f.req.RootModule(f.req.ConfigDir)
	fetch := func(config.Remote) (config.Fetched, error) {
		return config.Fetched{Unavailable: errors.ErrUnsupported}, nil
	}
	inputs := func(*config.Module) (map[string]cty.Value, error) { return nil, errors.ErrUnsupported }
	c, err := config.Load(filepath.Join(f.req.ConfigDir, dir), dir, "default", fetch, inputs)
	if err != nil {
		return nil
	}
	return c.Root
}

// backend returns where the state is. A configuration that can't be seen is taken to be like the starter.
func (f *fleetFile) backend() string {
	switch {
	case f.root == nil:
		return cmp.Or(f.req.Backend, "pg")
	case f.root.Backend == nil:
		return cmp.Or(f.req.Backend, "local")
	}
	return cmp.Or(f.req.Backend, f.root.Backend.Type)
}

// secrets returns the variables that a run needs.
func (f *fleetFile) secrets() []string {
	var names []string
	if f.root == nil || len(f.root.Encryption) > 0 {
		names = append(names, "TF_ENCRYPTION")
	}
	for _, name := range slices.Concat(f.logins(), backendSecrets[f.backend()], f.req.RequiredEnv) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// logins returns the variables that hold the token: the configuration's own, or else the provider's.
func (f *fleetFile) logins() (names []string) {
	const starters = "server_api_tokens"
	if f.root == nil {
		return []string{"TF_VAR_" + starters}
	}
	hasToken := false
	for _, name := range config.Names(f.root.Variables) {
		if v := f.root.Variables[name]; v.Sensitive && (v.Required() || name == starters) {
			names = append(names, "TF_VAR_"+name)
			hasToken = hasToken || strings.Contains(name, "token")
		}
	}
	if !hasToken {
		names = append(names, "PROXMOX_VE_API_TOKEN")
	}
	return names
}

var blankVM = regexp.MustCompile(`(?m)^semaphore_vm: "".*$`)

// fillIn returns Semaphore's project file without the blanks that this file can fill.
func (f *fleetFile) fillIn(project string) string {
	const usualPath = `  path: ""  # within its repo; opentofu/prod.tfvars lies beside it`
	project = strings.Replace(project, usualPath, "  path: "+f.name+"  # it gives the hosts, and the role's settings", 1)
	if f.hasLast { // A copy would override it, and so hide each later edit from Semaphore.
		project = blankVM.ReplaceAllLiteralString(project,
			"semaphore_vm: []  # last in "+f.name+" holds, and must name the VM that Semaphore lives on")
	}
	head, rest, _ := strings.Cut(project, "\nsecrets:\n")
	_, tail, _ := strings.Cut(rest, "\n\n")
	var list strings.Builder
	for _, name := range f.secrets() {
		if !variableName.MatchString(name) { // Quoted, it is left for setup to refuse.
			name = jsonText(name)
		}
		list.WriteString("  - " + name + "\n")
	}
	return head + "\nsecrets:\n" + list.String() + "\n" + tail
}

// warnings says what works from this folder, and will not from Semaphore's clone of it.
func (f *fleetFile) warnings() (texts []string) {
	switch backend := f.backend(); {
	case backend == "local":
		texts = append(texts, "The state is in a file on this machine, so Semaphore may begin with an empty one. "+
			"Move it with fleet-vms state migrate --to pg, set backend: pg in "+f.name+
			", and list PG_CONN_STR under secrets in "+FileName+".")
	case backend == "http" && f.req.LocalStateDir == "":
		texts = append(texts, "With http, the journal would be kept in Semaphore's scratch folder. "+
			"Use pg or s3, or set local_state_dir in "+f.name+" to a lasting folder.")
	}
	for _, setting := range [][2]string{{"config_dir", f.req.ConfigDir}, {"var_file", f.req.VarFile}} {
		name, path := setting[0], setting[1]
		within, err := filepath.Rel(f.repo, path)
		if path != "" && !strings.EqualFold(path, request.NoVarFile) && (err != nil || !filepath.IsLocal(within)) {
			texts = append(texts, fmt.Sprintf("%s in %s lies outside the repo, so Semaphore's clone lacks it. "+
				"Move it in, or give an absolute path that each runner has.", name, f.name))
		}
	}
	return texts
}
