package provider_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/provider"
	"fleet.vms/tests/kit/mockprovider"
)

func TestMain(m *testing.M) {
	mockprovider.ServeIfPlugin()
	if path := os.Getenv("BE_THE_PARENT_OF"); path != "" {
		fmt.Println(pid(must(provider.New(path, "", "", nil).Start(context.Background()))))
		time.Sleep(time.Minute)
		return
	}
	m.Run()
}

func mock(t *testing.T, v mockprovider.Variant, hash string) provider.Plugin {
	t.Helper()
	dir := t.TempDir()
	plugin := provider.New(mockprovider.Install(t, dir, v), hash, dir, nil)
	t.Cleanup(plugin.Close)
	return plugin
}

func about(p provider.Provider, attribute string) cty.Value {
	return ok(p.ReadData(context.Background(), "mock_process", cty.NilVal)).GetAttr(attribute)
}

func pid(p provider.Provider) int {
	n, _ := about(p, "pid").AsBigFloat().Int64()
	return int(n)
}

// create plans and applies a thing.
func create(
	ctx context.Context, plugin provider.Plugin, name string, fate cty.Value,
) (provider.Object, fault.List, error) {
	b := must(plugin.Schema(ctx)).Resource(addr.Managed, "mock_thing").Block
	p := must(plugin.Start(ctx))
	config, null := with(b, map[string]cty.Value{"name": cty.StringVal(name), "fate": fate}), cty.NullVal(b.Type())
	planned := ok(p.Plan(ctx, "mock_thing", provider.Object{Value: null}, config, config))
	return p.Apply(ctx, "mock_thing", null, planned.Object, config)
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Errorf("gave up waiting until %s", what)
			return
		}
	}
}

func TestChildSeesNoSecretOfOurs(t *testing.T) {
	hidden := []string{
		"TF_ENCRYPTION", "PG_CONN_STR", "PGPASSWORD", "TF_VAR_server_api_tokens", "FLEET_VMS_GIT_TOKEN", "TF_LOG",
		"TF_LOG_SDK_PROTO_DATA_DIR",
	}
	for _, name := range append(hidden, "PROXMOX_VE_API_TOKEN") {
		t.Setenv(name, "secret")
	}
	t.Setenv("GOGC", "50")
	env := about(must(mock(t, mockprovider.Modern, "").Start(t.Context())), "environment").AsValueMap()
	for _, name := range hidden {
		if _, seen := env[name]; seen {
			t.Errorf("the provider sees %s", name)
		}
	}
	for name, want := range map[string]string{
		"PROXMOX_VE_API_TOKEN": "secret", "GOGC": "50", "TF_LOG_SDK": "off", "TF_LOG_PROVIDER_MOCK": "off",
	} {
		if env[name] != cty.StringVal(want) {
			t.Errorf("%s is %#v, want %q", name, env[name], want)
		}
	}
}

func TestChildSeesOnlyWhatIsAllowed(t *testing.T) {
	ours := []string{
		"AWS_SECRET_ACCESS_KEY", "HOME", "PATH", "PGHOST", "PGPASSWORD", "PROXMOX_VE_API_TOKEN", "PROXMOX_VE_ENDPOINT",
		"TF_ENCRYPTION", "TF_LOG",
	}
	dir := t.TempDir()
	path := mockprovider.Install(t, dir, mockprovider.Modern)
	for _, name := range ours {
		t.Setenv(name, dir)
	}
	for _, tc := range []struct {
		allowed []string
		want    string
	}{
		{[]string{}, "HOME PATH"},
		{[]string{"PROXMOX_VE_*"}, "HOME PATH PROXMOX_VE_API_TOKEN PROXMOX_VE_ENDPOINT"},
		{[]string{"PROXMOX_VE_ENDPOINT", "PROXMOX", "aws_*"}, "HOME PATH PROXMOX_VE_ENDPOINT"},
		{[]string{"*"}, "AWS_SECRET_ACCESS_KEY HOME PATH PROXMOX_VE_API_TOKEN PROXMOX_VE_ENDPOINT"},
		{[]string{"PG*", "TF_*", "PGHOST", "TF_LOG"}, "HOME PATH PGHOST"},
	} {
		plugin := provider.New(path, "", dir, tc.allowed)
		t.Cleanup(plugin.Close)
		env := about(must(plugin.Start(t.Context())), "environment").AsValueMap()
		seen := slices.DeleteFunc(slices.Clone(ours), func(name string) bool { return env[name] != cty.StringVal(dir) })
		if got := strings.Join(seen, " "); got != tc.want {
			t.Errorf("with %q the provider sees %s, want %s", tc.allowed, got, tc.want)
		}
		if _, has := env["TMPDIR"]; !has {
			t.Errorf("with %q the provider has no TMPDIR", tc.allowed)
		}
	}
}

func TestCloseLeavesNothing(t *testing.T) {
	long := filepath.Join(t.TempDir(), strings.Repeat("long", 30))
	if err := os.Mkdir(long, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TMPDIR", long) // No socket fits in there.
	plugin := mock(t, mockprovider.Modern, "")
	p := must(plugin.Start(t.Context()))
	child, tempDir := pid(p), about(p, "environment").AsValueMap()["TMPDIR"].AsString()
	if mode := must(os.Stat(tempDir)).Mode().Perm(); mode != 0o700 {
		t.Errorf("%s has mode %o", tempDir, mode)
	}
	plugin.Warm(2)
	plugin.Close()
	if err := syscall.Kill(child, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("process %d after Close: %v", child, err)
	}
	if _, err := os.Stat(tempDir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("%s after Close: %v", tempDir, err)
	}
	if _, err := plugin.Start(t.Context()); err == nil {
		t.Error("a closed plugin started a process")
	}
}

func TestChildDiesWithAKilledParentAndALaterRunCleansUp(t *testing.T) {
	tmp := must(os.MkdirTemp("/tmp", "p"))
	t.Cleanup(func() { _ = os.RemoveAll(tmp) })
	path := mockprovider.Install(t, t.TempDir(), mockprovider.Modern)
	t.Setenv("TMPDIR", tmp)
	parent := exec.Command(must(os.Executable()))
	parent.Env = append(os.Environ(), "BE_THE_PARENT_OF="+path)
	stdout := must(parent.StdoutPipe())
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	child := strings.TrimSpace(must(bufio.NewReader(stdout).ReadString('\n')))
	tempDir := must(filepath.Glob(filepath.Join(tmp, "*")))[0]
	sweep := func() bool {
		if err := os.Chtimes(tempDir, time.Time{}, time.Now().Add(-time.Hour)); err != nil {
			t.Fatal(err)
		}
		plugin := provider.New(path, "", "", nil)
		must(plugin.Start(t.Context()))
		plugin.Close()
		return len(must(os.ReadDir(tmp))) == 0
	}
	if sweep() {
		t.Error("the folder of a live run was removed")
	}
	_ = parent.Process.Kill()
	_ = parent.Wait()
	eventually(t, "the provider is gone", func() bool {
		stat, err := os.ReadFile("/proc/" + child + "/stat")
		return err != nil && exec.Command("kill", "-0", child).Run() != nil || strings.Contains(string(stat), ") Z ")
	})
	if !sweep() {
		t.Error("the folder of a killed run stays")
	}
}

func TestCrashGivesItsLastWords(t *testing.T) {
	for fate, words := range map[string][]string{
		"panic": {"panic: the thing is cursed", "exit status 2", "server.go"},
		"exit":  {"giving up on the thing", "exit status 3"},
	} {
		t.Run(fate, func(t *testing.T) {
			t.Parallel()
			made, _, err := create(t.Context(), mock(t, mockprovider.Modern, ""), "a", cty.StringVal(fate))
			f := onlyFault(t, err, fault.Remote)
			if !errors.Is(err, provider.ErrCrashed) || !made.Value.IsNull() || strings.Contains(f.Detail, "token") {
				t.Errorf("got %#v and %v", made.Value, err)
			}
			for _, word := range words {
				if !strings.Contains(f.Detail, word) {
					t.Errorf("no %q in %s", word, f.Detail)
				}
			}
		})
	}
}

func TestApplyThatFailsHalfwayReturnsItsObject(t *testing.T) {
	t.Parallel()
	made, warnings, err := create(t.Context(), mock(t, mockprovider.Modern, ""), "a", cty.StringVal("halfway"))
	if onlyFault(t, err, fault.Remote).Summary != "Only half made" || len(warnings) != 1 {
		t.Errorf("got %v, with warnings %v", err, warnings)
	}
	if made.Value.GetAttr("id") != cty.StringVal("a") || string(made.Private) != "PA" {
		t.Errorf("got %#v, private %q", made.Value, made.Private)
	}
}

func TestCancelledApply(t *testing.T) {
	for fate, returnsObject := range map[string]bool{"stoppable": true, "deaf": false} {
		t.Run(fate, func(t *testing.T) {
			t.Parallel()
			started := filepath.Join(t.TempDir(), "started")
			ctx, cancel := context.WithCancel(t.Context())
			go func() {
				defer cancel()
				eventually(t, "the apply starts", func() bool { _, err := os.Stat(started); return err == nil })
			}()
			made, _, err := create(ctx, mock(t, mockprovider.Modern, ""), started, cty.StringVal(fate))
			if err == nil || made.Value.IsNull() == returnsObject || errors.Is(err, context.Canceled) == returnsObject {
				t.Errorf("got %#v and %v", made.Value, err)
			}
		})
	}
}

func TestProgramThatIsNoProvider(t *testing.T) {
	for name, c := range map[string]struct{ script, want string }{
		"dies":         {"echo 'no such library' >&2; exit 127", "no such library"},
		"chatters":     {"echo hello; exec sleep 600", `"hello" in place of a handshake`},
		"old protocol": {"echo '1|4|unix|/nowhere|netrpc|'", "protocol 4 over netrpc"},
		"no TLS":       {"echo '1|6|unix|/nowhere|grpc|'", "no usable certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "terraform-provider-x")
			if err := os.WriteFile(path, []byte("#!/bin/sh\n"+c.script+"\n"), 0o700); err != nil {
				t.Fatal(err)
			}
			plugin := provider.New(path, "", "", nil)
			defer plugin.Close()
			_, err := plugin.Schema(t.Context())
			if f := onlyFault(t, err, fault.Environment); !strings.Contains(f.Detail, c.want) {
				t.Errorf("no %q in %v", c.want, f)
			}
		})
	}
}

func TestSchemaIsAskedOnlyOfThoseThatNeedIt(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	for variant, want := range map[mockprovider.Variant][]int64{
		mockprovider.Modern: {1, 0}, mockprovider.NeedsSchema: {1, 1},
	} {
		for run, calls := range want {
			p := must(mock(t, variant, "h1:"+string(variant)).Start(t.Context()))
			if got := about(p, "schema_calls"); !got.RawEquals(cty.NumberIntVal(calls)) {
				t.Errorf("%s, run %d: asked %#v times, want %d", variant, run, got, calls)
			}
		}
	}
}

func TestSchemaCache(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", cache)
	t.Setenv("HOME", cache)
	cached := func(hash string) bool {
		plugin := provider.New(filepath.Join(cache, "no such program"), hash, "", nil)
		defer plugin.Close()
		s, err := plugin.Schema(t.Context())
		return err == nil &&
			s.Resource(addr.Managed, "mock_thing").Block.Attributes["port_set"].Nested.Attributes["key"].Sensitive
	}
	must(mock(t, mockprovider.Modern, "h1:a").Schema(t.Context()))
	if !cached("h1:a") || cached("h1:b") {
		t.Fatal("the schema is not cached by its package's hash")
	}
	dir := filepath.Join(must(os.UserCacheDir()), "fleet-vms")
	file := must(filepath.Glob(filepath.Join(dir, "*", "*")))[0]
	whole := must(os.ReadFile(file))
	for name, damaged := range map[string]string{
		"empty": "", "cut short": string(whole[:len(whole)/2]),
		"altered": strings.Replace(string(whole), "port_set", "port_sex", 1),
	} {
		if err := os.WriteFile(file, []byte(damaged), 0o600); err != nil {
			t.Fatal(err)
		}
		if cached("h1:a") {
			t.Errorf("a cache file that is %s was used", name)
		}
	}
	must(mock(t, mockprovider.Modern, "h1:a").Schema(t.Context()))
	if !cached("h1:a") {
		t.Error("a damaged cache file was not replaced")
	}
	if err := errors.Join(os.RemoveAll(dir), os.WriteFile(dir, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	if _, err := mock(t, mockprovider.Modern, "h1:a").Schema(t.Context()); err != nil {
		t.Errorf("with a cache that cannot be written: %v", err)
	}
}

func TestWriteOnlyFlagOfProtocol5(t *testing.T) {
	t.Parallel()
	b := must(mock(t, mockprovider.Protocol5, "").Schema(t.Context())).Resource(addr.Managed, "mock_thing").Block
	if !b.Attributes["password"].WriteOnly || b.Attributes["name"].WriteOnly {
		t.Errorf("got %+v and %+v", b.Attributes["password"], b.Attributes["name"])
	}
}

func TestDestroyIsPlannedByThoseThatAskTo(t *testing.T) {
	t.Parallel()
	for variant, private := range map[mockprovider.Variant]string{
		mockprovider.Modern: "PAP", mockprovider.NeedsSchema: "PA",
	} {
		plugin := mock(t, variant, "")
		made := ok(create(t.Context(), plugin, "a", cty.NullVal(cty.String)))
		null := cty.NullVal(made.Value.Type())
		planned := ok(must(plugin.Start(t.Context())).Plan(t.Context(), "mock_thing", made, null, null))
		if !planned.Value.IsNull() || string(planned.Private) != private {
			t.Errorf("%s planned %#v, private %q", variant, planned.Value, planned.Private)
		}
	}
}
