package gateway

import (
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"fleet.vms/tests/kit/testkit"
)

const proxyLogin = "fleet:a-proxy-password"

// proxy is a CONNECT proxy that asks for a login, and knows one name, which leads to the simulator.
type proxy struct {
	name, simulator string // each host:port
	tunnels         atomic.Int32
}

// behindProxy gives the fleet's endpoint another host, and sets HTTPS_PROXY to a proxy that knows it.
func behindProxy(t *testing.T, f *testkit.Fleet, host string) *proxy {
	t.Helper()
	endpoint, err := url.Parse(f.Sim.Endpoint())
	must(t, err)
	p := &proxy{name: net.JoinHostPort(host, endpoint.Port()), simulator: endpoint.Host}
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	f.Servers["pve"]["endpoint"] = "https://" + p.name + "/"
	f.Env["HTTPS_PROXY"] = "http://" + proxyLogin + "@" + server.Listener.Addr().String()
	return p
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(proxyLogin)) {
		w.WriteHeader(http.StatusProxyAuthRequired)
		return
	}
	if r.Method != http.MethodConnect || r.Host != p.name {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	far, err := new(net.Dialer).DialContext(r.Context(), "tcp", p.simulator)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer far.Close()
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	p.tunnels.Add(1)
	_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		defer near.Close()
		_, _ = io.Copy(near, far)
	}()
	_, _ = io.Copy(far, near)
}

func TestAServerThatOnlyTheProxyReaches(t *testing.T) {
	t.Parallel()
	f := newFleet(t, byToken, oneVM)
	behindProxy(t, f, "pve.invalid")
	if output := makeAndRestart(t, f); strings.Contains(output, "a-proxy-password") {
		t.Errorf("the proxy's password is in the output:\n%s", output)
	}
}

func TestWhatPassesTheProxyBy(t *testing.T) {
	t.Parallel()
	f := newFleet(t, byToken, oneVM)
	// Go sends no loopback address to a proxy. This one is none by its form, yet a connection to it stays on loopback.
	const host = "0.0.0.0"
	p := behindProxy(t, f, host)
	f.Apply("--all").OK()
	if p.tunnels.Swap(0) == 0 {
		t.Fatal("the proxy was not used")
	}

	f.Plan("--all", "--provider-env", "LANG").Unchanged()
	if n := p.tunnels.Swap(0); n > 0 {
		t.Errorf("with HTTPS_PROXY closed to providers, the proxy made %d tunnels", n)
	}

	f.Env["NO_PROXY"] = "example.invalid," + host
	f.Plan("--all").Unchanged()
	if n := p.tunnels.Load(); n > 0 {
		t.Errorf("with NO_PROXY, the proxy made %d tunnels", n)
	}
}
