package addr

import (
	"fmt"
	"regexp"
	"strings"
)

// DefaultRegistry is the host of a provider whose source names none.
const DefaultRegistry = "registry.opentofu.org"

// Provider is a provider's source address.
type Provider struct {
	Host      string
	Namespace string
	Type      string
}

// Builtin is the provider of terraform_data, which no plugin serves.
var Builtin = Provider{Host: "terraform.io", Namespace: "builtin", Type: "terraform"}

// The parts of a source become folder names, so none may be a path of its own.
var (
	hostPattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:[0-9]{1,5})?$`)
	partPattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9_-]*[a-z0-9])?$`)
)

// ParseProvider reads a source: TYPE, NAMESPACE/TYPE or HOST/NAMESPACE/TYPE.
func ParseProvider(s string) (Provider, error) {
	parts := strings.Split(strings.ToLower(s), "/")
	if len(parts) <= 3 {
		parts = append([]string{DefaultRegistry, "hashicorp"}[:3-len(parts)], parts...)
		if hostPattern.MatchString(parts[0]) && partPattern.MatchString(parts[1]) && partPattern.MatchString(parts[2]) {
			return Provider{Host: parts[0], Namespace: parts[1], Type: parts[2]}, nil
		}
	}
	return Provider{}, fmt.Errorf("%.200q is not a provider source: write it like bpg/proxmox or HOST/NAMESPACE/TYPE",
		s)
}

func (p Provider) String() string { return p.Host + "/" + p.Namespace + "/" + p.Type }

// Short returns p as people write it, without the default host.
func (p Provider) Short() string { return strings.TrimPrefix(p.String(), DefaultRegistry+"/") }

// ProviderConfig names one configured instance of a provider. It is comparable.
type ProviderConfig struct {
	Module   string // the module that declares the provider block, without keys; "" for the root
	Provider Provider
	Alias    string
	Key      Key // set if the provider block has for_each
}

func (p ProviderConfig) String() string {
	s := "provider[" + Quote(p.Provider.String()) + "]"
	if p.Module != "" {
		s = p.Module + "." + s
	}
	if p.Alias != "" {
		s += "." + p.Alias
	}
	return s + p.Key.String()
}

// ParseProviderConfig reads a provider as a state names it.
func ParseProviderConfig(s string) (ProviderConfig, error) {
	invalid := fmt.Errorf("%.200q is not the address of a provider configuration", s)
	steps, err := parseSteps(s)
	if err != nil {
		return ProviderConfig{}, invalid
	}
	m, rest := cutModule(steps)
	if len(rest) == 0 || len(rest) > 2 || rest[0].Name != "provider" {
		return ProviderConfig{}, invalid
	}
	source, _ := rest[0].Key.AsString()
	out := ProviderConfig{Module: m.String()}
	if out.Provider, err = ParseProvider(source); err != nil {
		return ProviderConfig{}, invalid
	}
	if len(rest) == 2 {
		out.Alias, out.Key = rest[1].Name, rest[1].Key
	}
	return out, nil
}
