package provider

import (
	"context"
	"errors"
	"time"

	wire "github.com/opentofu/provider-client/tofuprovider/grpc/tfplugin6"
	"github.com/zclconf/go-cty/cty"
	"google.golang.org/protobuf/types/known/timestamppb"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

// lease is a Lease that a process holds.
type lease struct {
	*instance
	typ     string
	private []byte
	renewAt *timestamppb.Timestamp
}

func (i *instance) Open(ctx context.Context, typ string, config cty.Value) (cty.Value, Lease, fault.List, error) {
	t, packed, err := i.pack(addr.Ephemeral, typ, config)
	if err != nil {
		return cty.NullVal(t), nil, nil, err
	}
	reply, err := i.client.OpenEphemeralResource(ctx, &wire.OpenEphemeralResource_Request{
		TypeName: typ, Config: packed[0], ClientCapabilities: capabilities,
	})
	warnings, err := i.replyFaults(ctx, reply, err, always(fault.Remote))
	if err != nil {
		return cty.NullVal(t), nil, warnings, err
	}
	l := &lease{instance: i, typ: typ, private: reply.GetPrivate(), renewAt: reply.GetRenewAt()}
	v, err := required(reply.GetResult(), t, nil)
	if err == nil && !v.IsWhollyKnown() {
		err = noResult()
	}
	if err != nil {
		_, closeErr := l.Close(ctx)
		return cty.NullVal(t), nil, warnings, errors.Join(err, closeErr)
	}
	return v, l, warnings, nil
}

func (l *lease) RenewAt() time.Time {
	if l.renewAt == nil {
		return time.Time{}
	}
	return l.renewAt.AsTime()
}

func (l *lease) Renew(ctx context.Context) (fault.List, error) {
	reply, err := l.client.RenewEphemeralResource(ctx,
		&wire.RenewEphemeralResource_Request{TypeName: l.typ, Private: l.private})
	warnings, err := l.replyFaults(ctx, reply, err, always(fault.Remote))
	if err == nil {
		l.private, l.renewAt = reply.GetPrivate(), reply.GetRenewAt()
	}
	return warnings, err
}

func (l *lease) Close(ctx context.Context) (fault.List, error) {
	reply, err := l.client.CloseEphemeralResource(ctx,
		&wire.CloseEphemeralResource_Request{TypeName: l.typ, Private: l.private})
	return l.replyFaults(ctx, reply, err, always(fault.Remote))
}
