// Package provider runs provider plugins and speaks to them in cty values and
// faults. It hides the process, the wire and which of protocols 5 and 6 is in
// use. It also runs the commands of provisioners. It does not know what a plan is,
// nor where a plugin came from.
package provider

import (
	"context"
	"errors"
	"time"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/schema"
)

// Plugin is one provider's program. It is safe for concurrent use.
type Plugin interface {
	// Schema starts no process if the package's schema is cached on disk.
	Schema(ctx context.Context) (*schema.Provider, error)
	// Start returns an instance of its own, which is yet to be configured.
	Start(ctx context.Context) (Provider, error)
	// Warm sees to it that n processes are started in the background for later Starts.
	Warm(n int)
	// Close ends and reaps every process. It may be called twice.
	Close()
}

// Provider is one instance of a provider. It is safe for concurrent use. Values
// carry no marks, and no object comes back with a write-only value.
// The fault.List of each call is the provider's warnings.
type Provider interface {
	// Configure validates config and then configures the instance, once.
	Configure(ctx context.Context, config cty.Value) (fault.List, error)
	// Validate checks a resource's configuration. It needs no Configure.
	Validate(ctx context.Context, mode addr.Mode, typ string, config cty.Value) (fault.List, error)
	// Upgrade turns stored attributes into a value of today's schema.
	Upgrade(
		ctx context.Context, typ string, version int64, attributes []byte, flat map[string]string,
	) (cty.Value, fault.List, error)
	// Move turns the stored attributes of another type into an object of typ.
	Move(
		ctx context.Context, from addr.Provider, fromType string, version int64, attributes, private []byte, typ string,
	) (Object, fault.List, error)
	// Read returns the object as it is now, or null if it is gone.
	Read(ctx context.Context, typ string, prior Object) (Object, fault.List, error)
	// Plan returns what the object would become. A null proposed plans a destroy.
	Plan(ctx context.Context, typ string, prior Object, proposed, config cty.Value) (Planned, fault.List, error)
	// Apply makes a planned change. It may return both an object and an error,
	// and the value is null where there is none. If ctx is cancelled, the whole
	// instance is asked to stop, and has a few seconds to return what it has.
	Apply(
		ctx context.Context, typ string, prior cty.Value, planned Object, config cty.Value,
	) (Object, fault.List, error)
	// Import returns enough of an existing object for Read to complete it.
	Import(ctx context.Context, typ, id string) (Object, fault.List, error)
	// ReadData reads a data source.
	ReadData(ctx context.Context, typ string, config cty.Value) (cty.Value, fault.List, error)
	// Identity returns what an import block may identify an object by, or nil if its type has no identity.
	Identity(ctx context.Context, typ string) (*schema.Block, error)
	// ImportIdentity is Import for a value of that block's type. The object has been read.
	ImportIdentity(ctx context.Context, typ string, identity cty.Value) (Object, fault.List, error)
	// Open opens an ephemeral resource. Its lease must be closed, unless there is an error.
	Open(ctx context.Context, typ string, config cty.Value) (cty.Value, Lease, fault.List, error)
	// Functions returns those that the instance has with its settings.
	Functions(ctx context.Context) (map[string]*schema.Function, error)
	// Call calls a function. An error that is no fault.Fault is the function's own.
	Call(ctx context.Context, name string, f *schema.Function, args []cty.Value) (cty.Value, error)
}

// Lease is an open ephemeral resource. One goroutine has it at a time.
type Lease interface {
	// RenewAt returns the zero time if it need not be renewed.
	RenewAt() time.Time
	Renew(ctx context.Context) (fault.List, error)
	Close(ctx context.Context) (fault.List, error)
}

// Object is a resource's value with the data that its provider keeps beside it.
type Object struct {
	Value   cty.Value
	Private []byte
	Legacy  bool // the provider's SDK cannot keep exactly to the configuration or the plan
}

// Planned is a provider's plan for one object.
type Planned struct {
	Object
	RequiresReplace []cty.Path // unfiltered: see change.Forcing
}

// PathError is the Cause of a fault that a provider lays at one attribute.
type PathError struct{ Path cty.Path }

func (PathError) Error() string { return "the provider objects to an attribute" }

// ErrCrashed is in the error of every call that failed because the process died.
// What an Apply had done by then is not known.
var ErrCrashed = errors.New("provider crashed")

func unknownType(typ string, s *schema.Provider, mode addr.Mode) error {
	return fault.New(fault.Configuration, "Unknown resource type", "The provider has no type %q.%s", typ,
		fault.Hint(typ, s.Types(mode)))
}
