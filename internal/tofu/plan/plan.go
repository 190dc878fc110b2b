// Package plan is what the engine intends to do, as plain data. It knows no VM.
//
// A Plan is frozen once the engine returns it: every other package only reads it.
// What a change means for a guest is in package review.
package plan

import (
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

// Action is what happens to one object.
type Action string

// The actions.
const (
	Keep    Action = "none"
	Create  Action = "create"
	Update  Action = "update"
	Replace Action = "replace"
	Delete  Action = "delete"
	Forget  Action = "forget" // leaves the state, and lives on
	Read    Action = "read"   // a data source that must wait for the apply
)

// Cause says why an object is created, replaced, deleted or forgotten, where its values do not.
type Cause string

// The causes.
const (
	Vanished     Cause = "vanished"     // it is in the state, but its provider no longer finds it
	Tainted      Cause = "tainted"      // its create failed halfway
	Triggered    Cause = "triggered"    // by replace_triggered_by
	Unconfigured Cause = "unconfigured" // it is in the state, but no longer in the configuration
	Leftover     Cause = "deposed"      // an earlier create_before_destroy left it behind
	Requested    Cause = "requested"    // the run was asked to destroy or forget it
	Spared       Cause = "spared"       // it would be destroyed, but has destroy = false or was stored with that
	Superseded   Cause = "superseded"   // it would be replaced, but has destroy = false
)

// Replaced is the Deposed of the Forget that goes before a Superseded create. No state has that key.
const Replaced = "by its replacement"

// Command is a local-exec provisioner that a change runs.
type Command struct {
	OnDestroy bool // it runs before the destroy, and not after the create
	Continues bool // its failure is only a warning
	Place     fault.Place
	// Arguments is the provisioner's, as far as they are known. One that is sensitive or ephemeral is only a mark.
	Arguments map[string]any
	Text      string // the command as it may be shown
}

// Change is the plan for one object. Its values carry no marks.
type Change struct {
	Addr    addr.Instance
	Deposed string      // the key of a deposed object; "" for the current one
	Place   fault.Place // its block; zero if that has left the configuration

	Action      Action
	Cause       Cause
	CreateFirst bool           // create_before_destroy
	Protected   bool           // prevent_destroy
	ForcedBy    []cty.Path     // the attributes that force a Replace
	KeptBy      []cty.Path     // a whole ignore_changes under which the provider plans no Replace; nil if none is known
	TriggeredBy *Change        // what fires its replace_triggered_by in this plan, if anything
	MovedFrom   *addr.Instance // set if a moved block gives it a new address
	ImportID    string         // set if it enters the state by import or adoption; Before is what was found

	Provider       addr.ProviderConfig // where the configuration puts it
	StoredProvider addr.ProviderConfig // where the state has it; zero if it is not there
	LateProvider   bool                // the provider's settings are not known before the apply

	Stored    cty.Value  // as the state has it; null if it is not there
	Refreshed cty.Value  // Stored as its provider reads it now; Before may add what only an edit makes it read
	Before    cty.Value  // as it is now; null if it does not exist
	After     cty.Value  // as it will be, with unknowns; null if it will be gone
	Config    cty.Value  // as the configuration has it; null if it is not there
	Written   cty.Value  // Config before ignore_changes, as a create would get it; zero if it is not there
	Sensitive []cty.Path // what must never be shown of these six

	// Unfinished is set if it was found as an earlier create left it, with its commands still to run.
	// It is stored as tainted until they have.
	Unfinished bool
	Commands   []Command // in the order in which they are written, those of a destroy first

	NeededBy string    // the address that drew it into the plan; "" for a target
	Needs    []*Change // the planned objects whose values it uses
}

// Key names c's object uniquely within a plan.
func (c *Change) Key() string { return KeyOf(c.Addr, c.Deposed) }

// KeyOf returns the Key of the object at an address: the current one, or the deposed one with that key.
func KeyOf(at addr.Instance, deposed string) string {
	if deposed != "" {
		return at.String() + " (deposed " + deposed + ")"
	}
	return at.String()
}

// Destroys reports whether c would lose the object's data. Replacing it does.
func (c *Change) Destroys() bool { return c.Action == Delete || c.Action == Replace }

// Changes reports whether c changes its object, or the state's address for it.
func (c *Change) Changes() bool {
	return c.Action != Keep || c.MovedFrom != nil || c.ImportID != ""
}

// Failure is an instance that could not be planned through no fault of the
// configuration: its node is down, say. The rest of the plan stands.
type Failure struct {
	Addr addr.Target
	Err  error
}

// Orphan is an object outside the targets that is in the state but has left the configuration.
type Orphan struct {
	Addr         addr.Instance
	Provider     addr.ProviderConfig
	ProviderGone bool // its provider instance has left the configuration
	Configured   bool // only its provider instance has left
}

// Plan is all that a run would do.
type Plan struct {
	Changes  []*Change // sorted by address; those with Action Keep too
	Failures []Failure
	Orphans  []Orphan
	Warnings fault.List // what providers warned of, each with its Address
}
