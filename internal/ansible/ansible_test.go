package ansible

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/fleet"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
)

// echo is an engine whose message says which of its functions was asked, and how.
var echo = Engine{Run: echoAs("run"), Info: echoAs("info")}

func echoAs(name string) Runner {
	return func(_ context.Context, req request.Request, _ func(string)) *report.Result {
		if req.Check {
			return &report.Result{Msg: name + " in check mode"}
		}
		return &report.Result{Msg: name}
	}
}

func TestModuleMain(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		file, msg string
		code      int
	}{
		"check mode":     {`{"hosts":["a"],"_ansible_check_mode":true,"_ansible_later":1}`, "run in check mode", 0},
		"with a BOM":     {"\ufeff" + `{"hosts":["a"]}` + "\r\n", "run", 0},
		"named as info":  {`{"_ansible_module_name":"vms_info"}`, "info", 0},
		"info's options": {`{"_ansible_module_name":"vms_info","state":"absent"}`, `no option "state"`, 1},
		"no operation":   {`{"_ansible_module_name":"vms_state"}`, "No operation given", 1},
		"half a move":    {`{"_ansible_module_name":"vms_state","operation":"move","from":"a"}`, "needs the option to", 1},
		"stray option":   {`{"_ansible_module_name":"vms_state","operation":"rekey","version":3}`, "takes no option version", 1},
		"not JSON":       {`token=s3cret`, "not the JSON object", 1},
		"two objects":    {`{"hosts":["a"]} {}`, "not the JSON object", 1},
		"too large":      {`{"env":"` + strings.Repeat("x", maxRequest) + `"}`, "more than 32 MB", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "args")
			if err := os.WriteFile(path, []byte(tc.file), 0o600); err != nil {
				t.Fatal(err)
			}
			if !IsArgsFile([]string{path}) || IsArgsFile([]string{filepath.Dir(path)}) || IsArgsFile([]string{path, path}) {
				t.Error("IsArgsFile must take one file, and nothing else")
			}
			var out bytes.Buffer
			code := ModuleMain(t.Context(), echo, path, &out)
			var got report.Result
			if err := json.Unmarshal(out.Bytes(), &got); err != nil {
				t.Fatal(err)
			}
			if code != tc.code || got.Failed != (code != 0) || !strings.Contains(got.Msg, tc.msg) || got.Errors == nil || got.Warnings == nil {
				t.Errorf("exit code %d, result %s", code, &out)
			}
		})
	}
}

func TestEndOfStdinStopsTheRun(t *testing.T) {
	t.Parallel()
	stdin, plugin := io.Pipe()
	go func() { _, _ = io.WriteString(plugin, `{"caller":"vms","options":{"hosts":"a"}}`+"\n") }()
	engine := Engine{Run: func(ctx context.Context, _ request.Request, progress func(string)) *report.Result {
		progress("under way")
		if ctx.Err() != nil {
			t.Error("stopped while stdin was open")
		}
		_ = plugin.Close()
		<-ctx.Done()
		return &report.Result{Failed: true, Msg: "stopped"}
	}}
	var stdout, stderr bytes.Buffer
	if code := PluginMain(t.Context(), engine, stdin, &stdout, &stderr); code != 1 || stderr.String() != "under way\n" {
		t.Errorf("exit code %d, stdout %q, stderr %q", code, &stdout, &stderr)
	}
}

func TestOneHostFailsTheModuleButNotTheRole(t *testing.T) {
	t.Parallel()
	result := &report.Result{Changed: true, Msg: "1 changed", Diff: "cores: 4 -> 8", Hosts: map[string]report.Host{
		"a": {VM: "a", Changed: true}, "b": {VM: "b", Failed: true, Msg: "node is down"}, "c": {VM: "c"},
	}, Changes: []report.Change{{VM: "a", Address: "x.a", Action: "update", Status: report.Applied}}}

	if m := moduleAnswer(result); !m.Failed || m.Msg != "1 changed\n\nb: node is down" || m.Diff.Prepared != "cores: 4 -> 8\n" {
		t.Errorf("the module's answer is %s", pack(m))
	}
	r := roleAnswer(result, nil, false)
	want := map[string]report.Host{"a": {VM: "a", Changed: true, Msg: report.Lines(result.Changes)[0] + " (applied)"}, "b": result.Hosts["b"]}
	if diff := cmp.Diff(want, r.Outcomes); diff != "" || r.failed() || r.Changed {
		t.Errorf("the role's answer is %s\n%s", pack(r), diff)
	}
	if r := roleAnswer(&report.Result{Changed: true}, nil, false); !r.Changed {
		t.Error("a change that belongs to no host was not reported")
	}
}

func TestFactsAreSharedWhereTheyCanBe(t *testing.T) {
	t.Parallel()
	result := &report.Result{VMs: map[string]map[string]any{"a": {}}}
	vm, metal := fleet.Host{Name: "A", VM: "a"}, fleet.Host{Name: "metal", VM: "metal"}
	for name, tc := range map[string]struct {
		hosts   []fleet.Host
		perHost bool
		shared  string
		own     []hostFacts
	}{
		"all have entries": {[]fleet.Host{vm}, false, entryFacts, []hostFacts{}},
		"none has":         {[]fleet.Host{metal}, false, nameFacts, []hostFacts{}},
		"some have":        {[]fleet.Host{vm, metal}, false, nameFacts, []hostFacts{{"A", entryFacts}}},
		"part of a batch":  {[]fleet.Host{vm, metal}, true, resultFacts, []hostFacts{{"A", entryFacts}, {"metal", nameFacts}}},
	} {
		r := roleAnswer(result, tc.hosts, tc.perHost)
		if r.SharedFacts != tc.shared || !cmp.Equal(r.OwnFacts, tc.own) || (len(r.Steps) > 0) != (len(tc.own) > 0 && !tc.perHost) {
			t.Errorf("%s: got %s", name, pack(r))
		}
	}
}

func TestBatchReachesTheRequest(t *testing.T) {
	t.Parallel()
	var c call
	if err := decode([]byte(`{"caller":"role","serial":true,"play":"p","more_batches":true}`), &c); err != nil {
		t.Fatal(err)
	}
	args, err := c.arguments()
	if err != nil || !args.Serial || args.Play != "p" || !args.MoreBatches {
		t.Errorf("got %+v, %v", args.Request, err)
	}
}

func TestAHostConsentsForItsOwnVM(t *testing.T) {
	t.Parallel()
	front := map[string]any{"inventory_hostname": "front", "serverHostname": "B"}
	args, err := call{Caller: role, Options: map[string]any{"hosts": []any{"a", front, "c"}}, Consents: []consent{
		{[]any{"a"}, `a:destroy, B:destroy, module.vm["b"].x.y:replace, x.z:destroy`},
		{[]any{front}, []any{"b:detach", "x.z:destroy"}},
		{[]any{"c"}, nil},
	}}.withConsents().arguments()
	if diff := cmp.Diff([]string{"a:destroy", "x.z:destroy", "b:detach"}, args.Allow); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestInventoryAnswer(t *testing.T) {
	t.Parallel()
	made := map[string]any{
		"server": "lab-1", "node_name": "pve1", "tags": []any{"web.public"}, "dns_servers": []any{"192.0.2.2"},
		"ipv4_address": "192.0.2.5", "ipv4_prefix_length": 25, "ipv4_gateway": "192.0.2.1",
	}
	cidr := map[string]any{"ipv4_address": "192.0.2.6/26", "dns_servers": []any{}}
	dhcp := map[string]any{"ipv4_address": "dhcp", "ipv4_gateway": "", "node_name": nil}
	got := inventoryAnswer(&report.Result{VMs: map[string]map[string]any{"a": made, "b": cidr, "c": dhcp}}, nil).Hosts
	user := []string{"ansible_user"}
	want := []inventoryHost{
		{"a", map[string]any{
			"vms_name": "a", "vms_vm": made, "ansible_host": "192.0.2.5", "network_prefix_length": 25,
			"network_gateway": "192.0.2.1", "network_dns": []string{"192.0.2.2"},
		}, []string{"server_lab_1", "node_pve1", "tag_web_public"}, user},
		{"b", map[string]any{"vms_name": "b", "vms_vm": cidr, "ansible_host": "192.0.2.6", "network_prefix_length": 26}, []string{}, user},
		{"c", map[string]any{"vms_name": "c", "vms_vm": dhcp}, []string{}, user},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// FuzzRequest holds that any request gets one JSON object for an answer, and
// that nothing which the options forbid reaches a run.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{
		``, `null`, `[]`, `{"caller":"x"}`, `{"caller":"inventory","options":null}`, "\ufeff{}",
		`{"caller":"role","options":{"hosts":[{"inventory_hostname":"a","network_dns":"x, y"},"b",null,[1]]},"per_host":true,"consents":[{"hosts":["b"],"allow":"a:destroy"}]}`,
		`{"caller":"vms","options":{"hosts":"a","allow":"a[\"\\","lock_timeout":"NaN","max_down":1e400}}`,
		`{"caller":"vms","options":{"hosts":"[\"a\"]","extra_targets":"\"\\"},"semaphore":{"id":{"__ansible_unsafe":[]}}}`,
		`{"caller":"vms_info","options":{"variables":"null","outputs":{"__ansible_vault":1}}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		if c := (call{}); decode(bytes.SplitN(line, []byte("\n"), 2)[0], &c) == nil && c.Caller == stateModule {
			_, _ = c.arguments() // Its work is not the Engine's, and would touch real files.
			return
		}
		check := func(_ context.Context, req request.Request, _ func(string)) *report.Result {
			if req.All || req.MaxDown < 1 || req.Parallelism < 1 || req.LockTimeout < 0 || req.PlanMaxAge < 0 {
				t.Errorf("the run was asked %+v", req)
			}
			for _, h := range req.Hosts {
				if h.Name == "" || h.VM == "" || strings.Contains(h.Address, "{{") {
					t.Errorf("the run was given the host %+v", h)
				}
			}
			return &report.Result{}
		}
		var out bytes.Buffer
		PluginMain(t.Context(), Engine{Run: check, Info: check}, bytes.NewReader(line), &out, io.Discard)
		if err := json.Unmarshal(out.Bytes(), new(map[string]any)); err != nil {
			t.Errorf("%v in the answer %q", err, &out)
		}
	})
}
