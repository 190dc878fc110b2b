package handover

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

// watchProvider puts a script before the real provider, by dev_overrides. Each
// start leaves its arguments and environment in the folder returned, in a file named by its process id.
func watchProvider(t *testing.T, f *testkit.Fleet) string {
	t.Helper()
	programs, err := filepath.Glob(filepath.Join(testkit.Mirror(t), "*", "bpg", "proxmox", "*", "*", "terraform-provider-proxmox*"))
	if err != nil || len(programs) != 1 {
		t.Fatalf("the mirror has %v: %v", programs, err)
	}
	seen := t.TempDir()
	script := f.WriteFile("dev/terraform-provider-proxmox",
		fmt.Sprintf("#!/bin/sh\n{ echo \"$@\"; export -p; } >'%s'/$$\nexec '%s' \"$@\"\n", seen, programs[0]))
	must(t, os.Chmod(script, 0o700))
	f.Env["TF_CLI_CONFIG_FILE"] = f.WriteFile("dev.tfrc",
		fmt.Sprintf("provider_installation {\n  dev_overrides {\n    \"bpg/proxmox\" = %q\n  }\n}\n", filepath.Dir(script)))
	return seen
}

func TestTheProviderSeesNoSecretOfOursAndDiesWithUs(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "postgres", nil)
	seen := watchProvider(t, f)
	f.Env["PROXMOX_VE_MIN_TLS"] = "1.3"
	f.AddVM("id01")
	reached, _ := f.HoldRequests(pvesim.Request.IsWrite)
	run := f.StartApply("id01")
	run.Reaches(reached)
	run.Signal(syscall.SIGKILL)
	<-run.Done()

	starts := files(seen)
	if len(starts) == 0 {
		t.Fatal("the provider was not started through dev_overrides")
	}
	for path, environment := range starts {
		wantIn(t, environment, "PROXMOX_VE_MIN_TLS")
		for _, name := range []string{"TF_ENCRYPTION", "PG_CONN_STR", "TF_VAR_"} {
			if strings.Contains(environment, name) {
				t.Errorf("the provider saw %s", name)
			}
		}
		pid, err := strconv.Atoi(filepath.Base(path))
		must(t, err)
		for deadline := time.Now().Add(time.Minute); alive(pid); time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the provider %d outlived the run", pid)
			}
		}
	}
}

// alive does not count a zombie: a container's first process may never reap one.
func alive(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

func TestNoSecretReachesAnOutputOrAFile(t *testing.T) {
	t.Parallel()
	for _, backend := range backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, backend, nil)
			_, token, _ := strings.Cut(f.Sim.Token(), "=")
			secrets := []string{token, "a passphrase for tests alone", testkit.PostgresPassword, "hunter2-first", "hunter2-second"}
			search := func(where, text string) {
				t.Helper()
				for _, secret := range secrets {
					if strings.Contains(text, secret) {
						t.Errorf("%q is in %s", secret, where)
					}
				}
			}
			searchFiles := func() {
				for path, content := range files(f.Dir) {
					search(path, content)
				}
			}
			f.WriteFile("config/envs/prod/note.tf", `
variable "note" { sensitive = true }
output "note" {
  value     = var.note
  sensitive = true
}`)
			f.WriteFile("config/envs/prod/override.tf", `module "vm" { note = var.note }`)
			f.WriteFile("config/modules/vm/note.tf", `variable "note" {}`)
			f.WriteFile("config/modules/vm/override.tf", `resource "proxmox_virtual_environment_vm" "this" { description = "is ${var.note}" }`)
			f.Env["TF_VAR_note"], f.Env["TF_LOG"], f.Env["TF_LOG_PATH"] = "hunter2-first", "TRACE", filepath.Join(f.Dir, "trace.log")
			f.AddVM("id01")

			reached, release := f.HoldRequests(pvesim.Request.IsWrite)
			run := f.StartApply("id01")
			run.Reaches(reached)
			searchFiles()
			release()
			outcomes := []*testkit.Outcome{run.Wait().OK()}
			wantOption(t, f, "id01", "description", "is hunter2-first")

			f.Env["TF_VAR_note"] = "hunter2-second"
			loud := values{"hosts": "id01", "_ansible_verbosity": 6, "_ansible_diff": true, "_ansible_check_mode": true}
			outcomes = append(outcomes, f.Module(loud).OK(), f.CLI("plan", "id01"), f.CLI("show", "id01").OK(), f.CLI("output").OK())
			f.Sim.Inject(pvesim.Fault{Method: "PUT", Times: pvesim.Always, Message: "refused hunter2-second for " + f.Sim.Token()})
			failed := f.Apply("id01")
			wantIn(t, failed.Hosts["id01"].Msg, "refused")

			f.Env["TF_VAR_server_api_tokens"] = `{"pve": "` + f.Sim.Token()
			outcomes = append(outcomes, failed, f.Apply("id01").Refused("server_api_tokens"))
			f.Env["TF_VAR_server_api_tokens"] = `{"pve": "` + token + `"}`
			outcomes = append(outcomes, f.Apply("id01"))
			f.Env["TF_ENCRYPTION"] = strings.Replace(testkit.Encryption, `alone"`, "alone", 1)
			outcomes = append(outcomes, f.Apply("id01").Refused("TF_ENCRYPTION"))

			for _, o := range outcomes {
				search(o.String(), o.String())
			}
			searchFiles()
		})
	}
}
