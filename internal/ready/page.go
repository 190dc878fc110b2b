package ready

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

const (
	addressPlace = "{address}"
	namePlace    = "{name}"

	mostRedirects = 10
)

var (
	placeholder = regexp.MustCompile(`\{\s*\w+\s*\}`)
	// mayBeToken matches a part of a path that is too long to be a mere word.
	mayBeToken = regexp.MustCompile(`[^/{}]{16,}`)
)

// client asks the guest itself, through no proxy. It takes any certificate: a new guest has
// made its own, and has it for a name rather than for an address.
var client = &http.Client{
	Transport: &http.Transport{
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // See above.
		DisableKeepAlives: true,
	},
	CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		switch {
		case next.URL.Hostname() != earlier[0].URL.Hostname(): // as to a page for logging in, which is not the guest's
			return http.ErrUseLastResponse
		case len(earlier) > mostRedirects:
			return errors.New("too many redirects")
		}
		return nil
	},
}

// page is the check that a URL answers. It keeps the parts as typed, since each has its own way to escape a value.
type page struct {
	scheme, login, host, path, query string
}

func parsePage(scheme, rest string) (check, error) {
	invalid := errors.New("is no valid URL: in a password, write such signs as / ? # and % as in %2F")
	rest, hasHost := strings.CutPrefix(rest, "//")
	rest, fragment, _ := strings.Cut(rest, "#")
	p := page{scheme: scheme}
	rest, p.query = cutBefore(rest, "?")
	p.host, p.path = cutBefore(rest, "/")
	if at := strings.LastIndex(p.host, "@"); at >= 0 {
		p.login, p.host = p.host[:at+1], p.host[at+1:]
	}
	p.host = strings.ReplaceAll(p.host, "["+addressPlace+"]", addressPlace)
	for _, word := range placeholder.FindAllString(p.host+p.path+p.query, -1) {
		if word != addressPlace && word != namePlace {
			return nil, errors.New("has a word in braces that is neither {address} nor {name}")
		}
	}
	// The parser's own error would quote the URL.
	sample, err := url.Parse(p.filled("name", "192.0.2.1"))
	if err != nil || strings.ContainsAny(p.query, " \t") || strings.Contains(fragment, "@") {
		return nil, invalid
	}
	if !hasHost || sample.Hostname() == "" {
		return nil, errors.New("names no host")
	}
	if sample.Port() != "" {
		_, err = portNumber(sample.Port())
	}
	return p, err
}

func cutBefore(text, sign string) (before, rest string) {
	before, _, _ = strings.Cut(text, sign)
	return before, text[len(before):]
}

func fill(text, name, address string, escape func(string) string) string {
	return strings.NewReplacer(namePlace, escape(name), addressPlace, escape(address)).Replace(text)
}

// asHost writes a value into a URL's host. One that is no host makes the URL invalid, rather than another's.
func asHost(value string) string {
	if strings.Contains(value, ":") {
		return "[" + url.PathEscape(value) + "]"
	}
	return url.QueryEscape(value)
}

func (p page) filled(name, address string) string {
	return p.scheme + "://" + p.login + fill(p.host, name, address, asHost) +
		fill(p.path, name, address, url.PathEscape) + fill(p.query, name, address, url.QueryEscape)
}

// shown leaves out all that may be a secret: the login, the query, and long parts of the path.
func (p page) shown(name, address string) string {
	path := mayBeToken.ReplaceAllString(p.path, "...")
	if strings.Contains(p.path+p.query, "@") && p.login == "" { // a login with a slash in it reads as host and path
		return p.scheme + "://..."
	}
	if p.query != "" {
		path += "?..."
	}
	address = cmp.Or(address, addressPlace)
	host := address
	if strings.Contains(address, ":") {
		host = "[" + address + "]"
	}
	asIs := func(value string) string { return value }
	return p.scheme + "://" + fill(p.host, name, host, asIs) + fill(path, name, address, asIs)
}

func (p page) needsAddress() bool { return strings.Contains(p.host+p.path+p.query, addressPlace) }

func (p page) try(ctx context.Context, _ Guest, name, address string) error {
	ctx, cancel := within(ctx, longestRequest)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.filled(name, address), nil)
	if err != nil {
		return Hopeless{errors.New("with the name and the address filled in, that is no valid URL")}
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok { // It quotes the whole URL, and what it wraps may too.
		return errors.New(quoted.ReplaceAllString(lastAnswer(failure.Err), `"..."`))
	}
	if err != nil {
		return err
	}
	_ = response.Body.Close() // Only the status counts.
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

var quoted = regexp.MustCompile(`".*"`)
