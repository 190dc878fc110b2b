// Package imports tests fleet-vms discover and fleet-vms import.
package imports

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"fleet.vms/internal/importer"
	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const requirement = `terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}
`

type options = map[string]string

// rig is a fleet whose provider takes its server from the environment.
type rig struct {
	*testkit.Fleet
	t *testing.T
}

func newRigOf(t *testing.T, files fstest.MapFS, variables string) *rig {
	t.Helper()
	f := testkit.NewFleet(t, testkit.FleetOptions{Config: files})
	f.WriteVarFile(variables + "\n")
	delete(f.Env, "TF_VAR_server_api_tokens")
	f.Env["PROXMOX_VE_ENDPOINT"], f.Env["PROXMOX_VE_API_TOKEN"] = f.Sim.Endpoint(), f.Sim.Token()
	f.Env["PROXMOX_VE_INSECURE"] = "true"
	return &rig{Fleet: f, t: t}
}

// newRig has one file, in which VM stands for the provider's type.
func newRig(t *testing.T, main string) *rig {
	t.Helper()
	t.Parallel()
	main = strings.ReplaceAll(main, `"VM"`, `"proxmox_virtual_environment_vm"`)
	return newRigOf(t, fstest.MapFS{"envs/prod/main.tf": {Data: []byte(requirement + main)}}, "")
}

// newProject has the configuration that fleet-vms init writes.
func newProject(t *testing.T, variables string) *rig {
	t.Helper()
	t.Parallel()
	files := testkit.GeneralConfig(t)
	r := newRigOf(t, files, variables)
	r.Env["TF_VAR_endpoint"] = r.Sim.Endpoint()
	return r
}

// small is a stopped VM with little in it.
func small(vmid int, name string) pvesim.Guest {
	return pvesim.Guest{VMID: vmid, Config: options{
		"name": name, "memory": "1024", "ostype": "l26", "scsi0": "local-zfs:8", "net0": "virtio,bridge=vmbr0",
	}}
}

type outcome struct {
	importer.Result
	process *testkit.Outcome
}

// run runs a command that must end with an exit code, and must write nothing to Proxmox.
func (r *rig) run(code int, args ...string) outcome {
	r.t.Helper()
	r.Sim.Reset()
	o := outcome{process: r.CLI(append(args, "--json")...)}
	if err := json.Unmarshal([]byte(o.process.Stdout), &o.Result); err != nil || o.process.Code != code {
		r.t.Fatalf("want the exit code %d of %v", code, o.process)
	}
	r.NoWrites()
	return o
}

func (o outcome) guest(vmid int) importer.Guest {
	if i := slices.IndexFunc(o.Guests, func(g importer.Guest) bool { return g.VMID == vmid }); i >= 0 {
		return o.Guests[i]
	}
	return importer.Guest{}
}

func (r *rig) path(name string) string { return filepath.Join(r.ConfigDir, "envs", "prod", name) }

func (r *rig) read(name string) string {
	r.t.Helper()
	text, err := os.ReadFile(r.path(name))
	if err != nil {
		r.t.Fatal(err)
	}
	return string(text)
}

func (r *rig) edit(name, old, replacement string) {
	r.t.Helper()
	r.has(r.read(name), old)
	r.WriteFile(r.path(name), strings.Replace(r.read(name), old, replacement, 1))
}

// files returns the text of every file of the configuration and the state, by its path.
func (r *rig) files() map[string]string {
	all := map[string]string{}
	for _, dir := range []string{r.ConfigDir, filepath.Dir(r.StateFile)} {
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error { // There may be no state yet.
			if text, err := os.ReadFile(path); err == nil {
				all[path] = string(text)
			}
			return nil
		})
	}
	return all
}

func (r *rig) has(text string, words ...string) {
	r.t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			r.t.Errorf("%q is missing from\n%s", word, text)
		}
	}
}

// hostsAre fails the test unless the inventory has just these hosts, each as HOST=VMID.
func (r *rig) hostsAre(want ...string) {
	r.t.Helper()
	answer := r.askInventory()
	var inventory struct {
		Hosts []struct {
			Name string
			Vars struct {
				Guest struct {
					VMID int `json:"vm_id"`
				} `json:"vms_guest"`
			}
		}
	}
	if err := json.Unmarshal(answer, &inventory); err != nil {
		r.t.Fatal(err)
	}
	var got []string
	for _, h := range inventory.Hosts {
		got = append(got, fmt.Sprintf("%s=%d", h.Name, h.Vars.Guest.VMID))
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.t.Fatalf("the hosts are\n%q, not\n%q\n%s", got, want, answer)
	}
}

// askInventory asks as the inventory plugin does, which keeps stdin open until it has the answer.
func (r *rig) askInventory() []byte {
	r.t.Helper()
	request, _ := json.Marshal(testkit.Values{"caller": "inventory", "options": options{ // Plain data always encodes.
		"config_dir": r.ConfigDir, "var_file": r.VarFile, "backend": "local", "local_state_dir": filepath.Dir(r.StateFile),
	}})
	cmd := exec.Command(testkit.Binary(r.t), "--ansible-plugin")
	cmd.Dir, cmd.Env = r.Dir, r.Environ()
	stdin, err := cmd.StdinPipe()
	if err == nil {
		_, err = stdin.Write(append(request, '\n'))
	}
	if err != nil {
		r.t.Fatal(err)
	}
	answer, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("the inventory failed: %v\n%s", err, answer)
	}
	return answer
}
