package gateway

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"

	"fleet.vms/internal/proxmox/internal/api"
)

// wrongPasswords is how many a door puts up with, so that no other user of this machine can guess at one.
const wrongPasswords = 3

// keys are what a provider is given in place of its token or ticket. They name the same user,
// since the provider asks whether that is root, but they open one door of one run and nothing else.
type keys struct {
	login  api.Login
	secret string
	wrong  atomic.Int32
}

func newKeys(login api.Login) *keys { return &keys{login: login, secret: rand.Text()} }

// arguments returns the keys as the provider block takes them.
// A password stays as it is, since the provider's ssh falls back on it.
func (k *keys) arguments() map[string]string {
	switch {
	case k.login.Token != "":
		return map[string]string{"api_token": k.token()}
	case k.login.Ticket != "":
		_, rest, _ := strings.Cut(k.login.Ticket, ":")
		user, _, _ := strings.Cut(rest, ":")
		return map[string]string{"auth_ticket": k.ticket(user), "csrf_prevention_token": k.secret}
	}
	return nil
}

func (k *keys) token() string {
	return k.login.Token[:strings.LastIndexByte(k.login.Token, '=')+1] + k.secret
}

func (k *keys) ticket(user string) string { return "PVE:" + user + ":0::" + k.secret }

// open reports whether a request carries a key.
func (k *keys) open(req *http.Request) bool {
	shown := req.Header.Get("Authorization")
	if cookie, err := req.Cookie("PVEAuthCookie"); err == nil {
		shown = cookie.Value
	}
	return equal(shown[strings.LastIndexAny(shown, "=:")+1:], k.secret)
}

// logIn gives a key for the password. Proxmox sees one login for the whole run, as a one-time code demands.
func (k *keys) logIn(req *http.Request, client *api.Client) (*api.Answer, error) {
	right := k.login.Password != "" && equal(req.PostFormValue("password"), k.login.Password)
	if !right {
		k.wrong.Add(1)
	}
	if !right || k.wrong.Load() >= wrongPasswords {
		return stranger(), nil
	}
	user, err := client.LogIn(req.Context())
	if err != nil {
		return nil, err
	}
	data := map[string]string{"username": user, "ticket": k.ticket(user), "CSRFPreventionToken": k.secret}
	body, err := json.Marshal(map[string]any{"data": data})
	return &api.Answer{Code: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: body}, err
}

func equal(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

func stranger() *api.Answer {
	return refusal(http.StatusUnauthorized, "this port serves the providers of one fleet.vms run")
}
