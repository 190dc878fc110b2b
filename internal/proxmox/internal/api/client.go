// Package api is the one way to a Proxmox server, for our own calls and, through the gateway, the provider's.
// Trust, logins, time limits and retries live here. Reads are retried when they fail in passing; writes never are.
// It knows nothing of plans or of the journal, and decides nothing about a guest.
package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	readTries  = 4
	firstPause = 200 * time.Millisecond
	retryFor   = 15 * time.Second // a read that has taken this long is not tried again
	relayTries = 3
	relayPause = 100 * time.Millisecond
)

// Client talks to one server. It is safe for concurrent use.
type Client struct {
	settings  settings
	trust     *trust
	watch     *watch
	transport *http.Transport
	gate      func(context.Context, *Client, *Request) (*Answer, error)

	mu      sync.Mutex // held through a login, so that only one is made
	session session
}

// Endpoint returns the server's scheme, host and port.
func (c *Client) Endpoint() string { return c.settings.endpoint }

// retry repeats a read, briefly, while it fails in passing.
func retry[T any](ctx context.Context, tries uint, pause time.Duration, read func() (T, error)) (T, error) {
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: pause, RandomizationFactor: 0.2, Multiplier: 2, MaxInterval: time.Second,
	}
	return backoff.Retry(ctx, func() (T, error) {
		result, err := read()
		if err != nil && (!IsPassing(err) || errors.Is(err, errOutOfTime)) {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(tries), backoff.WithMaxElapsedTime(retryFor))
}

// Get reads a path under Root into out, which may be nil.
func (c *Client) Get(ctx context.Context, path string, query url.Values, out any) error {
	_, err := retry(ctx, readTries, firstPause, func() (struct{}, error) {
		return struct{}{}, c.Call(ctx, http.MethodGet, path, query, out)
	})
	return err
}

// Relay is Send for a call of the provider's. It repeats a read that gets no answer, as the provider
// would if it had lost the connection itself.
func (c *Client) Relay(ctx context.Context, r *Request) (*Answer, error) {
	if r.Method != http.MethodGet {
		return c.Send(ctx, r)
	}
	return retry(ctx, relayTries, relayPause, func() (*Answer, error) { return c.Send(ctx, r) })
}

// Call makes one request, once, and reads the answer's data into out, which may be nil.
func (c *Client) Call(ctx context.Context, method, path string, params url.Values, out any) error {
	r := newRequest(method, path, params)
	var answer *Answer
	var err error
	if c.gate != nil {
		answer, err = c.gate(ctx, c, r)
	} else {
		answer, err = c.Send(ctx, r)
	}
	if err != nil {
		return err
	}
	return decode(r, answer, out)
}

func newRequest(method, path string, params url.Values) *Request {
	r := &Request{Method: method, Path: path, Header: http.Header{}}
	if method == http.MethodPost || method == http.MethodPut {
		r.Body = []byte(params.Encode())
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	} else {
		r.Query = params.Encode()
	}
	return r
}

func decode(r *Request, answer *Answer, out any) error {
	if !answer.OK() {
		return refusal(r, answer)
	}
	if err := unwrapData(answer.Body, out); err != nil {
		reason := "but the answer is not Proxmox's: " + err.Error()
		return &Error{Method: r.Method, Path: r.Path, Code: answer.Code, Reason: reason, cause: err}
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
