// Package api makes the few calls to Proxmox that the provider does not make
// for us. It connects as the provider does, so both see the same server with
// the same rights. Reads are retried when they fail in passing; writes never are.
// It knows nothing of plans or of the journal, and decides nothing about a guest.
package api

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
)

const (
	connectTimeout = 10 * time.Second
	callTimeout    = 40 * time.Second // beyond the 30 s after which Proxmox's proxy gives up, and says why
	maxConnections = 16
	maxAnswer      = 64 << 20
	readTries      = 4
	firstPause     = 200 * time.Millisecond
	retryFor       = 15 * time.Second // a read that has taken this long is not tried again
	ticketLife     = time.Hour        // Proxmox honours a ticket for two
)

// Client talks to one server. It is safe for concurrent use.
type Client struct {
	origin   string
	settings settings
	http     *http.Client

	mu      sync.Mutex // held through a login, so that only one is made
	session session
}

type session struct {
	Ticket string `json:"ticket"`
	CSRF   string `json:"CSRFPreventionToken"`
	since  time.Time
}

// New returns a client for a provider block's value and the environment. It makes no call.
func New(block cty.Value) (*Client, error) {
	s := readSettings(block)
	origin, err := s.origin()
	if err == nil {
		err = s.check()
	}
	if block != cty.NilVal && !block.IsWhollyKnown() {
		return nil, fault.New(fault.Configuration, "Can't connect to Proxmox",
			"The provider's arguments are not known before the apply.").
			Then("First apply what the provider block depends on, with vms_extra_targets and no host.")
	}
	if err != nil {
		return nil, fault.New(fault.Configuration, "Can't connect to Proxmox",
			"The provider's settings are of no use: %w.", err).
			Then("Correct the provider block, or the PROXMOX_VE_ variables.")
	}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: connectTimeout,
		TLSClientConfig: &tls.Config{
			MinVersion:         tlsVersions[s.minTLS],
			InsecureSkipVerify: s.insecure, //nolint:gosec // The user's choice, as for the provider.
		},
		MaxConnsPerHost:     maxConnections,
		MaxIdleConnsPerHost: maxConnections,
		// Proxmox drops an idle connection soon after, and a write sent into that is lost.
		IdleConnTimeout: 4 * time.Second,
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := &http.Client{Transport: transport, Timeout: callTimeout, CheckRedirect: stay}
	return &Client{origin: origin, settings: s, http: client}, nil
}

// Endpoint returns the server's scheme, host and port.
func (c *Client) Endpoint() string { return c.origin }

// Insecure reports whether the server's certificate goes unchecked.
func (c *Client) Insecure() bool { return c.settings.insecure }

// Get reads a path under /api2/json into out, which may be nil.
func (c *Client) Get(ctx context.Context, path string, query url.Values, out any) error {
	pause := &backoff.ExponentialBackOff{
		InitialInterval: firstPause, RandomizationFactor: 0.2, Multiplier: 2, MaxInterval: time.Second,
	}
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := c.Call(ctx, http.MethodGet, path, query, out)
		if err != nil && !IsPassing(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pause), backoff.WithMaxTries(readTries), backoff.WithMaxElapsedTime(retryFor))
	return err
}

// Call makes one request, once, and reads the answer's data into out, which may be nil.
func (c *Client) Call(ctx context.Context, method, path string, params url.Values, out any) error {
	header, err := c.credentials(ctx)
	if err != nil {
		return err
	}
	return c.send(ctx, method, path, params, header, out)
}

func (c *Client) credentials(ctx context.Context) (http.Header, error) {
	s := c.settings
	header := http.Header{}
	if s.token != "" {
		header.Set("Authorization", "PVEAPIToken="+s.token)
		return header, nil
	}
	current := session{Ticket: s.ticket, CSRF: s.csrf}
	if s.ticket == "" || s.csrf == "" {
		var err error
		if current, err = c.login(ctx); err != nil {
			return nil, err
		}
	}
	header.Set("Cookie", "PVEAuthCookie="+current.Ticket)
	header.Set("CSRFPreventionToken", current.CSRF)
	return header, nil
}

func (c *Client) login(ctx context.Context) (session, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.session.since) < ticketLife {
		return c.session, nil
	}
	form := url.Values{"username": {c.settings.username}, "password": {c.settings.password}}
	if c.settings.otp != "" {
		form.Set("otp", c.settings.otp)
	}
	fresh := session{since: time.Now()}
	if err := c.send(ctx, http.MethodPost, "/access/ticket", form, http.Header{}, &fresh); err != nil {
		return session{}, err
	}
	c.session = fresh
	return fresh, nil
}

func (c *Client) send(ctx context.Context, method, path string, params url.Values, header http.Header, out any) error {
	target := c.origin + "/api2/json" + path
	form := ""
	if method == http.MethodPost || method == http.MethodPut {
		form = params.Encode()
		header.Set("Content-Type", "application/x-www-form-urlencoded")
	} else if len(params) > 0 {
		target += "?" + params.Encode()
	}
	silence := func(err error) error {
		if e, ok := errors.AsType[*url.Error](err); ok {
			err = e.Err
		}
		return &Error{Method: method, Path: path, Reason: fmt.Sprintf("no answer from %s: %v",
			c.origin, err), cause: err}
	}
	req, err := http.NewRequestWithContext(ctx, method, target, strings.NewReader(form))
	if err != nil {
		return silence(err)
	}
	req.Header = header
	resp, err := c.http.Do(req)
	if err != nil {
		return silence(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if resp.StatusCode/100 != 2 {
		return refusal(method, path, resp, body)
	}
	if err != nil {
		return silence(err)
	}
	if err := unwrapData(body, out); err != nil {
		return &Error{Method: method, Path: path, Code: resp.StatusCode, Reason: "but the " +
			"answer is not Proxmox's: " + err.Error(), cause: err}
	}
	return nil
}

// unwrapData refuses an answer without data, which would else read as an empty list.
func unwrapData(body []byte, out any) error {
	var answer struct {
		Data json.RawMessage `json:"data"`
	}
	if err := json.Unmarshal(body, &answer); err != nil || out == nil {
		return err
	}
	if len(answer.Data) == 0 || string(answer.Data) == "null" {
		return errors.New("it holds no data")
	}
	return json.Unmarshal(answer.Data, out)
}
