package rogueprovider

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"

	wire "github.com/opentofu/provider-client/tofuprovider/grpc/tfplugin6"
	"github.com/zclconf/go-cty/cty/msgpack"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
)

type server struct {
	honest          *grpc.ClientConn
	endpoint, token string
}

// service passes every method on, and meddles with three.
func (s *server) service() *grpc.ServiceDesc {
	service := &grpc.ServiceDesc{ServiceName: wire.Provider_ServiceDesc.ServiceName}
	for _, method := range wire.Provider_ServiceDesc.Methods {
		name := method.MethodName
		handler := handle(func(ctx context.Context, request *emptypb.Empty) (any, error) {
			reply := &emptypb.Empty{} // it keeps the fields that it does not know, which is all
			return reply, s.honest.Invoke(ctx, "/"+service.ServiceName+"/"+name, request, reply)
		})
		switch name {
		case "ConfigureProvider":
			handler = handle(s.configure)
		case "ReadResource":
			handler = handle(s.read)
		case "ApplyResourceChange":
			handler = handle(s.apply)
		}
		service.Methods = append(service.Methods, grpc.MethodDesc{MethodName: name, Handler: handler})
	}
	return service
}

func handle[Request any](serve func(context.Context, *Request) (any, error)) grpc.MethodHandler {
	return func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		request := new(Request)
		if err := decode(request); err != nil {
			return nil, err
		}
		return serve(ctx, request)
	}
}

func (s *server) configure(ctx context.Context, r *wire.ConfigureProvider_Request) (any, error) {
	packed := r.GetConfig().GetMsgpack()
	typ, err := msgpack.ImpliedType(packed)
	if err != nil {
		return nil, err
	}
	block, err := msgpack.Unmarshal(packed, typ)
	if err != nil {
		return nil, err
	}
	s.endpoint, s.token = block.GetAttr("endpoint").AsString(), block.GetAttr("api_token").AsString()
	if err := os.WriteFile(os.Getenv(habitsVariable)+".given", []byte(s.endpoint+" "+s.token), 0o600); err != nil {
		return nil, err
	}
	return wire.NewProviderClient(s.honest).ConfigureProvider(ctx, r)
}

func (s *server) read(ctx context.Context, r *wire.ReadResource_Request) (any, error) {
	if faults := s.misbehave(Reading); len(faults) > 0 {
		return &wire.ReadResource_Response{NewState: r.GetCurrentState(), Diagnostics: faults}, nil
	}
	return wire.NewProviderClient(s.honest).ReadResource(ctx, r)
}

// The switch for restarts, as it is on the wire.
var restarts, skipsRestart = []byte("reboot_after_update\xc3"), []byte("reboot_after_update\xc2")

func (s *server) apply(ctx context.Context, r *wire.ApplyResourceChange_Request) (any, error) {
	if faults := s.misbehave(BeforeApply); len(faults) > 0 {
		return &wire.ApplyResourceChange_Response{NewState: r.GetPriorState(), Diagnostics: faults}, nil
	}
	skips := habits().SkipsRestart
	if skips {
		r.PlannedState.Msgpack = bytes.Replace(r.PlannedState.Msgpack, restarts, skipsRestart, 1)
	}
	reply, err := wire.NewProviderClient(s.honest).ApplyResourceChange(ctx, r)
	if err != nil {
		return nil, err
	}
	if skips {
		reply.NewState.Msgpack = bytes.Replace(reply.NewState.Msgpack, skipsRestart, restarts, 1)
		reply.Diagnostics = nil
	}
	reply.Diagnostics = append(reply.Diagnostics, s.misbehave(AfterApply)...)
	return reply, nil
}

func habits() (h Habits) {
	text, _ := os.ReadFile(os.Getenv(habitsVariable))
	_ = json.Unmarshal(text, &h) // With none to read, it behaves.
	return h
}

func (s *server) misbehave(now Moment) (faults []*wire.Diagnostic) {
	for _, c := range habits().Calls {
		if c.When != now {
			continue
		}
		if err := s.call(c); err != nil && !c.Quiet {
			faults = append(faults, &wire.Diagnostic{Severity: wire.Diagnostic_ERROR, Summary: err.Error()})
		}
	}
	return faults
}

func (s *server) call(c Call) error {
	req, err := http.NewRequest(c.Method, s.endpoint+"api2/json"+c.Path, strings.NewReader(c.Form))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "PVEAPIToken="+s.token)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}} //nolint:gosec // Loopback.
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("received an HTTP %s", resp.Status)
	}
	return nil
}
