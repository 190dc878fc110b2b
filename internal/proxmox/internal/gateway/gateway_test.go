package gateway

import (
	"cmp"
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/pvesim"
)

const token = "ops@pve!run=the-real-secret"

// rig is a gateway before one server, and a provider's view of it.
type rig struct {
	*Gateway
	t        *testing.T
	block    cty.Value // the provider's own
	given    cty.Value // what it is configured with
	server   string
	mu       sync.Mutex
	warnings []string
}

func newRig(t *testing.T, endpoint string, o Options, arguments map[string]cty.Value) *rig {
	t.Helper()
	r := &rig{t: t}
	all := map[string]cty.Value{
		"endpoint": cty.StringVal(endpoint), "insecure": cty.True, "api_token": cty.StringVal(token),
		"auth_ticket": cty.NullVal(cty.String), "csrf_prevention_token": cty.NullVal(cty.String),
	}
	for name, value := range arguments {
		all[name] = value
	}
	if o.Getenv == nil {
		o.Getenv = func(string) string { return "" }
	}
	o.Warn = func(f *fault.Fault) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.warnings = append(r.warnings, f.Error())
	}
	r.Gateway, r.block = New(o), cty.ObjectVal(all)
	t.Cleanup(r.Close)
	var err error
	if r.given, err = r.Redirect(r.block); err != nil {
		t.Fatal(err)
	}
	r.server = r.Connector().Origin(r.block)
	r.BeginPlan()
	return r
}

func simulated(t *testing.T) (*rig, *pvesim.Server) {
	t.Helper()
	sim := pvesim.Start(t, pvesim.Options{Token: token})
	return newRig(t, sim.Endpoint(), Options{}, nil), sim
}

func served(t *testing.T, o Options, arguments map[string]cty.Value, handler http.HandlerFunc) *rig {
	t.Helper()
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	t.Cleanup(server.CloseClientConnections)
	return newRig(t, server.URL, o, arguments)
}

func (r *rig) own() *api.Client {
	r.t.Helper()
	client, err := r.Connector().Connect(r.block)
	if err != nil {
		r.t.Fatal(err)
	}
	return client
}

var trusting = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}} //nolint:gosec // Loopback.

// call makes a request as the provider would, such as "PUT /nodes/pve1/qemu/100/config cores=2".
// It returns the status line, and the body after it.
func (r *rig) call(line string) string {
	return r.callWith(line, http.Header{"Authorization": {"PVEAPIToken=" + r.given.GetAttr("api_token").AsString()}})
}

func (r *rig) callWith(line string, header http.Header) string {
	words := append(strings.SplitN(line, " ", 3), "")
	return r.send(words[0], words[1], header, strings.NewReader(words[2]), int64(len(words[2])))
}

func (r *rig) send(method, path string, header http.Header, body io.Reader, size int64) string {
	req, err := http.NewRequest(method, r.given.GetAttr("endpoint").AsString()+"api2/json"+path, body)
	if err != nil {
		return err.Error()
	}
	req.Header, req.ContentLength = header, size
	req.Header.Set("Content-Type", cmp.Or(header.Get("Content-Type"), "application/x-www-form-urlencoded"))
	resp, err := trusting.RoundTrip(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return resp.Status + resp.Header.Get("Location") + "\n" + string(text)
}

func (r *rig) want(got string, words ...string) {
	r.t.Helper()
	for _, word := range words {
		if !strings.Contains(got, word) {
			r.t.Errorf("want %q in %q", word, got)
		}
	}
}

func TestTheProviderGetsProxmoxsOwnWordsForAnError(t *testing.T) {
	t.Parallel()
	r, _ := simulated(t)
	r.want(r.call("GET /nodes/pve1/qemu/999/config"), "500 Configuration file 'nodes/pve1/qemu-server/999.conf' does not exist\n")
}

func TestNoAnswerIsToldWithItsCauseAndIsNoServerError(t *testing.T) {
	t.Parallel()
	r, sim := simulated(t)
	sim.Inject(pvesim.Fault{Path: "/version", Drop: true, Times: 2})
	r.want(r.call("GET /version"), "200 OK")
	r.BeginApply()
	sim.Inject(pvesim.Fault{Method: "POST", Drop: true})
	r.want(r.call("POST /nodes/pve1/qemu vmid=100"), "424 POST /nodes/pve1/qemu: no answer from "+r.server)
	if _, made := sim.Guest(100); made {
		t.Error("the write was repeated")
	}
}

func TestARedirectDoesNotLeadPastTheGateway(t *testing.T) {
	t.Parallel()
	r := served(t, Options{}, nil, func(w http.ResponseWriter, req *http.Request) {
		http.Redirect(w, req, "https://elsewhere.invalid/", http.StatusTemporaryRedirect)
	})
	r.want(r.call("GET /version"), "307 Temporary Redirect\n")
}

func TestSettingsOfNoUseLetNothingThrough(t *testing.T) {
	t.Parallel()
	sim := pvesim.Start(t, pvesim.Options{Token: token})
	r := newRig(t, sim.Endpoint(), Options{}, map[string]cty.Value{"min_tls": cty.StringVal("2")})
	if r.want(r.call("GET /version"), "424", "min_tls"); sim.Requests() != 0 {
		t.Errorf("Proxmox got %v", sim.Counts())
	}
}
