package engine

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/budget"
	"fleet.vms/tests/kit/testkit"
)

const (
	thousand = "range(1000)"
	megabyte = `replace(format("%1000s", ""), " ", format("%1000s", ""))`
	billion  = "[for a in range(1000) : [for b in range(1000) : [for c in range(1000) : 1]]]"
)

// doubling returns 60 locals on one line, each made by format of the one before, and an output of the last.
func doubling(first, format string) string {
	members := []string{fmt.Sprintf(`"l0": "${%s}"`, first)}
	for n := range 60 {
		next := strings.ReplaceAll(format, "X", fmt.Sprintf("local.l%d", n))
		members = append(members, fmt.Sprintf(`"l%d": %q`, n+1, "${"+next+"}"))
	}
	return "-- l.tf.json --\n" + `{"locals": {` + strings.Join(members, ", ") +
		`}, "output": {"o": {"value": "${local.l60}"}}}`
}

func output(expression string) string { return `output "o" { value = ` + expression + " }\n" }

// loops returns nine loops inside one another that need no function.
func loops() string {
	return strings.Repeat("[for a in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9] : ", 9) + "1" + strings.Repeat("]", 9)
}

func aliases() string {
	text := `a0: &a0 [1, 1]\n`
	for n := range 40 {
		text += fmt.Sprintf(`a%d: &a%[1]d [*a%d, *a%[2]d]\n`, n+1, n)
	}
	return text
}

func wantOverBudget(t *testing.T, text, place, detail string) {
	t.Helper()
	_, err := newBed(t).plan(text)
	faults := fault.All(err)
	if len(faults) != 1 || faults[0].Summary != "Evaluation is over budget" ||
		faults[0].String() != place || !strings.Contains(faults[0].Detail, detail) {
		t.Errorf("want %q at %s, got: %.500v", detail, place, err)
	}
}

func TestAnExpressionPastTheBudgetIsRefusedEvenInsideTry(t *testing.T) {
	testkit.OnlyComputes(t)
	const parts, twice = "5,000,000 parts", `${templatefile("twice", {})}${try(templatefile("twice", {}), "")}`
	// A repeated text is made by the expression, so that the file itself stays within its limits.
	repeat := func(text string) string { return `replace(format("%100000s", ""), " ", "` + text + `")` }
	for name, c := range map[string]struct{ expression, detail string }{
		"product":          {"setproduct(range(1000), range(1000), range(1000))", parts},
		"expanded product": {"core::setproduct([for i in range(40) : [1, 2]]...)", parts},
		"loops":            {billion, "Loops inside one another"},
		"template loops": {
			`"%{for a in range(1000)}%{for b in range(1000)}%{for c in range(1000)}x%{endfor}%{endfor}%{endfor}"`,
			"Loops",
		},
		"steps": {
			"[for s in [" + megabyte + "] : [for a in range(1000) : [for b in range(9) : s == a]]]", "steps",
		},
		"copies":           {"[for s in [" + megabyte + "] : [for a in range(1000) : s]]", parts},
		"width":            {`format("%2000000000s", "")`, parts},
		"precision":        {`format("%.2000000000f", 1)`, parts},
		"widths of a list": {`formatlist("%1000000s", range(1000))`, parts},
		"indent":           {`indent(2000000000, "a\nb")`, parts},
		"join":             {"join(" + megabyte + ", " + thousand + ")", parts},
		"replace":          {"replace(" + megabyte + `, " ", ` + megabyte + ")", parts},
		"replace a match":  {`replace(format("%1000s", ""), "/ /", ` + megabyte + ")", parts},
		"split":            {`split("", format("%9000000s", ""))`, parts},
		"long tuple":       {"toset(flatten([for r in [range(500)] : [for a in r : r]]))", "steps"},
		"number":           {`"a${tonumber("1e99999999")}"`, "digits"},
		"endless file":     {`file("/dev/zero")`, "80 MB"},
		"endless hash":     {`filesha256("/dev/zero")`, "80 MB"},
		"bcrypt":           {`bcrypt("a", 31)`, "steps"},
		"recursion":        {`templatefile("twice", {})`, "include each other"},
		"secret recursion": {`templatefile(sensitive("twice"), {})`, "include each other"},
		"deep template":    {`templatestring("$${${` + repeat("!") + `}true}", {})`, "nest"},
		"deep JSON":        {"jsondecode(" + repeat("[") + ")", "nested"},
		"deep YAML":        {"yamldecode(" + repeat("- ") + ")", "nested"},
		"YAML aliases":     {`yamldecode("` + aliases() + `")`, parts},
	} {
		t.Run(name, func(t *testing.T) {
			text := "\n" + output("try(can("+c.expression+"), 0)") + "-- twice --\n" + twice
			wantOverBudget(t, text, "main.tf line 2", c.detail)
		})
	}
}

func TestAConfigurationPastTheBudgetIsRefused(t *testing.T) {
	nested := "module \"m\" {\n source = \"./m\"\n count = 1000\n}\n-- m/main.tf --\n"
	for name, c := range map[string]struct{ text, place, detail string }{
		"doubled text":   {doubling(`1`, `"${X}${X}"`), "l.tf.json line 1", "parts"},
		"doubled tuple":  {doubling(megabyteInJSON(), `[X, X]`), "l.tf.json line 1", "parts"},
		"squared number": {doubling(`10`, `X * X`), "l.tf.json line 1", "digits"},
		"loops in JSON": {
			"-- o.tf.json --\n" + `{"output": {"o": {"value": ["${` + billion + `}"]}}}`, "o.tf.json line 1", "Loops",
		},
		"loops in a default": {`variable "v" { default = ` + loops() + " }", "main.tf line 1", "Loops"},
		"loops in tfvars": {
			"variable \"v\" {}\n-- terraform.tfvars --\nv = " + loops(), "terraform.tfvars line 1", "Loops",
		},
		"loops in a source": {`module "m" { source = "./${length(` + billion + `)}" }`, "main.tf line 1", "Loops"},
		"loops in a block": {
			"resource \"thing\" \"a\" {\n count = 50\n input = " + billion + "\n}", "main.tf line 3", "Loops",
		},
		"loops in no instance": {
			"resource \"thing\" \"a\" {\n count = 0\n input = " + billion + "\n}", "main.tf line 3", "Loops",
		},
		"counts in counts": {nested + `resource "thing" "a" { count = 1000 }`, "m/main.tf line 1", "instances"},
		"huge literal":     {output(`"a${1e99999999}"`), "main.tf line 1", "digits"},
		"negations":        {output(strings.Repeat("!", 100_000) + "true"), "main.tf line 1", "nest"},
		"conditions":       {output(strings.Repeat("true ? 1 : ", 30_000) + "1"), "main.tf line 1", "nest"},
		"sums":             {output(strings.Repeat("1 + ", 30_000) + "1"), "main.tf line 1", "nest"},
		"splats":           {output("[]" + strings.Repeat("[*]", 30_000)), "main.tf line 1", "nest"},
		"directives":       {output(`"` + strings.Repeat("%{if true}", 30_000) + `"`), "main.tf line 1", "nest"},
		"hidden brackets":  {output(strings.Repeat(`["]", `, 30_000)), "main.tf line 1", "nest"},
		"hidden in JSON":   {"-- o.tf.json --\n" + strings.Repeat(`["]", `, 30_000), "o.tf.json line 1", "nest"},
	} {
		t.Run(name, func(t *testing.T) {
			wantOverBudget(t, c.text, c.place, c.detail)
		})
	}
}

func megabyteInJSON() string { return strings.ReplaceAll(megabyte, `"`, `\"`) }

func TestMemoryAndTimeAreBounded(t *testing.T) {
	if os.Getenv("FLEET_TEST_WHOLE") == "" {
		t.Skip("takes two minutes and a gigabyte; set FLEET_TEST_WHOLE=1")
	}
	wantOverBudget(t, "resource \"thing\" \"a\" {\n count = 20000\n input = \"a${local.text}\"\n}\n"+
		`locals { text = format("%500000s", "a") }`, "main.tf line 1", "memory")
	wantOverBudget(t, output("[for a in range(1000) : [for b in range(1000) : [for c in range(9) : { a = c }]]]"),
		"main.tf line 1", "memory")
	wantOverBudget(t, output(`true ? flatten([for a in range(1000) : [for b in range(1000) : "x"]]) : []`),
		"main.tf line 1", "One operation")
}

func TestAnOutputThatTheRunDoesNotCoverIsRefusedBeforeTheApply(t *testing.T) {
	_, err := newBed(t).plan("resource \"thing\" \"a\" {}\n"+output(billion), "a")
	if !errors.Is(err, budget.ErrExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestWhatGoesPastTheBudgetInTheApplyFailsAloneAndLosesNoRecord(t *testing.T) {
	b := newBed(t)
	_, failed := b.apply(`
resource "thing" "a" { input = 2000000000 }
resource "thing" "big" { input = indent(thing.a.output, "a\nb") }
resource "thing" "checked" {
  input = thing.a.output
  lifecycle {
    postcondition {
      condition     = indent(self.output, "a\nb") != ""
      error_message = "Never."
    }
  }
}
resource "thing" "first" { input = thing.a.id }
resource "thing" "second" { input = thing.first.id }`)
	if len(failed) != 2 || !errors.Is(failed["big"], budget.ErrExceeded) ||
		!errors.Is(failed["checked"], budget.ErrExceeded) {
		t.Errorf("failed: %v", failed)
	}
	for name, want := range map[string]bool{"a": true, "big": false, "checked": true, "first": true, "second": true} {
		a, _ := addr.ParseInstance("terraform_data." + name)
		if stored := b.state.Get(a) != nil; stored != want {
			t.Errorf("%s is stored: %v", name, stored)
		}
	}
}

func TestALargeFleetIsWithinTheBudget(t *testing.T) {
	testkit.OnlyComputes(t)
	w, err := newBed(t).plan(`
locals {
  vms = { for pair in setproduct(range(3), range(1000)) : format("vm%d-%03d", pair...) => {
    address = cidrhost("10.0.0.0/8", pair[0] * 1000 + pair[1])
    disks   = [for n in range(3) : { interface = "scsi${n}", size_gb = 32 }]
  } }
  hosts = join("\n", [for name, vm in local.vms : "${vm.address} ${name}"])
}
resource "thing" "vm" {
  for_each = local.vms
  input    = [lookup(local.vms, each.key).disks, md5(local.hosts)]
}
output "addresses" { value = length(distinct(values(local.vms)[*].address)) }
output "vms" { value = { for name, vm in thing.vm : name => merge(local.vms[name], { id = vm.id }) } }`)
	if err != nil || len(w.Plan.Changes) != 3000 {
		t.Fatal(err)
	}
}

func TestALargeInputMakesRoomForMoreSteps(t *testing.T) {
	// Each comparison costs 62,500 steps, and no time.
	work := output("[for s in [" + megabyte + "] : [for a in range(1000) : s == a]]")
	wantOverBudget(t, work, "main.tf line 1", "steps")
	fleet := "[" + strings.Repeat(`{ name = "id01", cores = 2, server = "a", address = "192.0.2.1" },`, 2000) + "]"
	for name, text := range map[string]string{
		"variables":     "variable \"vms\" {}\n-- terraform.tfvars --\nvms = " + fleet,
		"configuration": "locals { vms = " + fleet + " }",
		"file":          "locals { vms = file(\"vms\") }\n-- vms --\n" + fleet,
	} {
		if _, err := newBed(t).plan(work + text); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
