package scaffold

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/pvesim"
)

func TestEndpointsAsTypedOrPasted(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		" PVE.example.com\n":                            "https://pve.example.com:8006/",
		"192.0.2.2:8007":                                "https://192.0.2.2:8007/",
		"https://pve.example.com/":                      "https://pve.example.com:8006/",
		"pve.example.com:443":                           "https://pve.example.com:443/",
		"HTTPS://pve:8006/api2/json/":                   "https://pve:8006/",
		"https://pve:8006/#v1:0:=qemu%2F100:4:::::8::":  "https://pve:8006/",
		"https://pve.example.com/#v1:0:18:4:::::::":     "https://pve.example.com:443/",
		"https://pve:8006/?console=kvm&novnc=1&vmid=10": "https://pve:8006/",
		"2001:db8::1":                                   "https://[2001:db8::1]:8006/",
		"[2001:db8::1]:8006/":                           "https://[2001:db8::1]:8006/",
	} {
		if got, err := parseEndpoint(text); err != nil || got.String() != want {
			t.Errorf("%q: got %v, %v; want %s", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "not a host", "two words": "not a host", "{{ pve }}": "not a host", "pve:port": "not a host",
		"pve:80066": "1 to 65535", "http://pve:8006": "not https", "https://example.com/proxmox/": "has the path",
		"https://root:s3cret@pve": "holds a login",
	} {
		_, err := parseEndpoint(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v, want %q and no secret", text, err, want)
		}
	}
}

func TestFingerprintsWithOrWithoutAHost(t *testing.T) {
	t.Parallel()
	server := endpoint{host: "pve.example.com", port: "8006"}
	digits := strings.Repeat("5a", 32)
	colons := withColons(digits)
	for _, text := range []string{
		digits, colons, "sha256 Fingerprint=" + colons, "PVE.example.com=" + colons, "pve.example.com:8006=" + digits,
	} {
		if pins, err := pinsFor(server, []string{text}); err != nil || !slices.Equal(pins, []string{digits}) {
			t.Errorf("%q: got %q, %v", text, pins, err)
		}
	}
	for text, want := range map[string]string{"other=" + digits: "another server", digits[:40]: "SHA-1", "": "missing"} {
		if _, err := pinsFor(server, []string{text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestKeys(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	ann, private := newKey(t, "ann")
	bob, _ := newKey(t, "bob")
	privateFile := put(t, filepath.Join(dir, "id"), private)
	team := put(t, privateFile+".pub", "\ufeff# the team\r\n"+ann+"\r\n\r\n"+bob+"\r\n")

	s := &setup{}
	must(t, s.takeKeys([]string{bob + "\n", team}))
	if diff := cmp.Diff([]string{bob, ann}, s.defaults.SSHKeys); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	lines := strings.Split(private, "\n")
	for given, want := range map[string]string{
		private:                                 "private one",
		privateFile:                             "Its public key is " + team,
		strings.Join(lines[1:4], ""):            "private one",
		lines[3]:                                "no public key",
		ann[:40]:                                "cut short",
		dir:                                     "is a directory",
		filepath.Join(dir, "missing.pub"):       "missing.pub",
		put(t, filepath.Join(dir, "empty"), ""): "holds no key",
	} {
		_, err := readKeys(given)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), lines[3]) {
			t.Errorf("%q: got %v, want %q and no secret", given, err, want)
		}
	}
}

// giveKey puts a pair of keys into ~/.ssh, and returns the public one.
func giveKey(t *testing.T, home, name string) string {
	t.Helper()
	public, private := newKey(t, name)
	put(t, filepath.Join(home, ".ssh", name), private)
	put(t, filepath.Join(home, ".ssh", name+".pub"), public+"\n")
	return public
}

func TestTheUsersOwnKeys(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	work := giveKey(t, home, "work")
	tr := newTrial(t)
	tr.SSHKeys = nil
	if got := tr.written().Defaults.SSHKeys; !slices.Equal(got, []string{work}) {
		t.Errorf("want the only key, got %q", got)
	}
	wantWords(t, tr.read(ansibleFile), "private_key_file = ~/.ssh/work\n")

	giveKey(t, home, "id_ed25519")
	tr.Dir += "2"
	tr.refused("~/.ssh/id_ed25519.pub, ~/.ssh/work.pub", "--ssh-key")
	tr.SSHKeys = []string{"~/.ssh/work.pub", "~/.ssh/id_ed25519.pub"}
	tr.written()
	if got := tr.read(ansibleFile); strings.Contains(got, "private_key_file") {
		t.Errorf("ssh finds one of them by itself:\n%s", got)
	}
}

// script is a user who types these answers, and then Ctrl-D.
type script struct {
	answers []string
	shown   strings.Builder
}

func (s *script) Say(line string) { s.shown.WriteString(line + "\n") }

func (s *script) Ask(_ context.Context, prompt string, secret bool) (string, error) {
	if len(s.answers) == 0 {
		return "", errCancelled
	}
	answer := s.answers[0]
	s.answers = s.answers[1:]
	if !secret {
		prompt += answer
	}
	s.Say(prompt)
	return answer, nil
}

func TestTheDialogue(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	keys := []string{giveKey(t, home, "id_ed25519"), giveKey(t, home, "a-laptop")}
	tr := newTrial(t)
	tr.addTemplate(9000, "noble")
	tr.sim.AddStore(pvesim.Store{Name: "nfs", Type: "nfs", Shared: true, Content: []string{"images", "import"}})
	tr.sim.SetNode("pve2", pvesim.NodeLayout{Bridges: []pvesim.Bridge{mainBridge("192.0.2.3"), {Name: "lab"}}})
	fingerprint := tr.Fingerprints[0]
	answers := []string{
		"http://pve", tr.Endpoint, "y", "s3cret", " " + tr.sim.Token() + " ",
		"7", "", imageURL, "2", "local", "nfs", "", "1, 2",
	}
	tr.Endpoint, tr.Fingerprints, tr.SSHKeys, tr.Environment = "", nil, nil, nil

	for given := range answers {
		tr.Asker = &script{answers: answers[:given]}
		tr.refused("Interrupted")
	}
	user := &script{answers: answers}
	tr.Asker = user
	want := Defaults{
		Datastore: "nfs", Bridge: "vmbr0", Gateway: "192.0.2.1", Image: imageURL, ImageDatastore: "nfs",
		User: "ansible", SSHKeys: keys,
	}
	if diff := cmp.Diff(want, tr.written().Defaults); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	shown := user.shown.String()
	wantWords(t, shown, "is not https", fingerprint, "Invalid API token", "1  wherever most memory is free", "3  pve2",
		cloudImage, "noble  (VM template 9000 on pve1)", containerImage, "nfs  (nfs, shared", "No such store",
		"lab  (bridge, only on pve2)", "2  ~/.ssh/a-laptop.pub")
	if strings.Contains(shown, "s3cret") || strings.Contains(shown, tr.sim.Token()) {
		t.Errorf("a token was shown:\n%s", shown)
	}
	wantWords(t, tr.read(secretsFile), "\nexport PROXMOX_VE_API_TOKEN='"+tr.sim.Token()+"'\n")
}
