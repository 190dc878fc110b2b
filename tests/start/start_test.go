// Package start runs fleet-vms init as a program, and then what it wrote: with our commands, tofu, Ansible and shells.
package start

import (
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const (
	cloudImage     = "local:import/cloud.qcow2"
	containerImage = "local:vztmpl/debian.tar.zst"
	publicKey      = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOoxEGQaXOn3RlusNLHkTXHECv1AL/cL7HGmHskKHso5 ${ann}"
	tokenVariable  = "PROXMOX_VE_API_TOKEN"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("want %q in:\n%s", word, text)
		}
	}
}

// newcomer has a cluster, the token that the manual makes, and no project yet.
type newcomer struct {
	*testkit.Fleet
	t           *testing.T
	project     string
	fingerprint string
}

func newNewcomer(t *testing.T) *newcomer {
	t.Helper()
	bridges := []pvesim.Bridge{{Name: "vmbr0", CIDR: "192.0.2.2/24", Gateway: "192.0.2.1"}}
	f := testkit.NewFleet(t, testkit.FleetOptions{Sim: pvesim.Options{Layout: &pvesim.Layout{
		Nodes: map[string]pvesim.NodeLayout{
			"pve1": {MemoryMB: 8192, Bridges: bridges}, "pve2": {MemoryMB: 16384, Bridges: bridges},
		},
		Stores: map[string]pvesim.StoreLayout{
			"local":     {Type: "dir", Content: []string{"iso", "vztmpl", "import"}},
			"local-zfs": {Type: "zfspool", Content: []string{"images", "rootdir"}},
		},
		Files: map[string]int64{cloudImage: 1 << 30, containerImage: 1 << 20},
	}}})
	f.Sim.SetToken(f.Sim.Token(), testkit.DocumentedACL(t))
	f.Env = map[string]string{
		"PATH": os.Getenv("PATH"), "HOME": f.Home, "TMPDIR": f.Env["TMPDIR"], tokenVariable: f.Sim.Token(),
		"TF_CLI_CONFIG_FILE": f.Env["TF_CLI_CONFIG_FILE"], "FLEET_VMS_BINARY": testkit.Binary(t),
	}
	certificate, _ := pem.Decode(f.Sim.CertificatePEM())
	return &newcomer{
		Fleet: f, t: t, project: filepath.Join(f.Dir, "new", "my lab"),
		fingerprint: fmt.Sprintf("%x", sha256.Sum256(certificate.Bytes)),
	}
}

// initArgs are those of an init that has no question left, but for its image.
func (n *newcomer) initArgs(more ...string) []string {
	args := []string{"init", n.project, "--endpoint", n.Sim.Endpoint(), "--fingerprint", n.fingerprint}
	return append(append(args, "--ssh-key", publicKey), more...)
}

// run runs a command in the project, with its secrets loaded.
func (n *newcomer) run(command ...string) *testkit.Outcome {
	n.t.Helper()
	args := []string{"-c", `cd "$0" && . ./secrets.env && exec "$@"`, n.project}
	return n.StartProgram("/bin/sh", append(args, command...)...).Wait()
}

func (n *newcomer) edit(name, old, replacement string) {
	n.t.Helper()
	path := filepath.Join(n.project, name)
	text, err := os.ReadFile(path)
	must(n.t, err)
	wantWords(n.t, string(text), old)
	n.WriteFile(path, strings.Replace(string(text), old, replacement, 1))
}

func (n *newcomer) wantNothingLeft() {
	n.t.Helper()
	if _, err := os.Lstat(filepath.Dir(n.project)); err == nil {
		n.t.Errorf("%s was left behind", filepath.Dir(n.project))
	}
}

func TestTheExampleWorksWithTheManualsToken(t *testing.T) {
	t.Parallel()
	for name, image := range map[string]string{
		"download": "", "volume": cloudImage, "clone": "noble", "container": containerImage,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNewcomer(t)
			// Only the node with less memory has the sources, as after an upload.
			n.Sim.RemoveVolume(cloudImage)
			n.Sim.RemoveVolume(containerImage)
			n.Sim.AddFile(cloudImage, "pve1")
			n.Sim.AddFile(containerImage, "pve1")
			n.Sim.AddGuest(pvesim.Guest{VMID: 9000, Config: map[string]string{
				"name": "noble", "template": "1", "scsi0": "local-zfs:4",
			}})
			written := n.CLI(n.initArgs("--no-input", "--image", image, "--json")...).OK()
			var result struct{ Example string }
			must(t, json.Unmarshal([]byte(written.Stdout), &result))
			if len(written.Warnings) > 0 {
				t.Errorf("warnings: %q", written.Warnings)
			}
			n.NoWrites()

			n.edit("opentofu/terraform.tfvars", "# "+result.Example, result.Example)
			applied := n.run(testkit.Binary(t), "apply", "web1", "--ready=", "--json").OK()
			if guest := n.Guest("web1"); !guest.Running || len(applied.Warnings) > 0 {
				t.Errorf("warnings %q, and the guest is %+v", applied.Warnings, guest)
			}
			if name == "download" {
				n.wantTofuToAgree()
				n.wantGitToTakeOnlyTheSource()
			}
		})
	}
}

// wantTofuToAgree runs plain tofu as the tfvars' comment says.
func (n *newcomer) wantTofuToAgree() {
	n.t.Helper()
	tofu := testkit.Tofu(n.t, testkit.TofuVersions[0])
	n.run(tofu, "-chdir=opentofu", "init").OK()
	n.run(tofu, "-chdir=opentofu", "fmt", "-check", "-diff", "terraform.tfvars").OK()
	n.run("sh", "-c", `cd opentofu && SSL_CERT_FILE=$PWD/proxmox.crt "$0" plan -detailed-exitcode`, tofu).OK()
}

func (n *newcomer) wantGitToTakeOnlyTheSource() {
	n.t.Helper()
	taken := n.run("sh", "-c", "git init -q && git ls-files --others --exclude-standard").OK().Stdout
	wantWords(n.t, taken, "fleet-vms.yml", "terraform.tfvars", "proxmox.crt", ".terraform.lock.hcl")
	for _, private := range []string{"secrets", "tfstate", ".terraform/"} {
		if strings.Contains(taken, private) {
			n.t.Errorf("git would take %s:\n%s", private, taken)
		}
	}
}

func TestACertificateFromAnAuthorityIsNotPinned(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t)
	n.Env["SSL_CERT_FILE"] = n.WriteFile("authority.pem", string(n.Sim.CertificatePEM()))
	n.Env["PROXMOX_VE_ENDPOINT"] = n.Sim.Endpoint()
	written := n.CLI("init", n.project, "--no-input").OK()
	wantWords(t, written.Stdout, "cd '"+n.project+"'\n  . ./secrets.env\n  ansible-playbook -i fleet-vms.yml site.yml\n")
	if found := n.run("grep", "-rl", "-e", "fingerprints:", "-e", "CERT", "."); found.Code != 1 {
		t.Errorf("a renewal would break the project: %v", found)
	}
}

func TestAFullDiskLeavesNothing(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t)
	// In blocks of 512 bytes. With none the first file fails, and with 5 a later one does, partway.
	for _, blocks := range []string{"0", "5"} {
		args := []string{"-c", `ulimit -f "$0" && exec "$@"`, blocks, testkit.Binary(t)}
		n.StartProgram("/bin/sh", append(args, n.initArgs("--no-input", "--json")...)...).Wait().
			Refused("Can't write the project", "file too large", "Nothing was left behind")
		n.wantNothingLeft()
	}
}

func TestWithNoTerminalNothingIsAsked(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t)
	init := exec.CommandContext(t.Context(), testkit.Binary(t), "init", n.project)
	init.Env = n.Environ()
	_, err := init.StdinPipe() // It stays open and silent, so a read would hang.
	must(t, err)
	out, _ := init.CombinedOutput()
	wantWords(t, string(out), "without a terminal", "--endpoint")
}

func TestASilentServerIsGivenUp(t *testing.T) {
	t.Parallel()
	if !testkit.Whole() {
		t.Skip("waits for the real time limit")
	}
	n := newNewcomer(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	n.CLI("init", n.project, "--endpoint", silent.Addr().String(), "--json").Refused("Can't reach Proxmox", "timeout")
	n.wantNothingLeft()
}
