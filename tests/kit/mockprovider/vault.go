package mockprovider

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	wire "github.com/opentofu/provider-client/tofuprovider/grpc/tfplugin6"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/msgpack"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// vault keeps secrets in the files of its working folder. Its one setting is "token".
//
//	ephemeral mock_secret  its "value" is the text of the file "name". With "renews" it asks for one renewal.
//	                       Each open, renewal and close adds a line to the file "events"
//	resource mock_login    each apply and destroy adds the token and "password_wo" to the file out/NAME.
//	                       Another "password_version" replaces it if "replaces" is set. Its identity is its "name"
//	function join          is in the schema. It refuses an empty word, and the process dies of the word "exit"
//	function token         is known only once the provider is configured
type vault struct {
	wire.UnimplementedProviderServer
	token atomic.Pointer[string]
}

var (
	vaultType  = cty.Object(map[string]cty.Type{"token": cty.String})
	secretType = cty.Object(map[string]cty.Type{"name": cty.String, "renews": cty.Bool, "value": cty.String})
	loginType  = cty.Object(map[string]cty.Type{
		"name": cty.String, "password_wo": cty.String, "password_version": cty.Number, "replaces": cty.Bool,
	})
	identityType = cty.Object(map[string]cty.Type{"name": cty.String, "realm": cty.String})

	textType = []byte(`"string"`)
)

// unpack panics on a value that does not fit, which the test then sees as a crash.
func unpack(d *wire.DynamicValue, t cty.Type) cty.Value {
	v, err := msgpack.Unmarshal(d.GetMsgpack(), t)
	if err != nil {
		panic(err)
	}
	return v
}

func pack(v cty.Value) *wire.DynamicValue {
	data, err := msgpack.Marshal(v, v.Type())
	if err != nil {
		panic(err)
	}
	return &wire.DynamicValue{Msgpack: data}
}

func textOf(v cty.Value, name string) string {
	if v.IsNull() || v.GetAttr(name).IsNull() || !v.GetAttr(name).IsKnown() {
		return ""
	}
	return v.GetAttr(name).AsString()
}

func with(v cty.Value, name string, value cty.Value) cty.Value {
	if v.IsNull() {
		return v
	}
	fields := v.AsValueMap()
	fields[name] = value
	return cty.ObjectVal(fields)
}

func appendLine(file string, words ...any) error {
	f, err := os.OpenFile(file, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintln(f, words...) // The test misses the line.
	return f.Close()
}

func refusal(summary string) []*wire.Diagnostic {
	return []*wire.Diagnostic{{Severity: wire.Diagnostic_ERROR, Summary: summary}}
}

func (*vault) GetProviderSchema(context.Context, *wire.GetProviderSchema_Request) (*wire.GetProviderSchema_Response, error) {
	of := func(attributes ...*wire.Schema_Attribute) *wire.Schema {
		return &wire.Schema{Block: &wire.Schema_Block{Attributes: attributes}}
	}
	name := &wire.Schema_Attribute{Name: "name", Type: textType, Required: true}
	return &wire.GetProviderSchema_Response{
		Provider: of(&wire.Schema_Attribute{Name: "token", Type: textType, Optional: true}),
		EphemeralResourceSchemas: map[string]*wire.Schema{"mock_secret": of(name,
			&wire.Schema_Attribute{Name: "renews", Type: []byte(`"bool"`), Optional: true},
			&wire.Schema_Attribute{Name: "value", Type: textType, Computed: true},
		)},
		ResourceSchemas: map[string]*wire.Schema{"mock_login": of(name,
			&wire.Schema_Attribute{Name: "password_wo", Type: textType, Optional: true, WriteOnly: true},
			&wire.Schema_Attribute{Name: "password_version", Type: []byte(`"number"`), Optional: true},
			&wire.Schema_Attribute{Name: "replaces", Type: []byte(`"bool"`), Optional: true},
		)},
		Functions: map[string]*wire.Function{"join": {
			Parameters:        []*wire.Function_Parameter{{Name: "glue", Type: textType}},
			VariadicParameter: &wire.Function_Parameter{Name: "words", Type: textType, AllowNullValue: true},
			Return:            &wire.Function_Return{Type: textType},
		}},
	}, nil
}

func (*vault) GetResourceIdentitySchemas(
	context.Context, *wire.GetResourceIdentitySchemas_Request,
) (*wire.GetResourceIdentitySchemas_Response, error) {
	return &wire.GetResourceIdentitySchemas_Response{IdentitySchemas: map[string]*wire.ResourceIdentitySchema{
		"mock_login": {IdentityAttributes: []*wire.ResourceIdentitySchema_IdentityAttribute{
			{Name: "name", Type: textType, RequiredForImport: true},
			{Name: "realm", Type: textType, OptionalForImport: true},
		}},
	}}, nil
}

func (*vault) ValidateProviderConfig(
	context.Context, *wire.ValidateProviderConfig_Request,
) (*wire.ValidateProviderConfig_Response, error) {
	return &wire.ValidateProviderConfig_Response{}, nil
}

func (v *vault) ConfigureProvider(_ context.Context, r *wire.ConfigureProvider_Request) (*wire.ConfigureProvider_Response, error) {
	v.token.Store(new(textOf(unpack(r.GetConfig(), vaultType), "token")))
	return &wire.ConfigureProvider_Response{}, nil
}

func (*vault) ValidateEphemeralResourceConfig(
	context.Context, *wire.ValidateEphemeralResourceConfig_Request,
) (*wire.ValidateEphemeralResourceConfig_Response, error) {
	return &wire.ValidateEphemeralResourceConfig_Response{}, nil
}

func (*vault) OpenEphemeralResource(
	_ context.Context, r *wire.OpenEphemeralResource_Request,
) (*wire.OpenEphemeralResource_Response, error) {
	config := unpack(r.GetConfig(), secretType)
	name := textOf(config, "name")
	text, err := os.ReadFile(name)
	if err != nil {
		return &wire.OpenEphemeralResource_Response{Diagnostics: refusal("No such secret")}, nil
	}
	reply := &wire.OpenEphemeralResource_Response{
		Result: pack(with(config, "value", cty.StringVal(strings.TrimSpace(string(text))))), Private: []byte(name),
	}
	if config.GetAttr("renews").RawEquals(cty.True) {
		reply.RenewAt = timestamppb.New(time.Now())
	}
	return reply, appendLine("events", "open", name)
}

func (*vault) RenewEphemeralResource(
	_ context.Context, r *wire.RenewEphemeralResource_Request,
) (*wire.RenewEphemeralResource_Response, error) {
	reply := &wire.RenewEphemeralResource_Response{Private: append(r.GetPrivate(), " as renewed"...)}
	return reply, appendLine("events", "renew", string(r.GetPrivate()))
}

func (*vault) CloseEphemeralResource(
	_ context.Context, r *wire.CloseEphemeralResource_Request,
) (*wire.CloseEphemeralResource_Response, error) {
	return &wire.CloseEphemeralResource_Response{}, appendLine("events", "close", string(r.GetPrivate()))
}

func (*vault) ValidateResourceConfig(
	_ context.Context, r *wire.ValidateResourceConfig_Request,
) (*wire.ValidateResourceConfig_Response, error) {
	if !r.GetClientCapabilities().GetWriteOnlyAttributesAllowed() {
		return &wire.ValidateResourceConfig_Response{Diagnostics: refusal("The client knows no write-only argument")}, nil
	}
	return &wire.ValidateResourceConfig_Response{}, nil
}

func (*vault) UpgradeResourceState(
	_ context.Context, r *wire.UpgradeResourceState_Request,
) (*wire.UpgradeResourceState_Response, error) {
	return &wire.UpgradeResourceState_Response{UpgradedState: &wire.DynamicValue{Json: r.GetRawState().GetJson()}}, nil
}

// ImportResourceState leaves it to the read to fill in the name.
func (*vault) ImportResourceState(
	_ context.Context, r *wire.ImportResourceState_Request,
) (*wire.ImportResourceState_Response, error) {
	empty := map[string]cty.Value{}
	for name, t := range loginType.AttributeTypes() {
		empty[name] = cty.NullVal(t)
	}
	return &wire.ImportResourceState_Response{ImportedResources: []*wire.ImportResourceState_ImportedResource{
		{TypeName: r.GetTypeName(), State: pack(cty.ObjectVal(empty)), Identity: r.GetIdentity()},
	}}, nil
}

func (*vault) ReadResource(_ context.Context, r *wire.ReadResource_Request) (*wire.ReadResource_Response, error) {
	login := unpack(r.GetCurrentState(), loginType)
	if identity := r.GetCurrentIdentity().GetIdentityData(); identity != nil {
		login = with(login, "name", unpack(identity, identityType).GetAttr("name"))
	}
	return &wire.ReadResource_Response{NewState: pack(login)}, nil
}

func (*vault) PlanResourceChange(
	_ context.Context, r *wire.PlanResourceChange_Request,
) (*wire.PlanResourceChange_Response, error) {
	prior, planned := unpack(r.GetPriorState(), loginType), unpack(r.GetProposedNewState(), loginType)
	reply := &wire.PlanResourceChange_Response{PlannedState: pack(with(planned, "password_wo", cty.NullVal(cty.String)))}
	if !prior.IsNull() && !planned.IsNull() && planned.GetAttr("replaces").RawEquals(cty.True) &&
		!prior.GetAttr("password_version").RawEquals(planned.GetAttr("password_version")) {
		reply.RequiresReplace = []*wire.AttributePath{{Steps: []*wire.AttributePath_Step{
			{Selector: &wire.AttributePath_Step_AttributeName{AttributeName: "password_wo"}},
		}}}
	}
	return reply, nil
}

func (v *vault) ApplyResourceChange(
	_ context.Context, r *wire.ApplyResourceChange_Request,
) (*wire.ApplyResourceChange_Response, error) {
	config := unpack(r.GetConfig(), loginType)
	verb, name := "apply", textOf(config, "name")
	if name == "" {
		verb, name = "destroy", textOf(unpack(r.GetPriorState(), loginType), "name")
	}
	err := os.MkdirAll("out", 0o700)
	if err == nil {
		err = appendLine("out/"+name, verb, *v.token.Load(), textOf(config, "password_wo"))
	}
	return &wire.ApplyResourceChange_Response{NewState: r.GetPlannedState()}, err
}

func (v *vault) GetFunctions(context.Context, *wire.GetFunctions_Request) (*wire.GetFunctions_Response, error) {
	functions := map[string]*wire.Function{}
	if v.token.Load() != nil {
		functions["token"] = &wire.Function{Return: &wire.Function_Return{Type: textType}}
	}
	return &wire.GetFunctions_Response{Functions: functions}, nil
}

func (v *vault) CallFunction(_ context.Context, r *wire.CallFunction_Request) (*wire.CallFunction_Response, error) {
	if r.GetName() == "token" {
		return &wire.CallFunction_Response{Result: pack(cty.StringVal(*v.token.Load()))}, nil
	}
	var words []string
	for n, arg := range r.GetArguments() {
		word := cty.NullVal(cty.String)
		if len(arg.GetMsgpack()) > 0 { // tofu sends nothing for a null
			word = unpack(arg, cty.String)
		}
		switch {
		case word.IsNull():
			words = append(words, "null")
		case word.AsString() == "exit":
			os.Exit(3)
		case word.AsString() == "":
			return &wire.CallFunction_Response{Error: &wire.FunctionError{
				Text: "a word is empty after " + strings.Join(words, " "), FunctionArgument: new(int64(n)),
			}}, nil
		default:
			words = append(words, word.AsString())
		}
	}
	return &wire.CallFunction_Response{Result: pack(cty.StringVal(strings.Join(words[1:], words[0])))}, nil
}
