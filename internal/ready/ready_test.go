package ready

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// at is a guest with an address, whose agent answers.
type at string

func (a at) Address(context.Context) (string, error) { return string(a), nil }

func (at) Agent(context.Context) error { return nil }

func mustParse(t *testing.T, entries ...string) Checks {
	t.Helper()
	checks, err := Parse(entries)
	if err != nil {
		t.Fatal(err)
	}
	return checks
}

func TestEntriesAreShownWithoutSecrets(t *testing.T) {
	for entry, want := range map[string]string{
		" Agent, tcp:22\nTCP:80":                               "agent and tcp:22 and tcp:80",
		"http://{address}/a,b, agent":                          "http://{address}/a,b and agent",
		"https://ada:hun,ter@2@[{address}]:8443/up?key=hunter": "https://{address}:8443/up?...",
		"http://{name}.example.com/ping/0123456789abcdef0123":  "http://{name}.example.com/ping/...",
		"http://ada:12/hunter@example.com":                     "http://...",
	} {
		if got := mustParse(t, entry).String(); got != want {
			t.Errorf("%q is shown as %q, want %q", entry, got, want)
		}
	}
}

func TestBadEntriesAreRefusedWithoutSecrets(t *testing.T) {
	for entry, want := range map[string]string{
		"ssh":                              `"ssh" is no kind of check`,
		"22":                               `"22" is no kind of check`,
		"tcp:0":                            "needs a port",
		"tcp:65536":                        "needs a port",
		"tcp:example.com:22":               "needs a port",
		"ftp://ada:hunter@example.com":     "Entry 2 is no kind of check",
		"http://ada:hunter/2@example.com":  "no valid URL",
		"http://ada:12#hunter@example.com": "no valid URL",
		"http://{adress}/?key=hunter":      "neither {address} nor {name}",
		"http://{address}:99999/hunter":    "needs a port",
		"http:///hunter":                   "names no host",
		"http:hunter":                      "names no host",
	} {
		_, err := Parse([]string{"agent", entry})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: want %q and no secret, got %v", entry, want, err)
		}
	}
}

func TestValuesStayTextInAURL(t *testing.T) {
	p := mustParse(t, "http://u:%7Bname%7D@{address}:80/{name}/{address}?n={name}&a={address}")[0].(page)
	want := "http://u:%7Bname%7D@[2001:db8::1]:80/a%2Fb%3F&%7Baddress%7D/2001:db8::1" +
		"?n=a%2Fb%3F%26%7Baddress%7D&a=2001%3Adb8%3A%3A1"
	if got := p.filled("a/b?&{address}", "2001:db8::1"); got != want {
		t.Errorf("got %s", got)
	}
}

func TestWhatCountsAsAnAnswer(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch r.URL.Path {
		case "/web":
		case "/login":
			if password != "hunter" {
				w.WriteHeader(http.StatusUnauthorized)
			}
		case "/away":
			http.Redirect(w, r, "https://127.0.0.2:1/", http.StatusFound)
		case "/moved":
			http.Redirect(w, r, "/starting", http.StatusFound)
		case "/loop":
			http.Redirect(w, r, r.URL.String(), http.StatusFound)
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	port := server.Listener.Addr().(*net.TCPAddr).Port
	for entry, want := range map[string]string{
		"tcp:%d":                                "",
		"https://{address}:%d/{name}":           "",
		"https://ada:hunter@{address}:%d/login": "",
		"https://{address}:%d/away":             "",
		"https://{address}:%d/login?hunter":     "401 Unauthorized",
		"https://{address}:%d/moved":            "503 Service Unavailable",
		"https://{address}:%d/loop?hunter":      "too many redirects",
		"https://hunter@127.0.0.2:%d/?hunter":   "connection refused",
	} {
		w := Wait{Name: "web", Guest: at("127.0.0.1"), Since: time.Now()}
		err := mustParse(t, fmt.Sprintf(entry, port)).Await(t.Context(), w)
		if got := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(got, want) || strings.Contains(got, "hunter") {
			t.Errorf("%s: want %q and no secret, got %v", entry, want, err)
		}
	}
}
