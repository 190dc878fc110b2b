package provider

import (
	"context"
	"strconv"

	wire "github.com/opentofu/provider-client/tofuprovider/grpc/tfplugin6"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/schema"
)

func (i *instance) Import(ctx context.Context, typ, id string) (Object, fault.List, error) {
	request := &wire.ImportResourceState_Request{TypeName: typ, Id: id}
	stub, _, warnings, err := i.importOne(ctx, request, strconv.Quote(id))
	return stub, warnings, err
}

func (i *instance) ImportIdentity(ctx context.Context, typ string, identity cty.Value) (Object, fault.List, error) {
	packed, err := encode(identity, identity.Type())
	if err != nil {
		return Object{}, nil, err
	}
	stub, complete, warnings, err := i.importOne(ctx, &wire.ImportResourceState_Request{
		TypeName: typ, Identity: &wire.ResourceIdentityData{IdentityData: packed},
	}, "that identity")
	if err != nil {
		return stub, warnings, err
	}
	// The stub may hold nothing, and leave it to the identity to say what to read.
	found, more, err := i.read(ctx, typ, stub, complete)
	return found, append(warnings, more...), err
}

func (i *instance) importOne(
	ctx context.Context, request *wire.ImportResourceState_Request, wanted string,
) (Object, *wire.ResourceIdentityData, fault.List, error) {
	typ := request.GetTypeName()
	t, _, err := i.pack(addr.Managed, typ)
	if err != nil {
		return Object{Value: cty.NullVal(t)}, nil, nil, err
	}
	request.ClientCapabilities = capabilities
	reply, err := i.client.ImportResourceState(ctx, request)
	warnings, err := i.replyFaults(ctx, reply, err, always(fault.Remote))
	found := reply.GetImportedResources()
	if err == nil && (len(found) != 1 || found[0].GetTypeName() != typ) {
		err = fault.New(fault.Remote, "Import did not find one object",
			"The provider returned %d objects for %s, where one %s was wanted.", len(found), wanted, typ)
	}
	if err != nil {
		return Object{Value: cty.NullVal(t)}, nil, warnings, err
	}
	v, err := required(found[0].GetState(), t, nil)
	return Object{Value: i.storable(typ, v), Private: found[0].GetPrivate()}, found[0].GetIdentity(), warnings, err
}

func (i *instance) Identity(ctx context.Context, typ string) (*schema.Block, error) {
	reply, err := i.client.GetResourceIdentitySchemas(ctx, &wire.GetResourceIdentitySchemas_Request{})
	if status.Code(err) == codes.Unimplemented {
		return nil, nil
	}
	_, err = i.replyFaults(ctx, reply, err, always(fault.Remote))
	identity := reply.GetIdentitySchemas()[typ]
	if err != nil || identity == nil {
		return nil, err
	}
	block := &schema.Block{Attributes: map[string]*schema.Attribute{}}
	for _, a := range identity.GetIdentityAttributes() {
		t, err := ctyjson.UnmarshalType(a.GetType())
		if err != nil {
			return nil, fault.New(fault.Remote, "Provider has an invalid schema", "%s: %w.", i.name, err)
		}
		block.Attributes[a.GetName()] = &schema.Attribute{
			Type: t, Required: a.GetRequiredForImport(), Optional: !a.GetRequiredForImport(),
		}
	}
	return block, nil
}
