package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// Root is where Proxmox serves its API.
const Root = "/api2/json"

const maxAnswer = 64 << 20

// Request is one call, ours or the provider's, without its credentials.
type Request struct {
	Method string
	Path   string // under Root, and escaped
	Query  string // likewise escaped
	Header http.Header
	Body   []byte

	// Upload, if set, is streamed in place of Body.
	Upload     io.Reader
	UploadSize int64
}

// Answer is what Proxmox said, be it a refusal.
type Answer struct {
	Code   int
	Reason string // the rest of the status line, where Proxmox gives the cause of an error
	Header http.Header
	Body   []byte
}

// OK reports whether the call succeeded.
func (a *Answer) OK() bool { return a.Code/100 == 2 }

// Send makes a request, once, with the client's credentials. Its error is an *Error,
// and means that there was no answer or that the login failed. No redirect is followed.
func (c *Client) Send(ctx context.Context, r *Request) (*Answer, error) {
	credentials, err := c.credentials(ctx)
	if err != nil {
		return nil, err
	}
	return c.exchange(ctx, r, credentials)
}

func (c *Client) exchange(ctx context.Context, r *Request, credentials http.Header) (*Answer, error) {
	limit, err := c.watch.limit(r)
	if err != nil {
		return nil, &Error{Method: r.Method, Path: r.Path, Reason: err.Error(), cause: err}
	}
	began := time.Now()
	bounded, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	clock := time.AfterFunc(limit, func() { cancel(errOutOfTime) })
	defer clock.Stop()

	body, size := io.Reader(bytes.NewReader(r.Body)), int64(len(r.Body))
	upload := &progress{Reader: r.Upload, clock: clock, limits: c.watch.limits}
	if r.Upload != nil {
		body, size = upload, r.UploadSize
	}
	answer, err := c.roundTrip(bounded, r, credentials, body, size)
	if moved := upload.moved.Load(); moved != nil { // until then the server was not silent
		began = *moved
	}
	err = c.trust.explain(err)
	if _, untrusted := errors.AsType[*Untrusted](err); untrusted {
		reason := fmt.Sprintf("nothing was sent to %s: %v", c.Endpoint(), err)
		return nil, &Error{Method: r.Method, Path: r.Path, Reason: reason, cause: err}
	}
	if err == nil || ctx.Err() == nil {
		c.watch.note(r, began, limit, answer)
	}
	if err == nil {
		return answer, nil
	}
	if errors.Is(context.Cause(bounded), errOutOfTime) {
		err = fmt.Errorf("%w after %s", errOutOfTime, time.Since(began).Round(time.Second))
	}
	reason := fmt.Sprintf("no answer from %s: %v", c.Endpoint(), err)
	return nil, &Error{Method: r.Method, Path: r.Path, Reason: reason, cause: err}
}

var errOutOfTime = errors.New("timed out")

func (c *Client) roundTrip(
	ctx context.Context, r *Request, credentials http.Header, body io.Reader, size int64,
) (*Answer, error) {
	req, err := http.NewRequestWithContext(ctx, r.Method, c.Endpoint()+Root+r.Path, body)
	if e, ok := errors.AsType[*url.Error](err); ok {
		return nil, e.Err
	}
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = r.Query
	req.ContentLength = size // Proxmox takes no chunks
	for name, value := range c.settings.headers {
		req.Header.Set(name, value)
	}
	maps.Copy(req.Header, r.Header)
	maps.Copy(req.Header, credentials)
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer := &Answer{Code: resp.StatusCode, Header: resp.Header}
	_, answer.Reason, _ = strings.Cut(resp.Status, " ")
	answer.Body, err = io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxAnswer))
	if err != nil && answer.OK() { // a refusal has said all in its first line
		return nil, err
	}
	return answer, nil
}

// progress winds an upload's clock back with each piece that is taken, so that its size does not matter.
type progress struct {
	io.Reader
	clock  *time.Timer
	limits Limits
	moved  atomic.Pointer[time.Time] // when the latest piece was taken
}

func (p *progress) Read(piece []byte) (int, error) {
	n, err := p.Reader.Read(piece)
	p.moved.Store(new(time.Now()))
	if errors.Is(err, io.EOF) {
		p.clock.Reset(p.limits.Upload)
	} else {
		p.clock.Reset(p.limits.Answer)
	}
	return n, err
}
