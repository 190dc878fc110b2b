package gateway

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"fleet.vms/internal/pvesim"
	"fleet.vms/tests/kit/testkit"
)

const (
	user     = "ada@pam"
	password = "corr&ct h+rse=b@ttery" // with what a form must escape
)

var byPassword = fmt.Sprintf("username = %q\npassword = %q", user, password)

func addUser(f *testkit.Fleet) {
	f.Sim.SetUser(user, password, pvesim.ACL{"/": f.Sim.Privileges()})
}

// logIn gets a ticket, as a script would before it runs tofu.
func logIn(t *testing.T, f *testkit.Fleet) (ticket, csrf string) {
	t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(f.Sim.CertificatePEM())
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	form := url.Values{"username": {user}, "password": {password}}
	res, err := client.PostForm(f.Sim.Endpoint()+"api2/json/access/ticket", form)
	must(t, err)
	defer res.Body.Close()
	var answer struct {
		Data struct{ Ticket, CSRFPreventionToken string }
	}
	must(t, json.NewDecoder(res.Body).Decode(&answer))
	return answer.Data.Ticket, answer.Data.CSRFPreventionToken
}

func TestEachLoginWorksAndStaysSecret(t *testing.T) {
	t.Parallel()
	for name, login := range map[string]func(*testing.T, *testkit.Fleet) (settings, secret string){
		"token": func(_ *testing.T, f *testkit.Fleet) (string, string) {
			_, secret, _ := strings.Cut(f.Sim.Token(), "=")
			return byToken, secret
		},
		"password": func(*testing.T, *testkit.Fleet) (string, string) { return byPassword, password },
		"ticket": func(t *testing.T, f *testkit.Fleet) (string, string) {
			ticket, csrf := logIn(t, f)
			return fmt.Sprintf("auth_ticket = %q\ncsrf_prevention_token = %q", ticket, csrf), ticket
		},
		"password in the environment": func(_ *testing.T, f *testkit.Fleet) (string, string) {
			f.Env["PROXMOX_VE_USERNAME"], f.Env["PROXMOX_VE_PASSWORD"] = user, password
			return "", password
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, "")
			addUser(f)
			settings, secret := login(t, f)
			configure(f, settings, oneVM)
			if output := makeAndRestart(t, f); strings.Contains(output, secret) {
				t.Errorf("the login is in the output:\n%s", output)
			}
		})
	}
}

func TestAWrongPasswordChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, byPassword, oneVM)
	f.Sim.SetUser(user, "another", pvesim.ACL{"/": f.Sim.Privileges()})
	o := f.Apply("--all")
	if o.Code == 0 || !strings.Contains(o.Stdout, "authentication failure") || strings.Contains(o.String(), password) {
		t.Errorf("want Proxmox's refusal, and no password, from %v", o)
	}
	f.NoWrites()
}

func TestAClosedEnvironmentHoldsBackALogin(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "", oneVM)
	f.Env["PROXMOX_VE_API_TOKEN"] = f.Sim.Token()
	if o := f.Apply("--all", "--provider-env", "LANG"); o.Code == 0 || f.Sim.Requests() > 0 {
		t.Fatalf("want a failure and no request, but Proxmox got %v from %v", f.Sim.Counts(), o)
	}
	f.Apply("--all", "--provider-env", "PROXMOX_VE_*").OK()
	f.Guest("web")
}
