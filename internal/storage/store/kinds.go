package store

import "slices"

var (
	fileArguments = []string{"path", "workspace_dir"}
	pgArguments   = []string{
		"conn_str", "schema_name", "table_name", "index_name",
		"skip_schema_creation", "skip_table_creation", "skip_index_creation",
	}
)

// Kind returns the type of the backend that a location is in.
func Kind(at Location) string {
	switch at.(type) {
	case *postgres:
		return "pg"
	case *s3Location:
		return "s3"
	case *web:
		return "http"
	}
	return "local"
}

// Takes reports whether tofu's backend of this type has an argument of this name. No two types share one.
func Takes(kind, name string) bool {
	switch kind {
	case "local":
		return slices.Contains(fileArguments, name)
	case "pg":
		return slices.Contains(pgArguments, name)
	case "http":
		return slices.Contains(httpArguments, name)
	case "s3":
		_, honoured := s3Types[name]
		isObject := name == "endpoints" || name == "assume_role"
		return honoured || isObject || s3OldNames[name] != "" || s3Refused[name] != ""
	}
	return false
}
