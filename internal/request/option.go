package request

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

//go:generate go run ./generate ../..

// Way is a set of the ways in which a request arrives.
type Way int

// The ways in.
const (
	Role         Way = 1 << iota // the role's variables
	Module                       // fleet.vms.vms
	InfoModule                   // fleet.vms.vms_info
	StateModule                  // fleet.vms.vms_state
	Inventory                    // the inventory plugin
	PlanCommand                  // plan and apply
	OtherCommand                 // every other command that opens a configuration
	RuledCommand                 // those of the others that read the rules

	Plugins  = Module | InfoModule | StateModule | Inventory
	Commands = PlanCommand | OtherCommand | RuledCommand

	runs       = Role | Module | PlanCommand
	everywhere = Role | Plugins | Commands
)

// PathKind says what an option's value names on this machine.
type PathKind int

// The kinds of path. Resolve makes each absolute.
const (
	NoPath PathKind = iota
	File
	Folder
)

// Option is one row of the table of options.
type Option struct {
	Name string // of the module's option; the role's variable is vms_NAME
	For  Way    // the ways in that take it

	// Field points into the request, and its type decides how a value is read and documented: string, bool,
	// int (1 or more), time.Duration, []string, map[string]string, map[string][]string, map[string]any,
	// BackendConfig or []rules.Rule.
	// With nil, a value is ignored.
	// A new type needs a case in values.Reader, in addFlag of package cli, and in ansibleType of generate.
	Field       any
	Default     any // of the field's type; nil means its zero value
	Choices     []string
	Path        PathKind
	Required    bool // for the docs only: the way in that needs it words its own refusal
	NilMeansAll bool // an empty list or map means none, so the role's default is null
	Negated     bool // a bool whose field holds the opposite, so that its zero value is the default, true

	Doc    []string // paragraphs for ansible-doc, in its markup, with O(name) for another option
	Manual string   // its one line in docs/role.md, in Markdown; the default is Doc's first paragraph

	Flag          string // the flag's name, if it is not Name with dashes
	Help          string // for --help; a word in backquotes names the value
	FromEnv       bool   // FLEET_VMS_FLAG gives the flag's default; never set it for a target, a consent or a digest
	KeepCommas    bool   // a list's flag takes one entry each time, since an address may hold a comma
	HoldsURLs     bool   // a list's entries reach the run uncut, which tells a URL's commas from those between entries
	ValueOptional bool   // a map's flag takes KEY as well as KEY=VALUE
}

// FlagName is the option's name on the command line, without the leading dashes.
func (o Option) FlagName() string { return cmp.Or(o.Flag, strings.ReplaceAll(o.Name, "_", "-")) }

// EnvName is the environment variable that gives the flag its default, or "" if none does.
func (o Option) EnvName() string {
	if !o.FromEnv {
		return ""
	}
	return "FLEET_VMS_" + strings.ToUpper(strings.ReplaceAll(o.FlagName(), "-", "_"))
}

// Options returns the options that any of ways takes, in the table's order. Their fields point into req.
func (req *Request) Options(ways Way) []Option {
	return slices.DeleteFunc(req.table(), func(o Option) bool { return o.For&ways == 0 })
}

// Defaults returns a request with every option at its documented default.
func Defaults() Request {
	var req Request
	for _, o := range req.table() {
		if o.Default != nil {
			reflect.ValueOf(o.Field).Elem().Set(reflect.ValueOf(o.Default))
		}
	}
	return req
}
