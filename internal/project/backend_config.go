package project

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclparse"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/home"
	"fleet.vms/internal/request"
	"fleet.vms/internal/storage/store"
)

const invalidBackendConfig = "Invalid vms_backend_config"

// placeSettings say where a state is. Any text is valid for them, so a slip leads to an empty state.
var placeSettings = []string{
	"key", "workspace_key_prefix", "address", "path", "workspace_dir", "schema_name", "table_name",
}

var (
	settingName = regexp.MustCompile(`^[\w.]+$`)
	// notOneValue matches text in quotes, and text that goes on with another setting.
	notOneValue = regexp.MustCompile(`^\s*["']|[\s,;][\w-]+\s*=`)
)

// readBackendConfig returns the settings in a vms_backend_config. No fault of it quotes a value.
func (p *Project) readBackendConfig(config request.BackendConfig) (map[string]cty.Value, error) {
	settings := map[string]cty.Value{}
	for _, entry := range config {
		more, err := p.backendSettings(entry)
		if err != nil {
			return nil, err
		}
		for name, value := range more {
			p.maskSetting(name, value)
		}
		maps.Copy(settings, more)
	}
	for _, name := range placeSettings {
		if value := settings[name]; isText(value) && value.AsString() != strings.TrimSpace(value.AsString()) {
			return nil, fault.New(fault.Request, invalidBackendConfig,
				"The value of %s starts or ends with a space or a line end, and so names another state.", name).
				Then("Take that out. In a play, the filter trim does it.")
		}
	}
	return settings, nil
}

func isText(value cty.Value) bool { return value.Type() == cty.String && !value.IsNull() }

func (p *Project) backendSettings(entry any) (map[string]cty.Value, error) {
	text, isString := entry.(string)
	if !isString {
		encoded, err := json.Marshal(entry)
		if err != nil {
			return nil, err
		}
		return jsonSettings(encoded)
	}
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		return jsonSettings([]byte(text))
	}
	if name, value, isPair := strings.Cut(text, "="); isPair {
		return pairSetting(name, value)
	}
	return p.fileSettings(text)
}

// pairSetting takes the value as it stands, as tofu does. So it refuses a file's text, and what was meant for a shell.
func pairSetting(name, value string) (map[string]cty.Value, error) {
	const next = "Give each setting as NAME=VALUE with no quotes and no space at the =, or give a mapping or a file."
	if !settingName.MatchString(name) {
		return nil, fault.New(fault.Request, invalidBackendConfig,
			"An entry has an =, and what stands before it is not just a setting's name.").Then(next)
	}
	anyText := request.IsSecretSetting(name) || strings.HasSuffix(name, "_pem") ||
		strings.IndexAny(strings.TrimSpace(value), "{[") == 0
	if !anyText && notOneValue.MatchString(value) {
		return nil, fault.New(fault.Request, invalidBackendConfig,
			"The value of %.40s is in quotes or goes on with another setting, and all of that would be the value.",
			name).Then(next)
	}
	return map[string]cty.Value{name: cty.StringVal(value)}, nil
}

func jsonSettings(text []byte) (map[string]cty.Value, error) {
	var object ctyjson.SimpleJSONValue
	if object.UnmarshalJSON(text) != nil || !object.Type().IsObjectType() {
		return nil, fault.New(fault.Request, invalidBackendConfig, "An entry starts like a JSON object, and is none.").
			Then("Give a mapping, NAME=VALUE or a file.")
	}
	return members(object.Value), nil
}

// fileSettings reads a file such as backend.hcl. As for tofu, a relative path starts in the root module.
func (p *Project) fileSettings(entry string) (map[string]cty.Value, error) {
	path, homeErr := home.Expand(entry)
	if !filepath.IsAbs(path) {
		path = filepath.Join(p.Config.Root.Dir, path)
	}
	text, err := os.ReadFile(path) //nolint:gosec // The user named it.
	if err := errors.Join(homeErr, err); err != nil {
		f := fault.New(fault.Request, invalidBackendConfig, "It names a file that can't be read: %w.", err)
		if strings.ContainsAny(entry, ": \t\n") { // It may be a setting in another notation, or a URL with a login.
			f = fault.New(fault.Request, invalidBackendConfig,
				"An entry has no =, and is no file that can be read. It is not shown, as it may hold a secret.")
		}
		return nil, f.Then("Give NAME=VALUE, or a file's path: the whole path, or that from the root module.")
	}
	parse := hclparse.NewParser().ParseHCL
	if strings.HasSuffix(path, ".json") {
		parse = hclparse.NewParser().ParseJSON
	}
	file, diags := parse(text, path)
	if diags.HasErrors() {
		return nil, badSettingsFile(path, diags)
	}
	attributes, diags := file.Body.JustAttributes()
	settings := map[string]cty.Value{}
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		value, more := attributes[name].Expr.Value(nil)
		settings[name], diags = value, diags.Extend(more)
	}
	if diags.HasErrors() {
		return nil, badSettingsFile(path, diags)
	}
	return settings, nil
}

// badSettingsFile leaves out HCL's own words, which may quote a secret.
func badSettingsFile(path string, diags hcl.Diagnostics) error {
	at := fault.Place{File: path}
	if subject := diags[0].Subject; subject != nil {
		at = fault.At(*subject)
	}
	return fault.New(fault.Request, invalidBackendConfig, "The file is not a list of constant settings.").
		In(at).Then(`Write each as NAME = "VALUE", with no block around them.`)
}

// maskSetting covers a secret also while no backend has taken it.
func (p *Project) maskSetting(name string, value cty.Value) {
	switch t := value.Type(); {
	case value.IsNull():
	case t == cty.String && request.IsSecretSetting(name):
		p.Masker.Add(value.AsString())
	case t.IsObjectType() || t.IsMapType():
		for inner, part := range value.AsValueMap() {
			p.maskSetting(inner, part)
		}
	}
}

// applyBackendConfig lays over b the settings that are meant for it. Where a command reaches several kinds
// of backend, as a migration does, each takes its own. One of them gets the rest, and refuses them.
func (p *Project) applyBackendConfig(b store.Backend) error {
	for _, name := range slices.Sorted(maps.Keys(p.backendConfig)) {
		switch kind := p.backendFor(name); {
		case kind == "" && b.Type == "":
			return fault.New(fault.Request, invalidBackendConfig,
				"It sets %.40q, and the configuration declares no backend.", name).
				Then("Set vms_backend to the backend that it is meant for.")
		case kind == b.Type:
			b.Arguments[name] = p.backendConfig[name]
		}
	}
	return nil
}

// backendFor returns the kind of backend that a setting is meant for, or "" if the run's own is undeclared.
func (p *Project) backendFor(setting string) string {
	kinds := []string{p.Request.Backend, p.declaredKind()}
	otherwise := p.backendKind()
	if op := p.Request.StateOp; op.Name == "migrate" {
		kinds = append(kinds, op.From, op.To)
		if otherwise == "" || otherwise == "local" {
			otherwise = op.To // A file has hardly a setting to mistype.
		}
	}
	if i := slices.IndexFunc(kinds, func(kind string) bool { return store.Takes(kind, setting) }); i >= 0 {
		return kinds[i]
	}
	return otherwise
}
