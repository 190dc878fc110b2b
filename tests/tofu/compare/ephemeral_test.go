package compare

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
)

// keepsNowhere checks all that runs have left: the state, the records beside it, and the cache.
func (w alone) keepsNowhere(secrets ...string) {
	w.t.Helper()
	for _, top := range []string{w.stateDir, w.home} {
		must(w.t, filepath.WalkDir(top, func(path string, d fs.DirEntry, err error) error {
			if err != nil || !d.Type().IsRegular() {
				return err
			}
			text, err := os.ReadFile(path)
			for _, secret := range secrets {
				if strings.Contains(string(text), secret) {
					w.t.Errorf("%s has %s", path, secret)
				}
			}
			return err
		}))
	}
}

func TestTheProxmoxTokenComesFromAnEphemeralResource(t *testing.T) {
	t.Parallel()
	const reader, writer = "reads@pve!t=reading-secret", "writes@pve!t=writing-secret"
	w := newAlone(t, `ephemeral "mock_secret" "token" { name = "token" }
provider "proxmox" { api_token = ephemeral.mock_secret.token.value }
resource "proxmox_virtual_environment_vm" "vm" {
  for_each  = toset(["a", "b"])
  name      = each.key
  node_name = "pve1"
  cpu { cores = 1 }
}`)
	w.do("env", []string{"PROXMOX_VE_API_TOKEN=", "XDG_CACHE_HOME=" + filepath.Join(w.home, "cache")})
	host := []string{"--target", `proxmox_virtual_environment_vm.vm["{name}"]`, "a"}
	const vm, opened = `proxmox_virtual_environment_vm.vm["a"]`, "open token\nclose token"
	run := func(events string, args ...string) told {
		t.Helper()
		w.do("write", []string{"events", ""})
		result := w.ours("apply", append(args, host...)...).says("!-secret")
		w.wantFile("events", events)
		return result
	}
	run("").fails("No such secret", "main.tf line 1")

	// The plan's token is revoked as soon as the apply has asked for its own.
	w.sim.SetToken(reader, pvesim.ACL{"/": w.sim.Privileges()})
	w.do("write", []string{"token", reader})
	w.ours("plan", host...).does(vm + "=create")
	w.sim.SetToken(writer, pvesim.ACL{"/": w.sim.Privileges()})
	w.do("write", []string{"writer", writer})
	w.change(`name = "token"`, `name = terraform.applying ? "writer" : "token"`)
	w.sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
		if r.IsWrite() {
			w.sim.SetToken(reader, pvesim.ACL{})
		}
	}})
	run(opened + "\nopen writer\nclose writer").does(vm + "=create")
	if guests := w.sim.Guests(); len(guests) != 1 || !guests[0].Running {
		t.Fatalf("want one guest that runs: %v", guests)
	}

	w.do("write", []string{"token", writer})
	w.change(`terraform.applying ? "writer" : `, "")
	run(opened).does()
	w.change("cores = 1", "cores = 2")
	run(opened+"\n"+opened, "--values").does(vm + "=update")
	run(opened+"\n"+opened, "--state", "absent", "--allow", "a:destroy").does(vm + "=delete")
	w.keepsNowhere("reading-secret", "writing-secret")
	if kept, _ := filepath.Glob(filepath.Join(w.home, "cache", "*", "idle", "*")); len(kept) > 0 {
		t.Errorf("a hash of the token is kept in %s", kept)
	}
}

func TestAnEphemeralResourceIsRenewedAndNeedsNoSlot(t *testing.T) {
	t.Parallel()
	w := newAlone(t, `ephemeral "mock_secret" "a" {
  name   = terraform.applying ? "late" : "early"
  renews = terraform.applying
}
resource "terraform_data" "a" {
  provisioner "local-exec" { command = "until grep -q renew events; do sleep 0.05; done # ${ephemeral.mock_secret.a.value}" }
}
-- early --
-- late --`)
	w.ours("apply", "--parallelism", "1").does("terraform_data.a=create")
	w.wantFile("events", "open early\nclose early\nopen late\nrenew late\nclose late as renewed")
}

func TestAnInterruptedRunClosesItsEphemeralResources(t *testing.T) {
	t.Parallel()
	w := newAlone(t, `ephemeral "mock_secret" "a" { name = "secret" }
resource "terraform_data" "a" {
  provisioner "local-exec" { command = "echo yes > begun; sleep 300 # ${ephemeral.mock_secret.a.value}" }
}
-- secret --`)
	run := w.startApply()
	eventually(t, "the command began", func() bool { return w.file("begun") != "" })
	must(t, run.Process.Signal(os.Interrupt))
	if run.Wait() == nil {
		t.Fatal("the run succeeded")
	}
	w.wantFile("events", "open secret\nclose secret\nopen secret\nclose secret")
}

func TestAWriteOnlyValueIsInNoPlan(t *testing.T) {
	t.Parallel()
	w := newAlone(t, `variable "password" { ephemeral = true }
resource "mock_login" "a" {
  name        = "a"
  password_wo = var.password
}
resource "mock_login" "b" {
  name        = "b"
  password_wo = "written-out"
  provisioner "local-exec" { command = "cat out/b; echo ${var.password}" }
  provisioner "local-exec" { command = "cat out/b" }
}`)
	w.do("env", []string{"TF_VAR_password=first-password"})
	plan := w.ours("plan", "--values").does("mock_login.a=create", "mock_login.b=create").says("!first-", "!written-out")
	w.do("env", []string{"TF_VAR_password=second-password"})
	w.ours("apply", "--approve", plan.Digest).does("mock_login.a=create", "mock_login.b=create").
		says("!second-", "!written-out")
	w.wantFile("out/a", "apply  second-password")
	w.wantFile("out/b", "apply  written-out")
	w.keepsNowhere("second-password", "written-out")
}

func TestTryDoesNotSwallowACallThatGotNoAnswer(t *testing.T) {
	t.Parallel()
	w := newAlone(t, `terraform {
  required_providers {
    mock = { source = "hashicorp/mock" }
  }
}
resource "terraform_data" "a" { input = try(provider::mock::join("-", "exit"), "fallback") }`)
	w.ours("apply").fails("Provider crashed")
	w.change(`"exit"`, `""`)
	w.ours("apply").does("terraform_data.a=create")
	w.stores("fallback")
}
