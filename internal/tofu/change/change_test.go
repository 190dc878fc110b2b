package change_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/schema"
)

var (
	disk = &schema.Block{Attributes: map[string]*schema.Attribute{
		"size": {Type: cty.Number, Optional: true},
		"path": {Type: cty.String, Optional: true, Computed: true},
	}}
	nested = &schema.NestedBlock{Block: disk, Nesting: schema.Single}
	vm     = &schema.Block{
		Attributes: map[string]*schema.Attribute{
			"id":     {Type: cty.String, Computed: true},
			"name":   {Type: cty.String, Optional: true},
			"node":   {Type: cty.String, Optional: true, Computed: true},
			"labels": {Type: cty.Map(cty.String), Optional: true},
			"efi":    {Type: nested.Type(), Nested: nested, Optional: true, Computed: true},
		},
		Blocks: map[string]*schema.NestedBlock{
			"disk": {Block: disk, Nesting: schema.List},
			"set":  {Block: disk, Nesting: schema.Set},
			"map":  {Block: disk, Nesting: schema.Map},
		},
	}
)

// value reads a vm written as a block's body, with ; for a new line and ? for an unknown.
func value(t *testing.T, text string) cty.Value {
	t.Helper()
	if text == "null" {
		return cty.NullVal(vm.Type())
	}
	file, diags := hclsyntax.ParseConfig([]byte(strings.NewReplacer(";", "\n", "?", "unknown").Replace(text)), "",
		hcl.InitialPos)
	v, more := vm.Decode(file.Body, &hcl.EvalContext{Variables: map[string]cty.Value{"unknown": cty.DynamicVal}})
	diags = append(diags, more...)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	return v
}

func paths(t *testing.T, text string) []cty.Path {
	t.Helper()
	var all []cty.Path
	for _, word := range strings.Fields(text) {
		traversal, diags := hclsyntax.ParseTraversalAbs([]byte(word), "", hcl.InitialPos)
		if diags.HasErrors() {
			t.Fatal(diags)
		}
		path := cty.GetAttrPath(traversal.RootName())
		for _, step := range traversal[1:] {
			if attr, ok := step.(hcl.TraverseAttr); ok {
				path = path.GetAttr(attr.Name)
			} else {
				path = path.Index(step.(hcl.TraverseIndex).Key)
			}
		}
		all = append(all, path)
	}
	return all
}

func same(t *testing.T, name string, got cty.Value, want string) {
	t.Helper()
	if !got.RawEquals(value(t, want)) {
		t.Errorf("%s: got %#v, want %s", name, got, want)
	}
}

func TestProposed(t *testing.T) {
	for name, c := range map[string][3]string{ // prior, configuration, proposal
		"create":           {`null`, `name = "a"`, `name = "a"`},
		"destroy":          {`name = "a"`, `null`, `null`},
		"computed is kept": {`id = 1;node = "n";name = "a"`, ``, `id = 1;node = "n"`},
		"configured wins":  {`node = "n"`, `node = ?`, `node = ?`},
		"list pairs by index": {
			`disk { path = "p" }`, `disk { size = 1 };disk { size = 2 }`,
			`disk {;size = 1;path = "p";};disk { size = 2 }`,
		},
		"map pairs by key": {
			`map "b" { path = "p" }`, `map "a" {};map "b" {}`, `map "a" {};map "b" { path = "p" }`,
		},
		"set pairs by content": {
			`set {;size = 2;path = "p";};set {;size = 3;path = "q";}`, `set { size = 1 };set { size = 2 }`,
			`set { size = 1 };set {;size = 2;path = "p";}`,
		},
		"nested type":         {`efi = { path = "p" }`, `efi = { size = 1 }`, `efi = { size = 1, path = "p" }`},
		"nested and computed": {`efi = { path = "p" }`, ``, `efi = { path = "p" }`},
		"nested and removed":  {`efi = { size = 1, path = "p" }`, ``, ``},
	} {
		same(t, name, change.Proposed(vm, value(t, c[0]), value(t, c[1])), c[2])
	}
	same(t, "deferred read", change.PlannedData(vm, value(t, `node = "n";disk {}`)),
		`id = ?;node = "n";efi = ?;disk { path = ? }`)
}

func TestIgnore(t *testing.T) {
	for name, c := range map[string][4]string{ // prior, configuration, paths, result
		"create":      {`null`, `name = "b"`, `name`, `name = "b"`},
		"attribute":   {`name = "a";node = "m"`, `name = ?;node = "n"`, `name`, `name = "a";node = "n"`},
		"whole block": {`disk { size = 1 }`, ``, `disk`, `disk { size = 1 }`},
		"in a list": {
			`disk { size = 1 };disk { size = 1 }`, `disk { size = 2 };disk { size = 2 }`, `disk[1].size`,
			`disk { size = 2 };disk { size = 1 }`,
		},
		"beyond the list": {``, `disk { size = 2 }`, `disk[0].size disk[0] disk[9] disk.x`, `disk { size = 2 }`},
		"key kept": {
			`labels = { a = 1, b = 1 }`, `labels = { b = 2 }`, `labels["a"]`, `labels = { a = 1, b = 2 }`,
		},
		"key of no map": {`labels = { a = 1 }`, ``, `labels["a"]`, `labels = { a = 1 }`},
		"dot on a map":  {`labels = { a = 1 }`, `labels = { a = 2 }`, `labels.a`, `labels = { a = 2 }`},
		"dot on an object": {
			`efi = { size = 1 }`, `efi = { size = 2, path = 2 }`, `efi.size`, `efi = { size = 1, path = 2 }`,
		},
		"key on an object": {`efi = { size = 1 }`, `efi = { size = 2, path = 2 }`, `efi["size"]`, `efi = { size = 1 }`},
		"key left out":     {``, `labels = { a = 1 }`, `labels["a"]`, `labels = {}`},
		"key of neither":   {``, ``, `labels["a"]`, ``},
		"unknown map":      {`labels = { a = 1 }`, `labels = ?`, `labels["a"]`, `labels = ?`},
		"all":              {`id = 1;name = "a";node = "n"`, `name = "b"`, ``, `name = "a";node = "n"`},
	} {
		same(t, name, change.Ignore(vm, value(t, c[0]), value(t, c[1]), paths(t, c[2]), c[2] == ""), c[3])
	}
	same(t, "all, on a plan", change.Ignore(nil, value(t, `id = 1`), value(t, `id = ?`), nil, true), `id = 1`)
}

func TestForcing(t *testing.T) {
	for name, c := range map[string][4]string{ // prior, plan, the provider's paths, those that remain
		"unchanged":   {`name = "a";node = "m"`, `name = "a";node = "n"`, `name node node`, `[node]`},
		"unknown":     {`id = 1`, `id = ?`, `id`, `[id]`},
		"new element": {``, `disk { size = 1 }`, `disk[0].size disk[0].path`, `[disk[0].size]`},
		"key gone":    {`labels = { a = 1 }`, `labels = {}`, `labels["a"]`, `[labels["a"]]`},
		"create":      {`null`, `name = "a"`, `name`, `[]`},
		"in neither":  {``, ``, `disk[3]`, `error`},
	} {
		forcing, err := change.Forcing(value(t, c[0]), value(t, c[1]), paths(t, c[2]))
		var texts []string
		for _, path := range forcing {
			texts = append(texts, change.Format(path))
		}
		got := fmt.Sprint(texts)
		if err != nil {
			got = "error"
		}
		if got != c[3] {
			t.Errorf("%s: got %s, want %s", name, got, c[3])
		}
	}
}

// blames fails unless err is about the given place, or is nil if there is none.
func blames(t *testing.T, name string, err error, place string) {
	t.Helper()
	if (err == nil) != (place == "") ||
		err != nil && (!strings.HasPrefix(err.Error(), place+" ") || strings.Contains(err.Error(), "secret")) {
		t.Errorf("%s: got %v, want a fault at %q", name, err, place)
	}
}

func TestCheckPlan(t *testing.T) {
	for name, c := range map[string][4]string{ // prior, configuration, plan, the place at fault
		"computed":            {`null`, `disk {}`, `id = ?;node = "n";disk { path = ? }`, ``},
		"prior stands in":     {`name = "A"`, `name = "a"`, `name = "A"`, ``},
		"refinement lost":     {`null`, `name = "x${?}"`, `name = ?`, ``},
		"altered":             {`null`, `name = "secret"`, `name = "b"`, `name`},
		"invented":            {`name = "a"`, ``, `name = "a"`, `name`},
		"unknown made up":     {`null`, `name = ?`, `name = "a"`, `name`},
		"block dropped":       {`null`, `disk {}`, ``, `disk`},
		"inside a block":      {`null`, `map "a" { size = 1 }`, `map "a" { size = 2 }`, `map["a"].size`},
		"inside a type":       {`null`, `efi = { size = 1 }`, `efi = { size = 2, path = ? }`, `efi.size`},
		"set grown":           {`null`, `set { size = 1 }`, `set { size = 1 };set { size = 2 }`, `set`},
		"destroyed, not made": {`null`, ``, `null`, `the object`},
	} {
		blames(t, name, change.CheckPlan(vm, value(t, c[0]), value(t, c[1]), value(t, c[2])), c[3])
	}
}

func TestCheckKept(t *testing.T) {
	for name, c := range map[string][3]string{ // plan, result, the place at fault
		"filled in":      {`id = ?;disk { path = ? }`, `id = 1;disk { path = "p" }`, ``},
		"set shrinks":    {`set { size = ? };set { size = 1 }`, `set { size = 1 }`, ``},
		"altered":        {`disk { path = "secret" }`, `disk { path = "q" }`, `disk[0].path`},
		"appeared":       {``, `name = "a"`, `name`},
		"became unknown": {`name = "a"`, `name = ?`, `name`},
		"other key":      {`labels = { a = 1 }`, `labels = { b = 1 }`, `labels["a"]`},
		"set grows":      {`set { size = ? }`, `set { size = 1 };set { size = 2 }`, `set`},
		"set altered":    {`set { size = 1 }`, `set { size = 2 }`, `set`},
		"gone":           {``, `null`, `the object`},
	} {
		blames(t, name, change.CheckKept(vm, value(t, c[0]), value(t, c[1])), c[2])
	}
}

func TestNormalize(t *testing.T) {
	fields := value(t, `name = "a"`).AsValueMap()
	fields["disk"], fields["set"] = cty.NullVal(fields["disk"].Type()), cty.NullVal(fields["set"].Type())
	same(t, "null blocks", change.Normalize(vm, cty.ObjectVal(fields)), `name = "a"`)
	same(t, "null object", change.Normalize(vm, value(t, `null`)), `null`)
}
