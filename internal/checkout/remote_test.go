package checkout_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"fleet.vms/internal/checkout"
	"fleet.vms/internal/fault"
)

func TestServerThatDemandsMultiAck(t *testing.T) {
	w := newWorld(t)
	w.refuse = func(line string) string {
		if strings.Contains(line, "multi_ack") {
			return ""
		}
		return "TF401041: Clients must support multi-ack."
	}
	web, _ := w.https()
	address, _ := w.ssh()
	for _, url := range []string{web, "ssh://git@" + address + "/infra"} {
		first := w.commit("first for " + url)
		w.gives(url, "main", "first for "+url)
		w.commit("second")
		w.gives(url, "main", "second")
		w.gives(url, first[:10], "first for "+url)
	}
}

// rewriter edits a reply on its way. It must keep the length.
type rewriter struct {
	http.ResponseWriter
	edit func([]byte) []byte
}

func (r rewriter) Write(p []byte) (int, error) { return r.ResponseWriter.Write(r.edit(p)) }

func TestServerThatLacksMultiAckIsNotAskedForIt(t *testing.T) {
	w := newWorld(t)
	w.refuse = func(line string) string { return regexp.MustCompile("multi_ack").FindString(line) }
	w.commit("one")
	web, _ := w.https()
	behind, err := url.Parse(strings.TrimSuffix(web, "/infra"))
	w.must(err)
	proxy := httputil.NewSingleHostReverseProxy(behind)
	front := httptest.NewTLSServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		hide := func(p []byte) []byte { return bytes.ReplaceAll(p, []byte("multi_ack"), []byte("something")) }
		proxy.ServeHTTP(rewriter{out, hide}, r)
	}))
	defer front.Close()
	proxy.Transport = front.Client().Transport // All of httptest's servers have one certificate.
	w.gives(front.URL+"/infra", "main", "one")
}

func TestSSHSettingsThatWeLackBlockNoClone(t *testing.T) {
	w := newWorld(t)
	w.commit("one")
	address, _ := w.ssh()
	w.write(w.home, ".ssh/config", "Include more\n")
	w.write(w.home, ".ssh/more", "Match exec false\n User nobody\nMatch host 127.*\n User git\n ProxyJump gate\n")
	var warnings fault.List
	tree, err := checkout.Clone(w.Context(), checkout.Options{
		URL: "ssh://" + address + "/infra", Dir: w.kept, Warn: func(f *fault.Fault) { warnings.Add(f) },
	})
	w.must(err)
	w.has(tree.Dir, "main.tf", "one")
	w.must(tree.Close())
	if len(warnings) != 1 || !strings.Contains(warnings[0].Detail, "ProxyJump ("+w.home+"/.ssh/more line 5)") {
		t.Errorf("warned %v", warnings)
	}
	_, err = checkout.Clone(w.Context(), checkout.Options{URL: "ssh://ann@" + address + "/infra", Dir: w.kept})
	if err == nil || !regexp.MustCompile(`(?s)refused the ssh login.*ProxyJump.*User \(.* line 2\)`).MatchString(err.Error()) {
		t.Errorf("got %v", err)
	}
}

func TestHostKeyIsLookedUpByItsAlias(t *testing.T) {
	w := newWorld(t)
	w.commit("one")
	address, _ := w.ssh()
	url := "ssh://git@" + address + "/infra"
	w.write(w.home, ".ssh/config", "HostKeyAlias Forge\n")
	_, err := checkout.Clone(w.Context(), checkout.Options{URL: url, Dir: w.kept})
	if err == nil || !strings.Contains(err.Error(), "forge, the HostKeyAlias of") {
		t.Errorf("got %v", err)
	}
	line, err := os.ReadFile(w.home + "/.ssh/known_hosts")
	w.must(err)
	_, key, _ := strings.Cut(string(line), " ")
	w.write(w.home, ".ssh/known_hosts", "forge "+key)
	w.gives(url, "main", "one")
}
