// Package mockprovider is a provider that does on demand what real ones do by
// accident: it crashes, hangs and fails halfway. It also has the nested types
// that the real providers in the tests lack. The test binary itself is the plugin.
package mockprovider

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	wire5 "github.com/opentofu/provider-client/tofuprovider/grpc/tfplugin5"
	wire "github.com/opentofu/provider-client/tofuprovider/grpc/tfplugin6"
	"go.rpcplugin.org/rpcplugin"
	"google.golang.org/grpc"
)

// A Variant is a build of the provider. It ends the executable's name.
type Variant string

// The variants.
const (
	Modern      Variant = "modern"       // protocol 6; need not be asked for its schema
	NeedsSchema Variant = "needs-schema" // protocol 6, with no capability
	Protocol5   Variant = "protocol5"    // has a schema with a write-only attribute, and nothing else
	Vault       Variant = "vault"        // protocol 6, with types of its own: see vault
)

const executable = "terraform-provider-mock_"

// Install returns the path of a variant's executable, which it links into dir.
func Install(t testing.TB, dir string, v Variant) string {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, executable+string(v))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(self, path); err != nil {
		t.Fatal(err)
	}
	return path
}

// ServeIfPlugin never returns in a process that was started through Install's link. TestMain calls it first.
func ServeIfPlugin() {
	variant, ok := strings.CutPrefix(filepath.Base(os.Args[0]), executable)
	if !ok {
		return
	}
	protocol, register := 6, func(s *grpc.Server) error {
		wire.RegisterProviderServer(s, &server{variant: Variant(variant), stderr: os.NewFile(2, "stderr"), stop: make(chan struct{})})
		return nil
	}
	if Variant(variant) == Protocol5 {
		protocol, register = 5, func(s *grpc.Server) error {
			wire5.RegisterProviderServer(s, server5{})
			return nil
		}
	}
	if Variant(variant) == Vault {
		register = func(s *grpc.Server) error {
			wire.RegisterProviderServer(s, &vault{})
			return nil
		}
	}
	err := rpcplugin.Serve(context.Background(), &rpcplugin.ServerConfig{
		Handshake: rpcplugin.HandshakeConfig{
			CookieKey: "TF_PLUGIN_MAGIC_COOKIE", CookieValue: "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
		},
		ProtoVersions: map[int]rpcplugin.ServerVersion{protocol: rpcplugin.ServerVersionFunc(register)},
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

type server5 struct {
	wire5.UnimplementedProviderServer
}

func (server5) GetSchema(context.Context, *wire5.GetProviderSchema_Request) (*wire5.GetProviderSchema_Response, error) {
	return &wire5.GetProviderSchema_Response{ResourceSchemas: map[string]*wire5.Schema{
		"mock_thing": {Block: &wire5.Schema_Block{Attributes: []*wire5.Schema_Attribute{
			{Name: "name", Type: []byte(`"string"`), Required: true},
			{Name: "password", Type: []byte(`"string"`), Optional: true, WriteOnly: true},
		}}},
	}}, nil
}
