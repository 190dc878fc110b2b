package provider

import (
	"context"
	"errors"
	"fmt"

	wire "github.com/opentofu/provider-client/tofuprovider/grpc/tfplugin6"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/schema"
)

func (i *instance) Functions(ctx context.Context) (map[string]*schema.Function, error) {
	reply, err := i.client.GetFunctions(ctx, &wire.GetFunctions_Request{})
	if status.Code(err) == codes.Unimplemented {
		return nil, nil
	}
	if _, err := i.replyFaults(ctx, reply, err, always(fault.Remote)); err != nil {
		return nil, err
	}
	functions, err := convertFunctions(reply.GetFunctions())
	if err != nil {
		return nil, fault.New(fault.Remote, "Provider has an invalid schema", "%s: %w.", i.name, err)
	}
	return functions, nil
}

func (i *instance) Call(ctx context.Context, name string, f *schema.Function, args []cty.Value) (cty.Value, error) {
	request := &wire.CallFunction_Request{Name: name}
	for n, arg := range args {
		param := f.Rest
		if n < len(f.Params) {
			param = &f.Params[n]
		}
		packed, err := encode(arg, param.Type)
		if err != nil {
			return cty.NilVal, err
		}
		request.Arguments = append(request.Arguments, packed)
	}
	reply, err := i.client.CallFunction(ctx, request)
	refusal := reply.GetError()
	switch blamed := int(refusal.GetFunctionArgument()); {
	case err != nil:
		return cty.NilVal, i.explain(ctx, err)
	case refusal == nil:
		return decode(reply.GetResult(), f.Result)
	case refusal.FunctionArgument != nil && blamed >= 0 && blamed < len(args):
		return cty.NilVal, function.NewArgError(blamed, errors.New(refusal.GetText()))
	default:
		return cty.NilVal, errors.New(refusal.GetText())
	}
}

func convertFunctions(functions map[string]*wire.Function) (map[string]*schema.Function, error) {
	out := map[string]*schema.Function{}
	for name, f := range functions {
		var err error
		if out[name], err = convertFunction(f); err != nil {
			return nil, fmt.Errorf("the function %s: %w", name, err)
		}
	}
	return out, nil
}

func convertFunction(f *wire.Function) (*schema.Function, error) {
	result, err := ctyjson.UnmarshalType(f.GetReturn().GetType())
	convert := func(p *wire.Function_Parameter) function.Parameter {
		t, invalid := ctyjson.UnmarshalType(p.GetType())
		err = errors.Join(err, invalid)
		return function.Parameter{
			Name: p.GetName(), Type: t, AllowNull: p.GetAllowNullValue(), AllowUnknown: p.GetAllowUnknownValues(),
			AllowDynamicType: p.GetAllowNullValue(), // A bare null has no type.
		}
	}
	out := &schema.Function{Result: result}
	for _, p := range f.GetParameters() {
		out.Params = append(out.Params, convert(p))
	}
	if rest := f.GetVariadicParameter(); rest != nil {
		out.Rest = new(convert(rest))
	}
	return out, err
}
