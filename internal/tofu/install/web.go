package install

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/net/http/httpproxy"

	"fleet.vms/internal/fault"
)

const (
	attempts      = 4
	silenceLimit  = 30 * time.Second // without a byte, after which an attempt is given up
	downloadLimit = 30 * time.Minute // for one request with all its attempts
	reportEvery   = 5 * time.Second
	documentLimit = 32 << 20
	archiveLimit  = 2 << 30
)

// web makes the requests to registries and network mirrors.
type web struct {
	client   *http.Client
	dialer   *net.Dialer
	tokens   map[string]string
	attempts uint
	pause    time.Duration // before the first retry
	failure  string        // the summary of a failed request's fault
	offline  string        // the way to do without the network
	progress func(string)
}

func newWeb(tokens map[string]string, progress func(string)) *web {
	proxy := httpproxy.FromEnvironment().ProxyFunc()
	dialer := &net.Dialer{}
	transport := &http.Transport{
		DialContext: dialer.DialContext, ForceAttemptHTTP2: true,
		Proxy:             func(r *http.Request) (*url.URL, error) { return proxy(r.URL) },
		DisableKeepAlives: true, // There are few requests, and nothing is left to close.
	}
	return &web{
		client: &http.Client{Transport: transport, CheckRedirect: checkRedirect}, dialer: dialer,
		tokens: tokens, attempts: attempts, pause: 500 * time.Millisecond, progress: progress,
		failure: "Provider cannot be downloaded", offline: "take providers from a filesystem_mirror",
	}
}

// answer is what a response says besides its body.
type answer struct {
	at     *url.URL // where redirects led
	header http.Header
}

func checkRedirect(next *http.Request, earlier []*http.Request) error {
	first := earlier[0].URL
	if len(earlier) >= 10 || first.Scheme == "https" && next.URL.Scheme != "https" {
		return backoff.Permanent(errors.New("it redirects endlessly, or away from HTTPS"))
	}
	if next.URL.Host != first.Host {
		next.Header.Del("Authorization")
	}
	return nil
}

// display leaves out the parts of a URL that may be secret.
func display(u *url.URL) string { return u.Scheme + "://" + u.Host + u.EscapedPath() }

// resolveLink resolves a link in the document at from.
func resolveLink(from *url.URL, link string) (*url.URL, error) {
	to, err := from.Parse(link)
	if err != nil || link == "" || to.Scheme != "https" && to.Scheme != "http" {
		return nil, invalidAnswer(from, errors.New("a link in it is missing or is not a web address"))
	}
	return to, nil
}

func invalidAnswer(from *url.URL, err error) error {
	return fault.New(fault.Remote, "Registry or mirror gave an invalid answer", "%s: %w.", display(from), err).
		Then("Check that this is a registry or mirror, and that no proxy answers in its place.")
}

// json reads a document, with its host's token. It returns where redirects led.
func (w *web) json(ctx context.Context, u *url.URL, into any) (*url.URL, error) {
	return w.jsonAs(ctx, u.Host, u, into)
}

// jsonAs is json with the token of a host whose API may be elsewhere.
func (w *web) jsonAs(ctx context.Context, host string, u *url.URL, into any) (*url.URL, error) {
	text, got, err := w.document(ctx, u, w.tokens[hostKey(host)])
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return nil, invalidAnswer(u, err)
	}
	return got.at, nil
}

func (w *web) document(ctx context.Context, u *url.URL, token string) (text []byte, got answer, err error) {
	got, err = w.get(ctx, u, token, documentLimit, func(body io.Reader) (err error) {
		text, err = io.ReadAll(body)
		return err
	})
	return text, got, err
}

// file reads a small file that a document links to. Like a provider's archive, it is sent no token.
func (w *web) file(ctx context.Context, u *url.URL) ([]byte, error) {
	text, _, err := w.document(ctx, u, "")
	return text, mustExist(u, err)
}

func (w *web) downloader(u *url.URL) func(ctx context.Context, to string) error {
	return func(ctx context.Context, to string) error { return w.download(ctx, u, "", archiveLimit, to) }
}

func (w *web) download(ctx context.Context, u *url.URL, token string, limit int64, to string) error {
	_, err := w.get(ctx, u, token, limit, func(body io.Reader) error {
		f, err := os.Create(to)
		if err != nil {
			return backoff.Permanent(err)
		}
		_, err = io.Copy(f, body)
		return errors.Join(err, f.Close())
	})
	return mustExist(u, err)
}

// mustExist makes a fault of a missing file, where its source had said that it is there.
func mustExist(u *url.URL, err error) error {
	if errors.Is(err, errNotOffered) {
		return invalidAnswer(u, errors.New("the file is not there"))
	}
	return err
}

// get passes the body to read, anew at each attempt. It returns errNotOffered for a 404.
func (w *web) get(
	ctx context.Context, u *url.URL, token string, limit int64, read func(io.Reader) error,
) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, downloadLimit)
	defer cancel()
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier = w.pause, 3
	got, err := backoff.Retry(ctx, func() (answer, error) { return w.attempt(ctx, u, token, limit, read) },
		backoff.WithBackOff(pauses), backoff.WithMaxTries(w.attempts), backoff.WithMaxElapsedTime(downloadLimit),
		backoff.WithNotify(func(err error, _ time.Duration) {
			w.progress(fmt.Sprintf("%s: %v; trying again", display(u), err))
		}))
	if err == nil || errors.Is(err, errNotOffered) {
		return got, err
	}
	next := "Check the network and HTTPS_PROXY, or " + w.offline + "."
	switch {
	case errors.Is(err, errDenied):
		next = "Give this host's token in a credentials block or a TF_TOKEN_ variable. A credentials_helper is not run."
	case errors.As(err, new(*tls.CertificateVerificationError)):
		next = "Add the server's CA to this machine's, or name it in SSL_CERT_FILE."
	}
	return answer{}, fault.New(fault.Environment, w.failure, "%s: %w.", display(u), err).
		Then("%s", next)
}

var errDenied = errors.New("access is denied")

func (w *web) attempt(
	ctx context.Context, u *url.URL, token string, limit int64, read func(io.Reader) error,
) (answer, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(silenceLimit, func() { cancel(fmt.Errorf("nothing came for %s", silenceLimit)) })
	defer silence.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return answer{}, backoff.Permanent(withoutURL(err))
	}
	request.Header.Set("User-Agent", "fleet-vms")
	if token != "" && u.Scheme == "https" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := w.client.Do(request)
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return answer{}, backoff.Permanent(withoutURL(err))
	} else if err != nil {
		return answer{}, withoutURL(err)
	}
	defer response.Body.Close()
	if err := statusError(response.StatusCode); err != nil {
		return answer{}, err
	}
	body := &limitedBody{
		body: response.Body, name: path.Base(u.Path), limit: limit, silence: silence, reported: time.Now(),
		progress: w.progress,
	}
	return answer{at: response.Request.URL, header: response.Header}, read(body)
}

func withoutURL(err error) error {
	if e := (*url.Error)(nil); errors.As(err, &e) {
		return e.Err
	}
	return err
}

func statusError(code int) error {
	err := fmt.Errorf("the server answered %d %s", code, cmp.Or(http.StatusText(code), "(unknown)"))
	switch {
	case code == http.StatusOK || code == http.StatusNoContent:
		return nil
	case code == http.StatusNotFound:
		return backoff.Permanent(errNotOffered)
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return backoff.Permanent(fmt.Errorf("%w (%d)", errDenied, code))
	case code == http.StatusRequestTimeout || code == http.StatusTooManyRequests ||
		code >= http.StatusInternalServerError:
		return err
	}
	return backoff.Permanent(err)
}

// limitedBody bounds a body, and reports the progress of a download that takes long.
type limitedBody struct {
	body        io.Reader
	name        string
	read, limit int64
	silence     *time.Timer
	reported    time.Time
	progress    func(string)
}

func (m *limitedBody) Read(p []byte) (int, error) {
	n, err := m.body.Read(p)
	m.silence.Reset(silenceLimit)
	m.read += int64(n)
	if m.read > m.limit {
		return n, backoff.Permanent(fmt.Errorf("it is larger than %d MB", m.limit>>20))
	}
	if time.Since(m.reported) >= reportEvery {
		m.reported = time.Now()
		m.progress(fmt.Sprintf("Still downloading %s: %d MB so far", m.name, m.read>>20))
	}
	return n, err
}
