package store

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/fault"
)

const (
	defaultWorkspace = "default"
	usualFile        = "terraform.tfstate"
)

// Backend is a backend block, evaluated.
type Backend struct {
	Type      string               // "local", "pg", "s3" or "http"; "" is local
	Arguments map[string]cty.Value // may be nil
	Dir       string               // the root module, where relative paths start
	Workspace string               // "" is the default one
	At        fault.Place

	LocalDir string             // a lasting folder on this machine, which an http backend needs for its lock
	Warn     func(*fault.Fault) // may be nil
}

// Locate returns the location of the workspace's state. It connects to nothing and creates nothing.
func Locate(b Backend) (Location, error) {
	workspace := cmp.Or(b.Workspace, defaultWorkspace)
	if !isWorkspaceName(workspace) {
		return nil, fault.New(fault.Configuration, "Invalid workspace",
			"%.100q can't be the name of a workspace.", workspace).
			In(b.At).Then("Use a name of letters, digits, dashes and underscores.")
	}
	switch b.Type {
	case "pg":
		return locatePostgres(b, workspace)
	case "s3":
		return locateS3(b)
	case "http":
		return locateHTTP(b, workspace)
	case "local", "":
		return locateFile(b, workspace)
	}
	return nil, fault.New(fault.Configuration, "Unsupported backend",
		"The backend %q is not supported; only local, pg, s3 and http are.", b.Type).
		In(b.At).Then("Move the state to one of those with tofu init -migrate-state. " +
		"Or save it with tofu state pull, set vms_backend, and run fleet-vms state restore --file.")
}

func locateFile(b Backend, workspace string) (Location, error) {
	args, err := b.strings(fileArguments...)
	if err != nil {
		return nil, err
	}
	path := cmp.Or(args["path"], usualFile)
	if workspace != defaultWorkspace {
		path = filepath.Join(cmp.Or(args["workspace_dir"], "terraform.tfstate.d"), workspace, usualFile)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(b.Dir, path)
	}
	path, err = filepath.Abs(path)
	return File(path), err
}

// DataDir returns the folder in which tofu keeps its notes on the root module in dir.
func DataDir(dir string) string {
	data := cmp.Or(os.Getenv("TF_DATA_DIR"), ".terraform")
	if filepath.IsAbs(data) {
		return data
	}
	return filepath.Join(dir, data)
}

// Workspace returns the workspace that TF_WORKSPACE or the root module in dir selects.
func Workspace(dir string) (string, error) {
	name := os.Getenv("TF_WORKSPACE")
	if name == "" {
		text, err := os.ReadFile(filepath.Join(DataDir(dir), "environment"))
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return "", fault.New(fault.Environment, "Unknown workspace",
				"The selected workspace can't be read: %w.", err).
				Then("Make that file readable, or set TF_WORKSPACE.")
		}
		name = cmp.Or(strings.TrimSpace(string(text)), defaultWorkspace)
	}
	if !isWorkspaceName(name) {
		return "", fault.New(fault.Environment, "Invalid workspace", "%.100q can't be the name of a workspace.", name).
			Then("Set TF_WORKSPACE to a name of letters, digits, dashes and underscores, or unset it.")
	}
	return name, nil
}

func isWorkspaceName(name string) bool {
	return url.PathEscape(name) == name && name != "." && name != ".."
}

// strings returns the arguments that are not null, as text, and refuses any that is not known.
func (b Backend) strings(known ...string) (map[string]string, error) {
	args := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(b.Arguments)) {
		if !slices.Contains(known, name) {
			return nil, fault.New(fault.Configuration, "Unsupported backend argument",
				"The %s backend takes no argument %q.", cmp.Or(b.Type, "local"), name).
				In(b.At).Then("Use only these: %s.", strings.Join(known, ", "))
		}
		value, _ := b.Arguments[name].UnmarkDeep()
		value, err := convert.Convert(value, cty.String)
		if err != nil || !value.IsKnown() {
			return nil, b.invalid(name, "a plain value that is known before planning")
		}
		if !value.IsNull() {
			args[name] = value.AsString()
		}
	}
	return args, nil
}

func (b Backend) invalid(name, want string) error {
	return fault.New(fault.Configuration, "Invalid backend argument", "%s is not %s.", name, want).
		In(b.At).Then("Correct it in the backend block, vms_backend_config or the environment.")
}

func locatePostgres(b Backend, workspace string) (Location, error) {
	args, err := b.strings(pgArguments...)
	if err != nil {
		return nil, err
	}
	option := func(name, otherwise string) string {
		return cmp.Or(args[name], os.Getenv("PG_"+strings.ToUpper(name)), otherwise)
	}
	p := &postgres{
		workspace: workspace,
		schema:    option("schema_name", "terraform_remote_state"),
		table:     option("table_name", "states"),
		index:     option("index_name", "states_by_name"),
	}
	skips := []struct {
		name string
		into *bool
	}{
		{"skip_schema_creation", &p.skipSchema},
		{"skip_table_creation", &p.skipTable},
		{"skip_index_creation", &p.skipIndex},
	}
	for _, skip := range skips {
		if *skip.into, err = strconv.ParseBool(option(skip.name, "false")); err != nil {
			return nil, b.invalid(skip.name, "true or false")
		}
	}
	text := option("conn_str", "")
	// For OpenTofu an empty conn_str hides PG_CONN_STR, and leaves all to PGHOST and its like.
	if given, isSet := args["conn_str"]; isSet && given == "" && environmentNamesDatabase() {
		text = ""
	}
	if p.connection, err = parseConnection(text); err != nil {
		return nil, err
	}
	return p, nil
}
