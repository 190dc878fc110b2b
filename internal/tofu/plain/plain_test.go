package plain

import (
	"encoding/json"
	"testing"

	"github.com/zclconf/go-cty/cty"
)

func TestValue(t *testing.T) {
	type values = map[string]cty.Value
	secret, open := cty.StringVal("secret"), cty.StringVal("open")
	user := cty.ObjectVal(values{"name": open, "password": secret})
	for name, tc := range map[string]struct {
		value cty.Value
		path  cty.Path
		want  string
	}{
		"a whole number": {value: cty.NumberIntVal(9007199254740993), want: `9007199254740993`},
		"a huge number":  {value: cty.MustParseNumberVal("1e21"), want: `1000000000000000000000`},
		"a fraction":     {value: cty.MustParseNumberVal("0.1"), want: `0.1`},
		"infinity":       {value: cty.PositiveInfinity, want: `"+Inf"`},
		"no value":       {want: `null`},
		"an empty list":  {value: cty.ListValEmpty(cty.String), want: `[]`},
		"null and unknown": {
			value: cty.TupleVal([]cty.Value{cty.NullVal(cty.Bool), cty.DynamicVal}),
			want:  `[null,"(known after apply)"]`,
		},
		"a mark": {
			value: cty.MapVal(values{"a": open, "b": secret.Mark(1)}),
			want:  `{"a":"open","b":"(sensitive)"}`,
		},
		"a marked map": {value: cty.MapVal(values{"secret": open}).Mark(1), want: `"(sensitive)"`},
		"a path": {
			cty.ListVal([]cty.Value{user}), cty.IndexIntPath(0).GetAttr("password"),
			`[{"name":"open","password":"(sensitive)"}]`,
		},
		"a key for a name": {
			user, cty.IndexStringPath("password"),
			`{"name":"open","password":"(sensitive)"}`,
		},
		"a path into a set": {
			cty.SetVal([]cty.Value{user}), cty.IndexPath(open).GetAttr("password"),
			`"(sensitive)"`,
		},
		"an unreadable step": {
			cty.ListVal([]cty.Value{secret}), cty.IndexPath(cty.UnknownVal(cty.Number)),
			`["(sensitive)"]`,
		},
		"a path that is amiss": {user, cty.GetAttrPath("token"), `{"name":"open","password":"secret"}`},
	} {
		var paths []cty.Path
		if tc.path != nil {
			paths = append(paths, tc.path)
		}
		if got, err := json.Marshal(Value(tc.value, paths...)); err != nil || string(got) != tc.want {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, tc.want)
		}
	}
}
