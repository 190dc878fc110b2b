package scaffold

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/crypto/ssh"
	"gopkg.in/yaml.v3"

	"fleet.vms/internal/pvesim"
)

const (
	cloudImage     = "local:import/cloud.qcow2"
	containerImage = "local:vztmpl/debian.tar.zst"
	imageURL       = "https://example.com/images/cloud.img"
)

// TestMain hides the developer's own keys.
func TestMain(m *testing.M) {
	_ = os.Setenv("HOME", "/nonexistent")
	os.Exit(m.Run())
}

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

// newKey returns a line of authorized_keys, and the private key's file.
func newKey(t *testing.T, comment string) (public, private string) {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(key, comment)
	must(t, err)
	public = strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))) + " " + comment
	return public, string(pem.EncodeToMemory(block))
}

func put(t *testing.T, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func fingerprintOf(der []byte) string { return withColons(fmt.Sprintf("%x", sha256.Sum256(der))) }

// trial is one run of init against a cluster of two nodes, on which every question has one answer.
type trial struct {
	Options
	t        *testing.T
	ctx      context.Context
	sim      *pvesim.Server
	top      string // holds Dir, which does not exist yet
	progress strings.Builder
}

func mainBridge(address string) pvesim.Bridge {
	return pvesim.Bridge{Name: "vmbr0", CIDR: address + "/24", Gateway: "192.0.2.1"}
}

func newTrial(t *testing.T) *trial {
	t.Helper()
	sim := pvesim.Start(t, pvesim.Options{Layout: &pvesim.Layout{
		Nodes: map[string]pvesim.NodeLayout{
			"pve1": {Bridges: []pvesim.Bridge{mainBridge("192.0.2.11")}},
			"pve2": {Bridges: []pvesim.Bridge{mainBridge("192.0.2.3")}},
		},
		Stores: map[string]pvesim.StoreLayout{
			"local":     {Type: "dir", Content: []string{"iso", "vztmpl", "import"}},
			"local-lvm": {Type: "lvmthin", Content: []string{"images", "rootdir"}},
		},
		Files: map[string]int64{cloudImage: 1 << 30, containerImage: 1 << 20},
	}})
	certificate, _ := pem.Decode(sim.CertificatePEM())
	key, _ := newKey(t, "ann@example.com")
	tr := &trial{t: t, ctx: t.Context(), sim: sim, top: t.TempDir()}
	tr.Options = Options{
		Dir: filepath.Join(tr.top, "new", "lab"), Endpoint: sim.Endpoint(), SSHKeys: []string{key},
		Fingerprints: []string{fingerprintOf(certificate.Bytes)},
		Environment:  []string{tokenVariable + "=" + sim.Token()},
		Progress:     func(line string) { tr.progress.WriteString(line + "\n") },
	}
	return tr
}

func (tr *trial) addTemplate(vmid int, name string) {
	tr.sim.AddGuest(pvesim.Guest{VMID: vmid, Config: map[string]string{
		"name": name, "template": "1", "scsi0": "local-lvm:4",
	}})
}

// tree returns all that is under the trial's top folder. A folder's text is "".
func (tr *trial) tree() map[string]string {
	all := map[string]string{}
	must(tr.t, filepath.WalkDir(tr.top, func(path string, _ fs.DirEntry, err error) error {
		text, _ := os.ReadFile(path)
		all[path] = string(text)
		return err
	}))
	return all
}

// run also checks what holds for every run: Proxmox is only read, and the token's secret is not told.
func (tr *trial) run() (*Result, error) {
	tr.t.Helper()
	result, err := Write(tr.ctx, tr.Options)
	if writes := tr.sim.Writes(); len(writes) > 0 {
		tr.t.Errorf("it wrote to Proxmox: %v", writes)
	}
	told, _ := json.Marshal(result)
	_, secret, _ := strings.Cut(tr.sim.Token(), "=")
	if text := fmt.Sprint(string(told), err, tr.progress.String()); strings.Contains(text, secret) {
		tr.t.Errorf("it told the token: %s", text)
	}
	return result, err
}

func (tr *trial) written() *Result {
	tr.t.Helper()
	result, err := tr.run()
	must(tr.t, err)
	return result
}

// refused returns the error of a run that must leave the folders as they were.
func (tr *trial) refused(words ...string) string {
	tr.t.Helper()
	before := tr.tree()
	_, err := tr.run()
	if err == nil {
		tr.t.Fatal("want a refusal")
	}
	wantWords(tr.t, err.Error(), words...)
	if diff := cmp.Diff(before, tr.tree()); diff != "" {
		tr.t.Errorf("the refusal changed files (-before +after):\n%s", diff)
	}
	return err.Error()
}

func (tr *trial) read(name string) string {
	tr.t.Helper()
	text, err := os.ReadFile(filepath.Join(tr.Dir, name))
	must(tr.t, err)
	return string(text)
}

// variable reads the tfvars, with its example uncommented.
func (tr *trial) variable(name string) cty.Value {
	tr.t.Helper()
	text := strings.Replace(tr.read(tfvarsFile), "# "+exampleGuest, exampleGuest, 1)
	parsed, diags := hclsyntax.ParseConfig([]byte(text), tfvarsFile, hcl.InitialPos)
	if diags.HasErrors() {
		tr.t.Fatalf("%v in:\n%s", diags, text)
	}
	value, diags := parsed.Body.(*hclsyntax.Body).Attributes[name].Expr.Value(nil)
	if diags.HasErrors() {
		tr.t.Fatalf("%v in:\n%s", diags, text)
	}
	return value
}

func TestObviousAnswersNeedNoFlag(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sim.AddGuest(pvesim.Guest{Config: map[string]string{"name": "old", "ipconfig0": "ip=192.0.2.12/24"}})
	result := tr.written()

	want := Defaults{
		Datastore: "local-lvm", Bridge: "vmbr0", Gateway: "192.0.2.1", ImageDatastore: "local",
		User: "ansible", SSHKeys: tr.SSHKeys,
	}
	if diff := cmp.Diff(want, result.Defaults); diff != "" || len(result.Warnings) > 0 {
		t.Errorf("warnings %q, defaults (-want +got):\n%s", result.Warnings, diff)
	}
	example := tr.variable("guests").GetAttr(exampleGuest)
	if got := example.GetAttr("ipv4").AsString(); got != "192.0.2.13/24" || !example.Type().HasAttribute("image") {
		t.Errorf("want an image, and an address that neither a node nor a guest has: %#v", example)
	}
	if got := tr.read(certificateFile); got != string(tr.sim.CertificatePEM()) {
		t.Errorf("saved another certificate: %s", got)
	}
	var project struct{ Fingerprints map[string]string }
	must(t, yaml.Unmarshal([]byte(tr.read(projectFile)), &project))
	if diff := cmp.Diff(map[string]string{"127.0.0.1": tr.Fingerprints[0]}, project.Fingerprints); diff != "" {
		t.Errorf("fingerprints (-want +got):\n%s", diff)
	}
	for path, text := range tr.tree() {
		if strings.Contains(text, tr.sim.Token()) || strings.Contains(text, "insecure") {
			t.Errorf("%s holds the environment's token, or insecure:\n%s", path, text)
		}
	}
	if info, err := os.Stat(filepath.Join(tr.Dir, secretsFile)); err != nil || info.Mode() != 0o600 {
		t.Errorf("the secrets are not private: %v, %v", info, err)
	}

	first := tr.read(secretsFile)
	tr.Dir += "2"
	tr.written()
	if tr.read(secretsFile) == first {
		t.Error("two projects have one passphrase")
	}
}

func TestImages(t *testing.T) {
	t.Parallel()
	const archiveURL = "https://example.com/debian.tar.zst?v=1"
	for given, want := range map[string]struct {
		field string
		value cty.Value
	}{
		imageURL:       {"image", cty.StringVal(imageURL)},
		cloudImage:     {"image", cty.StringVal(cloudImage)},
		containerImage: {"container_image", cty.StringVal(containerImage)},
		archiveURL:     {"container_image", cty.StringVal(archiveURL)},
		"9000":         {"template", cty.NumberIntVal(9000)},
		"Noble":        {"template", cty.NumberIntVal(9000)},
	} {
		tr := newTrial(t)
		tr.addTemplate(9000, "noble")
		tr.Image = given
		tr.written()
		defaults, example := tr.variable("defaults").AsValueMap(), tr.variable("guests").GetAttr(exampleGuest).AsValueMap()
		for _, field := range []string{"image", "container_image", "template"} {
			if got, isSet := defaults[field]; isSet != (field == want.field) || isSet && got.Equals(want.value).False() {
				t.Errorf("%s: %s is %#v", given, field, got)
			}
		}
		_, isContainer := example["type"]
		if _, hasImage := example["image"]; hasImage || isContainer != (want.field == "container_image") {
			t.Errorf("%s: the example is %#v", given, example)
		}
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	setToken := func(token string) func(*trial) {
		return func(tr *trial) { tr.Environment = []string{tokenVariable + "=" + token} }
	}
	setImage := func(image string) func(*trial) { return func(tr *trial) { tr.Image = image } }
	for name, tc := range map[string]struct {
		prepare func(*trial)
		want    []string
	}{
		"no endpoint":  {func(tr *trial) { tr.Endpoint = "" }, []string{"No endpoint", "--endpoint"}},
		"server down":  {func(tr *trial) { tr.sim.SetDown(true) }, []string{"Can't reach Proxmox", "127.0.0.1"}},
		"no token":     {setToken(""), []string{"PROXMOX_VE_API_TOKEN is not set"}},
		"half a token": {setToken("s3cret"), []string{"USER@REALM!NAME=SECRET"}},
		"wrong token":  {setToken("fleet@pve!sim=s3cret"), []string{"Proxmox refuses the token"}},
		"no privilege": {func(tr *trial) { tr.sim.SetToken(tr.sim.Token(), nil) }, []string{"--privsep 0"}},
		"mistyped node": {
			func(tr *trial) { tr.Node = "pve11" }, []string{`Did you mean "pve1"?`, "pve1, pve2"},
		},
		"node down": {
			func(tr *trial) { tr.Node = "pve2"; tr.sim.SetNodeDown("pve2", true) }, []string{"pve2 is offline"},
		},
		"every wrong name at once": {
			func(tr *trial) { tr.Datastore, tr.Bridge, tr.Image = "local", "vmbr7", "local:import/clod.qcow2" },
			[]string{"No such store for VMs' disks", "These are: local-lvm.", "No such bridge", `Did you mean "` + cloudImage},
		},
		"several answers": {
			func(tr *trial) {
				tr.sim.AddStore(pvesim.Store{Name: "nfs", Type: "nfs", Shared: true, Content: []string{"images"}})
				tr.sim.SetNode("pve2", pvesim.NodeLayout{Bridges: []pvesim.Bridge{{Name: "vmbr1"}}})
			},
			[]string{"local-lvm, nfs", "--datastore", "vmbr0, vmbr1", "--bridge"},
		},
		"inactive store": {
			func(tr *trial) { tr.sim.SetStoreActive("local-lvm", false) }, []string{"No store for VMs' disks"},
		},
		"store and bridge on different nodes": {
			func(tr *trial) {
				tr.sim.AddStore(pvesim.Store{Name: "fast", Type: "zfspool", Content: []string{"images"}, Nodes: []string{"pve1"}})
				tr.sim.SetNode("pve2", pvesim.NodeLayout{Bridges: []pvesim.Bridge{{Name: "vmbr1"}}})
				tr.Datastore, tr.Bridge = "fast", "vmbr1"
			},
			[]string{"No node fits", "fast, vmbr1"},
		},
		"a VM that is no template": {
			func(tr *trial) {
				tr.sim.AddGuest(pvesim.Guest{VMID: 120, Config: map[string]string{"name": "old"}})
				tr.Image = "120"
			},
			[]string{"no VM template", cloudImage},
		},
		"two templates of one name": {
			func(tr *trial) { tr.addTemplate(900, "base"); tr.addTemplate(901, "base"); tr.Image = "base" },
			[]string{"900, 901", "VMID"},
		},
		"an ISO":           {setImage("local:iso/installer.iso"), []string{`iso = "`}},
		"a URL with login": {setImage("https://ann:s3cret@example.com/a.img"), []string{"holds a login"}},
		"a packed image":   {setImage(imageURL + ".xz"), []string{"must end in .qcow2"}},
		"ftp":              {setImage("ftp://example.com/a.img"), []string{"only from https://"}},
		"the token as a flag": {
			func(tr *trial) { tr.Datastore = tr.sim.Token() }, []string{"No such store"},
		},
		"the token as a key": {
			func(tr *trial) { tr.SSHKeys = []string{tr.sim.Token()} }, []string{"Can't read the ssh key"},
		},
		"Ctrl-C while the server is asked": {
			func(tr *trial) {
				ctx, cancel := context.WithCancel(tr.ctx)
				tr.ctx = ctx
				tr.sim.SetHooks(pvesim.Hooks{Before: func(r pvesim.Request) {
					if r.Params["path"] == "/vms" { // among the last of its reads
						cancel()
					}
				}})
			},
			[]string{"Interrupted", "Nothing was written"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t)
			tc.prepare(tr)
			if text := tr.refused(tc.want...); strings.Contains(text, "s3cret") {
				t.Errorf("it quotes a secret: %s", text)
			}
		})
	}
}

func TestAnUnconfirmedServerIsSentNothing(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("it was sent %s", r.URL)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	shown := fingerprintOf(server.Certificate().Raw)

	tr := newTrial(t)
	tr.Endpoint = server.URL
	tr.Environment = append(tr.Environment, "PROXMOX_VE_INSECURE=true")
	tr.refused("another certificate", shown)
	tr.Fingerprints = nil
	tr.refused("--fingerprint " + shown)
	tr.Asker = &script{answers: []string{"", "no"}}
	tr.refused("not confirmed")
}

func TestWarnings(t *testing.T) {
	t.Parallel()
	without := func(tr *trial, privileges ...string) {
		tr.sim.SetToken(tr.sim.Token(), pvesim.ACL{"/": tr.sim.Privileges(privileges...)})
	}
	for name, tc := range map[string]struct {
		prepare func(*trial)
		want    []string
	}{
		"no store for import": {
			func(tr *trial) {
				tr.sim.AddStore(pvesim.Store{Name: "local", Type: "dir", Content: []string{"iso", "vztmpl", "backup"}})
			},
			[]string{"pvesm set local --content backup,import,iso,vztmpl"},
		},
		"may not download": {
			func(tr *trial) { without(tr, "Sys.Modify", "Sys.AccessNetwork", "Datastore.AllocateTemplate") },
			[]string{"On /nodes/pve2: Sys.AccessNetwork", `--privs "Datastore.AllocateTemplate Sys.AccessNetwork"`},
		},
		"may not clone": {
			func(tr *trial) {
				tr.addTemplate(9000, "noble")
				tr.Image = "noble"
				without(tr, "VM.Clone", "SDN.Use", "Sys.Modify", "Sys.AccessNetwork")
			},
			[]string{"On /vms/9000: VM.Clone", `--privs "SDN.Use VM.Clone"`},
		},
		"a node's API is down": {
			func(tr *trial) { tr.sim.SetNodeAPIDown("pve2", true) }, []string{"does not answer", "pve2"},
		},
		"no key": {func(tr *trial) { tr.SSHKeys = nil }, []string{"No ssh key", "ssh_keys"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t)
			tc.prepare(tr)
			warnings := tr.written().Warnings
			if len(warnings) != 1 {
				t.Fatalf("want one warning: %q", warnings)
			}
			wantWords(t, warnings[0], tc.want...)
		})
	}
}

func TestACertificateThatTofuWouldRefuseIsToldOf(t *testing.T) {
	t.Parallel()
	s := &setup{endpoint: endpoint{host: "pve.example.com"}}
	s.trust.Untrusted = &x509.Certificate{DNSNames: []string{"pve1"}, NotAfter: time.Now().Add(-time.Hour)}
	s.checkCertificateForTofu()
	wantWords(t, s.warnings.Err().Error(), "not for pve.example.com. Its names are: pve1.", "It expired")
}

func TestNodesThatDisagreeGiveNoGateway(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	other := pvesim.Bridge{Name: "vmbr0", CIDR: "198.51.100.2/24", Gateway: "198.51.100.1"}
	tr.sim.SetNode("pve2", pvesim.NodeLayout{Bridges: []pvesim.Bridge{other}})
	if got := tr.written(); got.Defaults.Gateway != "" || !strings.Contains(got.Example, "gateway") {
		t.Errorf("for any node: %+v", got)
	}
	tr.Dir, tr.Node = tr.Dir+"2", "pve2"
	if got := tr.written(); got.Defaults.Gateway != other.Gateway || !strings.Contains(got.Example, "198.51.100.11/24") {
		t.Errorf("for one node: %+v", got)
	}
}

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	const odd = `a${b}%{c}"\{{ d }}`
	tr := newTrial(t)
	tr.sim.AddStore(pvesim.Store{Name: odd + "\n\x1b", Type: "zfspool", Content: []string{"images"}})
	tr.Datastore, tr.Image = odd+"\n\x1b", "https://example.com/${a}.img?b=%{c}"
	tr.SSHKeys[0] += odd
	tr.written()
	defaults := tr.variable("defaults")
	got := []cty.Value{
		defaults.GetAttr("datastore"), defaults.GetAttr("image"), defaults.GetAttr("ssh_keys").Index(cty.Zero),
	}
	for i, want := range []string{tr.Datastore, tr.Image, tr.SSHKeys[0]} {
		if got[i].AsString() != want {
			t.Errorf("got %#v, want %q", got[i], want)
		}
	}
	tr.Dir, tr.Datastore = tr.Dir+"2", ""
	if text := tr.refused("Several stores"); strings.Contains(text, "\x1b") {
		t.Errorf("a name can steer the terminal: %q", text)
	}
}

func TestFilesInTheWayAreNamedBeforeAnyQuestion(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	asker := &script{}
	tr.Asker, tr.Endpoint = asker, ""
	inTheWay := []string{".gitignore", "opentofu/mine.tf", "opentofu/terraform.tfstate", "opentofu/guest"}
	for _, name := range append(slices.Clone(inTheWay), "README.md") {
		put(t, filepath.Join(tr.Dir, name), "mine")
	}
	must(t, os.Symlink(filepath.Join(tr.top, "nowhere"), filepath.Join(tr.Dir, secretsFile)))
	if text := tr.refused(append(inTheWay, secretsFile)...); strings.Contains(text, "README") || asker.shown.Len() > 0 {
		t.Errorf("after %q: %s", asker.shown.String(), text)
	}
	tr.Dir = filepath.Join(tr.Dir, "README.md", "below")
	tr.refused("in the way", "README.md.")
}

func TestAFileThatComesMeanwhileIsSpared(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	late := filepath.Join(tr.Dir, projectFile)
	tr.Progress = func(string) { put(t, late, "mine") }
	_, err := tr.run()
	entries, _ := os.ReadDir(tr.Dir)
	if err == nil || len(entries) != 1 || tr.read(projectFile) != "mine" {
		t.Errorf("error %v, and the folder has %v", err, entries)
	}
}
