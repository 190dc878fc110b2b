package gateway

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/api"
	"fleet.vms/internal/pvesim"
)

func TestOnlyTheRunsOwnKeyOpensTheDoor(t *testing.T) {
	t.Parallel()
	r, sim := simulated(t)
	other := newRig(t, sim.Endpoint(), Options{}, nil)
	for _, shown := range []string{"", token, "ops@pve!run=", other.given.GetAttr("api_token").AsString()} {
		r.want(r.callWith("GET /version", http.Header{"Authorization": {"PVEAPIToken=" + shown}}), "401")
	}
	r.want(r.callWith("POST /access/ticket username=root@pam&password=", http.Header{}), "401")
	if sim.Requests() != 0 {
		t.Errorf("a stranger reached Proxmox: %v", sim.Counts())
	}
	r.want(r.call("GET /version"), "200 OK")
	r.want(r.given.GetAttr("api_token").AsString(), "ops@pve!run=")
	r.Close()
	if got := r.call("GET /version"); !strings.Contains(got, "connection refused") {
		t.Errorf("it still listens: %s", got)
	}
}

func byPassword(t *testing.T) (*rig, *pvesim.Server) {
	t.Helper()
	sim := pvesim.Start(t, pvesim.Options{})
	sim.SetUser("ops@pve", "a b&c", pvesim.ACL{"/": sim.Privileges()})
	return newRig(t, sim.Endpoint(), Options{}, map[string]cty.Value{
		"api_token": cty.NullVal(cty.String), "username": cty.StringVal("ops@pve"), "password": cty.StringVal("a b&c"),
	}), sim
}

const login = "POST /access/ticket username=ops%40pve&password=a+b%26c"

func TestOneLoginServesTheProviderAndUs(t *testing.T) {
	t.Parallel()
	r, sim := byPassword(t)
	for range 2 { // each half of the provider logs in
		answer := r.callWith(login, http.Header{})
		ticket := regexp.MustCompile(`PVE:ops@pve:[^"]+`).FindString(answer)
		r.want(r.callWith("GET /version", http.Header{"Cookie": {"PVEAuthCookie=" + ticket}}), "200 OK")
	}
	if _, err := r.own().Version(t.Context()); err != nil || sim.Counts()["POST /access/ticket"] != 1 {
		t.Errorf("want one login: %v, %v", sim.Counts(), err)
	}
}

func TestAPasswordCannotBeGuessedAt(t *testing.T) {
	t.Parallel()
	r, sim := byPassword(t)
	for range wrongPasswords {
		r.want(r.callWith(login+"x", http.Header{}), "401")
	}
	if r.want(r.callWith(login, http.Header{}), "401"); sim.Requests() != 0 {
		t.Errorf("Proxmox got %v", sim.Counts())
	}
}

func TestHeadersGoWithEveryRequest(t *testing.T) {
	t.Parallel()
	variable := func(name string) string {
		return map[string]string{"PROXMOX_VE_API_HEADERS": " X-Id = from=the-variable , ,X-Other=1"}[name]
	}
	password := map[string]cty.Value{
		"api_token": cty.NullVal(cty.String), "username": cty.StringVal("ops@pve"), "password": cty.StringVal("a b&c"),
	}
	for want, headers := range map[string]cty.Value{
		"from=the-variable": cty.NullVal(cty.Map(cty.String)),
		"from-the-block":    cty.MapVal(map[string]cty.Value{"x-id": cty.StringVal("from-the-block").Mark("secret")}),
		"":                  cty.MapValEmpty(cty.String),
	} {
		seen := make(chan string, 3)
		password["api_headers"] = headers
		r := served(t, Options{Getenv: variable}, password, func(w http.ResponseWriter, req *http.Request) {
			seen <- req.Header.Get("X-Id")
			_, _ = w.Write([]byte(`{"data": {"ticket": "t", "username": "ops@pve"}}`))
		})
		ticket := regexp.MustCompile(`PVE:ops@pve:[^"]+`).FindString(r.callWith(login, http.Header{}))
		r.want(r.callWith("GET /version", http.Header{"Cookie": {"PVEAuthCookie=" + ticket}}), "200 OK")
		if _, err := r.own().Version(t.Context()); err != nil {
			t.Fatal(err)
		}
		if got := []string{<-seen, <-seen, <-seen}; !slices.Equal(got, []string{want, want, want}) {
			t.Errorf("the login, the provider's call and ours had %q, want %q", got, want)
		}
		if want == "from-the-block" && !slices.Contains(api.Secrets(r.block), want) {
			t.Errorf("%s is not masked", want)
		}
	}
}
