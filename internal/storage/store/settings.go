package store

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

var (
	fileArguments = []string{"path", "workspace_dir"}
	pgArguments   = []string{
		"conn_str", "schema_name", "table_name", "index_name",
		"skip_schema_creation", "skip_table_creation", "skip_index_creation",
	}
	// nestedArguments are those of any backend whose value is a list, a map or an object.
	nestedArguments = []string{
		"headers", "endpoints", "assume_role", "assume_role_with_web_identity", "state_tags", "lock_tags",
		"shared_config_files", "shared_credentials_files", "allowed_account_ids", "forbidden_account_ids",
	}
)

// Kind returns the type of the backend that a location is in.
func Kind(at Location) string {
	switch at.(type) {
	case File:
		return "local"
	case *postgres:
		return "pg"
	case *web:
		return "http"
	}
	return "s3"
}

// Takes reports whether a kind of backend has an argument of this name. No two kinds share one.
func Takes(kind, name string) bool {
	arguments := map[string][]string{"local": fileArguments, "pg": pgArguments, "http": httpArguments}
	return slices.Contains(arguments[kind], name)
}

// Override sets an argument as tofu's -backend-config does. It replaces the whole of a nested one,
// for which text is read as HCL.
func (b Backend) Override(name string, value cty.Value) error {
	if value.Type() == cty.String && !value.IsNull() && slices.Contains(nestedArguments, name) {
		expr, diags := hclsyntax.ParseExpression([]byte(value.AsString()), name, hcl.InitialPos)
		if !diags.HasErrors() {
			value, diags = expr.Value(nil)
		}
		if diags.HasErrors() { // They may quote a secret.
			return b.invalid(name, `a constant in HCL, such as { name = "value" } or ["value"]`)
		}
	}
	b.Arguments[name] = value
	return nil
}
