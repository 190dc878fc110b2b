package pvesim_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
)

type client struct {
	t     testing.TB
	sim   *pvesim.Server
	http  *http.Client
	token string
}

// connect trusts the simulator's certificate alone.
func connect(t testing.TB, options pvesim.Options) *client {
	t.Helper()
	return clientOf(t, pvesim.Start(t, options))
}

func clientOf(t testing.TB, sim *pvesim.Server) *client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(sim.CertificatePEM())
	return &client{t, sim, &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}, sim.Token()}
}

// send takes a request as "METHOD /path name=value ...", with VM for /nodes/pve1/qemu/100.
// It returns the status line and the body, or the error of the connection.
func (c *client) send(request string) string {
	c.t.Helper()
	words := strings.Fields(request)
	params := url.Values{}
	for _, word := range words[2:] {
		name, value, _ := strings.Cut(word, "=")
		params.Set(name, value)
	}
	path := strings.Replace(words[1], "VM", "/nodes/pve1/qemu/100", 1)
	req, err := http.NewRequestWithContext(c.t.Context(), words[0], c.sim.Endpoint()+"api2/json"+path+"?"+params.Encode(), nil)
	if err != nil {
		c.t.Fatal(err)
	}
	return c.do(req)
}

func (c *client) do(req *http.Request) string {
	req.Header.Set("Authorization", "PVEAPIToken="+c.token)
	res, err := c.http.Do(req)
	if err != nil {
		return err.Error()
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	return fmt.Sprintf("%s\n%s", res.Status, body)
}

// control sends "METHOD /path" to the control API, which has to agree.
func (c *client) control(request, body string) {
	c.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	w := httptest.NewRecorder()
	c.sim.Control().ServeHTTP(w, httptest.NewRequest(method, path, strings.NewReader(body)))
	if w.Code != http.StatusOK {
		c.t.Fatalf("%s: %d %s", request, w.Code, w.Body)
	}
}

// finish turns an answer that is a UPID into "task: " and its exit status.
func (c *client) finish(answer string) string {
	c.t.Helper()
	var upid struct{ Data string }
	if json.Unmarshal([]byte(strings.TrimPrefix(answer, "200 OK\n")), &upid) != nil || !strings.HasPrefix(upid.Data, "UPID:") {
		return answer
	}
	c.sim.WaitIdle()
	var status struct{ Data struct{ Exitstatus string } }
	answer = c.send(fmt.Sprintf("GET /nodes/%s/tasks/%s/status", strings.Split(upid.Data, ":")[1], upid.Data))
	if err := json.Unmarshal([]byte(strings.TrimPrefix(answer, "200 OK\n")), &status); err != nil {
		c.t.Fatalf("%v: %s", err, answer)
	}
	return "task: " + status.Data.Exitstatus
}

// play runs lines of "REQUEST => text". The answer must hold the text, or must not if it starts with "!".
func (c *client) play(script string) {
	c.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(script)) {
		request, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		want, absent := strings.CutPrefix(want, "!")
		if got := c.finish(c.send(request)); strings.Contains(got, want) == absent {
			c.t.Fatalf("%s\ngot %s", strings.TrimSpace(line), got)
		}
	}
}

// playEach gives each script a cluster of its own.
func playEach(t *testing.T, scripts map[string]string, start func(*testing.T) *client) {
	for name, script := range scripts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			start(t).play(script)
		})
	}
}
