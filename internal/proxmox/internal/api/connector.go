package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/zclconf/go-cty/cty"
	"golang.org/x/net/http/httpproxy"

	"fleet.vms/internal/fault"
)

const (
	connectTimeout  = 10 * time.Second
	idleConnections = 64
	// Proxmox drops an idle connection soon after this, and a write sent into that is lost.
	idleFor = 4 * time.Second
)

// Connector makes the clients of one run: one for each login to each server, which the provider's
// calls and ours then share. It is safe for concurrent use, once its fields are set.
type Connector struct {
	Getenv       func(string) string // the environment as providers see it; ours if nil
	Fingerprints map[string][]string // by host or host:port, both in lower case, in hex with no colons
	Limits       Limits              // the usual ones if zero
	// Gate, if set, gets each of our own calls in place of Client.Send.
	Gate func(context.Context, *Client, *Request) (*Answer, error)

	mu      sync.Mutex
	clients map[string]*Client
	watches map[string]*watch // by endpoint
}

// Origin returns the server that a provider block and the environment point at, or "" if they name none.
func (c *Connector) Origin(block cty.Value) string {
	origin, _ := c.read(block).origin()
	return origin
}

func (c *Connector) read(block cty.Value) settings { return readSettings(block, c.getenv) }

func (c *Connector) getenv(name string) string {
	if c.Getenv == nil {
		return os.Getenv(name)
	}
	return c.Getenv(name)
}

// proxyFor returns the proxy that the provider would take to a server, or nil.
func (c *Connector) proxyFor(origin string) *url.URL {
	either := func(name string) string { return cmp.Or(c.getenv(name), c.getenv(strings.ToLower(name))) }
	proxies := httpproxy.Config{HTTPSProxy: either("HTTPS_PROXY"), NoProxy: either("NO_PROXY")}
	target, _ := url.Parse(origin)          // It was made from a URL.
	proxy, _ := proxies.ProxyFunc()(target) // Only plain HTTP can be refused.
	return proxy
}

// Connect returns the client for a provider block's value and the environment. It makes no call.
// It refuses a block that is not known yet: such an argument would count as unset, which may mean another server.
func (c *Connector) Connect(block cty.Value) (*Client, error) {
	if !isKnown(block) {
		return nil, fault.New(fault.Configuration, "Can't connect to Proxmox",
			"The provider's arguments are not known before the apply.").
			Then("First apply what the provider block depends on, with vms_extra_targets and no host.")
	}
	return c.ConnectAsKnown(block)
}

// ConnectAsKnown is Connect, but takes an argument that is not known yet for unset, as the provider does.
func (c *Connector) ConnectAsKnown(block cty.Value) (*Client, error) {
	s := c.read(block)
	origin, err := s.origin()
	if err == nil {
		err = s.check()
	}
	if err != nil {
		return nil, fault.New(fault.Configuration, "Can't connect to Proxmox",
			"The provider's settings are of no use: %w.", err).
			Then("Correct the provider block, or the PROXMOX_VE_ variables.")
	}
	s.endpoint = origin
	key := fmt.Sprintf("%#v", s)

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.clients == nil {
		c.clients = map[string]*Client{}
		c.watches = map[string]*watch{}
	}
	if c.watches[origin] == nil {
		c.watches[origin] = newWatch(origin, c.Limits)
	}
	if c.clients[key] == nil {
		client := &Client{settings: s, gate: c.Gate, watch: c.watches[origin], trust: newTrust(s, c.Fingerprints)}
		client.transport = newTransport(c.proxyFor(origin), client.trust)
		c.clients[key] = client
	}
	return c.clients[key], nil
}

// Close ends the connections that were kept open.
func (c *Connector) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, client := range c.clients {
		client.transport.CloseIdleConnections()
	}
}

func newTransport(proxy *url.URL, t *trust) *http.Transport {
	dialer := &net.Dialer{Timeout: connectTimeout}
	transport := &http.Transport{
		Proxy:               http.ProxyURL(proxy),
		DialContext:         dialer.DialContext,
		TLSHandshakeTimeout: connectTimeout,
		TLSClientConfig:     t.config(),
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     idleFor,
	}
	// A proxy that speaks TLS itself would else be held to Proxmox's fingerprint.
	if proxy != nil && proxy.Scheme == "https" && len(t.pins) > 0 {
		transport.DialTLSContext = (&tls.Dialer{NetDialer: dialer}).DialContext
	}
	return transport
}
