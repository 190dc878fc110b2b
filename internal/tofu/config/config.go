// Package config reads an OpenTofu configuration into a tree of modules whose
// references are checked and free of cycles. A Config is never changed once Load
// returns it. What is not supported is kept as a fault on its block, for the run that needs it.
//
// It evaluates nothing but constants and the modules' sources, and knows no provider's schema and no state.
package config

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

// Config is a whole configuration.
type Config struct {
	Root    *Module
	Modules []*Module // every module, each after its parent
	Hash    string    // of every file that was read
	Size    int       // of those files together, in bytes

	HasEphemeral bool // some value may be ephemeral; if not, none need be searched for that mark
}

// Module is the files of one folder, as one call sees them.
type Module struct {
	Path addr.Module // without keys
	Dir  string      // absolute
	Rel  string      // path.module
	Call *Call       // nil for the root

	Variables map[string]*Variable
	Locals    map[string]*Local
	Outputs   map[string]*Output
	Resources map[addr.Resource]*Resource
	Calls     map[string]*Call
	Providers map[string]*Provider // by NAME or NAME.ALIAS
	Required  map[string]Requirement
	Checks    map[string]*Check
	Functions map[string]*Function // the providers' that it calls, by the name as written

	Moves   []Move
	Removed []Removed
	Imports []*Import

	Backend    *Backend
	Encryption []hcl.Body // in override order

	Warnings fault.List // of what is accepted although some release of OpenTofu would refuse it

	whole Node // depends on all that is in the module
	// mayBeEmpty is set for a local one. A fetched one with no files is broken, and would lose all that it had.
	mayBeEmpty bool
}

// Node is what every named thing in a module has.
type Node struct {
	Module *Module
	Range  hcl.Range

	label    string
	deps     []*Node
	resource *Resource // set if the node is one
}

// Expr is an expression with the things it refers to.
type Expr struct {
	hcl.Expression
	Refs []Ref
}

// Body is a block's arguments, which only a provider's schema can decode.
type Body struct {
	hcl.Body
	Refs   []Ref
	ByName map[string][]Ref     // by argument or nested block type
	Ranges map[string]hcl.Range // likewise
}

// Condition is a validation, precondition or postcondition.
type Condition struct {
	Test    *Expr
	Message *Expr
}

// Variable is a variable block.
type Variable struct {
	Node
	Name        string
	Type        cty.Type
	Typed       bool               // it has a type argument
	Defaults    *typeexpr.Defaults // of optional attributes; may be nil
	Default     cty.Value          // cty.NilVal if a value is required
	Sensitive   bool
	Ephemeral   bool
	Nullable    bool
	Validations []Condition

	constant *bool // its const argument; nil if it has none
}

// Local is one entry of a locals block.
type Local struct {
	Node
	Value *Expr
}

// Output is an output block.
type Output struct {
	Node
	Name          string
	Value         *Expr
	Sensitive     bool
	Ephemeral     bool
	DependsOn     []Ref
	Preconditions []Condition
}

// Repeat is how many instances a block has. At most one field is set.
type Repeat struct {
	Count   *Expr
	ForEach *Expr
	Enabled *Expr
}

// Resource is a resource, data or ephemeral block.
type Resource struct {
	Node
	Repeat
	Addr      addr.Resource
	Body      *Body
	Binding   Binding
	Check     *Check // the block that it lies in, for a scoped data source
	DependsOn []Ref

	CreateFirst    bool  // create_before_destroy, its own or that of something that depends on it
	PreventDestroy *Expr // nil if it is not set
	SkipDestroy    bool  // destroy = false
	IgnoreAll      bool
	Ignore         []cty.Path
	IgnoreRange    hcl.Range
	Triggers       []*Selector
	Preconditions  []Condition
	Postconditions []Condition
	Imports        []*Import // those that aim at this block
	Provisioners   []*Provisioner

	// Dependencies is every resource block that this one depends on, sorted, as a state lists them.
	Dependencies []string
	// Used is the attributes that the configuration reads; nil if it may read any.
	Used map[string]bool
	// Reads is the references that lead into an instance, for a schema to check.
	Reads []Ref

	provider   providerRef
	connection []*Body // its connection block, if it has one
}

// Block returns the address of r, as a state's dependencies name it.
func (r *Resource) Block() string { return r.Module.Path.Join(r.Addr.String()) }

// Call is a module block.
type Call struct {
	Node
	Repeat
	Name      string
	Child     *Module // nil if Unsupported
	Args      map[string]*Expr
	DependsOn []Ref

	// Unsupported, if set, refuses any run that needs the module.
	Unsupported error

	source, version *Expr
	providers       map[string]providerRef // by the child's NAME or NAME.ALIAS
}

// Provider is a provider block, or the empty one that stands in where none is written.
type Provider struct {
	Node
	Source  addr.Provider
	Name    string
	Alias   string
	ForEach *Expr
	Body    *Body

	version string
}

// Binding leads from a resource to its provider instance.
type Binding struct {
	Provider *Provider
	Key      *Expr // nil unless the provider has for_each
	Call     *Call // where Key is written; nil if on the resource itself
}

// Requirement is one entry of required_providers.
type Requirement struct {
	Source  addr.Provider
	Version string
}

// Backend is the backend or cloud block.
type Backend struct {
	Type  string
	Args  map[string]*Expr // nil unless Type is pg, local, s3 or http
	Range hcl.Range
}

// Move is a moved block. Its addresses are relative to its module.
type Move struct {
	From, To addr.Target
	Range    hcl.Range
}

// Removed is a removed block. Its address is relative to its module.
type Removed struct {
	From         addr.Target
	Destroy      bool
	Provisioners []*Provisioner
	Range        hcl.Range
}

// Import is an import block.
type Import struct {
	To       *Selector
	ID       *Expr // nil if it has an Identity
	Identity *Expr
	ForEach  *Expr
	Range    hcl.Range

	provider providerRef // zero unless it names one
}

// Module returns the module of which m is an instance, or nil.
func (c *Config) Module(m addr.Module) *Module {
	at := c.Root
	for _, step := range m {
		call := at.Calls[step.Name]
		if call == nil || call.Child == nil {
			return nil
		}
		at = call.Child
	}
	return at
}

// Unloaded returns why a module that the configuration calls on the way to m could not be loaded, or nil.
func (c *Config) Unloaded(m addr.Module) error {
	for n, step := range m {
		if outer := c.Module(m[:n]); outer != nil && outer.Calls[step.Name] != nil {
			if err := outer.Calls[step.Name].Unsupported; err != nil {
				return err
			}
		}
	}
	return nil
}

// Resource returns the block of which i would be an instance, or nil.
func (c *Config) Resource(i addr.Instance) *Resource {
	if m := c.Module(i.Module); m != nil {
		return m.Resources[i.Resource]
	}
	return nil
}

// Constraints returns every version constraint on p.
func (c *Config) Constraints(p addr.Provider) []string {
	var out []string
	for _, m := range c.Modules {
		for _, r := range m.Required {
			if r.Source == p && r.Version != "" {
				out = append(out, r.Version)
			}
		}
		for _, block := range m.Providers {
			if block.Source == p && block.version != "" {
				out = append(out, block.version)
			}
		}
	}
	slices.Sort(out)
	return slices.Compact(out)
}

// Providers returns the providers that the configuration's resources and expressions use, sorted.
func (c *Config) Providers() []addr.Provider {
	used := map[addr.Provider]bool{}
	for _, m := range c.Modules {
		for _, r := range m.Resources {
			used[r.Binding.Provider.Source] = true
		}
		for _, f := range m.Functions {
			used[f.Binding.Provider.Source] = true
		}
	}
	return slices.SortedFunc(maps.Keys(used), func(a, b addr.Provider) int {
		return cmp.Compare(a.String(), b.String())
	})
}

// SortedResources returns m's resource, data and ephemeral blocks by address.
func (m *Module) SortedResources() []*Resource {
	return slices.SortedFunc(maps.Values(m.Resources), func(a, b *Resource) int {
		return cmp.Compare(a.Addr.String(), b.Addr.String())
	})
}

// Names returns the keys of a map of named things, sorted.
func Names[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
