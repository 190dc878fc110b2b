package compare

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/internal/report"
)

const theVM = "proxmox_virtual_environment_vm.a"

func vmWith(text string) string {
	return `resource "proxmox_virtual_environment_vm" "a" {
  name      = "a"
  node_name = "pve1"
  ` + text + "\n}\n"
}

func TestThePlanAndItsDigestHaveTheCommand(t *testing.T) {
	t.Parallel()
	w := newAlone(t, `variable "word" {}
resource "terraform_data" "a" {
  provisioner "local-exec" { command = "echo ${var.word} > ran" }
}`)
	w.do("env", []string{"TF_VAR_word=one"})
	plan := w.ours("plan").does("terraform_data.a=create")
	has := (&match{t: t}).has
	has("the table", plan.Table[1], []string{"runs on this machine, after its create: echo one > ran"})
	has("the diff", report.Diff(plan.Changes), []string{`local-exec: {command="echo one > ran"} (after its create, from main.tf line 3)`})
	w.do("env", []string{"TF_VAR_word=two"})
	w.ours("apply", "--approve", plan.Digest).fails("the changes")
	w.wantFile("ran", "")
	w.ours("apply", "--approve", w.ours("plan").Digest).does("terraform_data.a=create")
	w.wantFile("ran", "two")
	w.ours("plan").does().says("!echo")
}

func TestACommandShowsItsOutputAndNoSecret(t *testing.T) {
	t.Parallel()
	w := newAlone(t, `variable "password" { sensitive = true }
resource "terraform_data" "a" {
  provisioner "local-exec" { command = "echo shown-$((1+1)); cat copy; echo $WANTED $OTHER $TF_VAR_password > seen" }
  provisioner "local-exec" {
    command = "echo quiet-$((1+2)) # unsaid"
    quiet   = true
  }
  provisioner "local-exec" {
    command     = "echo hidden-$((2+2)); echo $P | rev; exit 1"
    environment = { P = var.password }
  }
}`)
	w.do("env", []string{"TF_VAR_password=correct-horse", "WANTED=wanted", "OTHER=other"})
	w.do("write", []string{"copy", `it is correct-horse\n`})
	w.ours("apply", "--provider-env", "WANT*").fails("exit status 1").says(
		"terraform_data.a (local-exec): shown-2", "it is (sensitive)", "quiet-3",
		"!unsaid", "!hidden-4", "!correct-horse", "!esroh")
	w.wantFile("seen", "wanted")
}

func TestACommandEndsWithTheRunAndLeavesItsGuestTainted(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			// What the shell starts holds a pipe open, which tells whether it lives.
			w := newAlone(t, vmWith(`provisioner "local-exec" {
    command    = "test -e begun || { (echo yes > begun; sleep 300) > pipe & wait; }"
    on_failure = continue
  }`))
			pipe := filepath.Join(w.dir, "pipe")
			must(t, syscall.Mkfifo(pipe, 0o600))
			reader, err := syscall.Open(pipe, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
			must(t, err)
			defer func() { _ = syscall.Close(reader) }()
			run := w.startApply()
			eventually(t, "the command began", func() bool { return w.file("begun") != "" })
			must(t, run.Process.Signal(signal))
			if run.Wait() == nil {
				t.Fatal("the run succeeded")
			}
			eventually(t, "what the command started ended", func() bool {
				_, err := syscall.Read(reader, make([]byte, 1))
				return err == nil
			})
			w.ours("apply").fails("would be replaced", "tainted")
			w.ours("apply", "--allow", theVM+":replace").does(theVM + "=replace")
			w.stores("!tainted")
		})
	}
}

func TestACreateThatIsFinishedLaterRunsItsCommandsThen(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(alone){
		"its first start fails": func(w alone) {
			w.do("sim", []string{"break", http.MethodPost, "/status/start"})
			w.ours("apply").fails("out of order")
			w.ours("apply").fails("out of order")
			w.do("sim", []string{"mend", "all"})
		},
		"the run is killed before it has stored the guest": func(w alone) {
			var starting atomic.Bool
			killed := make(chan struct{})
			w.sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
				if strings.HasSuffix(r.Path, "/status/start") && !starting.Swap(true) {
					<-killed
				}
			}})
			run := w.startApply()
			eventually(w.t, "the guest was to start", starting.Load)
			must(w.t, run.Process.Kill())
			_ = run.Wait()
			close(killed)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newAlone(t, vmWith(`provisioner "local-exec" { command = "echo ${self.started} >> ran" }`))
			interrupt(w)
			w.wantFile("ran", "")
			w.ours("apply").says("runs on this machine", `"errors": []`, `!"action": "create"`, `!"action": "replace"`)
			w.wantFile("ran", "true")
			w.stores("!tainted")
			w.ours("apply").does().says("!Unsettled")
		})
	}
}

func TestTheCommandsOfAFinishedCreateWaitForItsAddresses(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			w := newAlone(t, vmWith(`vm_id = 101
  agent { enabled = true }
  network_device {}
  provisioner "local-exec" { command = "echo ${self.ipv4_addresses[1][0]} >> ran" }`))
			w.sim.SetAgent("a", pvesim.Agent{Silent: true})
			run := w.startApply()
			eventually(t, "the guest ran", func() bool { return len(w.sim.Guests()) > 0 && w.sim.Guests()[0].Running })
			must(t, run.Process.Signal(signal))
			_ = run.Wait()
			w.ours("plan").says("runs on this machine", `"errors": []`)
			// The agent stays silent until the run that finishes the guest has planned.
			var asked atomic.Int32
			w.sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
				if strings.Contains(r.Path, "/agent/") && asked.Add(1) == 3 {
					w.sim.SetAgent("a", pvesim.Agent{})
				}
			}})
			w.ours("apply").says(`"errors": []`)
			w.wantFile("ran", "198.51.100.102")
			w.stores("!tainted")
		})
	}
}

func TestAHostsRunHasTheCommandsThatGoWithItsGuest(t *testing.T) {
	t.Parallel()
	w := newAlone(t, `ephemeral "random_password" "unused" { length = 8 }
resource "proxmox_virtual_environment_vm" "vm" {
  for_each  = { a = 101, b = 102 }
  name      = each.key
  vm_id     = each.value
  node_name = "pve1"
  provisioner "local-exec" {
    when    = destroy
    command = "echo destroy ${each.key} ${self.vm_id} >> ran"
  }
}
ephemeral "random_password" "own" {
  for_each = { a = 101, b = 102 }
  length   = each.value
}
resource "terraform_data" "install" {
  for_each = toset(["a", "b"])
  provisioner "local-exec" {
    command = "echo install ${proxmox_virtual_environment_vm.vm[each.key].id} ${length(ephemeral.random_password.own[each.key].result)} >> ran"
  }
}
resource "terraform_data" "remote" {
  connection { host = proxmox_virtual_environment_vm.vm["b"].name }
  provisioner "remote-exec" { inline = ["true"] }
}`)
	const vm, install = `proxmox_virtual_environment_vm.vm["a"]`, `terraform_data.install["a"]`
	w.ours("apply", "--target", "auto", "b").fails("remote-exec")
	w.ours("apply", "--target", "auto", "a").does(vm+"=create", install+"=create").says(`"warnings": []`)
	w.ours("apply", "--target", "auto", "a").does().says(`"warnings": []`)
	w.ours("apply", "--target", "auto", "a", "--state", "absent", "--allow", "a:destroy").
		does(vm+"=delete", install+"=delete")
	w.wantFile("ran", "install 101 101\ndestroy a 101")
}

func TestNothingIsDestroyedInAModuleThatCannotBeRead(t *testing.T) {
	t.Parallel()
	w := newAlone(t, "module \"m\" { source = \"./m\" }\n-- m/main.tf --\nresource \"terraform_data\" \"a\" {}")
	const object = "module.m.terraform_data.a"
	w.ours("apply").does(object + "=create")
	w.change("./m", "s3::m")
	w.ours("apply", "--extra-target", "module.m", "--state", "absent", "--allow", object+":destroy").fails("main.tf line 1")

	// Nor is one that tofu has installed, and whose files are gone.
	w.do("write", []string{".terraform/modules/modules.json", `{"Modules": [{"Key": "m", "Source": "s3::m", "Dir": "m"}]}`})
	w.ours("apply").does()
	w.do("rm", []string{"m/main.tf"})
	w.ours("apply", "--allow", object+":destroy").fails("no .tf or .tofu file", "main.tf line 1")
	w.stores("terraform_data")
}

func TestTheCommandOfADestroyMayCallAProvidersFunction(t *testing.T) {
	t.Parallel()
	const requirement = "terraform {\n required_providers {\n mock = { source = \"hashicorp/mock\" }\n}\n}\n"
	w := newAlone(t, requirement+`provider "mock" { token = "known" }
module "m" {
  source = "./m"
  count  = 1
}
module "n" { source = "./n" }
# removed
-- n/main.tf --
resource "terraform_data" "a" {}
-- m/main.tf --
`+requirement+`resource "terraform_data" "a" {
  provisioner "local-exec" {
    when    = destroy
    command = "echo ${provider::mock::token()} > left"
  }
}`)
	const left, removed = "module.m[0].terraform_data.a", "module.n.terraform_data.a"
	w.ours("apply").does(left+"=create", removed+"=create")
	w.change("count  = 1", "count  = 0")
	w.do("write", []string{"n/main.tf", ""})
	w.change("# removed", `removed {
  from = module.n.terraform_data.a
  lifecycle { destroy = true }
  provisioner "local-exec" {
    when    = destroy
    command = "echo ${provider::mock::token()} > removed"
  }
}`)
	w.ours("apply", "--allow", left+":destroy", "--allow", removed+":destroy").does(left+"=delete", removed+"=delete")
	w.wantFile("left", "known")
	w.wantFile("removed", "known")
}
