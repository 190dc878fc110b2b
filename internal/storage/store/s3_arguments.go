package store

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/home"
)

var (
	textMap  = cty.Map(cty.String)
	textList = cty.List(cty.String)
)

// s3Types has each argument that is honoured. One inside an object is named OBJECT.ARGUMENT.
var s3Types = map[string]cty.Type{
	"bucket": cty.String, "key": cty.String, "workspace_key_prefix": cty.String, "region": cty.String,
	"use_lockfile": cty.Bool, "dynamodb_table": cty.String,

	"endpoints.s3": cty.String, "use_path_style": cty.Bool,
	"use_dualstack_endpoint": cty.Bool, "use_fips_endpoint": cty.Bool,
	"insecure": cty.Bool, "custom_ca_bundle": cty.String, "max_retries": cty.Number,
	"http_proxy": cty.String, "https_proxy": cty.String, "no_proxy": cty.String,

	"access_key": cty.String, "secret_key": cty.String, "token": cty.String, "profile": cty.String,
	"shared_credentials_files": textList, "shared_config_files": textList,
	"assume_role.role_arn": cty.String, "assume_role.session_name": cty.String, "assume_role.duration": cty.String,
	"assume_role.external_id": cty.String, "assume_role.policy": cty.String,
	"assume_role_duration_seconds": cty.Number, "endpoints.sts": cty.String, "sts_region": cty.String,

	"encrypt": cty.Bool, "kms_key_id": cty.String, "sse_customer_key": cty.String,
	"acl": cty.String, "state_tags": textMap, "lock_tags": textMap,

	// These turn off, or steer, what we never do.
	"skip_credentials_validation": cty.Bool, "skip_region_validation": cty.Bool, "skip_s3_checksum": cty.Bool,
	"skip_requesting_account_id": cty.Bool, "skip_metadata_api_check": cty.Bool,
	"endpoints.iam": cty.String, "endpoints.dynamodb": cty.String, "endpoints.sso": cty.String,
	"retry_mode": cty.String,
}

// s3OldNames maps each deprecated argument to the one that took its place.
var s3OldNames = map[string]string{
	"endpoint": "endpoints.s3", "sts_endpoint": "endpoints.sts", "iam_endpoint": "endpoints.iam",
	"dynamodb_endpoint": "endpoints.dynamodb", "force_path_style": "use_path_style",
	"shared_credentials_file": "shared_credentials_files",
	"role_arn":                "assume_role.role_arn", "session_name": "assume_role.session_name",
	"external_id": "assume_role.external_id", "assume_role_policy": "assume_role.policy",
}

const exportKeys = "Take it out, and give keys that were made another way: in AWS_ACCESS_KEY_ID and its like, " +
	"or by a profile's credential_process."

// s3Refused has the arguments of tofu's that we can't honour, with the way on.
var s3Refused = map[string]string{
	"assume_role_with_web_identity": exportKeys, "assume_role.source_identity": exportKeys,
	"assume_role.policy_arns": exportKeys, "assume_role.tags": exportKeys,
	"assume_role.transitive_tag_keys": exportKeys, "assume_role_policy_arns": exportKeys,
	"assume_role_tags": exportKeys, "assume_role_transitive_tag_keys": exportKeys,
	"ec2_metadata_service_endpoint": exportKeys, "ec2_metadata_service_endpoint_mode": exportKeys,

	"allowed_account_ids":   "Take it out, and let the bucket's policy keep other accounts away.",
	"forbidden_account_ids": "Take it out, and let the bucket's policy keep those accounts away.",
}

// s3Arguments are those of a backend that are not null, each under its newest name and of its type.
type s3Arguments struct {
	Backend
	values map[string]cty.Value
	given  map[string]string // the name that the user wrote
}

func readS3Arguments(b Backend) (s3Arguments, error) {
	args := s3Arguments{Backend: b, values: map[string]cty.Value{}, given: map[string]string{}}
	var faults fault.List
	for _, name := range slices.Sorted(maps.Keys(b.Arguments)) {
		value, _ := b.Arguments[name].UnmarkDeep()
		faults.Add(args.add(name, value))
	}
	if len(faults) == 0 {
		faults = args.validate()
	}
	return args, faults.Err()
}

func (a s3Arguments) add(given string, value cty.Value) error {
	name := given
	if newer, isOld := s3OldNames[given]; isOld {
		name = newer
	}
	want, honoured := s3Types[name]
	switch {
	case value.IsNull():
		return nil
	case !value.IsWhollyKnown():
		return a.invalid(given, "a value that is known before planning")
	case name == "endpoints" || name == "assume_role":
		return a.addObject(name, parsed(value))
	case s3Refused[name] != "":
		return fault.New(fault.Configuration, "Unsupported backend argument",
			"fleet.vms can't honour %s of the s3 backend.", name).In(a.At).Then("%s", s3Refused[name])
	case !honoured:
		return fault.New(fault.Configuration, "Unsupported backend argument",
			"The s3 backend takes no argument %.100q.", name).In(a.At).Then("Check its spelling, or take it out.")
	case a.has(name):
		return a.conflict(a.given[name], given)
	case given == "shared_credentials_file":
		value = cty.TupleVal([]cty.Value{value})
	case !want.IsPrimitiveType():
		value = parsed(value)
	}
	value, err := convert.Convert(value, want)
	if err != nil || value.IsNull() || value.CanIterateElements() && hasNull(value) {
		return a.invalid(given, "a "+want.FriendlyName())
	}
	a.values[name], a.given[name] = value, given
	return nil
}

func hasNull(collection cty.Value) bool {
	return slices.ContainsFunc(collection.AsValueSlice(), cty.Value.IsNull)
}

func (a s3Arguments) addObject(name string, value cty.Value) error {
	if value.IsNull() || !value.Type().IsObjectType() && !value.Type().IsMapType() {
		return a.invalid(name, "an object")
	}
	var faults fault.List
	fields := value.AsValueMap()
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		faults.Add(a.add(name+"."+field, fields[field]))
	}
	return faults.Err()
}

// parsed reads text as tofu reads a -backend-config that is no plain value. What it can't read stays as it is.
func parsed(value cty.Value) cty.Value {
	if value.Type() != cty.String {
		return value
	}
	expression, diags := hclsyntax.ParseExpression([]byte(value.AsString()), "", hcl.InitialPos)
	if diags.HasErrors() {
		return value
	}
	if result, diags := expression.Value(nil); !diags.HasErrors() {
		return result
	}
	return value
}

func (a s3Arguments) validate() (faults fault.List) {
	for _, name := range []string{"bucket", "key"} {
		if a.text(name) == "" {
			faults.Add(a.missing(name, "the backend block or vms_backend_config"))
		}
	}
	if a.region() == "" {
		faults.Add(a.missing("region", "the backend block, vms_backend_config or AWS_REGION"))
	}
	for _, name := range []string{"key", "workspace_key_prefix"} {
		if text := a.text(name); strings.HasPrefix(text, "/") || strings.HasSuffix(text, "/") {
			faults.Add(a.invalid(name, "a path with no slash at either end"))
		}
	}
	if !slices.Contains([]string{"", "standard", "adaptive"}, a.text("retry_mode")) {
		faults.Add(a.invalid("retry_mode", "standard or adaptive"))
	}
	for _, name := range []string{"max_retries", "assume_role_duration_seconds"} {
		if a.has(name) && (!a.values[name].AsBigFloat().IsInt() || a.number(name) < 0) {
			faults.Add(a.invalid(name, "a whole number of 0 or more"))
		}
	}
	if a.text("kms_key_id") != "" && a.customerKey() != "" {
		faults.Add(a.conflict("kms_key_id", "sse_customer_key or AWS_SSE_CUSTOMER_KEY"))
	}
	return faults
}

func (a s3Arguments) missing(name, where string) error {
	f := fault.New(fault.Configuration, "Missing backend argument", "The s3 backend needs a %s.", name)
	if a.text("bucket") == "" || a.text("key") == "" { // It leads to no state at all.
		f.Cause = ErrNoConnection
	}
	return f.In(a.At).Then("Set it in %s.", where)
}

func (a s3Arguments) conflict(one, other string) error {
	return fault.New(fault.Configuration, "Conflicting backend arguments", "%s can't be set along with %s.", one, other).
		In(a.At).Then("Keep one of them.")
}

func (a s3Arguments) region() string      { return a.text("region", "AWS_REGION", "AWS_DEFAULT_REGION") }
func (a s3Arguments) customerKey() string { return a.text("sse_customer_key", "AWS_SSE_CUSTOMER_KEY") }

func (a s3Arguments) has(name string) bool {
	_, has := a.values[name]
	return has
}

// text returns an argument or, if that is empty, the first of the variables that is not.
func (a s3Arguments) text(name string, variables ...string) string {
	if a.has(name) && a.values[name].AsString() != "" {
		return a.values[name].AsString()
	}
	return firstVariable(variables...)
}

func firstVariable(names ...string) string {
	for _, name := range names {
		if value := os.Getenv(name); value != "" {
			return value
		}
	}
	return ""
}

func (a s3Arguments) flag(name string, variables ...string) bool {
	return a.has(name) && a.values[name].True() || strings.EqualFold(firstVariable(variables...), "true")
}

func (a s3Arguments) number(name string) int {
	if !a.has(name) {
		return 0
	}
	number, _ := a.values[name].AsBigFloat().Int64()
	return int(min(number, 1<<30))
}

func (a s3Arguments) tags(name string) map[string]string {
	tags := map[string]string{}
	if a.has(name) {
		for key, value := range a.values[name].AsValueMap() {
			tags[key] = value.AsString()
		}
	}
	return tags
}

// paths returns the files that an argument lists, or else the one given.
func (a s3Arguments) paths(name, otherwise string) (paths []string) {
	if a.has(name) {
		for _, value := range a.values[name].AsValueSlice() {
			paths = append(paths, a.path(value.AsString()))
		}
	}
	if len(paths) == 0 {
		return []string{a.path(otherwise)}
	}
	return paths
}

// path reads one as tofu does, which runs in the root module.
func (a s3Arguments) path(text string) string {
	path, _ := home.Expand(os.ExpandEnv(text)) // With no home, there is no such file.
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(a.Dir, path)
}
