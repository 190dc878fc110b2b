package scaffold

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox"
)

const (
	tokenVariable = "PROXMOX_VE_API_TOKEN"
	tokenGuide    = "docs/start.md in the collection shows how to make one."
)

// tokenForm is the provider's, less the characters that no header can carry.
var tokenForm = regexp.MustCompile(`^([^\s\pC]+@[^\s\pC]+![^\s\pC]+)=([a-zA-Z0-9-]+)$`)

// token is an API token.
type token struct {
	id     string // USER@REALM!NAME
	secret string
	typed  bool // it came from the prompt, and so has no home yet
}

func (t token) whole() string { return t.id + "=" + t.secret }

// secretsOf returns what must not be printed of a token, and of the environment's other credentials.
func secretsOf(token string) []string {
	return proxmox.Secrets(cty.ObjectVal(map[string]cty.Value{"api_token": cty.StringVal(token)}))
}

// server is a Proxmox that has taken the token. Its gateway never begins an apply, and so lets no write through.
type server struct {
	*proxmox.Client
	close func()
}

func (s *setup) newGateway(pins []string) *proxmox.Gateway {
	// The project checks the certificate, so init must find out whether it can.
	environment := slices.DeleteFunc(slices.Clone(s.Environment), func(entry string) bool {
		return strings.HasPrefix(entry, "PROXMOX_VE_INSECURE=") || strings.HasPrefix(entry, "PM_VE_INSECURE=")
	})
	return proxmox.NewGateway(proxmox.GatewayOptions{
		Environment: environment, Fingerprints: map[string][]string{s.endpoint.host: pins}, Warn: s.warn,
	})
}

func (s *setup) takeToken(text string, typed bool) error {
	parts := tokenForm.FindStringSubmatch(text)
	if parts == nil {
		return fault.New(fault.Environment, "Invalid API token",
			"It must be the token's ID, an = and its secret, with no space: USER@REALM!NAME=SECRET.").
			Then("Correct %s. In a shell, put it in single quotes, because of the !.", tokenVariable)
	}
	s.token = token{id: parts[1], secret: parts[2], typed: typed}
	s.masker.Add(secretsOf(text)...)
	return nil
}

func (s *setup) chooseToken(ctx context.Context) error {
	if inherited := s.getenv(tokenVariable); inherited != "" {
		return s.takeToken(inherited, false)
	}
	if s.Asker == nil {
		return fault.New(fault.Environment, "No API token", "%s is not set.", tokenVariable).
			Then("Export it as 'USER@REALM!NAME=SECRET'. %s", tokenGuide)
	}
	s.Asker.Say("")
	s.Asker.Say("The API token is not shown as you type, and is kept in " + secretsFile + ". " + tokenGuide)
	return s.askUntil(ctx, "API token (USER@REALM!NAME=SECRET): ", true, func(answer string) error {
		return s.takeToken(answer, true)
	})
}

// logIn returns the server, which the caller must close.
func (s *setup) logIn(ctx context.Context) (*server, error) {
	if err := s.chooseToken(ctx); err != nil {
		return nil, err
	}
	block := cty.ObjectVal(map[string]cty.Value{
		"endpoint": cty.StringVal(s.endpoint.String()), "api_token": cty.StringVal(s.token.whole()),
	})
	gateway := s.newGateway(s.trust.pins)
	client, err := gateway.Connect(block)
	if err != nil {
		gateway.Close()
		return nil, err
	}
	version, err := client.Version(ctx)
	if err != nil {
		gateway.Close()
		return nil, s.loginFault(err)
	}
	s.Progress("Proxmox VE " + printable(version) + " takes the token.")
	return &server{Client: client, close: gateway.Close}, nil
}

func (s *setup) loginFault(err error) error {
	if !proxmox.IsBadLogin(err) {
		return s.unreachable(err)
	}
	origin := "in " + tokenVariable
	if s.token.typed {
		origin = "that was typed"
	}
	return fault.New(fault.Remote, "Proxmox refuses the token", "%s does not take the one %s.", s.endpoint, origin).
		Then("Check its name and its secret, and that it has not expired. %s", tokenGuide)
}
