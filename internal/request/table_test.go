package request

import "testing"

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
