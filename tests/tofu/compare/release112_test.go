package compare

import "testing"

// No OpenTofu 1.12 is run here. What these tests expect is read from its source.

func TestWhatAModuleSaysOfItsLanguage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ text, refusal, warning string }{
		"a language block": {text: `language {
  edition = tofu2024
  compatible_with {
    opentofu = ">= 1.12"
    other    = ">= 99"
  }
}`},
		"a later OpenTofu":  {text: "language {\n compatible_with { opentofu = \">= 1.13\" }\n}", refusal: "1.6 to 1.12"},
		"another edition":   {text: `language { edition = TF2021 }`, refusal: "tofu2024"},
		"a later Terraform": {text: `terraform { required_version = ">= 1.14" }`, warning: "meant for Terraform"},
		"a constant": {text: `locals { size = 2 * length(path.module) }
module "m" {
  source = "./m"
  size   = local.size
}`},
		"a constant from a resource": {refusal: "module.m.var.size has const = true", text: `
locals { size = terraform_data.a.id }
module "m" {
  source = "./m"
  size   = local.size
}`},
		"a source from what is no constant": {refusal: "var.dir has const = false", text: `variable "dir" {
  default = "./m"
  const   = false
}
module "m" {
  source = var.dir
  size   = 1
}`},
		"a merge of several in YAML": {text: `resource "terraform_data" "b" {
  count = length(yamldecode("a: &a {x: 1}\nb: &b {z: 2}\nc: {<<: [*a, *b]}").c) - 2
}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newAlone(t, c.text+"\nresource \"terraform_data\" \"a\" {}\n-- m/main.tf --\nvariable \"size\" { const = true }")
			if result := w.ours("plan"); c.refusal != "" {
				result.fails(c.refusal, "main.tf line")
			} else {
				result.does("terraform_data.a=create").says(c.warning)
			}
		})
	}
}

func TestPreventDestroyIsAnExpression(t *testing.T) {
	t.Parallel()
	w := newAlone(t, `variable "keep" { default = true }
resource "terraform_data" "switch" { input = false }
resource "terraform_data" "a" {
  count            = 1
  triggers_replace = "v1"
  lifecycle { prevent_destroy = var.keep || terraform_data.switch.output }
}`)
	w.ours("apply").does("terraform_data.a[0]=create", "terraform_data.switch=create")
	w.stores(`"dependencies":["terraform_data.switch"]`)
	w.change("v1", "v2")
	w.ours("apply").fails("would be replaced")
	w.change("var.keep || terraform_data.switch.output", "null")
	w.ours("apply", "--allow", "terraform_data.a[0]:replace").fails("Invalid prevent_destroy")
	w.change("null", "sensitive(true)")
	w.ours("plan").fails("Invalid prevent_destroy")
	w.change("sensitive(true)", "count.index == 0")
	w.ours("plan").fails("count has no meaning here")
}

func TestDestroyFalseIsStoredAndForgets(t *testing.T) {
	t.Parallel()
	const block = `resource "local_file" "a" {
  filename = "one"
  content  = "kept"
  lifecycle { destroy = true }
  provisioner "local-exec" {
    when    = destroy
    command = "echo yes > ran"
  }
}`
	w := newAlone(t, block)
	w.ours("apply").does("local_file.a=create")
	w.stores("!skip_destroy")
	w.change("destroy = true", "destroy = false")
	w.ours("apply").does()
	w.stores(`"skip_destroy":true`)

	w.do("state", []string{`"skip_destroy":true`, `"skip_destroy":true,"identity":{"name":"one"},"identity_schema_version":0`})
	w.change(`"one"`, `"two"`)
	w.ours("apply", "--allow", "local_file.a:replace").fails("local_file.a:forget")
	w.ours("apply", "--allow", "local_file.a:forget").does("local_file.a=create", "local_file.a=forget")
	w.stores(`"filename":"two"`, `"skip_destroy":true`, "!deposed", "!identity", `!"one"`)
	w.ours("apply", "--state", "absent", "--extra-target", "local_file.a", "--allow", "local_file.a:destroy").fails("local_file.a:forget")

	// With the block gone, the state alone knows. A removed block overrules it.
	w.do("write", []string{"main.tf", `removed {\n from = local_file.a\n lifecycle { destroy = true }\n}`})
	w.ours("plan", "--allow", "local_file.a:destroy").does("local_file.a=delete")
	w.do("write", []string{"main.tf", ""})
	w.ours("apply", "--allow", "local_file.a:forget").does("local_file.a=forget").says("destroy = false")
	w.stores("!local_file")
	w.wantFile("one", "kept")
	w.wantFile("two", "kept")
	w.wantFile("ran", "")
}

func TestAGuestWithDestroyFalseOutlivesItsReplacement(t *testing.T) {
	t.Parallel()
	w := newAlone(t, vmWith("vm_id = 101\n lifecycle { destroy = false }"))
	w.ours("apply").does(theVM + "=create")
	w.change("101", "102")
	w.ours("apply", "--allow", theVM+":forget").fails("Name is taken")
	w.change(`= "a"`, `= "b"`)
	w.ours("apply", "--allow", theVM+":forget").does(theVM+"=create", theVM+"=forget").says("!erases")
	if guests := w.sim.Guests(); len(guests) != 2 || !guests[0].Running || !guests[1].Running {
		t.Fatalf("both must run: %v", guests)
	}
	w.stores(`"vm_id":102`, `!"vm_id":101`)
	w.change("destroy = false", "")
	w.ours("apply").does()
	w.stores("!skip_destroy")
}

func TestAnImportMayGiveAnIdentity(t *testing.T) {
	t.Parallel()
	w := newAlone(t, `resource "mock_login" "a" { name = "root" }
import {
  to       = mock_login.a
  identity = { nome = "root" }
}`)
	w.ours("apply").fails("Invalid import identity", `"name" is required`, "main.tf line 2")
	w.change("nome", "name")
	w.ours("apply").does("mock_login.a=import")
	w.stores(`"name":"root"`)
}
