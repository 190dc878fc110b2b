package store

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"golang.org/x/net/http/httpguts"

	"fleet.vms/internal/fault"
)

var httpArguments = []string{
	"address", "update_method", "lock_address", "lock_method", "unlock_address", "unlock_method",
	"username", "password", "headers", "retry_max", "retry_wait_min", "retry_wait_max",
	"skip_cert_verification", "client_ca_certificate_pem", "client_certificate_pem", "client_private_key_pem",
}

// secretHeader matches the names of the headers that carry a login.
var secretHeader = regexp.MustCompile(`(?i)auth|token|key|secret|pass|cookie|sign`)

// httpSettings reads the arguments of an http backend, and gathers their faults.
type httpSettings struct {
	Backend
	args    map[string]string
	secrets []string
	faults  fault.List
}

func locateHTTP(b Backend, workspace string) (Location, error) {
	if workspace != defaultWorkspace {
		return nil, fault.New(fault.Configuration, "Invalid workspace",
			"The workspace %q is selected, and the http backend has no workspaces.", workspace).
			In(b.At).Then("Unset TF_WORKSPACE, and give each state an address of its own.")
	}
	headers := b.Arguments["headers"]
	b.Arguments = maps.Clone(b.Arguments)
	delete(b.Arguments, "headers")
	args, err := b.strings(httpArguments...)
	if err != nil {
		return nil, err
	}
	s := &httpSettings{Backend: b, args: args}
	if s.text("address") == "" {
		f := fault.New(fault.Environment, "TF_HTTP_ADDRESS is not set", "The http backend has no address.")
		f.Cause = ErrNoConnection
		return nil, f.In(b.At).Then("Set it, or give the address in vms_backend_config, as tofu init gets it.")
	}
	w := &web{
		update:   s.endpoint("address", "update_method", http.MethodPost),
		lock:     s.endpoint("lock_address", "lock_method", "LOCK"),
		unlock:   s.endpoint("unlock_address", "unlock_method", "UNLOCK"),
		client:   s.client(headers),
		localDir: b.LocalDir,
		warn:     b.Warn,
	}
	if w.warn == nil {
		w.warn = func(*fault.Fault) {}
	}
	w.secrets = s.secrets
	return w, s.faults.Err()
}

// text returns an argument or, if that is null, its variable.
func (s *httpSettings) text(name string) string {
	if given, isSet := s.args[name]; isSet {
		return given
	}
	return os.Getenv("TF_HTTP_" + strings.ToUpper(name))
}

func (s *httpSettings) number(name string, otherwise int) int {
	n, err := strconv.ParseUint(cmp.Or(s.text(name), strconv.Itoa(otherwise)), 10, 31)
	if err != nil {
		s.faults.Add(s.invalid(name, "a whole number, 0 or more"))
	}
	return int(n)
}

// endpoint has no URL if the address is not set.
func (s *httpSettings) endpoint(address, method, usualMethod string) endpoint {
	e := endpoint{setting: address, method: cmp.Or(s.text(method), usualMethod)}
	if !httpguts.ValidHeaderFieldName(e.method) { // Both are tokens.
		s.faults.Add(s.invalid(method, "an HTTP method"))
	}
	if s.text(address) == "" {
		return e
	}
	u, err := url.Parse(s.text(address))
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		s.faults.Add(s.invalid(address, "an http or https URL"))
		return e
	}
	if password, isSet := u.User.Password(); isSet {
		s.secrets = append(s.secrets, password)
	}
	e.url = u
	return e
}

func (s *httpSettings) client(headers cty.Value) *httpClient {
	c := &httpClient{
		header:   s.headers(headers),
		retries:  s.number("retry_max", 2),
		minPause: time.Duration(s.number("retry_wait_min", 1)) * time.Second,
		maxPause: time.Duration(s.number("retry_wait_max", 30)) * time.Second,
	}
	s.secrets = append(s.secrets, s.text("password"), s.text("client_private_key_pem"))
	if username := s.text("username"); username != "" {
		if c.header.Get("Authorization") != "" {
			s.faults.Add(s.invalid("headers", "free to hold Authorization while there is a username"))
		}
		login := base64.StdEncoding.EncodeToString([]byte(username + ":" + s.text("password")))
		c.header.Set("Authorization", "Basic "+login)
		s.secrets = append(s.secrets, login)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = s.tls()
	transport.ResponseHeaderTimeout = answerTimeout
	c.client = &http.Client{Transport: transport, CheckRedirect: c.checkRedirect, Timeout: transferTimeout}
	return c
}

func (s *httpSettings) headers(value cty.Value) http.Header {
	header := http.Header{}
	if value.IsNull() {
		return header
	}
	value, _ = value.UnmarkDeep()
	value, err := convert.Convert(parsed(value), cty.Map(cty.String))
	if err != nil || value.IsNull() || !value.IsWhollyKnown() {
		s.faults.Add(s.invalid("headers", "a map of strings"))
		return header
	}
	for name, entry := range value.AsValueMap() {
		if entry.IsNull() {
			continue
		}
		text := strings.TrimSpace(entry.AsString())
		if secretHeader.MatchString(name) {
			s.secrets = append(s.secrets, text, text[strings.LastIndexByte(text, ' ')+1:])
		}
		if text == "" || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(text) {
			s.faults.Add(s.invalid("headers", "a map of HTTP header names to values of one line"))
		}
		header.Set(name, text)
	}
	if header.Get("Content-Type") != "" || header.Get("Content-MD5") != "" {
		s.faults.Add(s.invalid("headers", "free to hold Content-Type or Content-MD5"))
	}
	return header
}

func (s *httpSettings) tls() *tls.Config {
	skip, err := strconv.ParseBool(cmp.Or(s.args["skip_cert_verification"], "false")) // It has no variable.
	if err != nil {
		s.faults.Add(s.invalid("skip_cert_verification", "true or false"))
	}
	config := &tls.Config{InsecureSkipVerify: skip} //nolint:gosec // The user's own setting, as in tofu.
	if authorities := s.text("client_ca_certificate_pem"); authorities != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(authorities)) {
			s.faults.Add(s.invalid("client_ca_certificate_pem", "the text of a certificate in PEM"))
		}
	}
	certificate, key := s.text("client_certificate_pem"), s.text("client_private_key_pem")
	if certificate == "" && key == "" {
		return config
	}
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	if err != nil {
		s.faults.Add(s.invalid("client_certificate_pem", "a certificate in PEM whose key is client_private_key_pem"))
	}
	config.Certificates = []tls.Certificate{pair}
	return config
}
