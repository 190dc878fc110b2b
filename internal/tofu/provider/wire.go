package provider

import (
	"context"
	"fmt"

	wire "github.com/opentofu/provider-client/tofuprovider/grpc/tfplugin6"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	"github.com/zclconf/go-cty/cty/msgpack"
	"google.golang.org/protobuf/encoding/protowire"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/schema"
)

// encode takes cty.NilVal for null.
func encode(v cty.Value, t cty.Type) (*wire.DynamicValue, error) {
	if v.Type() == cty.NilType {
		v = cty.NullVal(t)
	}
	data, err := msgpack.Marshal(v, t)
	if err != nil {
		return nil, fault.New(fault.Configuration, "Value does not fit the provider's schema", "%w.", err)
	}
	return &wire.DynamicValue{Msgpack: data}, nil
}

// decode returns null for a value that is absent, and beside an error.
func decode(d *wire.DynamicValue, t cty.Type) (v cty.Value, err error) {
	switch {
	case len(d.GetMsgpack()) > 0:
		v, err = msgpack.Unmarshal(d.GetMsgpack(), t)
	case len(d.GetJson()) > 0:
		v, err = ctyjson.Unmarshal(d.GetJson(), t)
	default:
		v = cty.NullVal(t)
	}
	if err != nil {
		return cty.NullVal(t), fault.New(fault.Remote, "Provider returned a value that does not fit its schema",
			"%w.", err)
	}
	return v, nil
}

// blamer says whose fault a diagnostic is, given whether it names an attribute.
type blamer func(atAttribute bool) fault.Blame

func always(b fault.Blame) blamer { return func(bool) fault.Blame { return b } }

// byPlace suits the calls that both judge the configuration and reach out.
func byPlace(atAttribute bool) fault.Blame {
	if atAttribute {
		return fault.Configuration
	}
	return fault.Remote
}

type diagnosed interface{ GetDiagnostics() []*wire.Diagnostic }

// replyFaults returns the warnings and the errors of a call that returned reply and err.
func (p *process) replyFaults(ctx context.Context, reply diagnosed, err error, blame blamer) (fault.List, error) {
	if err != nil {
		return nil, p.explain(ctx, err)
	}
	var warnings, errs fault.List
	for _, d := range reply.GetDiagnostics() {
		path := convertPath(d.GetAttribute())
		f := &fault.Fault{Summary: d.GetSummary(), Detail: d.GetDetail(), Blame: blame(len(path) > 0)}
		if len(path) > 0 {
			f.Cause = PathError{Path: path}
		}
		if d.GetSeverity() == wire.Diagnostic_WARNING {
			warnings = append(warnings, f)
		} else {
			errs = append(errs, f)
		}
	}
	if r, ok := reply.(interface{ GetDeferred() *wire.Deferred }); ok && r.GetDeferred() != nil {
		errs.Add(fault.New(fault.Remote, "Provider put off its answer",
			"%s deferred a call (%s), which is not supported.", p.name, r.GetDeferred().GetReason()))
	}
	return warnings, errs.Err()
}

func convertPath(p *wire.AttributePath) cty.Path {
	var path cty.Path
	for _, step := range p.GetSteps() {
		switch s := step.GetSelector().(type) {
		case *wire.AttributePath_Step_AttributeName:
			path = path.GetAttr(s.AttributeName)
		case *wire.AttributePath_Step_ElementKeyString:
			path = path.IndexString(s.ElementKeyString)
		case *wire.AttributePath_Step_ElementKeyInt:
			path = path.Index(cty.NumberIntVal(s.ElementKeyInt))
		}
	}
	return path
}

// nestings is keyed by the names that the wire gives to the nesting of blocks and of types alike.
var nestings = map[string]schema.Nesting{
	"SINGLE": schema.Single, "GROUP": schema.Group, "LIST": schema.List, "SET": schema.Set, "MAP": schema.Map,
}

func convertBlock(b *wire.Schema_Block) (*schema.Block, error) {
	out := &schema.Block{
		Attributes: map[string]*schema.Attribute{}, Blocks: map[string]*schema.NestedBlock{},
		Description: b.GetDescription(), Deprecated: b.GetDeprecated(),
	}
	var err error
	for _, a := range b.GetAttributes() {
		if out.Attributes[a.GetName()], err = convertAttribute(a); err != nil {
			return nil, fmt.Errorf("%s: %w", a.GetName(), err)
		}
	}
	for _, n := range b.GetBlockTypes() {
		nested, err := convertNested(n.GetBlock(), n.GetNesting().String())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", n.GetTypeName(), err)
		}
		nested.MinItems, nested.MaxItems = int(n.GetMinItems()), int(n.GetMaxItems())
		out.Blocks[n.GetTypeName()] = nested
	}
	return out, nil
}

func convertNested(b *wire.Schema_Block, nesting string) (*schema.NestedBlock, error) {
	if nestings[nesting] == "" {
		return nil, fmt.Errorf("unknown nesting %s", nesting)
	}
	block, err := convertBlock(b)
	return &schema.NestedBlock{Block: block, Nesting: nestings[nesting]}, err
}

func convertAttribute(a *wire.Schema_Attribute) (out *schema.Attribute, err error) {
	out = &schema.Attribute{
		Description: a.GetDescription(), Required: a.GetRequired(), Optional: a.GetOptional(),
		Computed:  a.GetComputed(),
		Sensitive: a.GetSensitive(), WriteOnly: isWriteOnly(a), Deprecated: a.GetDeprecated(),
	}
	nested := a.GetNestedType()
	if nested == nil {
		out.Type, err = ctyjson.UnmarshalType(a.GetType())
		return out, err
	}
	if out.Nested, err = convertNested(&wire.Schema_Block{Attributes: nested.GetAttributes()},
		nested.GetNesting().String()); err != nil {
		return nil, err
	}
	out.Type = out.Nested.Type()
	return out, nil
}

// isWriteOnly reads the flag of either protocol. Protocol 5 has it in field 10,
// where 6 expects a message, so there it arrives among the unknown fields.
func isWriteOnly(a *wire.Schema_Attribute) bool {
	for rest := []byte(a.ProtoReflect().GetUnknown()); len(rest) > 0; {
		number, kind, length := protowire.ConsumeField(rest)
		if length < 0 {
			break
		}
		if number == 10 && kind == protowire.VarintType {
			return rest[length-1] != 0
		}
		rest = rest[length:]
	}
	return a.GetWriteOnly()
}
