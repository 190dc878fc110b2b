package provider

import (
	"context"
	"errors"
	"time"

	wire "github.com/opentofu/provider-client/tofuprovider/grpc/tfplugin6"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

const (
	// coreVersion is the OpenTofu release whose behaviour providers may expect of us.
	coreVersion = "1.11.5"
	// stopGrace is how long an interrupted apply has to return what it has made.
	stopGrace = 3 * time.Second
)

var capabilities = &wire.ClientCapabilities{WriteOnlyAttributesAllowed: true}

// instance is a Provider served by a process.
type instance struct {
	*process
	*catalog
}

// pack returns the type of a resource's values, and the given ones in wire form.
func (i *instance) pack(mode addr.Mode, typ string, values ...cty.Value) (cty.Type, []*wire.DynamicValue, error) {
	r := i.schema.Resource(mode, typ)
	if r == nil {
		return cty.DynamicPseudoType, nil, unknownType(typ, i.schema, mode)
	}
	packed := make([]*wire.DynamicValue, len(values))
	for n, v := range values {
		var err error
		if packed[n], err = encode(v, r.Block.Type()); err != nil {
			return r.Block.Type(), nil, err
		}
	}
	return r.Block.Type(), packed, nil
}

func (i *instance) Configure(ctx context.Context, config cty.Value) (fault.List, error) {
	packed, err := encode(config, i.schema.Config.Type())
	if err != nil {
		return nil, err
	}
	checked, err := i.client.ValidateProviderConfig(ctx, &wire.ValidateProviderConfig_Request{Config: packed})
	warnings, err := i.replyFaults(ctx, checked, err, always(fault.Configuration))
	if err != nil {
		return warnings, err
	}
	reply, err := i.client.ConfigureProvider(ctx, &wire.ConfigureProvider_Request{
		TerraformVersion: coreVersion, Config: packed, ClientCapabilities: capabilities,
	})
	more, err := i.replyFaults(ctx, reply, err, byPlace)
	return append(warnings, more...), err
}

func (i *instance) Validate(ctx context.Context, mode addr.Mode, typ string, config cty.Value) (fault.List, error) {
	_, packed, err := i.pack(mode, typ, config)
	if err != nil {
		return nil, err
	}
	var reply diagnosed
	switch mode {
	case addr.Data:
		reply, err = i.client.ValidateDataResourceConfig(ctx,
			&wire.ValidateDataResourceConfig_Request{TypeName: typ, Config: packed[0]})
	case addr.Ephemeral:
		reply, err = i.client.ValidateEphemeralResourceConfig(ctx,
			&wire.ValidateEphemeralResourceConfig_Request{TypeName: typ, Config: packed[0]})
	default:
		reply, err = i.client.ValidateResourceConfig(ctx,
			&wire.ValidateResourceConfig_Request{TypeName: typ, Config: packed[0], ClientCapabilities: capabilities})
	}
	return i.replyFaults(ctx, reply, err, always(fault.Configuration))
}

func (i *instance) Upgrade(
	ctx context.Context, typ string, version int64, attributes []byte, flat map[string]string,
) (cty.Value, fault.List, error) {
	t, _, err := i.pack(addr.Managed, typ)
	if err == nil {
		attributes, err = upgradable(i.schema.Resource(addr.Managed, typ), typ, version, attributes)
	}
	if err != nil {
		return cty.NullVal(t), nil, err
	}
	reply, err := i.client.UpgradeResourceState(ctx, &wire.UpgradeResourceState_Request{
		TypeName: typ, Version: version, RawState: &wire.RawState{Json: attributes, Flatmap: flat},
	})
	warnings, err := i.replyFaults(ctx, reply, err, always(fault.State))
	v, err := required(reply.GetUpgradedState(), t, err)
	return i.storable(typ, v), warnings, err
}

// storable takes out of an object the write-only values that its provider should not have returned.
func (i *instance) storable(typ string, v cty.Value) cty.Value {
	return i.schema.Resource(addr.Managed, typ).Block.WithoutWriteOnly(v)
}

// required decodes the result of a call that must have one, unless the call failed with err.
func required(d *wire.DynamicValue, t cty.Type, err error) (cty.Value, error) {
	if err != nil {
		return cty.NullVal(t), err
	}
	v, err := decode(d, t)
	if err == nil && v.IsNull() {
		err = noResult()
	}
	return v, err
}

func noResult() error {
	return fault.New(fault.Remote, "Provider returned nothing", "The provider gave neither a result nor an error.").
		Then("Report this to the provider's authors.")
}

func (i *instance) Move(
	ctx context.Context, from addr.Provider, fromType string, version int64, attributes, private []byte, typ string,
) (Object, fault.List, error) {
	t, _, err := i.pack(addr.Managed, typ)
	if err == nil && !i.Moves {
		err = cannotMove(fromType, typ)
	}
	if err != nil {
		return Object{Value: cty.NullVal(t)}, nil, err
	}
	reply, err := i.client.MoveResourceState(ctx, &wire.MoveResourceState_Request{
		SourceProviderAddress: from.String(), SourceTypeName: fromType, SourceSchemaVersion: version,
		SourceState: &wire.RawState{Json: attributes}, SourcePrivate: private, TargetTypeName: typ,
	})
	warnings, err := i.replyFaults(ctx, reply, err, always(fault.Configuration))
	v, err := required(reply.GetTargetState(), t, err)
	return Object{Value: i.storable(typ, v), Private: reply.GetTargetPrivate()}, warnings, err
}

func (i *instance) Read(ctx context.Context, typ string, prior Object) (Object, fault.List, error) {
	return i.read(ctx, typ, prior, nil)
}

func (i *instance) read(
	ctx context.Context, typ string, prior Object, identity *wire.ResourceIdentityData,
) (Object, fault.List, error) {
	t, packed, err := i.pack(addr.Managed, typ, prior.Value)
	if err != nil {
		return prior, nil, err
	}
	reply, err := i.client.ReadResource(ctx, &wire.ReadResource_Request{
		TypeName: typ, CurrentState: packed[0], Private: prior.Private, ProviderMeta: i.meta(),
		ClientCapabilities: capabilities, CurrentIdentity: identity,
	})
	warnings, err := i.replyFaults(ctx, reply, err, always(fault.Remote))
	if err == nil && reply.GetNewState() == nil {
		err = noResult() // Only an explicit null says that the object is gone.
	}
	if err != nil {
		return prior, warnings, err
	}
	v, err := decode(reply.GetNewState(), t)
	if err != nil {
		return prior, warnings, err
	}
	return Object{Value: i.storable(typ, v), Private: reply.GetPrivate()}, warnings, nil
}

func (i *instance) Plan(
	ctx context.Context, typ string, prior Object, proposed, config cty.Value,
) (Planned, fault.List, error) {
	t, packed, err := i.pack(addr.Managed, typ, prior.Value, proposed, config)
	planned := Planned{Object: Object{Value: cty.NullVal(t), Private: prior.Private}}
	if err != nil || proposed.IsNull() && !i.PlansDestroy {
		return planned, nil, err
	}
	reply, err := i.client.PlanResourceChange(ctx, &wire.PlanResourceChange_Request{
		TypeName: typ, PriorState: packed[0], ProposedNewState: packed[1], Config: packed[2],
		PriorPrivate: prior.Private, ProviderMeta: i.meta(), ClientCapabilities: capabilities,
	})
	warnings, err := i.replyFaults(ctx, reply, err, byPlace)
	planned.Private, planned.Legacy = reply.GetPlannedPrivate(), reply.GetLegacyTypeSystem()
	if proposed.IsNull() {
		return planned, warnings, err
	}
	// A null here must not pass: applied, it would destroy the object.
	planned.Value, err = required(reply.GetPlannedState(), t, err)
	planned.Value = i.storable(typ, planned.Value)
	for _, path := range reply.GetRequiresReplace() {
		planned.RequiresReplace = append(planned.RequiresReplace, convertPath(path))
	}
	return planned, warnings, err
}

func (i *instance) Apply(
	ctx context.Context, typ string, prior cty.Value, planned Object, config cty.Value,
) (Object, fault.List, error) {
	t, packed, err := i.pack(addr.Managed, typ, prior, planned.Value, config)
	if err == nil && ctx.Err() != nil {
		err = interrupted(ctx)
	}
	if err != nil {
		return Object{Value: cty.NullVal(t)}, nil, err
	}
	call, done := i.withStopGrace(ctx)
	reply, err := i.client.ApplyResourceChange(call, &wire.ApplyResourceChange_Request{
		TypeName: typ, PriorState: packed[0], PlannedState: packed[1], Config: packed[2],
		PlannedPrivate: planned.Private, ProviderMeta: i.meta(),
	})
	done()
	warnings, err := i.replyFaults(ctx, reply, err, always(fault.Remote))
	v, unfit := decode(reply.GetNewState(), t)
	return Object{
		Value: i.storable(typ, v), Private: reply.GetPrivate(), Legacy: reply.GetLegacyTypeSystem(),
	}, warnings, errors.Join(err, unfit)
}

// Abandoned, as the cause of a cancel, ends the wait for that one call, which fails with Why.
type Abandoned struct{ Why error }

func (a Abandoned) Error() string { return a.Why.Error() }

// withStopGrace returns the context for a call that ctx's cancel stops gently. A stop
// reaches every call on the instance, so a deadline or Abandoned only abandons its own.
func (i *instance) withStopGrace(ctx context.Context) (call context.Context, done func()) {
	call, abandon := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	unwatch := context.AfterFunc(ctx, func() {
		defer close(stopped)
		defer abandon()
		if _, alone := errors.AsType[Abandoned](context.Cause(ctx)); !alone && errors.Is(ctx.Err(), context.Canceled) {
			grace, cancel := context.WithTimeout(call, stopGrace)
			defer cancel()
			// The call's own result tells how it went.
			_, _ = i.client.StopProvider(grace, &wire.StopProvider_Request{})
			<-grace.Done()
		}
	})
	return call, func() {
		abandon()
		if !unwatch() {
			<-stopped
		}
	}
}

func (i *instance) ReadData(ctx context.Context, typ string, config cty.Value) (cty.Value, fault.List, error) {
	t, packed, err := i.pack(addr.Data, typ, config)
	if err != nil {
		return cty.NullVal(t), nil, err
	}
	reply, err := i.client.ReadDataSource(ctx,
		&wire.ReadDataSource_Request{TypeName: typ, Config: packed[0], ProviderMeta: i.meta()})
	warnings, err := i.replyFaults(ctx, reply, err, always(fault.Remote))
	v, err := required(reply.GetState(), t, err)
	return v, warnings, err
}
