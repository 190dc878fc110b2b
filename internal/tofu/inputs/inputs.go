// Package inputs gives the root module's variables their values, from every source in
// OpenTofu's order, converted to their types. It writes no file, and remembers where each
// value was written. It runs no validation block, and does not know what a variable means.
package inputs

import (
	"encoding/json"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/config"
)

// privateName is the name by which the private file ranks among a module's own.
const privateName = "private.auto.tfvars"

// Sources is where values come from, besides the root module's folder and the environment.
type Sources struct {
	Shown   string            // what faults call the root module's folder
	VarFile string            // the private file; "" for none
	Values  map[string]any    // as encoding/json decodes them; they outrank every file
	Raw     map[string]string // as typed after tofu's -var; they outrank Values
}

// Set is the value of every root variable, converted to its type.
type Set struct {
	Values     map[string]cty.Value
	Undeclared []Field
	Warnings   fault.List

	given map[string]given
	meant map[*fault.Fault]string // for the warning of an undeclared variable, the nearest name or ""
}

// given is the source that won for one variable. Only that one is evaluated.
type given struct {
	value  func() (cty.Value, error)
	places *places
}

// Read merges the sources for root's variables.
func Read(root *config.Module, from Sources) (*Set, error) {
	s, faults := gather(root, from, false)
	if len(faults) == 0 {
		for _, name := range config.Names(root.Variables) {
			faults.Add(s.resolve(root.Variables[name]))
		}
	}
	return s, faults.Err()
}

// gather finds the source that wins for each variable. With noSecrets, it passes over a TF_VAR_ that is
// a secret's or is empty: CI gives a fork's pull request an empty text in place of each secret.
func gather(root *config.Module, from Sources, noSecrets bool) (*Set, fault.List) {
	s := &Set{Values: map[string]cty.Value{}, given: map[string]given{}, meant: map[*fault.Fault]string{}}
	var faults fault.List
	for name, v := range root.Variables {
		text, isSet := os.LookupEnv("TF_VAR_" + name)
		withheld := noSecrets && (text == "" || v.Sensitive || v.Ephemeral)
		if isSet && !withheld {
			s.given[name] = fromText(v, text, "TF_VAR_"+name)
		}
	}
	for _, f := range files(root.Dir, from) {
		faults.Add(s.readFile(root, f))
	}
	for _, name := range config.Names(from.Values) {
		faults.Add(declared(root, name, "vms_variables"))
		s.given[name] = given{value: func() (cty.Value, error) {
			return fromJSON(from.Values[name])
		}, places: at("vms_variables")}
	}
	for _, name := range config.Names(from.Raw) {
		faults.Add(declared(root, name, "--var"))
		if root.Variables[name] != nil {
			s.given[name] = fromText(root.Variables[name], from.Raw[name], "--var "+name)
		}
	}
	return s, faults
}

// Place returns where a variable's value, or the part of it under keys, was written.
func (s *Set) Place(name string, keys ...string) fault.Place {
	if g, ok := s.given[name]; ok {
		return g.places.find(keys)
	}
	return fault.Place{}
}

func declared(root *config.Module, name, source string) error {
	if root.Variables[name] != nil {
		return nil
	}
	return fault.New(fault.Configuration, "Value for an undeclared variable",
		"The configuration has no variable %q.%s", name, fault.Hint(name, config.Names(root.Variables))).
		In(fault.Place{File: source}).Then("Correct the name, or remove it.")
}

type file struct{ path, shown string }

// files returns the tfvars files, the lowest in rank first.
func files(dir string, from Sources) []file {
	var plain, auto []string
	entries, _ := os.ReadDir(dir) // The module was just read from there.
	for _, e := range entries {
		switch name := strings.TrimSuffix(e.Name(), ".json"); {
		case e.IsDir():
		case name == "terraform.tfvars":
			plain = append(plain, e.Name())
		case strings.HasSuffix(name, ".auto.tfvars"):
			auto = append(auto, e.Name())
		}
	}
	if from.VarFile != "" && !slices.Contains(auto, privateName) {
		auto = append(auto, privateName)
		slices.Sort(auto)
	}
	var out []file
	for _, name := range append(plain, auto...) {
		if name == privateName && from.VarFile != "" {
			out = append(out, file{from.VarFile, from.VarFile})
		} else {
			out = append(out, file{filepath.Join(dir, name), path.Join(from.Shown, name)})
		}
	}
	return out
}

func (s *Set) readFile(root *config.Module, f file) error {
	src, err := config.ReadFile(f.path, f.shown)
	if err != nil {
		return err
	}
	body, err := config.Parse(src, f.shown)
	if err != nil {
		return err
	}
	attrs, diags := body.JustAttributes()
	if diags.HasErrors() {
		return advise(fault.FromHCL(diags), "A tfvars file holds only lines of the form NAME = VALUE.")
	}
	var faults fault.List
	for _, name := range config.Names(attrs) {
		attr := attrs[name]
		if unknown := fault.All(declared(root, name, "")); unknown != nil {
			s.Warnings = append(s.Warnings, unknown[0].In(fault.At(attr.NameRange)))
			s.meant[unknown[0]] = fault.Nearest(name, config.Names(root.Variables))
			continue
		}
		value, diags := attr.Expr.Value(nil)
		faults.Add(advise(fault.FromHCL(diags), "A tfvars file holds plain values. Put text in double quotes."))
		s.given[name] = given{
			value:  func() (cty.Value, error) { return value, nil },
			places: placesOf(attr.NameRange, attr.Expr, &s.Warnings),
		}
	}
	return faults.Err()
}

func advise(err error, next string) error {
	faults := fault.All(err)
	for _, f := range faults {
		f.Next = next
	}
	return faults.Err()
}

// fromText reads a value as OpenTofu reads TF_VAR_ and -var: plain text for a
// primitive or undeclared type, else an expression.
func fromText(v *config.Variable, text, source string) given {
	return given{places: at(source), value: func() (cty.Value, error) {
		if !v.Typed || v.Type.IsPrimitiveType() {
			return cty.StringVal(text), nil
		}
		if err := config.CheckNesting([]byte(text), source); err != nil {
			return cty.NilVal, err
		}
		expr, diags := config.ParseExpr(text, hcl.Range{Filename: source, Start: hcl.InitialPos})
		var value cty.Value
		if !diags.HasErrors() {
			value, diags = expr.Value(nil)
		}
		if !diags.HasErrors() {
			return value, nil
		}
		// The parser's detail may quote the text, which may be a secret.
		return cty.NilVal, fault.New(fault.Environment, "Invalid value for variable",
			"%s is neither valid JSON nor an HCL value: %s.", source, strings.ToLower(diags[0].Summary)).
			Then(`Write it like {"name": "value"}, inside single quotes in a shell.`)
	}}
}

func fromJSON(value any) (cty.Value, error) {
	data, err := json.Marshal(value)
	var out ctyjson.SimpleJSONValue
	if err := errors.Join(err, json.Unmarshal(data, &out)); err != nil {
		return cty.NilVal, fault.New(fault.Request, "Invalid value in vms_variables", "%w.", err).
			Then("Give only text, numbers, booleans, lists and maps.")
	}
	return out.Value, nil
}
