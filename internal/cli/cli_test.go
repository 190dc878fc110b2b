package cli

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/fleet"
	"fleet.vms/internal/report"
	"fleet.vms/internal/request"
	"fleet.vms/internal/review"
)

// typed is what came of a command line whose run returned a given result.
type typed struct {
	code           int
	stdout, stderr string
	request        *request.Request // nil if nothing was run
}

func typeLine(t *testing.T, line string, result report.Result) typed {
	t.Helper()
	var out typed
	var stdout, stderr strings.Builder
	out.code = Main(t.Context(), strings.Fields(line), Options{
		Version: "1.2.3", Stdout: &stdout, Stderr: &stderr,
		Run: func(_ context.Context, req request.Request, _ func(string)) *report.Result {
			out.request = &req
			return &result
		},
	})
	out.stdout, out.stderr = stdout.String(), stderr.String()
	return out
}

func TestFlagsReachTheRequest(t *testing.T) {
	got := typeLine(t, `apply ID01,id01, id01 --repo-url u --repo-version v --config-dir c --starter --env e --project-dir p --local-checkout l
		--var-file f --inventory-dir i --var a=["x","y=z"] --required-env A,B --backend pg --local-state-dir s --target t --extra-target a.b["x,y"]
		--state adopted --check --allow a.b["x,y"]:forget --restart defer --max-down 2 --last x,y --approve d --require-approval --plan-max-age 2h
		--provider bpg/proxmox=>=1,<2 --provider local --output o --lock-timeout 3s --parallelism 4 --who me
		--enforce=false --fingerprint a=1,2,b:8006=3, --fingerprint a=4 --provider-env A_*,B --values --json`, report.Result{})
	want := request.Request{
		RepoURL: "u", RepoVersion: "v", ConfigDir: "c", Starter: true, Env: "e", ProjectDir: "p", LocalCheckout: "l",
		VarFile: "f", InventoryDir: "i", RawVariables: map[string]string{"a": `["x","y=z"]`}, RequiredEnv: []string{"A", "B"},
		Backend: "pg", LocalStateDir: "s", Hosts: []fleet.Host{{Name: "id01", VM: "id01"}}, NoInventory: true, CommandLine: true, Target: "t",
		ExtraTargets: []string{`a.b["x,y"]`}, State: "adopted", Check: true, Allow: []string{`a.b["x,y"]:forget`}, Restart: "defer",
		MaxDown: 2, Last: []string{"x", "y"}, Approve: "d", RequireApproval: true, PlanMaxAge: 2 * time.Hour,
		Providers: map[string]string{"bpg/proxmox": ">=1,<2", "local": ""}, Outputs: []string{"o"},
		LockTimeout: 3 * time.Second, Parallelism: 4, Who: "me", Values: true, WarnOnly: true,
		Fingerprints: map[string][]string{"a": {"1", "2", "4"}, "b:8006": {"3"}}, ProviderEnv: []string{"A_*", "B"},
	}
	// An option that the line leaves out keeps its default, so a new one needs no edit here.
	defaults := reflect.ValueOf(request.Defaults())
	for field, value := range reflect.ValueOf(&want).Elem().Fields() {
		if value.IsZero() {
			value.Set(defaults.FieldByIndex(field.Index))
		}
	}
	if diff := cmp.Diff(&want, got.request); diff != "" {
		t.Errorf("%s\n%s", got.stderr, diff)
	}
}

func TestDefaultsFromTheEnvironment(t *testing.T) {
	for name, value := range map[string]string{"REPO_URL": "u", "ENV": "test", "LAST": "a,b", "ALL": "true", "ALLOW": "a:destroy", "STATE": "absent"} {
		t.Setenv("FLEET_VMS_"+name, value)
	}
	if r := typeLine(t, "plan a", report.Result{}).request; r.RepoURL != "u" || r.Env != "test" || len(r.Last) != 2 || r.All || r.Allow != nil || r.State != "present" {
		t.Errorf("got %+v", r)
	}
	if r := typeLine(t, "plan a --starter --env prod --last c", report.Result{}).request; r.RepoURL != "" || r.Env != "prod" || len(r.Last) != 1 {
		t.Errorf("the flags did not outrank the environment: %+v", r)
	}
	t.Setenv("FLEET_VMS_RESTART", "never")
	if got := typeLine(t, "plan a", report.Result{}); got.code != 64 || !strings.Contains(got.stderr, "invalid FLEET_VMS_RESTART") {
		t.Errorf("got %+v", got)
	}
}

func TestAWrongCommandLineRunsNothing(t *testing.T) {
	for line, words := range map[string]string{
		"apply":                 "name the VMs",
		"apply ,":               "name the VMs",
		"apply a --all":         "not both",
		"apply a --approve=":    "has no digest",
		"apply a --state gone":  "use one of present",
		"apply a --var x":       "NAME=VALUE",
		"apply a --max-down 0":  "at least 1",
		"plan a --check=false":  "unknown flag",
		"aply a":                "apply",
		"semaphore setpu":       "unknown command",
		"semaphore init":        "tarball",
		"plan --json --no-such": "unknown flag",
	} {
		got := typeLine(t, line, report.Result{})
		if got.code != 64 || got.request != nil || !strings.Contains(got.stderr, words) || json.Valid([]byte(got.stdout)) != strings.Contains(line, "--json") {
			t.Errorf("%s: got %+v", line, got)
		}
	}
}

func TestExitCodesAndText(t *testing.T) {
	changed := report.Result{
		Changed: true, Msg: "Summed up.", Digest: "1-2-3", Warnings: []string{"Mind this"},
		Changes: []report.Change{{VM: "a", Impact: review.ImpactRestart, Reasons: []string{"cores 4 -> 8"}}},
	}
	oneDown := report.Result{Hosts: map[string]report.Host{"a": {Failed: true}}, Errors: fault.List{{Summary: "Node is down"}}, Msg: "Summed up."}
	for _, tc := range []struct {
		line           string
		result         report.Result
		code           int
		stdout, stderr string
	}{
		{"plan a", report.Result{Msg: "No changes.", Digest: "1-2-3"}, 0, "No changes.\nDigest: 1-2-3\n", "No inventory was checked"},
		{"plan a", changed, 2, "a  RESTART  cores 4 -> 8\nSummed up.\nDigest: 1-2-3\n", "Warning: Mind this"},
		{"apply a", changed, 0, "a  RESTART  cores 4 -> 8\nSummed up.\n", ""},
		{"apply a", report.Result{Failed: true, Msg: "Error: No"}, 1, "", "\nError: No\n"},
		{"apply a", report.Result{Failed: true, Msg: "Use vms_allow=a:forget, vms_variables, vms_x, vms_allow"}, 1, "", "line, vms_allow is --allow, vms_variables is --var.\n"},
		{"apply a b", oneDown, 3, "Summed up.\n", "Error: Node is down"},
		{"--version", report.Result{}, 0, "fleet-vms 1.2.3\n", ""},
	} {
		if got := typeLine(t, tc.line, tc.result); got.code != tc.code || got.stdout != tc.stdout || !strings.Contains(got.stderr, tc.stderr) {
			t.Errorf("%s: got %+v", tc.line, got)
		}
	}
}

func TestOneReaderSeesAnAppliedChangeOnce(t *testing.T) {
	screen, err := os.Create(filepath.Join(t.TempDir(), "screen"))
	if err != nil {
		t.Fatal(err)
	}
	defer screen.Close()
	Main(t.Context(), []string{"apply", "a", "b"}, Options{
		Stdout: screen, Stderr: screen,
		Run: func(_ context.Context, _ request.Request, progress func(string)) *report.Result {
			progress("a  LIVE\nb  LIVE")
			return &report.Result{Msg: "Summed up.", Changes: []report.Change{
				{VM: "a", Impact: review.ImpactLive, Status: report.Applied}, {VM: "b", Impact: review.ImpactLive, Status: report.Skipped},
			}}
		},
	})
	if got, _ := os.ReadFile(screen.Name()); !strings.HasSuffix(string(got), ".\na  LIVE\nb  LIVE\nb  LIVE  [skipped]\nSummed up.\n") {
		t.Errorf("got %s", got)
	}
}

func TestCompletion(t *testing.T) {
	if got := typeLine(t, "__complete apply --restart d", report.Result{}); !strings.Contains(got.stdout, "defer\n") {
		t.Errorf("got %+v", got)
	}
}

// The list of commands is generated. This holds the examples in the rest of the manual to the command line.
func TestTheManualsCommandLinesParse(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	example := regexp.MustCompile("(?m)(?:^ *|^\\$ |`)fleet-vms ([a-z][^`#|>)\\\\\n]*)")
	checked := 0
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, found := range example.FindAllStringSubmatch(string(text), -1) {
			checked++
			cmd, args, err := new(app).root().Find(strings.Fields(found[1]))
			if err != nil {
				t.Errorf("%s: fleet-vms %s: %v", page, found[1], err)
				continue
			}
			cmd.InitDefaultHelpFlag()
			for _, arg := range args {
				name, isFlag := strings.CutPrefix(arg, "--")
				name, _, _ = strings.Cut(name, "=")
				if isFlag && cmd.Flag(name) == nil || !isFlag && cmd.HasSubCommands() {
					t.Errorf("%s: %s does not take %s", page, cmd.CommandPath(), arg)
				}
			}
		}
	}
	if checked == 0 {
		t.Fatal("the manual has no command line")
	}
}
