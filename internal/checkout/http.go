package checkout

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"fleet.vms/internal/fault"
)

type httpSession struct {
	transport.UploadPackSession
	pool *http.Transport
}

func (s httpSession) Close() error {
	s.pool.CloseIdleConnections()
	return nil
}

// connectHTTP sends the URL's own password at once, and the token only when the server asks.
func connectHTTP(ctx context.Context, at location) (session, *packp.AdvRefs, error) {
	trust, err := tlsConfig(at)
	if err != nil {
		return nil, nil, err
	}
	pool := &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: dial}
	pool.TLSClientConfig, pool.TLSHandshakeTimeout = trust, connectTimeout
	s, advertised, err := listRefs(ctx, pool, at, at.user, at.password)
	if errors.Is(err, transport.ErrAuthenticationRequired) && at.password == "" && at.token != "" {
		if at.scheme == "https" || net.ParseIP(at.host).IsLoopback() || at.host == "localhost" {
			user, password := at.tokenLogin()
			s, advertised, err = listRefs(ctx, pool, at, user, password)
		} else {
			err = fault.New(fault.Request, "Git token not sent",
				"%s asks for a login, but http:// would carry %s in the clear.", at, TokenVariable).
				Then("Use the server's https URL.")
		}
	}
	if err != nil {
		pool.CloseIdleConnections()
		return nil, nil, err
	}
	return httpSession{s, pool}, advertised, nil
}

func listRefs(
	ctx context.Context, pool *http.Transport, at location, user, password string,
) (transport.UploadPackSession, *packp.AdvRefs, error) {
	endpoint, err := transport.NewEndpoint(at.String())
	if err != nil {
		return nil, nil, err
	}
	endpoint.Path = at.path // still escaped, since go-git does not escape it again
	var login transport.AuthMethod
	if user != "" || password != "" {
		login = &githttp.BasicAuth{Username: user, Password: password}
	}
	s, err := githttp.NewClient(&http.Client{Transport: pool}).NewUploadPackSession(endpoint, login)
	if err != nil {
		return nil, nil, err
	}
	advertised, err := s.AdvertisedReferencesContext(ctx)
	return s, advertised, err
}

func explainHTTP(at location, err error) error {
	if e, ok := errors.AsType[*githttp.Err](err); ok {
		return fmt.Errorf("the server answered %d %s", e.StatusCode(), http.StatusText(e.StatusCode()))
	}
	if _, ok := errors.AsType[*packp.ErrUnexpectedData](err); ok || errors.Is(err, pktline.ErrInvalidPktLen) {
		return errors.New("the reply is not git's smart protocol; it may be a login page")
	}
	if !errors.Is(err, transport.ErrAuthenticationRequired) && !errors.Is(err, transport.ErrAuthorizationFailed) {
		return err
	}
	given := "the token in the URL"
	switch {
	case at.password == "" && at.token != "":
		given = TokenVariable
	case at.password == "" && at.user == "":
		return fault.New(fault.Environment, "Git server wants a login",
			"%s is private or does not exist, and there is no token for its server.", at).
			Then("Check the URL, and set %s to a token that may read it.", TokenVariable)
	}
	return fault.New(fault.Environment, "Git server refused the token", "%s cannot be read with %s.", at, given).
		Then("Check that the token has not expired and may read this repository.")
}

// tlsConfig trusts the system's CAs and those that git has been told of.
func tlsConfig(at location) (*tls.Config, error) {
	c := &tls.Config{MinVersion: tls.VersionTLS12}
	if at.scheme != "https" {
		return c, nil
	}
	setting := httpSettings(at)
	c.InsecureSkipVerify = os.Getenv("GIT_SSL_NO_VERIFY") != "" ||
		slices.Contains([]string{"false", "no", "off", "0"}, strings.ToLower(setting("", "sslVerify")))
	file, dir := setting("GIT_SSL_CAINFO", "sslCAInfo"), setting("GIT_SSL_CAPATH", "sslCAPath")
	if file == "" && dir == "" {
		return c, nil
	}
	var err error
	if c.RootCAs, err = x509.SystemCertPool(); err != nil {
		c.RootCAs = x509.NewCertPool()
	}
	trust := func(name string) bool {
		pem, err := os.ReadFile(name)
		return err == nil && c.RootCAs.AppendCertsFromPEM(pem)
	}
	if file != "" && !trust(file) {
		return nil, fault.New(fault.Environment, "Cannot read git's CA file",
			"%s is missing or holds no PEM certificate.", file).
			Then("Correct GIT_SSL_CAINFO, or http.sslCAInfo in your git configuration.")
	}
	// As with git, a folder may hold other files, or be missing.
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		trust(filepath.Join(dir, entry.Name()))
	}
	return c, nil
}

// httpSettings returns a reader of git's http.* options for at. An environment
// variable outranks the user's file, which outranks the system's.
func httpSettings(at location) func(variable, option string) string {
	var files []*config.Config
	for _, scope := range []config.Scope{config.GlobalScope, config.SystemScope} {
		if c, err := config.LoadConfig(scope); err == nil {
			files = append(files, c)
		}
	}
	return func(variable, option string) string {
		value := os.Getenv(variable)
		for i := 0; value == "" && i < len(files); i++ {
			section, longest := files[i].Raw.Section("http"), 0
			value = section.Option(option)
			for _, sub := range section.Subsections {
				if sub.HasOption(option) && len(sub.Name) > longest &&
					strings.HasPrefix(at.String()+"/", strings.TrimSuffix(sub.Name, "/")+"/") {
					value, longest = sub.Option(option), len(sub.Name)
				}
			}
		}
		return expandHome(value)
	}
}
