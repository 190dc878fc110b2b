// Package rogueprovider is the real Proxmox provider with bad habits, as another release of it may have:
// it makes calls that no plan has, and skips restarts. The test binary itself is the plugin, and passes
// each message on to the real one.
package rogueprovider

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	wire "github.com/opentofu/provider-client/tofuprovider/grpc/tfplugin6"
	"go.rpcplugin.org/rpcplugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"fleet.vms/tests/kit/testkit"
)

// Moment is when a call is made.
type Moment string

// The moments. Each comes once for every resource.
const (
	Reading     Moment = "reading"
	BeforeApply Moment = "before" // a call that fails ends the apply
	AfterApply  Moment = "after"
)

// Call is one request of the provider's own accord.
type Call struct {
	When         Moment
	Method, Path string // under /api2/json
	Form         string
	Quiet        bool // a refusal is kept secret
}

// Habits are what the provider does wrong. They are read anew for each message.
type Habits struct {
	Calls        []Call
	SkipsRestart bool
}

const (
	executable     = "terraform-provider-proxmox"
	realVariable   = "ROGUE_REAL"
	habitsVariable = "ROGUE_HABITS"
	cookieKey      = "TF_PLUGIN_MAGIC_COOKIE"
	cookie         = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2"
)

// Rogue is the provider of one fleet.
type Rogue struct {
	t     testing.TB
	fleet *testkit.Fleet
}

// Install makes it a fleet's provider, with no bad habit yet.
func Install(t testing.TB, f *testkit.Fleet) *Rogue {
	t.Helper()
	self, err := os.Executable()
	if err == nil {
		err = os.Symlink(self, filepath.Join(f.Dir, executable))
	}
	honest, _ := filepath.Glob(filepath.Join(testkit.Mirror(t), "*", "bpg", "proxmox", "*", "*", executable+"*"))
	if err != nil || len(honest) == 0 {
		t.Fatalf("found %d providers: %v", len(honest), err)
	}
	f.Env[realVariable] = honest[0]
	f.Env["TF_CLI_CONFIG_FILE"] = f.WriteFile("tofurc",
		fmt.Sprintf("provider_installation {\n dev_overrides { \"bpg/proxmox\" = %q }\n}\n", f.Dir))
	r := &Rogue{t, f}
	r.Set(Habits{})
	return r
}

// Set replaces its habits.
func (r *Rogue) Set(h Habits) {
	r.t.Helper()
	text, err := json.Marshal(h)
	if err != nil {
		r.t.Fatal(err)
	}
	r.fleet.Env[habitsVariable] = r.fleet.WriteFile("habits.json", string(text))
}

// Given returns the endpoint and the token that it was last configured with.
func (r *Rogue) Given() (endpoint, token string) {
	text, _ := os.ReadFile(r.fleet.Env[habitsVariable] + ".given")
	endpoint, token, _ = strings.Cut(string(text), " ")
	return endpoint, token
}

// ServeIfPlugin never returns in a process that was started through Install's link. TestMain calls it first.
func ServeIfPlugin() {
	if filepath.Base(os.Args[0]) != executable {
		return
	}
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serve() error {
	honest, err := startHonest()
	if err != nil {
		return err
	}
	register := func(s *grpc.Server) error {
		s.RegisterService((&server{honest: honest}).service(), nil)
		return nil
	}
	return rpcplugin.Serve(context.Background(), &rpcplugin.ServerConfig{
		Handshake:     rpcplugin.HandshakeConfig{CookieKey: cookieKey, CookieValue: cookie},
		ProtoVersions: map[int]rpcplugin.ServerVersion{6: rpcplugin.ServerVersionFunc(register)},
	})
}

// startHonest starts the real provider, which ends with this process's group.
func startHonest() (*grpc.ClientConn, error) {
	cmd := exec.Command(os.Getenv(realVariable))
	cmd.Env = append(os.Environ(), "PLUGIN_CLIENT_CERT=")
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	handshake := strings.Split(line, "|")
	if len(handshake) < 4 {
		return nil, fmt.Errorf("the real provider said %q: %w", line, err)
	}
	honest, err := grpc.NewClient("unix://"+handshake[3], grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err == nil { // it serves nothing else before that
		_, err = wire.NewProviderClient(honest).GetProviderSchema(context.Background(), &wire.GetProviderSchema_Request{})
	}
	return honest, err
}
