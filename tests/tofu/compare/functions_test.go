package compare

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/rogpeppe/go-internal/txtar"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/tofu/funcs"
)

var edges = []string{
	`null`, `tostring(null)`, `""`, `"x"`, `0`, `-1`, `1.5`, `true`, `[]`, `{}`, `[null]`, `[[]]`, `{ a = null }`, `toset([])`,
	`[sensitive("a"), "b"]`, `{ a = sensitive("x"), b = "y" }`, `sensitive(null)`, `sensitive("x")`,
	`local.anything`, `local.unknown`, `[local.unknown]`, `split(",", local.unknown)`,
}

// description shows the value x in one line: its JSON, and where its marks are.
const description = `nonsensitive(format("%s sensitive:%v", try(jsonencode(x), "no JSON"), [issensitive(x),
	try([for y in nonsensitive(x) : [issensitive(y), try([for z in nonsensitive(y) : issensitive(z)], [])]], [])]))`

const unknown = "(known after apply)"

func TestFunctionNamesAreTofus(t *testing.T) {
	t.Parallel()
	var listed struct {
		Signatures map[string]any `json:"function_signatures"`
	}
	must(t, json.Unmarshal([]byte(newSandbox(t).mustTofu("metadata", "functions", "-json")), &listed))
	want := slices.AppendSeq([]string{"list", "map", "core::list", "core::map"}, maps.Keys(listed.Signatures))
	slices.Sort(want)
	if diff := cmp.Diff(slices.Compact(want), slices.Sorted(maps.Keys(funcs.Table(funcs.Options{})))); diff != "" {
		t.Errorf("functions (-tofu +ours):\n%s", diff)
	}
	all := strings.Join(calls(t, functionArchive(t)), " ")
	for _, name := range want {
		if !strings.Contains(name, "::") && !strings.Contains(" "+strings.ReplaceAll(all, "(", "( "), " "+name+"(") {
			t.Errorf("no call of %s is compared", name)
		}
	}
}

func TestFunctionsAnswerAsTofuConsoleDoes(t *testing.T) {
	box, archive := newSandbox(t), functionArchive(t)
	t.Setenv("HOME", box.home)
	box.write(archive.Files)
	key, sealed := sealedText(t)
	locals := fmt.Sprintf("key = %q\nsealed = %q\nunknown = tostring(terraform_data.later.id)\nanything = terraform_data.later.output\n", key, sealed)
	scope := &hcl.EvalContext{Functions: funcs.Table(funcs.Options{Dir: box.dir}), Variables: map[string]cty.Value{
		"path": cty.ObjectVal(map[string]cty.Value{"module": cty.StringVal(".")}),
		"local": cty.ObjectVal(map[string]cty.Value{
			"key": cty.StringVal(key), "sealed": cty.StringVal(sealed), "unknown": cty.UnknownVal(cty.String), "anything": cty.DynamicVal,
		}),
	}}
	all := calls(t, archive)
	theirs := consoleAnswers(box, locals, all)
	for _, call := range all {
		want, differs := onPurpose[call]
		if !differs {
			want = theirs[call]
		} else if want == theirs[call] {
			t.Errorf("%s no longer differs from tofu", call)
		}
		if ours := answer(t, scope, call); ours != want {
			t.Errorf("%s\n  want: %s\n  ours: %s", call, want, ours)
		}
	}
	t.Logf("compared %d calls", len(all))
}

// onPurpose holds our answers where the package comment gives a reason to differ.
var onPurpose = map[string]string{
	`cidrsubnet("10.1.0.0/16", 8, -1)`:                          "error",
	`cidrsubnets("0.0.0.0/0", 1, 1)`:                            `list(string) ["0.0.0.0/1","128.0.0.0/1"] sensitive:[false,[[false,[]],[false,[]]]]`,
	`matchkeys(["i1", "i2"], ["a", "b"], [local.unknown])`:      "list(string) " + unknown,
	`templatestring("Hi $${name}", sensitive({ name = "vm" }))`: `string "Hi vm" sensitive:[true,[]]`,
}

func functionArchive(t *testing.T) *txtar.Archive {
	t.Helper()
	archive, err := txtar.ParseFile("testdata/functions.txtar")
	must(t, err)
	return archive
}

func calls(t *testing.T, archive *txtar.Archive) []string {
	t.Helper()
	lines := func(i int) []string { return strings.Split(strings.TrimSpace(string(archive.Files[i].Data)), "\n") }
	all := lines(1)
	for _, line := range lines(0) {
		call := parse(t, line).(*hclsyntax.FunctionCallExpr)
		var args []string
		for _, arg := range call.Args {
			args = append(args, string(arg.Range().SliceBytes([]byte(line))))
		}
		add := func(args ...string) { all = append(all, call.Name+"("+strings.Join(args, ", ")+")") }
		add(args...)
		add(args[:len(args)-1]...)
		add(append(slices.Clone(args), args[len(args)-1])...)
		for i, arg := range args {
			for _, edge := range append([]string{"sensitive(" + arg + ")", `(local.unknown == "" ? ` + arg + " : null)"}, edges...) {
				add(slices.Replace(slices.Clone(args), i, i+1, edge)...)
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func parse(t *testing.T, text string) hclsyntax.Expression {
	t.Helper()
	expr, diags := hclsyntax.ParseExpression([]byte(text), "call", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatalf("%s: %v", text, diags)
	}
	return expr
}

// answer is "error", or a call's type and description.
func answer(t *testing.T, scope *hcl.EvalContext, call string) string {
	t.Helper()
	v, diags := parse(t, call).Value(scope)
	if diags.HasErrors() {
		return "error"
	}
	if !v.IsWhollyKnown() {
		return typeName(v.Type()) + " " + unknown
	}
	inner := scope.NewChild()
	inner.Variables = map[string]cty.Value{"x": v}
	text, diags := parse(t, description).Value(inner)
	if diags.HasErrors() {
		t.Fatalf("%s: %v", call, diags)
	}
	return typeName(v.Type()) + " " + text.AsString()
}

// consoleAnswers needs only three runs of tofu: which calls fail, then the others' types and descriptions.
func consoleAnswers(box *sandbox, locals string, all []string) map[string]string {
	console := func(question, format string, calls []string) []string {
		var text strings.Builder
		for _, call := range calls {
			fmt.Fprintf(&text, format+",\n", call)
		}
		box.write([]txtar.File{{Name: "main.tf", Data: fmt.Appendf(nil,
			"resource \"terraform_data\" \"later\" {}\nlocals {\n%sall = [\n%s]\n}\n", locals, &text)}})
		return elements(box, box.console(question), len(calls))
	}
	answers := map[string]string{}
	var valid []string
	for i, verdict := range console("local.all", "can(%s)", all) {
		if answers[all[i]] = "error"; verdict != "false" {
			valid = append(valid, all[i])
		}
	}
	types := console("type(local.all)", "%s", valid)
	descriptions := console("[for x in local.all : can(x) ? base64encode("+strings.ReplaceAll(description, "\n", "")+") : null]", "%s", valid)
	for i, call := range valid {
		text := unknown
		if quoted, err := strconv.Unquote(descriptions[i]); err == nil {
			data, err := base64.StdEncoding.DecodeString(quoted)
			must(box.t, err)
			text = string(data)
		}
		answers[call] = types[i] + " " + text
	}
	return answers
}

// elements splits a tuple, or a tuple's type, as the console prints it, and drops all spaces.
func elements(box *sandbox, printed string, want int) []string {
	lines := strings.Split(strings.TrimSpace(printed), "\n")
	var found []string
	current := ""
	for _, line := range lines[1 : len(lines)-1] {
		current += strings.ReplaceAll(line, " ", "")
		if strings.Count(current, "(") == strings.Count(current, ")") {
			found, current = append(found, strings.ReplaceAll(strings.TrimSuffix(current, ","), "),)", "))")), ""
		}
	}
	if len(found) != want {
		box.t.Fatalf("the console gave %d answers to %d calls:\n%.2000s", len(found), want, printed)
	}
	return found
}

// typeName is the console's way to write a type, without spaces.
func typeName(t cty.Type) string {
	inner := ""
	switch {
	case t.IsObjectType():
		for _, name := range slices.Sorted(maps.Keys(t.AttributeTypes())) {
			inner += name + ":" + typeName(t.AttributeType(name)) + ","
		}
		return "object({" + inner + "})"
	case t.IsTupleType():
		for _, element := range t.TupleElementTypes() {
			inner += typeName(element) + ","
		}
		return "tuple([" + inner + "])"
	case t.IsCollectionType():
		return strings.Fields(t.FriendlyName())[0] + "(" + typeName(t.ElementType()) + ")"
	}
	return t.FriendlyName()
}

func sealedText(t *testing.T) (key, sealed string) {
	t.Helper()
	private, err := rsa.GenerateKey(rand.Reader, 1024) //nolint:gosec // It guards nothing.
	must(t, err)
	data, err := rsa.EncryptPKCS1v15(rand.Reader, &private.PublicKey, []byte("opened")) //nolint:staticcheck // The padding that rsadecrypt takes.
	must(t, err)
	block := &pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(private)}
	return string(pem.EncodeToMemory(block)), base64.StdEncoding.EncodeToString(data)
}
