package store

import (
	"bytes"
	"context"
	"crypto/md5" //nolint:gosec // The protocol's checksum.
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"

	"fleet.vms/internal/fault"
)

const (
	answerTimeout   = time.Minute
	transferTimeout = 5 * time.Minute
)

// endpoint is one of the three addresses of an http backend, with its method.
type endpoint struct {
	setting string // names the address in a message
	method  string
	url     *url.URL
}

// httpClient makes the requests of an http backend. It knows nothing of states and locks.
type httpClient struct {
	client             *http.Client
	header             http.Header
	retries            int
	minPause, maxPause time.Duration
}

type answer struct {
	status int
	body   []byte
}

// checkRedirect keeps our headers from another host, such as the object store behind a forge.
// It follows no redirect that turns a write or a lock into a GET, whose 200 would pass for success.
func (c *httpClient) checkRedirect(next *http.Request, via []*http.Request) error {
	const most = 10
	first := via[0]
	if next.Method != first.Method || len(via) >= most {
		return http.ErrUseLastResponse
	}
	next.Header.Del("Referer") // It would hold the address's query.
	downgraded := first.URL.Scheme == "https" && next.URL.Scheme != "https"
	if downgraded || next.URL.Hostname() != first.URL.Hostname() {
		for name := range c.header {
			next.Header.Del(name)
		}
	}
	return nil
}

// send makes one request. A fault that may pass, a busy or failing server included, wraps ErrLost.
func (c *httpClient) send(ctx context.Context, e endpoint, body []byte) (answer, error) {
	req, err := http.NewRequestWithContext(ctx, e.method, e.url.String(), bytes.NewReader(body))
	if err != nil {
		return answer{}, e.unreachable(err)
	}
	req.Header = c.header.Clone()
	if len(body) > 0 {
		sum := md5.Sum(body) //nolint:gosec // The protocol's checksum.
		req.Header.Set("Content-MD5", base64.StdEncoding.EncodeToString(sum[:]))
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return answer{}, e.unreachable(err)
	}
	defer resp.Body.Close()
	a := answer{status: resp.StatusCode}
	a.body, err = io.ReadAll(io.LimitReader(resp.Body, MaxSize+1))
	switch {
	case err != nil:
		return a, e.unreachable(err)
	case len(a.body) > MaxSize:
		return a, tooLarge("The answer from "+e.String(), int64(len(a.body)))
	case a.status != http.StatusTooManyRequests && (a.status < 500 || a.status == http.StatusNotImplemented):
		return a, nil
	}
	f := fault.New(fault.State, "The state's server can't be reached", "%s", e.answered(a)).
		Then("Check that the server is up and well, and run again.")
	f.Cause = ErrLost
	if seconds, err := strconv.Atoi(resp.Header.Get("Retry-After")); err == nil {
		f.Cause = errors.Join(ErrLost, backoff.RetryAfter(min(seconds, int(c.maxPause.Seconds()))))
	}
	return a, f
}

// retry calls try again while it fails with ErrLost, as often as the settings allow.
func (c *httpClient) retry(ctx context.Context, try func() error) error {
	var last error
	pauses := &backoff.ExponentialBackOff{InitialInterval: c.minPause, MaxInterval: c.maxPause, Multiplier: 2}
	_, _ = backoff.Retry(ctx, func() (struct{}, error) { // Its own error for an ended ctx would hide the cause.
		last = try()
		if last != nil && (!errors.Is(last, ErrLost) || errors.Is(last, errOvertaken)) {
			return struct{}{}, backoff.Permanent(last)
		}
		return struct{}{}, last
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0),
		backoff.WithMaxTries(uint(c.retries)+1)) //nolint:gosec // It is never negative.
	return last
}

// String leaves out the login and the query, which may hold a token.
func (e endpoint) String() string { return e.url.Scheme + "://" + e.url.Host + e.url.EscapedPath() }

// answered never quotes the body, in which a server may repeat the state or a login.
func (e endpoint) answered(a answer) string {
	return fmt.Sprintf("%s %s was answered with %d %s.", e.method, e, a.status, http.StatusText(a.status))
}

func (e endpoint) unreachable(err error) error {
	if whole, ok := errors.AsType[*url.Error](err); ok {
		err = whole.Err // The rest is the URL with its query.
	}
	f := fault.New(fault.State, "The state's server can't be reached", "%s %s failed: %w.", e.method, e, err)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return permanent(f.Then("Give the certificate of the server's authority in client_ca_certificate_pem."))
	}
	f.Cause = errors.Join(ErrLost, err)
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return f.Then("The server refused TLS. Check client_certificate_pem and client_private_key_pem.")
	}
	return f.Then("Check that the server is up, and the backend's %s.", e.setting)
}

// refused is the fault for an answer that the protocol does not provide for.
func (e endpoint) refused(a answer) error {
	next := "Check the backend's " + e.setting + " and its method, and see the server's log. " +
		"GitLab, Gitea and Forgejo need lock_method POST and unlock_method DELETE."
	switch a.status {
	case http.StatusUnauthorized, http.StatusForbidden:
		next = "Check TF_HTTP_USERNAME and TF_HTTP_PASSWORD, or the backend's login, " +
			"and that it may lock and write the state."
	case http.StatusRequestEntityTooLarge:
		next = "Raise the server's limit on the size of a state."
	}
	return permanent(fault.New(fault.State, "The state's server refused", "%s", e.answered(a)).Then("%s", next))
}
