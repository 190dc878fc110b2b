package provider_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/provider"
	"fleet.vms/internal/tofu/schema"
	"fleet.vms/tests/kit/testkit"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ok[T any](v T, _ fault.List, err error) T { return must(v, err) }

// with returns a value of b in which only the given attributes are set.
func with(b *schema.Block, set map[string]cty.Value) cty.Value {
	fields := b.Empty().AsValueMap()
	for name, v := range set {
		fields[name] = v
	}
	return cty.ObjectVal(fields)
}

func realPlugin(t *testing.T, source, dir string) provider.Plugin {
	t.Helper()
	found := must(filepath.Glob(filepath.Join(testkit.Mirror(t), addr.DefaultRegistry, source, "*", runtime.GOOS+"_"+
		runtime.GOARCH, "terraform-provider-*")))
	if len(found) != 1 {
		t.Fatalf("the mirror holds %v for %s", found, source)
	}
	plugin := provider.New(found[0], "", dir, nil)
	t.Cleanup(plugin.Close)
	return plugin
}

// onlyFault returns the one fault that err must hold.
func onlyFault(t *testing.T, err error, blame fault.Blame) *fault.Fault {
	t.Helper()
	all := fault.All(err)
	if len(all) != 1 || all[0].Blame != blame {
		t.Fatalf("want one fault of the %s, got %#v", blame, all)
	}
	return all[0]
}

func TestLifeOfALocalFileOverProtocol5(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	plugin := realPlugin(t, "hashicorp/local", dir)
	s, p := must(plugin.Schema(ctx)), must(plugin.Start(ctx))
	must(p.Configure(ctx, s.Config.Empty()))
	const typ = "local_file"
	b := s.Resource(addr.Managed, typ).Block
	null := cty.NullVal(b.Type())
	config := with(b, map[string]cty.Value{"filename": cty.StringVal("note"), "content": cty.StringVal("hello")})
	must(p.Validate(ctx, addr.Managed, typ, config))

	planned := ok(p.Plan(ctx, typ, provider.Object{Value: null}, change.Proposed(b, null, config), config))
	made := ok(p.Apply(ctx, typ, null, planned.Object, config))
	if err := errors.Join(change.CheckPlan(b, null, config, planned.Value),
		change.CheckKept(b, planned.Value, made.Value)); err != nil {
		t.Error(err)
	}
	if got := must(os.ReadFile(filepath.Join(dir, "note"))); string(got) != "hello" {
		t.Errorf("the file in the working directory holds %q", got)
	}

	data := with(s.Resource(addr.Data, typ).Block, map[string]cty.Value{"filename": cty.StringVal("note")})
	must(p.Validate(ctx, addr.Data, typ, data))
	if got := ok(p.ReadData(ctx, typ, data)).GetAttr("content"); got != cty.StringVal("hello") {
		t.Errorf("the data source read %#v", got)
	}

	stored := `{"since_dropped":1,` + string(must(ctyjson.Marshal(made.Value, b.Type()))[1:])
	if got := ok(p.Upgrade(ctx, typ, 0, json.RawMessage(stored), nil)); !got.RawEquals(made.Value) {
		t.Errorf("upgraded to %#v", got)
	}
	_, _, err := p.Upgrade(ctx, typ, 99, json.RawMessage(stored), nil)
	_ = onlyFault(t, err, fault.State)

	edited := with(b, map[string]cty.Value{"filename": cty.StringVal("note"), "content": cty.StringVal("bye")})
	again := ok(p.Plan(ctx, typ, made, change.Proposed(b, made.Value, edited), edited))
	if forcing := must(change.Forcing(made.Value, again.Value, again.RequiresReplace)); len(forcing) != 1 ||
		change.Format(forcing[0]) != "content" {
		t.Errorf("replacement is forced by %#v", forcing)
	}

	ok(p.Apply(ctx, typ, made.Value, ok(p.Plan(ctx, typ, made, null, null)).Object, null))
	if after := ok(p.Read(ctx, typ, made)); !after.Value.IsNull() {
		t.Errorf("after the destroy: %#v", after.Value)
	}
}

func TestImportFromTheRandomProvider(t *testing.T) {
	t.Parallel()
	p := must(realPlugin(t, "hashicorp/random", t.TempDir()).Start(t.Context()))
	if got := ok(p.Import(t.Context(), "random_integer", "5,1,9")).Value.GetAttr("result"); !got.RawEquals(
		cty.NumberIntVal(5)) {
		t.Errorf("imported %#v", got)
	}
	_, _, err := p.Import(t.Context(), "random_integer", "nonsense")
	_ = onlyFault(t, err, fault.Remote)
}

func TestProxmoxProviderOverProtocol6(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	plugin := realPlugin(t, "bpg/proxmox", t.TempDir())
	plugin.Warm(2)
	s := must(plugin.Schema(ctx))
	must(plugin.Start(ctx))
	p := must(plugin.Start(ctx)) // This one was never asked for its schema.
	const typ = "proxmox_virtual_environment_vm"
	b := s.Resource(addr.Managed, typ).Block

	_, err := p.Validate(ctx, addr.Managed, typ,
		with(b, map[string]cty.Value{"node_name": cty.StringVal("pve"), "bios": cty.StringVal("quantum")}))
	var at provider.PathError
	if !errors.As(onlyFault(t, err, fault.Configuration), &at) || change.Format(at.Path) != "bios" {
		t.Errorf("%v is laid at %#v", err, at.Path)
	}
	_, err = p.Validate(ctx, addr.Managed, typ+"x", b.Empty())
	if f := onlyFault(t, err, fault.Configuration); !strings.Contains(f.Detail, `Did you mean "`+typ) {
		t.Errorf("no hint in %v", f)
	}
}
