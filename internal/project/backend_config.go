package project

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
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

// readBackendConfig returns the settings in vms_backend_config. No fault of it quotes a value.
func (p *Project) readBackendConfig() (map[string]cty.Value, error) {
	settings := map[string]cty.Value{}
	for _, entry := range p.Request.BackendConfig {
		more, err := p.backendSettings(entry)
		if err != nil {
			return nil, err
		}
		for name, value := range more {
			p.maskSetting(name, value)
		}
		maps.Copy(settings, more)
	}
	return settings, nil
}

func (p *Project) backendSettings(entry any) (map[string]cty.Value, error) {
	text, isText := entry.(string)
	if !isText {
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
		return map[string]cty.Value{strings.TrimSpace(name): cty.StringVal(value)}, nil
	}
	return p.fileSettings(text)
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
func (p *Project) fileSettings(path string) (map[string]cty.Value, error) {
	path, homeErr := home.Expand(path)
	if !filepath.IsAbs(path) {
		path = filepath.Join(p.Config.Root.Dir, path)
	}
	text, err := os.ReadFile(path) //nolint:gosec // The user named it.
	if err := errors.Join(homeErr, err); err != nil {
		return nil, fault.New(fault.Request, invalidBackendConfig, "It names a file that can't be read: %w.", err).
			Then("Give NAME=VALUE, or a file's path: the whole path, or that from the root module.")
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
