package request

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/home"
)

// NoVarFile is the var_file of a run with no private tfvars.
const NoVarFile = "none"

// NothingToDo is the error of a request that has, by design, nothing to do.
type NothingToDo struct{ Why string }

func (n NothingToDo) Error() string { return n.Why }

// Resolve checks each option's value and the options that say where things are, and makes paths absolute.
func (req *Request) Resolve() error {
	var faults fault.List
	faults.Add(oneSource(req))
	for _, o := range req.table() {
		faults.Add(o.check())
	}
	if !filepath.IsLocal(req.Env) || strings.ContainsAny(req.Env, `/\`) {
		faults.Add(fault.New(fault.Request, "Invalid vms_env", "%q can't be part of a file name.", req.Env).
			Then("Use a plain name, such as prod."))
	}
	faults.Add(resolveProjectDir(req))
	faults.Add(resolveFingerprints(req))
	faults.Add(resolveProviderEnv(req))
	if strings.EqualFold(req.VarFile, NoVarFile) {
		req.VarFile, req.InventoryDir, req.InventoryDirs = "", "", nil
	}
	for _, o := range req.table() {
		if o.Path != NoPath {
			faults.Add(Absolute(o.Field.(*string)))
		}
	}
	if len(faults) > 0 {
		return faults.Err()
	}
	return resolveVarFile(req)
}

func resolveProjectDir(req *Request) error {
	if req.ProjectDir == "" {
		return nil
	}
	req.ProjectDir = path.Clean(req.ProjectDir)
	if filepath.IsLocal(req.ProjectDir) {
		return nil
	}
	return fault.New(fault.Request, "Invalid vms_project_dir", "%q leads out of the configuration.", req.ProjectDir).
		Then("Give a path inside it, such as envs/prod, or . for its top.")
}

func oneSource(req *Request) error {
	var set []string
	for i, isSet := range []bool{req.RepoURL != "", req.ConfigDir != "", req.Starter} {
		if isSet {
			set = append(set, []string{"vms_repo_url", "vms_config_dir", "vms_starter"}[i])
		}
	}
	const next = "Set exactly one of vms_repo_url, vms_config_dir and vms_starter."
	switch len(set) {
	case 0:
		f := fault.New(fault.Request, "No configuration is named", "Nothing says where the OpenTofu configuration is.")
		if req.ProjectFile != "" {
			return f.In(fault.Place{File: req.ProjectFile}).Then("Set one of repo_url, config_dir and starter there.")
		}
		return f.Then(next + " Or work in a project: fleet-vms init writes one.")
	case 1:
		return nil
	}
	return fault.New(fault.Request, "More than one configuration is named", "%s are set.", strings.Join(set, " and ")).
		Then(next)
}

// Absolute makes a path absolute, with ~ for the home folder. It leaves "" alone.
func Absolute(field *string) error {
	if *field == "" {
		return nil
	}
	expanded, err := home.Expand(*field)
	if err != nil {
		return fault.New(fault.Environment, "HOME is not set", "The path %s needs it.", *field).
			Then("Set HOME, or give the whole path.")
	}
	*field, err = filepath.Abs(expanded)
	return err
}

func resolveVarFile(req *Request) error {
	if req.VarFile != "" {
		if !Exists(req.VarFile) {
			return fault.New(fault.Request, "Variable file not found",
				"vms_var_file names %s, which does not exist.", req.VarFile).Then("Correct the path.")
		}
		return nil
	}
	req.VarFile = findVarFile(req.InventoryDir, req.Env)
	for _, dir := range req.InventoryDirs {
		if other := findVarFile(dir, req.Env); other != "" && !sameFile(other, req.VarFile) {
			return fault.New(fault.Request, "Hosts differ in their variable file",
				"Some hosts have %s beside their inventory and the first does not, but one run serves them all.",
				other).
				Then("Name one file in vms_var_file, or give the hosts of each inventory a play.")
		}
	}
	if req.InventoryDir == "" || req.VarFile != "" {
		return nil
	}
	usual := usualVarFile(req.InventoryDir, req.Env)
	if req.CommandLine && req.ProjectFile != "" && req.InventoryDir == filepath.Dir(req.ProjectFile) {
		return fault.New(fault.Request, "Variable file not found", "There is no %s.", usual).
			Then("Put it there, or set var_file in %s to another file or to none.", req.ProjectFile)
	}
	if req.CommandLine {
		return fault.New(fault.Request, "Variable file not found", "There is no %s.", usual).
			Then("Correct --inventory-dir or --env, or name the file with --var-file.")
	}
	if req.Strict {
		return fault.New(fault.Request, "Variable file not found", "There is no %s, and vms_strict is set.", usual).
			Then("Put it there, name another in vms_var_file, or set that to none.")
	}
	return NothingToDo{"Nothing to do: there is no " + usual + ". To run without one, set vms_var_file to none."}
}

func usualVarFile(inventoryDir, env string) string {
	return filepath.Join(inventoryDir, "opentofu", env+".tfvars")
}

// RootModule returns the root module within the configuration at top. An environment
// that is missing from an envs folder is a slip, and must not lead to another root.
func (req *Request) RootModule(top string) string {
	switch {
	case req.ProjectDir != "":
		return req.ProjectDir
	case Exists(filepath.Join(top, "envs")):
		return filepath.Join("envs", req.Env)
	}
	return "."
}

// findVarFile returns the default var file beside an inventory, or "" if there is none.
func findVarFile(inventoryDir, env string) string {
	usual := usualVarFile(inventoryDir, env)
	for _, file := range []string{usual, usual + ".json"} {
		if inventoryDir != "" && Exists(file) {
			return file
		}
	}
	return ""
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return a == b || (errA == nil && errB == nil && os.SameFile(infoA, infoB))
}

// Exists is true for a file that can't be read or a link that leads nowhere, so that reading it tells why.
func Exists(file string) bool {
	_, err := os.Lstat(file)
	return !errors.Is(err, fs.ErrNotExist)
}
