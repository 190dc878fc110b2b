package testkit

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// TofuRunner is real tofu on a Fleet's configuration, tfvars and state. It
// works in a copy of the configuration, made afresh for each command.
type TofuRunner struct {
	fleet       *Fleet
	program     string
	copy        string
	initialized bool
}

// Tofu returns the runner for one of the TofuVersions.
func (f *Fleet) Tofu(version string) *TofuRunner {
	f.t.Helper()
	if f.tofus[version] == nil {
		f.tofus[version] = &TofuRunner{fleet: f, program: Tofu(f.t, version), copy: f.folder("tofu-" + version)}
	}
	return f.tofus[version]
}

// TofuPlansNoChange fails the test unless the newest tofu finds nothing to do.
func (f *Fleet) TofuPlansNoChange() {
	f.t.Helper()
	f.Tofu(TofuVersions[0]).PlansNoChange()
}

// PlansNoChange fails the test unless a plan of the whole configuration changes no resource and no output.
func (r *TofuRunner) PlansNoChange() {
	r.fleet.t.Helper()
	if o := r.Run("plan", "-detailed-exitcode"); o.Code != 0 {
		r.fleet.t.Fatalf("want no change from %v", o)
	}
}

// Apply applies, and fails the test if that fails.
func (r *TofuRunner) Apply(args ...string) *Outcome {
	r.fleet.t.Helper()
	return r.Run(append([]string{"apply", "-auto-approve"}, args...)...).OK()
}

// Run runs one command, after `tofu init` if it is the first. Run init again after adding a provider or a module.
func (r *TofuRunner) Run(args ...string) *Outcome {
	r.fleet.t.Helper()
	return r.Start(args...).Wait()
}

// Start is Run in the background.
func (r *TofuRunner) Start(args ...string) *Process {
	r.fleet.t.Helper()
	r.refreshCopy()
	if !r.initialized && args[0] != "init" {
		r.start("init").Wait().OK()
	}
	r.initialized = true
	return r.start(args...)
}

func (r *TofuRunner) root() string { return filepath.Join(r.copy, "envs", "prod") }

func (r *TofuRunner) start(args ...string) *Process {
	f := r.fleet
	f.t.Helper()
	for name, value := range map[string]string{
		"TF_INPUT": "0", "TF_IN_AUTOMATION": "1", "TF_CLI_ARGS": "-no-color",
		// These spare tofu a key pair for each start of a provider, and both of them most collections.
		"TF_DISABLE_PLUGIN_TLS": "1", "GOGC": "800",
	} {
		if _, own := f.Env[name]; !own {
			f.Env[name] = value
			defer delete(f.Env, name)
		}
	}
	return f.StartProgram(r.program, append([]string{"-chdir=" + r.root()}, args...)...)
}

// refreshCopy lays the private files into the copy as a tofu-based role does.
func (r *TofuRunner) refreshCopy() {
	f := r.fleet
	f.t.Helper()
	f.Save()
	check(f.t, filepath.WalkDir(r.copy, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || strings.Contains(path, ".terraform") || entry.IsDir() {
			return err
		}
		return os.Remove(path)
	}))
	_, err := os.Stat(filepath.Join(f.ConfigDir, "envs", "prod", ".terraform.lock.hcl"))
	if err == nil {
		_ = os.Remove(filepath.Join(r.root(), ".terraform.lock.hcl")) // the configuration brings its own
	}
	check(f.t, os.CopyFS(r.copy, os.DirFS(f.ConfigDir)))

	name := "private.auto.tfvars"
	if strings.HasSuffix(f.VarFile, ".json") {
		name += ".json"
	}
	variables, err := os.ReadFile(f.VarFile)
	check(f.t, err)
	f.WriteFile(filepath.Join(r.root(), name), string(variables))
	if f.Database == "" && f.Bucket == nil && f.Env["TF_HTTP_ADDRESS"] == "" {
		f.WriteFile(filepath.Join(r.root(), "zz_backend_override.tf"), fmt.Sprintf("terraform {\n  backend \"local\" {\n    path = %q\n  }\n}\n", f.StateFile))
	}
}
