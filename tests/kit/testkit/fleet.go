package testkit

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/hcl/v2/hclwrite"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"fleet.vms/collection"
	"fleet.vms/internal/pvesim"
)

// Values is an object in the tfvars, or a module's options.
type Values = map[string]any

// FleetOptions shape a Fleet. The zero value is the starter, with its state in a file.
type FleetOptions struct {
	Database string         // a connection string, as Postgres returns one, puts the state there
	Bucket   *Bucket        // puts the state there, under use_lockfile
	Config   fs.FS          // a configuration whose root module is envs/prod
	Sim      pvesim.Options // for the server "pve"
}

// Fleet is an operator's whole setting: a simulated Proxmox, a configuration,
// private tfvars, a state, a home and an environment with no program on its
// PATH. The product and real tofu both run in it.
//
// Change its fields between runs, from the test's own goroutine: the tfvars are
// written from Servers, VMs and Vars each time that a run starts.
type Fleet struct {
	Sim *pvesim.Server // the server "pve", whose default node is its first

	Dir       string // holds all of the paths below, and is where programs start
	Home      string
	ConfigDir string
	VarFile   string
	StateFile string // used if there is no Database and no Bucket
	Database  string
	Bucket    *Bucket

	// Env is all that a program sees. Its FLEET_VMS_* variables point every
	// command at the paths above, so a test passes only the flags that it is about.
	Env map[string]string

	Servers map[string]Values
	VMs     map[string]Values
	Vars    Values // more variables

	t         testing.TB
	tokens    map[string]string
	byHand    bool // the test wrote VarFile itself
	addresses int
	tofus     map[string]*TofuRunner
}

// NewFleet sets up a fleet with one server and no VM. All of it goes when the test ends.
func NewFleet(t testing.TB, options FleetOptions) *Fleet {
	t.Helper()
	cliConfig := CLIConfig(t)
	// Not t.TempDir: providers listen on sockets below it, whose paths must be short.
	dir, err := os.MkdirTemp("", "fleet")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	f := &Fleet{
		Dir: dir, ConfigDir: filepath.Join(dir, "config"), VarFile: filepath.Join(dir, "private", "opentofu", "prod.tfvars"),
		StateFile: filepath.Join(dir, "state", "prod.tfstate"), Database: options.Database, Bucket: options.Bucket,
		Servers: map[string]Values{}, VMs: map[string]Values{}, Vars: Values{},
		t: t, tokens: map[string]string{}, tofus: map[string]*TofuRunner{},
	}
	f.Env = map[string]string{
		"PATH": f.folder("bin"), "TMPDIR": f.folder("tmp"), "TF_CLI_CONFIG_FILE": cliConfig, "TF_ENCRYPTION": Encryption,
		"FLEET_VMS_CONFIG_DIR": f.ConfigDir, "FLEET_VMS_VAR_FILE": f.VarFile,
	}
	f.NewHome()
	switch {
	case f.Database != "":
		f.Env["PG_CONN_STR"] = f.Database
	case f.Bucket != nil:
		maps.Copy(f.Env, f.Bucket.Env())
	default:
		f.Env["FLEET_VMS_BACKEND"], f.Env["FLEET_VMS_LOCAL_STATE_DIR"] = "local", filepath.Dir(f.StateFile)
	}
	if options.Config == nil {
		options.Config = collection.Starter
	}
	check(t, os.CopyFS(f.ConfigDir, options.Config))
	if f.Bucket != nil {
		f.SetBackend(f.Bucket.Backend("use_lockfile = true"))
	}
	f.Sim = f.AddServer("pve", options.Sim)
	return f
}

// SetBackend lays a terraform block with a backend over the configuration's own.
func (f *Fleet) SetBackend(block string) {
	f.t.Helper()
	f.WriteFile(filepath.Join(f.ConfigDir, "envs", "prod", "backend_override.tf"), block)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *Fleet) folder(name string) string {
	path := filepath.Join(f.Dir, name)
	check(f.t, os.MkdirAll(path, 0o700))
	return path
}

// NewHome moves later runs to an empty home folder, as on another control node.
func (f *Fleet) NewHome() {
	f.t.Helper()
	home, err := os.MkdirTemp(f.Dir, "home")
	check(f.t, err)
	f.Home, f.Env["HOME"] = home, home
}

// AddServer starts one more simulated cluster, with its entry in Servers and its token.
func (f *Fleet) AddServer(name string, options pvesim.Options) *pvesim.Server {
	f.t.Helper()
	sim := pvesim.Start(f.t, options)
	f.Servers[name] = Values{"endpoint": sim.Endpoint(), "insecure": true, "default_node": sim.Nodes()[0]}
	f.SetToken(name, sim.Token())
	return sim
}

// RenameServer gives a server another key: in Servers, in its token and in every entry.
func (f *Fleet) RenameServer(from, to string) {
	f.t.Helper()
	f.Servers[to] = f.Servers[from]
	delete(f.Servers, from)
	f.SetToken(to, f.tokens[from])
	f.SetToken(from, "")
	for _, entry := range f.VMs {
		if entry["server"] == from {
			entry["server"] = to
		}
	}
}

// SetToken sets the token that TF_VAR_server_api_tokens gives for a server. "" gives none.
func (f *Fleet) SetToken(server, token string) {
	f.t.Helper()
	f.tokens[server] = token
	maps.DeleteFunc(f.tokens, func(_, token string) bool { return token == "" })
	text, err := json.Marshal(f.tokens)
	check(f.t, err)
	f.Env["TF_VAR_server_api_tokens"] = string(text)
}

// AddVM adds an entry on the server "pve" with an address of its own, lays fields over it, and returns it.
// The first 240 entries get 192.0.2.11/24 and up, and later ones are in 198.18.0.0/16.
func (f *Fleet) AddVM(name string, fields ...Values) Values {
	entry := Values{"server": "pve", "ipv4_address": fmt.Sprintf("192.0.2.%d/24", 11+f.addresses), "ipv4_gateway": "192.0.2.1"}
	if f.addresses >= 240 {
		entry["ipv4_address"], entry["ipv4_gateway"] = fmt.Sprintf("198.18.%d.%d/16", f.addresses/200, 10+f.addresses%200), "198.18.0.1"
	}
	f.addresses++
	for _, more := range fields {
		maps.Copy(entry, more)
	}
	f.VMs[name] = entry
	return entry
}

// Guest returns the guest of this name on Sim, and fails the test unless there is exactly one.
func (f *Fleet) Guest(name string) pvesim.Guest {
	f.t.Helper()
	guests := f.Sim.Named(name)
	if len(guests) != 1 {
		f.t.Fatalf("Proxmox has %d guests named %s, want 1", len(guests), name)
	}
	return guests[0]
}

// NoWrites fails the test if Sim was asked for any change since its last Reset.
func (f *Fleet) NoWrites() {
	f.t.Helper()
	if writes := f.Sim.Writes(); len(writes) > 0 {
		f.t.Errorf("Proxmox was written to: %v", writes)
	}
}

// WriteFile writes a file, by a path that is absolute or under Dir, and returns the absolute one.
// A run that is reading it sees the old text or the new.
func (f *Fleet) WriteFile(path, text string) string {
	f.t.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(f.Dir, path)
	}
	check(f.t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(f.t, os.WriteFile(path+".new", []byte(text), 0o600))
	check(f.t, os.Rename(path+".new", path))
	return path
}

// WriteVarFile makes text the tfvars. From then on Servers, VMs and Vars are not written, until text is "".
func (f *Fleet) WriteVarFile(text string) {
	f.t.Helper()
	f.byHand = text != ""
	f.WriteFile(f.VarFile, text)
}

// TFVars returns Servers, VMs and Vars as the text of a tfvars file.
func (f *Fleet) TFVars() string {
	f.t.Helper()
	variables := Values{"servers": f.Servers, "vms": f.VMs}
	maps.Copy(variables, f.Vars)
	file := hclwrite.NewEmptyFile()
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		text, err := json.Marshal(variables[name])
		check(f.t, err)
		var value ctyjson.SimpleJSONValue
		check(f.t, value.UnmarshalJSON(text))
		file.Body().SetAttributeValue(name, value.Value)
	}
	return string(file.Bytes())
}

// Save writes the tfvars now, for a program that the Fleet does not start itself.
func (f *Fleet) Save() {
	f.t.Helper()
	if !f.byHand {
		f.WriteFile(f.VarFile, f.TFVars())
	}
}

// Environ returns Env as a process takes it.
func (f *Fleet) Environ() []string {
	var environ []string
	for _, name := range slices.Sorted(maps.Keys(f.Env)) {
		environ = append(environ, name+"="+f.Env[name])
	}
	return environ
}

// Host returns the inventory variables that agree with a VM's entry, for a module's hosts.
func (f *Fleet) Host(name string) Values {
	var a, b, c, d, length int
	entry := f.VMs[name]
	_, _ = fmt.Sscanf(fmt.Sprint(entry["ipv4_address"]), "%d.%d.%d.%d/%d", &a, &b, &c, &d, &length)
	host := Values{
		"inventory_hostname": name, "ansible_host": fmt.Sprintf("%d.%d.%d.%d", a, b, c, d),
		"network_prefix_length": cmp.Or(length, 24), "network_gateway": entry["ipv4_gateway"],
	}
	if servers, ok := entry["dns_servers"]; ok {
		host["network_dns"] = servers
	}
	return host
}
