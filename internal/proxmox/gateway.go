package proxmox

import (
	"context"
	"net/http"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/proxmox/internal/gateway"
	"fleet.vms/internal/tofu/addr"
)

// GatewayOptions is what a Gateway needs of its run.
type GatewayOptions struct {
	Environment  []string            // as providers see it
	Fingerprints map[string][]string // as a resolved request has them
	WarnOnly     bool                // let pass what would be blocked
	Warn         func(*fault.Fault)
}

// Gateway is a run's one way to Proxmox, for its providers and for our own calls.
// It lets only reads through, until a Session is prepared.
type Gateway struct{ inner *gateway.Gateway }

// NewGateway returns a gateway that does not listen yet. Close it when the providers have ended.
func NewGateway(o GatewayOptions) *Gateway {
	variables := map[string]string{}
	for _, entry := range o.Environment {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	return &Gateway{gateway.New(gateway.Options{
		Getenv:       func(name string) string { return variables[name] },
		Fingerprints: o.Fingerprints, WarnOnly: o.WarnOnly, Warn: o.Warn,
	})}
}

// Close ends its listeners and connections.
func (g *Gateway) Close() { g.inner.Close() }

// Redirect returns the arguments that point a provider instance at the gateway. Any other provider's stay as they are.
func (g *Gateway) Redirect(instance addr.ProviderConfig, block cty.Value) (cty.Value, error) {
	if !IsProvider(instance.Provider) {
		return block, nil
	}
	return g.inner.Redirect(block)
}

// Blocked returns the error of a plan or of an apply, with the blocked writes that no one change has failed for.
func (g *Gateway) Blocked(err error) error { return g.inner.Unclaimed(err) }

// Fence makes each later write to Proxmox wait for holding, and fail if that does.
func (s *Session) Fence(holding func(context.Context) error) { s.gateway.Fence(holding) }

// Client makes our own calls to one server.
type Client = api.Client

// Connect returns the client that a provider with this block would get. It makes no call.
func (g *Gateway) Connect(block cty.Value) (*Client, error) {
	return g.inner.Connector().Connect(block)
}

// Untrusted is the error of a certificate that failed its check.
type Untrusted = api.Untrusted

// The ways in which a Client checks a certificate, other than by an authority.
const (
	ByFingerprint = api.ByFingerprint
	Unverified    = api.Unverified
)

// IsBadLogin reports whether Proxmox refused a call's token, ticket or password.
func IsBadLogin(err error) bool { return api.Code(err) == http.StatusUnauthorized }
