package mockprovider

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	wire "github.com/opentofu/provider-client/tofuprovider/grpc/tfplugin6"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/msgpack"
)

// server has the resource mock_thing and the data source mock_process. The
// attribute "fate" says how a thing's apply ends:
//
//	panic, exit   the process dies
//	halfway       an error, beside the object
//	stoppable     it touches the file that "name" names, and returns halfway once told to stop
//	deaf          it touches that file, and never returns
type server struct {
	wire.UnimplementedProviderServer
	variant     Variant
	stderr      *os.File // the real one: the plugin library diverts os.Stderr
	schemaCalls atomic.Int64
	stop        chan struct{}
	stopOnce    sync.Once
}

var (
	portType  = cty.Object(map[string]cty.Type{"name": cty.String, "mac": cty.String, "key": cty.String})
	thingType = cty.Object(map[string]cty.Type{
		"id": cty.String, "name": cty.String, "fate": cty.String,
		"port": portType, "port_list": cty.List(portType), "port_set": cty.Set(portType), "port_map": cty.Map(portType),
	})
	processType = cty.Object(map[string]cty.Type{"pid": cty.Number, "environment": cty.Map(cty.String), "schema_calls": cty.Number})
)

func (s *server) GetProviderSchema(context.Context, *wire.GetProviderSchema_Request) (*wire.GetProviderSchema_Response, error) {
	s.schemaCalls.Add(1)
	text, number := []byte(`"string"`), []byte(`"number"`)
	ports := func(name string, nesting wire.Schema_Object_NestingMode) *wire.Schema_Attribute {
		return &wire.Schema_Attribute{Name: name, Optional: true, NestedType: &wire.Schema_Object{Nesting: nesting, Attributes: []*wire.Schema_Attribute{
			{Name: "name", Type: text, Required: true},
			{Name: "mac", Type: text, Optional: true, Computed: true},
			{Name: "key", Type: text, Optional: true, Sensitive: true},
		}}}
	}
	of := func(attributes ...*wire.Schema_Attribute) *wire.Schema {
		return &wire.Schema{Block: &wire.Schema_Block{Attributes: attributes}}
	}
	modern := s.variant == Modern
	return &wire.GetProviderSchema_Response{
		Provider: of(), ProviderMeta: of(&wire.Schema_Attribute{Name: "module", Type: text, Optional: true}),
		ResourceSchemas: map[string]*wire.Schema{"mock_thing": of(
			&wire.Schema_Attribute{Name: "id", Type: text, Computed: true},
			&wire.Schema_Attribute{Name: "name", Type: text, Required: true},
			&wire.Schema_Attribute{Name: "fate", Type: text, Optional: true},
			ports("port", wire.Schema_Object_SINGLE), ports("port_list", wire.Schema_Object_LIST),
			ports("port_set", wire.Schema_Object_SET), ports("port_map", wire.Schema_Object_MAP),
		)},
		DataSourceSchemas: map[string]*wire.Schema{"mock_process": of(
			&wire.Schema_Attribute{Name: "pid", Type: number, Computed: true},
			&wire.Schema_Attribute{Name: "schema_calls", Type: number, Computed: true},
			&wire.Schema_Attribute{Name: "environment", Type: []byte(`["map","string"]`), Computed: true},
		)},
		ServerCapabilities: &wire.ServerCapabilities{GetProviderSchemaOptional: modern, PlanDestroy: modern},
	}, nil
}

func (*server) ValidateProviderConfig(context.Context, *wire.ValidateProviderConfig_Request) (*wire.ValidateProviderConfig_Response, error) {
	return &wire.ValidateProviderConfig_Response{}, nil
}

func (*server) ConfigureProvider(context.Context, *wire.ConfigureProvider_Request) (*wire.ConfigureProvider_Response, error) {
	return &wire.ConfigureProvider_Response{}, nil
}

func (*server) ValidateResourceConfig(context.Context, *wire.ValidateResourceConfig_Request) (*wire.ValidateResourceConfig_Response, error) {
	return &wire.ValidateResourceConfig_Response{}, nil
}

func (*server) UpgradeResourceState(_ context.Context, r *wire.UpgradeResourceState_Request) (*wire.UpgradeResourceState_Response, error) {
	return &wire.UpgradeResourceState_Response{UpgradedState: &wire.DynamicValue{Json: r.GetRawState().GetJson()}}, nil
}

func (*server) ReadResource(_ context.Context, r *wire.ReadResource_Request) (*wire.ReadResource_Response, error) {
	return &wire.ReadResource_Response{NewState: r.GetCurrentState(), Private: r.GetPrivate()}, nil
}

// PlanResourceChange leaves to the apply each id and mac that the proposal has no value for.
func (*server) PlanResourceChange(_ context.Context, r *wire.PlanResourceChange_Request) (*wire.PlanResourceChange_Response, error) {
	if _, err := msgpack.Unmarshal(r.GetProviderMeta().GetMsgpack(), cty.Object(map[string]cty.Type{"module": cty.String})); err != nil {
		return nil, fmt.Errorf("provider_meta: %w", err)
	}
	planned, err := rewrite(r.GetProposedNewState(), func(name string, v cty.Value) cty.Value {
		if (name == "id" || name == "mac") && v.IsNull() {
			return cty.UnknownVal(cty.String)
		}
		return v
	})
	return &wire.PlanResourceChange_Response{PlannedState: planned, PlannedPrivate: append(r.GetPriorPrivate(), 'P')}, err
}

// ApplyResourceChange fills in what is unknown with the thing's name, so a value shows which apply made it.
func (s *server) ApplyResourceChange(_ context.Context, r *wire.ApplyResourceChange_Request) (*wire.ApplyResourceChange_Response, error) {
	planned, err := msgpack.Unmarshal(r.GetPlannedState().GetMsgpack(), thingType)
	if err != nil || planned.IsNull() {
		return &wire.ApplyResourceChange_Response{NewState: r.GetPlannedState()}, err
	}
	reply := &wire.ApplyResourceChange_Response{Private: append(r.GetPlannedPrivate(), 'A')}
	if fate := planned.GetAttr("fate"); !fate.IsNull() {
		s.meet(fate.AsString(), planned.GetAttr("name").AsString())
		reply.Diagnostics = []*wire.Diagnostic{
			{Severity: wire.Diagnostic_WARNING, Summary: "This looks bad"},
			{Severity: wire.Diagnostic_ERROR, Summary: "Only half made"},
		}
	}
	reply.NewState, err = rewrite(r.GetPlannedState(), func(_ string, v cty.Value) cty.Value {
		if v.IsKnown() {
			return v
		}
		return planned.GetAttr("name")
	})
	return reply, err
}

func (s *server) meet(fate, name string) {
	fmt.Fprintln(s.stderr, `{"@level":"debug","@message":"a log line with a token in it"}`)
	switch fate {
	case "panic":
		panic("the thing is cursed")
	case "exit":
		fmt.Fprint(s.stderr, "giving up on the thing")
		os.Exit(3)
	case "stoppable":
		_ = os.WriteFile(name, nil, 0o600)
		<-s.stop
	case "deaf":
		_ = os.WriteFile(name, nil, 0o600)
		select {}
	}
}

func (s *server) StopProvider(context.Context, *wire.StopProvider_Request) (*wire.StopProvider_Response, error) {
	s.stopOnce.Do(func() { close(s.stop) })
	return &wire.StopProvider_Response{}, nil
}

func (s *server) ReadDataSource(context.Context, *wire.ReadDataSource_Request) (*wire.ReadDataSource_Response, error) {
	environment := map[string]cty.Value{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		environment[name] = cty.StringVal(value)
	}
	data, err := msgpack.Marshal(cty.ObjectVal(map[string]cty.Value{
		"pid": cty.NumberIntVal(int64(os.Getpid())), "environment": cty.MapVal(environment), "schema_calls": cty.NumberIntVal(s.schemaCalls.Load()),
	}), processType)
	return &wire.ReadDataSource_Response{State: &wire.DynamicValue{Msgpack: data}}, err
}

// rewrite passes each attribute of a thing, at any depth, through f.
func rewrite(d *wire.DynamicValue, f func(name string, v cty.Value) cty.Value) (*wire.DynamicValue, error) {
	thing, err := msgpack.Unmarshal(d.GetMsgpack(), thingType)
	if err != nil {
		return nil, err
	}
	thing, _ = cty.Transform(thing, func(path cty.Path, v cty.Value) (cty.Value, error) { // Its only errors are f's.
		if len(path) > 0 {
			if step, ok := path[len(path)-1].(cty.GetAttrStep); ok {
				return f(step.Name, v), nil
			}
		}
		return v, nil
	})
	data, err := msgpack.Marshal(thing, thingType)
	return &wire.DynamicValue{Msgpack: data}, err
}
