package api

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// settings is a provider block laid over the environment, in the order that
// the provider's VM resource uses. Any other order could show us another
// server, or the same one through other eyes.
type settings struct {
	endpoint, minTLS        string
	insecure                bool
	token, ticket, csrf     string
	username, password, otp string
	headers                 map[string]string
	headersErr              error
}

// connecting names the arguments that settings are read from.
var connecting = []string{
	"endpoint", "min_tls", "insecure", "api_token", "auth_ticket", "csrf_prevention_token",
	"username", "password", "otp", "api_headers",
}

var tokenPattern = regexp.MustCompile(`^\S+@\S+!\S+=[a-zA-Z0-9-]+$`)

var tlsVersions = map[string]uint16{
	"": tls.VersionTLS13, "1.3": tls.VersionTLS13, "1.2": tls.VersionTLS12,
	"1.1": tls.VersionTLS11, "1.0": tls.VersionTLS10,
}

func readSettings(block cty.Value, getenv func(string) string) settings {
	variable := func(name string) string {
		name = strings.ToUpper(name)
		return cmp.Or(getenv("PROXMOX_VE_"+name), getenv("PM_VE_"+name))
	}
	// An empty string hides the variable for some arguments, and counts as unset for the rest.
	hiding := func(name string) string {
		if s, ok := text(block, name); ok {
			return s
		}
		return variable(name)
	}
	plain := func(name string) string {
		if s, _ := text(block, name); s != "" {
			return s
		}
		return variable(name)
	}
	insecure := func(s string) bool { return s == "true" || s == "1" }
	s := settings{
		endpoint: plain("endpoint"), minTLS: plain("min_tls"),
		insecure: attribute(block, "insecure").RawEquals(cty.True) ||
			insecure(getenv("PROXMOX_VE_INSECURE")) || insecure(getenv("PM_VE_INSECURE")),
		token: hiding("api_token"), ticket: plain("auth_ticket"), csrf: plain("csrf_prevention_token"),
		username: hiding("username"), password: hiding("password"), otp: plain("otp"),
	}
	s.headers, s.headersErr = readHeaders(block, getenv(headersVariable))
	return s
}

// isKnown reports whether a block's value has all that it takes to connect.
func isKnown(block cty.Value) bool {
	if block == cty.NilVal || block.IsNull() {
		return true
	}
	block, _ = block.Unmark()
	return block.IsKnown() && !slices.ContainsFunc(connecting, func(name string) bool {
		return block.Type().HasAttribute(name) && !block.GetAttr(name).IsWhollyKnown()
	})
}

// attribute returns a known argument of a block, or null.
func attribute(block cty.Value, name string) cty.Value {
	if block != cty.NilVal {
		block, _ = block.Unmark()
		if block.IsKnown() && !block.IsNull() && block.Type().IsObjectType() && block.Type().HasAttribute(name) {
			if v, _ := block.GetAttr(name).Unmark(); v.IsKnown() {
				return v
			}
		}
	}
	return cty.NullVal(cty.DynamicPseudoType)
}

func text(block cty.Value, name string) (string, bool) {
	if v := attribute(block, name); !v.IsNull() && v.Type() == cty.String {
		return v.AsString(), true
	}
	return "", false
}

// origin returns the endpoint's scheme and host; the provider drops the rest.
func (s settings) origin() (string, error) {
	if s.endpoint == "" {
		return "", errors.New("it has no endpoint, and PROXMOX_VE_ENDPOINT is not set")
	}
	u, err := url.Parse(s.endpoint)
	if err != nil || u.Scheme != "https" || u.Host == "" {
		return "", errors.New("its endpoint is not a URL like https://pve.example.com:8006/")
	}
	return "https://" + u.Host, nil
}

func (s settings) check() error {
	if _, ok := tlsVersions[s.minTLS]; !ok {
		return fmt.Errorf("min_tls is %q, not one of 1.0, 1.1, 1.2 and 1.3", s.minTLS)
	}
	switch {
	case s.token != "" && !tokenPattern.MatchString(s.token):
		return errors.New("its API token is not of the form USER@REALM!TOKENID=SECRET")
	case s.token == "" && (s.ticket == "" || s.csrf == "") && (s.username == "" || s.password == ""):
		return errors.New("it has no API token, ticket or password, and PROXMOX_VE_API_TOKEN is not set")
	}
	return s.headersErr
}

// Secrets returns every credential that a provider block or the environment
// holds, used or not, so that it can be masked. The block may be null.
func Secrets(block cty.Value) []string {
	var all []string
	collect := func(block cty.Value, prefix string, names ...string) {
		for _, name := range names {
			s, _ := text(block, name)
			upper := strings.ToUpper(prefix + name)
			all = append(all, s, os.Getenv("PROXMOX_VE_"+upper), os.Getenv("PM_VE_"+upper))
		}
	}
	collect(block, "", "api_token")
	for _, token := range all {
		if i := strings.LastIndexByte(token, '='); i >= 0 {
			all = append(all, token[i+1:])
		}
	}
	collect(block, "", "password", "auth_ticket", "csrf_prevention_token")
	all = append(all, headerSecrets(block)...)
	ssh := attribute(block, "ssh")
	if !ssh.IsNull() && ssh.Type().IsListType() && ssh.LengthInt() > 0 {
		ssh = ssh.Index(cty.Zero)
	}
	collect(ssh, "ssh_", "password", "private_key", "socks5_password")
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(s string) bool { return s == "" })
}
