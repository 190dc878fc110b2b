package rules

import (
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/review"
	"fleet.vms/internal/tofu/addr"
	"fleet.vms/internal/tofu/plan"
)

const secret = "hunter2-hunter2"

func wantWords(t *testing.T, err error, words string) {
	t.Helper()
	switch {
	case words == "" && err != nil:
		t.Errorf("want no fault, got %v", err)
	case words != "" && (err == nil || !strings.Contains(err.Error(), words)):
		t.Errorf("want %q, got %v", words, err)
	case err != nil && strings.Contains(strings.ToLower(err.Error()), "hunter"):
		t.Errorf("the secret shows in %v", err)
	}
}

func TestAMalformedRuleIsRefusedWithNoPlan(t *testing.T) {
	t.Parallel()
	for condition, words := range map[string]string{
		`impact != "restart"`:                   "",
		"name == \"a\" ||\n  name == \"b\"\n":   "",
		`alltrue([for d in after.disk: d.ssd])`: "",
		``:                                      "has no condition",
		`impact = "restart"`:                    "Write one HCL expression",
		`impact != 'restart'`:                   "double quotes",
		`impact != restart`:                     "There is no restart",
		`try(imapct != "restart", true)`:        `Did you mean "impact"?`,
		`can(var.x) || true`:                    "There is no var",
		`action != "destroy"`:                   `No change has the action "destroy"`,
		`"Restart" != impact`:                   `Did you mean "restart"?`,
		`(action) != ("destroy")`:               `No change has the action "destroy"`,
		`!contains(["stop", "reboot"], impact)`: `No change has the impact "reboot"`,
		`guest != "true"`:                       "never equals",
		`name != ["a", "b"]`:                    "never equals a tuple",
		`name != "DB1"`:                         `Write "db1"`,
		`alltrue([for action in after.list: action != "DROP"])`: "",
		`name`:                             "It gives a string",
		`"true"`:                           "It gives a string",
		`null`:                             "It gives null",
		`startswith(name)`:                 "Not enough function arguments",
		`try(file("main.tf") == "", true)`: "no function file",
		`core::fileexists("main.tf")`:      "no function core::fileexists",
		`pathexpand("~") == ""`:            "no function pathexpand",
		`templatestring(name, {}) == ""`:   "no function templatestring",
		`timestamp() == ""`:                "no function timestamp",
		strings.Repeat("true && ", 2000) + "true": "over 10000 bytes",
	} {
		_, err := Parse([]Rule{{Condition: condition, Message: "No."}})
		wantWords(t, err, words)
	}
	_, err := Parse([]Rule{{Condition: "true"}})
	wantWords(t, err, "It has no message")
}

func item(action plan.Action, before, after cty.Value) *review.Item {
	at := addr.Instance{Resource: addr.Resource{Mode: addr.Managed, Type: "vm", Name: "db"}}
	return &review.Item{
		Change: &plan.Change{Addr: at, Action: action, Before: before, After: after},
		VM:     "db1", Effect: review.Effect{Guest: true},
	}
}

func check(t *testing.T, condition string, it *review.Item) error {
	t.Helper()
	rule := Rule{Condition: condition, Message: "Ask\x1b[2J first."}
	set, err := Parse([]Rule{rule, rule})
	if err != nil {
		t.Fatal(err)
	}
	r := &review.Review{Items: []*review.Item{it}}
	refusals := set.Check(r.Changing(), func(it *review.Item) (name, old string) { return it.VM, "" })
	if len(refusals) > 1 {
		t.Errorf("one rule gave %d refusals", len(refusals))
	}
	return refusals.Err()
}

var object = cty.ObjectVal(map[string]cty.Value{
	"cores": cty.NumberIntVal(4), "id": cty.UnknownVal(cty.Number), "protection": cty.NullVal(cty.Bool),
	"password": cty.StringVal(secret), "logins": cty.MapVal(map[string]cty.Value{secret: cty.StringVal(secret)}),
})

func TestOnlyAConditionThatIsKnownToBeTruePasses(t *testing.T) {
	t.Parallel()
	created := item(plan.Create, cty.NullVal(object.Type()), object)
	for condition, words := range map[string]string{
		`name == "db1" && address == "vm.db" && guest`: "",
		`after.cores <= 4`:                   "",
		`after.cores < 4`:                    "Ask [2J first.",
		`before.cores < 4`:                   "before == null ||",
		`before == null || before.cores < 4`: "",
		`after.size < 4`:                     `an attribute named "size"`,
		`type != "disk" || after.size < 4`:   "",
		`try(after.size < 4, true)`:          "",
		`after.id > 0`:                       "not known before the apply",
		`try(after.id > 0, true)`:            "not known before the apply",
		`!known(after.id) || after.id > 0`:   "",
		`after.protection`:                   "It gives null",
		`!after.protection`:                  "can't be evaluated",
		`after.protection != true`:           "",
		`after.cores`:                        "It gives a number",
		`length(after.password) > 8`:         "",
		`after.logins`:                       "It gives a map",

		`!(after.protection && guest)`:                          "Null operand at after.protection: It is not set",
		`!(guest && after.protection)`:                          "Null operand",
		`!(after.protection && after.protection)`:               "Null operand",
		`!(after.size < 4 && after.protection)`:                 `an attribute named "size"`,
		`!guest || after.protection`:                            "Null operand",
		`alltrue([for x in [1]: !(guest && after.protection)])`: "Null operand",
		`guest || after.protection`:                             "",
		`!(after.protection && !guest)`:                         "",
		`try(guest && after.protection, true)`:                  "",

		`tonumber(upper(after.password)) > 0`:                           "at tonumber(upper(after.password))",
		`try(tonumber(after.password)) > 0`:                             "could quote a secret",
		`after.logins[upper(after.password)] == ""`:                     "Invalid index",
		`length({for k in [1, 2]: after.password => k}) > 0`:            "could quote a secret",
		`(guest ? {(after.password) = [1]} : {a = 1, b = {}}) == null`:  "could quote a secret",
		`[for k, v in after.logins: {(k) = 1}][0]`:                      "It gives an object",
		`[[for k, v in after.logins: {(k) = 1}]][0]`:                    "It gives a tuple",
		`indent(after.cores * 1000000000, "a\n${after.password}") == 1`: "Simplify the condition",
	} {
		t.Run(condition, func(t *testing.T) { wantWords(t, check(t, condition, created), words) })
	}
}

func TestEveryKindOfChangeIsHeldToTheRules(t *testing.T) {
	t.Parallel()
	for action, shape := range map[string]func(*review.Item){
		"rebuild": func(it *review.Item) { it.Rebuild = &review.Rebuild{} },
		"restart": func(it *review.Item) { it.Owed = true },
		"adopt":   func(it *review.Item) { it.Entry, it.ImportID = review.Adopted, "1" },
		"import":  func(it *review.Item) { it.ImportID = "1" },
		"recover": func(it *review.Item) { it.Carry = &review.Carry{} },
		"move":    func(it *review.Item) { it.MovedFrom = &addr.Instance{} },
		"forget":  func(it *review.Item) { it.Action, it.Stored, it.Before = plan.Forget, it.Before, cty.NilVal },
	} {
		it := item(plan.Keep, object, object)
		wantWords(t, check(t, "false", it), "")
		shape(it)
		wantWords(t, check(t, `action != "`+action+`" || before.cores != 4`, it), "A rule refuses the plan")
	}
}
