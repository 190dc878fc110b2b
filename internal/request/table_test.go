package request

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestEachRowServesItsWaysIn(t *testing.T) {
	t.Parallel()
	names, flags, fields := map[string]Way{}, map[string]Way{}, map[any]Way{}
	for _, o := range new(Request).table() {
		if o.For == 0 {
			t.Errorf("nothing takes %s", o.Name)
		}
		if names[o.Name]&o.For != 0 || flags[o.FlagName()]&o.For&Commands != 0 {
			t.Errorf("one way in takes %s twice", o.Name)
		}
		if o.Field != nil && fields[o.Field]&o.For != 0 {
			t.Errorf("%s sets another option's field", o.Name)
		}
		fields[o.Field] |= o.For
		names[o.Name] |= o.For
		flags[o.FlagName()] |= o.For
		if (o.For&Commands != 0) != (o.Help != "") {
			t.Errorf("%s must have Help if it is a flag, and only then", o.Name)
		}
		if (o.For&(Role|Plugins) != 0) != (len(o.Doc) > 0) {
			t.Errorf("%s must have Doc if Ansible takes it, and only then", o.Name)
		}
		if _, isText := o.Field.(*string); !isText && (o.Choices != nil || o.Path != NoPath) {
			t.Errorf("%s has choices or is a path, but is no string", o.Name)
		}
	}
}

func TestEachFieldHasARow(t *testing.T) {
	t.Parallel()
	// A way in fills these itself, from what it knows of the play or of the command.
	notOptions := []string{
		"NoInventory", "CommandLine", "Serial", "Play", "MoreBatches", "Batches", "InventoryDirs", "Check", "StateOp",
		"ProjectFile", "OnlyDrift",
	}
	req := new(Request)
	for field, value := range reflect.ValueOf(req).Elem().Fields() {
		hasRow := slices.ContainsFunc(req.table(), func(o Option) bool { return o.Field == value.Addr().Interface() })
		if hasRow == slices.Contains(notOptions, field.Name) {
			t.Errorf("%s must have a row, or be named here as no option, but not both", field.Name)
		}
	}
}

func TestResolveRefusesWhatARowRulesOut(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(*Request){
		"":                        func(*Request) {},
		"Invalid vms_state":       func(req *Request) { req.State = "" },
		"Invalid vms_restart":     func(req *Request) { req.Restart = "never" },
		"Invalid vms_backend":     func(req *Request) { req.Backend = "consul" },
		"Invalid vms_max_down":    func(req *Request) { req.MaxDown = 0 },
		"Invalid vms_parallelism": func(req *Request) { req.Parallelism = -1 },
	} {
		req := Defaults()
		req.Starter, req.LocalStateDir = true, t.TempDir()
		spoil(&req)
		err := req.Resolve()
		if (err == nil) != (want == "") || (err != nil && !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
