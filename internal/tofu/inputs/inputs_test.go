package inputs

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/text/encoding/unicode"

	"fleet.vms/internal/tofu/config"
)

const variables = `
variable "v" { default = "default" }
variable "tokens" {
  type    = map(string)
  default = {}
}
variable "vms" {
  type    = map(object({ server = string, cores = optional(number, 2) }))
  default = {}
}
`

func read(t *testing.T, private string, from Sources, files ...txtar.File) (*Set, error) {
	t.Helper()
	dir := t.TempDir()
	files = append(files, txtar.File{Name: "main.tf", Data: []byte(variables)})
	if private != "" {
		files, from.VarFile = append(files, txtar.File{
			Name: "private/prod.tfvars", Data: []byte(private),
		}), filepath.Join(dir, "private/prod.tfvars")
	}
	if err := txtar.Write(&txtar.Archive{Files: files}, dir); err != nil {
		t.Fatal(err)
	}
	c, err := config.Load(dir, ".", "default", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return Read(c.Root, from)
}

func TestEachSourceOutranksThoseBefore(t *testing.T) {
	var files []txtar.File
	var from Sources
	private := ""
	for _, source := range []string{
		"default", "TF_VAR_v", "terraform.tfvars", "a.auto.tfvars", "private", "z.auto.tfvars", "values", "raw",
	} {
		switch source {
		case "default":
		case "TF_VAR_v":
			t.Setenv(source, source)
		case "private":
			private = `v = "private"`
		case "values":
			from.Values = map[string]any{"v": source}
		case "raw":
			from.Raw = map[string]string{"v": source}
		default:
			files = append(files, txtar.File{Name: source, Data: []byte(`v = "` + source + `"`)})
		}
		if s, err := read(t, private, from, files...); err != nil || !s.Values["v"].RawEquals(cty.StringVal(source)) {
			t.Errorf("%s did not win: %#v, %v", source, s.Values["v"], err)
		}
	}
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "vms = {\n  a = { server = \"pvé\", cores = 4 }\n}\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	want := cty.MapVal(map[string]cty.Value{
		"a": cty.ObjectVal(map[string]cty.Value{"server": cty.StringVal("pvé"), "cores": cty.NumberIntVal(4)}),
	})
	for name, text := range map[string]string{
		"clean": clean, "BOM": "\ufeff" + clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "UTF-16": utf16,
		"quoted": strings.Replace(clean, "4", `"4"`, 1),
	} {
		if s, err := read(t, text, Sources{}); err != nil || !s.Values["vms"].RawEquals(want) {
			t.Errorf("%s: got %#v, %v", name, s.Values["vms"], err)
		}
	}
}

func TestAFaultNamesTheUsersLine(t *testing.T) {
	for text, want := range map[string]string{
		"vms = {\n a = { server = \"s\" }\n" +
			" b = {\n  server = \"s\"\n  cores = \"many\"\n }\n}": "prod.tfvars line 5)\nvms[\"b\"].cores does not fit",
		"vms = {\n\n a = { sever = \"s\" }\n}": `Its field "sever" is not declared`,
		"\nv = unquoted":                       "prod.tfvars line 2)",
		"$ANSIBLE_VAULT;1.1;AES256\n":          "ansible-vault",
	} {
		if _, err := read(t, text, Sources{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWhatOpenTofuDropsInSilenceIsTold(t *testing.T) {
	s, err := read(t, "vms = {\n a = { server = \"s\" }\n a = {\n  server = \"s\"\n  core = 8\n }\n}", Sources{})
	if err != nil {
		t.Fatal(err)
	}
	if len(s.Undeclared) != 1 || s.Undeclared[0].Nearest != "cores" || s.Undeclared[0].Place.Line != 5 {
		t.Errorf("undeclared: %+v", s.Undeclared)
	}
	if len(s.Warnings) != 1 || s.Warnings[0].Summary != "Key given twice" || s.Warnings[0].Line != 3 {
		t.Errorf("warnings: %v", s.Warnings)
	}
}

func TestABrokenVariableIsNeverQuoted(t *testing.T) {
	for _, text := range []string{`{"pve": "hunter2`, `hunter2`, `{"pve": hunter2()}`, `{"pve": "\hunter2"}`} {
		t.Setenv("TF_VAR_tokens", text)
		if _, err := read(t, "", Sources{}); err == nil || strings.Contains(err.Error(), "unter2") ||
			!strings.Contains(err.Error(), "TF_VAR_tokens") {
			t.Errorf("%s gave %v", text, err)
		}
	}
}
