package api

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/pvesim"
)

func block(arguments map[string]any) cty.Value {
	attributes := map[string]cty.Value{}
	for name, value := range arguments {
		switch value := value.(type) {
		case string:
			attributes[name] = cty.StringVal(value)
		case bool:
			attributes[name] = cty.BoolVal(value)
		case cty.Value:
			attributes[name] = value
		}
	}
	return cty.ObjectVal(attributes)
}

func connect(t *testing.T, arguments map[string]any) *Client {
	t.Helper()
	c, err := new(Connector).Connect(block(arguments))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func simulated(t *testing.T) (*pvesim.Server, *Client) {
	t.Helper()
	sim := pvesim.Start(t, pvesim.Options{})
	return sim, connect(t, map[string]any{"endpoint": sim.Endpoint(), "insecure": true, "api_token": sim.Token()})
}

func TestSettingsRankAsInTheProvider(t *testing.T) {
	t.Setenv("PROXMOX_VE_ENDPOINT", "")
	t.Setenv("PM_VE_ENDPOINT", "https://old.example.com")
	t.Setenv("PROXMOX_VE_API_TOKEN", "new@pve!t=from-the-environment")
	t.Setenv("PM_VE_API_TOKEN", "old@pve!t=from-the-old-name")
	t.Setenv("PROXMOX_VE_INSECURE", "1")

	s := readSettings(block(map[string]any{"endpoint": "", "insecure": false, "api_token": cty.NullVal(cty.String)}), os.Getenv)
	if s.endpoint != "https://old.example.com" || !s.insecure || s.token != "new@pve!t=from-the-environment" {
		t.Errorf("the environment should fill all three: %+v", s)
	}
	if s := readSettings(block(map[string]any{"api_token": ""}), os.Getenv); s.token != "" {
		t.Errorf("an empty token should hide the variable, got %q", s.token)
	}
	ssh := cty.ListVal([]cty.Value{block(map[string]any{"password": "ssh-word"})})
	secrets := Secrets(block(map[string]any{"api_token": cty.StringVal("a@pve!t=from-the-block").Mark("secret"), "ssh": ssh}))
	for _, want := range []string{"a@pve!t=from-the-block", "from-the-block", "from-the-environment", "from-the-old-name", "ssh-word"} {
		if !slices.Contains(secrets, want) {
			t.Errorf("Secrets lacks %q: %q", want, secrets)
		}
	}
}

func TestUselessSettingsAreNamedWithoutTheirSecrets(t *testing.T) {
	t.Parallel()
	const endpoint = "https://pve.example.com"
	for want, arguments := range map[string]map[string]any{
		"not a URL":       {"endpoint": "http://user:hunter2@pve.example.com"},
		"not of the form": {"endpoint": endpoint, "api_token": "hunter2"},
		"no API token":    {"endpoint": endpoint, "api_token": "", "username": "root@pam", "password": ""},
		"min_tls":         {"endpoint": endpoint, "min_tls": "2"},
		"not known":       {"endpoint": cty.UnknownVal(cty.String)},
	} {
		if _, err := new(Connector).Connect(block(arguments)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func TestOneLoginServesAllCalls(t *testing.T) {
	t.Parallel()
	sim := pvesim.Start(t, pvesim.Options{})
	sim.SetUser("ops@pve", "a&b=c d", pvesim.ACL{"/": sim.Privileges()})
	vm := Ref{Node: "pve1", VMID: sim.AddVM(0, "a")}
	c := connect(t, map[string]any{"endpoint": sim.Endpoint() + "/any/path", "insecure": true, "api_token": "", "username": "ops@pve", "password": "a&b=c d"})
	if err := c.SetConfig(t.Context(), vm, url.Values{"description": {"x&y"}}); err != nil {
		t.Fatal(err)
	}
	if config, err := c.Config(t.Context(), vm); err != nil || strings.TrimSpace(config.Get("description")) != "x&y" {
		t.Errorf("got %v, %v", config, err)
	}
	if n := sim.Counts()["POST /access/ticket"]; n != 1 {
		t.Errorf("%d logins", n)
	}
}

func TestReadsAreRetriedAndWritesAreNot(t *testing.T) {
	t.Parallel()
	sim, c := simulated(t)
	vm := Ref{Node: "pve1", VMID: sim.AddVM(0, "a")}
	sim.Inject(pvesim.Fault{Path: "/status/current", Message: "got timeout"})
	sim.Inject(pvesim.Fault{Path: "/status/current", Status: 596})
	if status, err := c.Status(t.Context(), vm); err != nil || !status.Running() || status.PID == 0 {
		t.Errorf("got %+v, %v", status, err)
	}
	sim.Inject(pvesim.Fault{Path: "/status/reboot", Status: 596})
	if _, err := c.Reboot(t.Context(), vm, time.Minute); !IsUnreachable(err) || len(sim.PowerActions("a")) > 0 {
		t.Errorf("got %v, and the VM saw %v", err, sim.PowerActions("a"))
	}
	sim.Reset()
	if _, err := c.Config(t.Context(), Ref{Node: "pve2", VMID: vm.VMID}); !IsMissing(err) || sim.Requests() != 1 {
		t.Errorf("got %v after %d requests", err, sim.Requests())
	}
}

func TestFreeSeesHiddenGuestsAndFailsClosed(t *testing.T) {
	t.Parallel()
	sim, c := simulated(t)
	sim.Hide(sim.AddVM(100, "hidden"))
	if list, err := c.Resources(t.Context()); err != nil || len(list) > 0 {
		t.Fatalf("got %v, %v", list, err)
	}
	for vmid, want := range map[int]bool{100: false, 101: true} {
		if free, err := c.Free(t.Context(), vmid); err != nil || free != want {
			t.Errorf("Free(%d) = %v, %v", vmid, free, err)
		}
	}
	if free, err := c.Free(t.Context(), 5); free || err == nil {
		t.Errorf("an invalid VMID gave %v, %v", free, err)
	}
}

func TestRebootBringsInWhatIsPending(t *testing.T) {
	t.Parallel()
	sim, c := simulated(t)
	vm := Ref{Node: "pve1", VMID: sim.AddVM(0, "a")}
	sim.Set(vm.VMID, map[string]string{"cores": "7"})
	if waiting, err := c.Pending(t.Context(), vm); err != nil || len(waiting) != 1 || *waiting[0].Pending != "7" {
		t.Fatalf("got %+v, %v", waiting, err)
	}
	reboot := func() error {
		task, err := c.Reboot(t.Context(), vm, time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		return c.Wait(t.Context(), task, time.Minute)
	}
	sim.Inject(pvesim.Fault{Path: "/status/reboot", When: pvesim.InTask, Message: "no luck"})
	if err := reboot(); err == nil || !strings.Contains(err.Error(), "no luck") {
		t.Errorf("a failed task gave %v", err)
	}
	if err := reboot(); err != nil {
		t.Fatal(err)
	}
	if waiting, err := c.Pending(t.Context(), vm); err != nil || len(waiting) > 0 {
		t.Errorf("got %v, %v", waiting, err)
	}
}

func TestAnswerThatIsNotProxmoxsIsNoEmptyList(t *testing.T) {
	t.Parallel()
	for _, body := range []string{"<html>sign in</html>", "{}", `{"data":null}`} {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }))
		c := connect(t, map[string]any{"endpoint": server.URL, "insecure": true, "api_token": pvesim.DefaultToken})
		if _, err := c.Resources(t.Context()); err == nil || !strings.Contains(err.Error(), "not Proxmox's") {
			t.Errorf("%s gave %v", body, err)
		}
		server.Close()
	}
}

func TestCertificateIsChecked(t *testing.T) {
	t.Parallel()
	sim := pvesim.Start(t, pvesim.Options{})
	_, err := connect(t, map[string]any{"endpoint": sim.Endpoint(), "api_token": sim.Token()}).Version(t.Context())
	if err == nil || !strings.Contains(err.Error(), "certificate") || IsPassing(err) {
		t.Errorf("got %v", err)
	}
}
