package newcomer

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"fleet.vms/internal/pvesim"
)

const (
	guestName = "web1"
	image     = "local:import/debian.qcow2"
	tfvars    = "opentofu/terraform.tfvars"

	// Play is the command that makes the guests and logs in to them.
	Play = "ansible-playbook -i fleet-vms.yml site.yml"
)

// Each step returns what its last command printed.

// Install installs the collection and its command, by the README's lines.
func (s *Session) Install() (string, error) {
	s.comment("Install the collection, and put its command on PATH.")
	return s.runAll(
		"ansible-galaxy collection install ~/"+filepath.Base(s.options.Tarball),
		"export PATH=~/.ansible/collections/ansible_collections/fleet/vms/scripts:$PATH",
	)
}

// Init writes a project into the empty folder.
func (s *Session) Init() (string, error) {
	certificate, _ := pem.Decode(s.Sim.CertificatePEM())
	s.comment("Write a project. The token is in PROXMOX_VE_API_TOKEN. With no flags, init asks.")
	return s.Run(fmt.Sprintf(`fleet-vms init --no-input --endpoint %s \
    --fingerprint %x \
    --image %s --ssh-key ~/.ssh/id_ed25519.pub`, s.Sim.Endpoint(), sha256.Sum256(certificate.Bytes), image))
}

// FirstGuest adds one line to the tfvars, and runs the playbook.
func (s *Session) FirstGuest() (string, error) {
	entry, err := s.system.entry()
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(filepath.Join(s.Project, tfvars))
	if err != nil {
		return "", err
	}
	const opening = "\nguests = {\n"
	line := "  " + guestName + " = " + entry
	s.comment("Add one line to the guests in "+tfvars+":", line,
		"Here the guest's sshd is on loopback, so host_vars/"+guestName+".yml also names its port.")
	err = writeFiles(s.Project, map[string]string{
		tfvars:                            strings.Replace(string(text), opening, opening+line+"\n", 1),
		"host_vars/" + guestName + ".yml": s.system.hostVars(),
	})
	if err != nil {
		return "", err
	}
	return s.runAll(". ./secrets.env", Play)
}

// Plan asks what a run would change.
func (s *Session) Plan() (string, error) {
	s.comment("The command line reads the same project.")
	return s.Run("fleet-vms plan " + guestName)
}

// Import makes a VM behind the project's back, and brings it in.
func (s *Session) Import() (string, error) {
	s.Sim.AddGuest(pvesim.Guest{VMID: 120, Node: "pve2", Running: true, Config: map[string]string{
		"name": "nas", "ostype": "l26", "cores": "4", "memory": "8192",
		"scsi0": "local-lvm:32", "net0": "virtio,bridge=vmbr0",
	}})
	s.comment("Someone has made a VM by hand. Bring it in, which changes nothing in Proxmox.")
	return s.runAll("fleet-vms discover", "fleet-vms import nas", "fleet-vms plan --all")
}

func (s *Session) comment(lines ...string) {
	_, _ = fmt.Fprintf(s.options.Screen, "\n# %s\n", strings.Join(lines, "\n# "))
}

func (s *Session) runAll(commands ...string) (printed string, err error) {
	for _, command := range commands {
		printed, err = s.Run(command)
		if err != nil {
			break
		}
	}
	return printed, err
}
