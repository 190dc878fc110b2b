package ansible

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"gopkg.in/yaml.v3"

	"fleet.vms/internal/fleet"
	"fleet.vms/internal/request"
)

// read returns the request that the role makes of options, given as the inside of a JSON object.
func read(t *testing.T, options string) (request.Request, error) {
	t.Helper()
	c := call{Caller: role}
	if err := decode([]byte("{"+options+"}"), &c.Options); err != nil {
		t.Fatal(err)
	}
	args, err := c.arguments()
	args.Who = ""
	return args.Request, err
}

func TestValuesAsTyped(t *testing.T) {
	t.Parallel()
	type asked = request.Request
	for name, tc := range map[string]struct {
		options string
		want    func(*asked)
	}{
		"survey left empty":     {`"approve":"","max_down":" ","state":"","outputs":"","variables":"","starter":null`, func(*asked) {}},
		"pasted with spaces":    {`"approve":" abc\r\n"`, func(r *asked) { r.Approve = "abc" }},
		"booleans as strings":   {`"starter":"True","require_approval":"yes"`, func(r *asked) { r.Starter, r.RequireApproval = true, true }},
		"numbers as strings":    {`"max_down":"3","parallelism":2.0`, func(r *asked) { r.MaxDown, r.Parallelism = 3, 2 }},
		"commit read as number": {`"repo_version":1234567`, func(r *asked) { r.RepoVersion = "1234567" }},
		"bare seconds":          {`"lock_timeout":0,"plan_max_age":"90"`, func(r *asked) { r.LockTimeout, r.PlanMaxAge = 0, 90*time.Second }},
		"units":                 {`"plan_max_age":"1h30m"`, func(r *asked) { r.PlanMaxAge = 90 * time.Minute }},
		"commas":                {`"allow":"a:detach, b:replace,"`, func(r *asked) { r.Allow = []string{"a:detach", "b:replace"} }},
		"one disk":              {`"keep_disks":"scsi2"`, func(r *asked) { r.KeepDisks = []string{"scsi2"} }},
		"disks with commas":     {`"keep_disks":"scsi2, scsi3"`, func(r *asked) { r.KeepDisks = []string{"scsi2", "scsi3"} }},
		"disks as a list":       {`"keep_disks":["scsi2","scsi3"]`, func(r *asked) { r.KeepDisks = []string{"scsi2", "scsi3"} }},
		"list as JSON":          {`"last":"[\"a\", \"b\"]"`, func(r *asked) { r.Last = []string{"a", "b"} }},
		"comma in a key":        {`"extra_targets":"a.b[\"x\\\",y\"],c.d"`, func(r *asked) { r.ExtraTargets = []string{`a.b["x\",y"]`, "c.d"} }},
		"no outputs":            {`"outputs":[]`, func(r *asked) { r.Outputs = []string{} }},
		"providers":             {`"providers":{"bpg/proxmox":"~> 0.111","hashicorp/local":null}`, func(r *asked) { r.Providers = map[string]string{"bpg/proxmox": "~> 0.111", "hashicorp/local": ""} }},
		"enforced":              {`"enforce":"yes"`, func(*asked) {}},
		"not enforced":          {`"enforce":"False"`, func(r *asked) { r.WarnOnly = true }},
		"closed environment":    {`"provider_env":[]`, func(r *asked) { r.ProviderEnv = []string{} }},
		"fingerprints": {`"fingerprints":{"a":"AB:CD\n","b:8006":["01","02"],"c":null}`, func(r *asked) {
			r.Fingerprints = map[string][]string{"a": {"AB:CD"}, "b:8006": {"01", "02"}, "c": {}}
		}},
		"marked unsafe":       {`"env":{"__ansible_unsafe":"test"}`, func(r *asked) { r.Env = "test" }},
		"tofu_binary":         {`"tofu_binary":"/usr/bin/tofu"`, func(*asked) {}},
		"variables as JSON":   {`"variables":"{\"n\":9007199254740993}"`, func(r *asked) { r.Variables = map[string]any{"n": json.Number("9007199254740993")} }},
		"variables stay text": {`"variables":{"a":[{"__ansible_unsafe":" {{ v1.name }}"}]}`, func(r *asked) { r.Variables = map[string]any{"a": []any{" {{ v1.name }}"}} }},
		"no hosts":            {`"hosts":""`, func(*asked) {}},
		"bare names": {`"hosts":"Web01,db01,Web01"`, func(r *asked) {
			r.NoInventory = true
			r.Hosts = []fleet.Host{{Name: "Web01", VM: "web01", Address: "Web01"}, {Name: "db01", VM: "db01", Address: "db01"}}
		}},
		"host defaults": {`"hosts":[{"inventory_hostname":"Web01","serverHostname":"","network_gateway":"192.0.2.1"}]`, func(r *asked) {
			r.Hosts = []fleet.Host{{Name: "Web01", VM: "web01", Address: "Web01", Gateway: "192.0.2.1"}}
		}},
		"host in full": {`"hosts":[{"inventory_hostname":"a","serverHostname":"ID01","ansible_host":"192.0.2.5","network_prefix_length":25,
			"network_gateway":"192.0.2.1","network_dns":"192.0.2.2 192.0.2.3"}]`, func(r *asked) {
			r.Hosts = []fleet.Host{{Name: "a", VM: "id01", Address: "192.0.2.5", PrefixLength: "25", Gateway: "192.0.2.1", DNS: []string{"192.0.2.2", "192.0.2.3"}}}
		}},
		"host with no nameserver": {`"hosts":[{"inventory_hostname":"a","network_gateway":"192.0.2.1","network_dns":[]}]`, func(r *asked) {
			r.Hosts = []fleet.Host{{Name: "a", VM: "a", Address: "a", Gateway: "192.0.2.1", DNS: []string{}}}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want := request.Defaults()
			tc.want(&want)
			got, err := read(t, tc.options)
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Errorf("error %v, request (-want +got):\n%s", err, diff)
			}
		})
	}
}

func TestRefusedValues(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ options, want string }{
		"misspelt option":    {`"varfile":"x"`, `Did you mean "var_file"?`},
		"role's prefix":      {`"vms_env":"x"`, `Did you mean "env"?`},
		"misspelt choice":    {`"state":"absnt"`, "vms_state must be one of present, rebuilt, adopted, absent, forgotten; the nearest is absent."},
		"not a boolean":      {`"require_approval":"ture"`, "vms_require_approval must be true or false"},
		"none down":          {`"max_down":0`, "vms_max_down must be a whole number"},
		"negative time":      {`"lock_timeout":"-5"`, "must be a number of seconds"},
		"endless time":       {`"lock_timeout":"1e99"`, "must be a number of seconds"},
		"tag read as number": {`"repo_version":1.1`, "put it in quotes"},
		"digits as a number": {`"fingerprints":{"pve":[1234]}`, `has a value for "pve" that was read by YAML as a number`},
		"fingerprint alone":  {`"fingerprints":"AB:CD"`, "vms_fingerprints must be a mapping"},
		"list for one":       {`"env":["a"]`, "must be one value"},
		"space after colon":  {`"allow":[{"a":"destroy"}]`, "as a mapping"},
		"Python's list":      {`"last":"['a']"`, "is not JSON"},
		"leftover template":  {`"repo_url":"https://s3cret@{{ nope }}"`, "did not fill in"},
		"still vaulted":      {`"variables":{"a":{"__ansible_vault":"s3cret"}}`, "is still encrypted"},
		"variables as words": {`"variables":"a=s3cret"`, "must be a mapping"},
		"host's template":    {`"hosts":[{"inventory_hostname":"a","network_dns":["{{ nope }}"]}]`, `network_dns of host "a" holds a template`},
		"host's misspelling": {`"hosts":[{"inventory_hostname":"a","network_gatway":"x"}]`, `Did you mean "network_gateway"?`},
		"nameless host":      {`"hosts":[{"ansible_host":"192.0.2.1"}]`, "Host has no name"},
		"all told together":  {`"max_down":"x","parallelism":"x"`, "more.\nInvalid value for vms_parallelism"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := read(t, tc.options)
			if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "s3cret") {
				t.Errorf("got %v, want %q and no secret", err, tc.want)
			}
		})
	}
}

func TestRoleDefaultsAreTheBinarys(t *testing.T) {
	t.Parallel()
	data, err := os.ReadFile("../../roles/vms/defaults/main.yml")
	if err != nil {
		t.Fatal(err)
	}
	var defaults map[string]any
	if err := yaml.Unmarshal(data, &defaults); err != nil {
		t.Fatal(err)
	}
	options := map[string]any{"hosts": nil}
	for name, value := range defaults {
		options[strings.TrimPrefix(name, "vms_")] = value
	}
	for name := range new(arguments).optionsOf(role) {
		if _, ok := options[name]; !ok {
			t.Errorf("the role has no default for vms_%s, and so would never pass it on", name)
		}
	}
	got, err := read(t, strings.TrimSuffix(pack(options)[1:], "}"))
	if diff := cmp.Diff(request.Defaults(), got, cmpopts.EquateEmpty()); err != nil || diff != "" || got.Outputs != nil || got.Providers != nil {
		t.Errorf("error %v, request %+v (-want +got):\n%s", err, got, diff)
	}
}

func TestMisspeltRoleVariables(t *testing.T) {
	t.Parallel()
	got := misspellings([]string{"restrat", "restart", "name", "vm", "result", "list", "state_backup_dir"})
	if diff := cmp.Diff([]string{"The role does not read vms_restrat. Did you mean vms_restart?"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestWho(t *testing.T) {
	for name, tc := range map[string]struct {
		details   any
		env, want string
	}{
		"a shell":       {nil, "", ""},
		"a user's task": {map[string]any{"id": json.Number("2147483640"), "username": "ada"}, "", "Semaphore task 2147483640 by ada"},
		"a schedule":    {map[string]any{"id": json.Number("7")}, "", "Semaphore task 7"},
		"only the env":  {"garbled", "8", "Semaphore task 8"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("SEMAPHORE_TASK_ID", tc.env)
			if got := (call{Semaphore: tc.details}).who(); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}
