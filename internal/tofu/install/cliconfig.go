package install

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"

	hcl1 "github.com/hashicorp/hcl"
	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/parser"
	"github.com/hashicorp/hcl/hcl/token"

	"fleet.vms/internal/fault"
	"fleet.vms/internal/tofu/addr"
)

// readFile adds one file of the CLI configuration, which is in HCL 1 or JSON.
func (s *settings) readFile(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return fault.New(fault.Environment, "CLI configuration cannot be read", "%w.", err)
	}
	_, err = parseOrRecover(s.parse, strings.TrimPrefix(string(text), "\ufeff"))
	if err == nil {
		return nil
	}
	place := fault.Place{File: path}
	if at := (*parser.PosError)(nil); errors.As(err, &at) {
		place.Line, err = at.Pos.Line, at.Err
	}
	// The parser quotes the text at the error, which may be a token.
	reason := quotedText.ReplaceAllString(err.Error(), "")
	return fault.New(fault.Environment, "Invalid CLI configuration", "%s.", reason).In(place).
		Then("Correct the file, or name another in TF_CLI_CONFIG_FILE.")
}

var quotedText = regexp.MustCompile(`(?s):? ?(got|[Uu]nknown token|key '|["']).*`)

// entry is a name with its value. Labels, nested blocks and JSON objects all come down to entries.
type entry struct {
	name string
	pos  token.Pos
	node ast.Node
}

func (e entry) fail(format string, args ...any) error {
	return &parser.PosError{Pos: e.pos, Err: fmt.Errorf(format, args...)}
}

func entries(node ast.Node) []entry {
	var out []entry
	switch node := node.(type) {
	case *ast.ObjectType:
		return entries(node.List)
	case *ast.ListType:
		for _, inner := range node.List {
			out = append(out, entries(inner)...)
		}
	case *ast.ObjectList:
		for _, item := range node.Items {
			e := entry{name: fmt.Sprint(item.Keys[0].Token.Value()), pos: item.Pos(), node: item.Val}
			if len(item.Keys) > 1 {
				e.node = &ast.ObjectList{Items: []*ast.ObjectItem{{Keys: item.Keys[1:], Val: item.Val}}}
			}
			out = append(out, e)
		}
	}
	return out
}

// lookup returns the string at a path of names below node, or "".
func lookup(node ast.Node, names ...string) string {
	if literal, ok := node.(*ast.LiteralType); ok && len(names) == 0 {
		text, _ := literal.Token.Value().(string)
		return text
	}
	for _, e := range entries(node) {
		if len(names) > 0 && e.name == names[0] {
			return lookup(e.node, names[1:]...)
		}
	}
	return ""
}

// parse passes over the settings that have nothing to do with finding providers and modules.
func (s *settings) parse(text string) (*settings, error) {
	file, err := hcl1.Parse(text)
	if err != nil {
		return nil, err
	}
	if s.pluginCache == "" {
		s.pluginCache = os.ExpandEnv(lookup(file.Node, "plugin_cache_dir"))
	}
	for _, e := range entries(file.Node) {
		s.explicit = s.explicit || e.name == "provider_installation"
		for _, inner := range entries(e.node) {
			switch e.name {
			case "credentials":
				if token := lookup(inner.node, "token"); token != "" {
					s.tokens[hostKey(inner.name)] = token
				}
			case "host":
				for _, name := range []string{"providers.v1", "modules.v1"} {
					s.services[hostService{hostKey(inner.name), name}] = lookup(inner.node, "services", name)
				}
			case "provider_installation":
				if err := s.parseMethod(inner); err != nil {
					return nil, err
				}
			}
		}
	}
	return s, nil
}

func (s *settings) parseMethod(e entry) error {
	var m method
	switch e.name {
	case "dev_overrides":
		return s.parseOverrides(e)
	case "direct": // Its source is each provider's own registry.
	case "filesystem_mirror":
		path := lookup(e.node, "path")
		if path == "" {
			return e.fail("filesystem_mirror needs a path")
		}
		m.source = folder(s.resolve(path))
	case "network_mirror":
		base, err := url.Parse(lookup(e.node, "url"))
		if err != nil || base.Scheme != "https" || base.Host == "" {
			return e.fail("network_mirror needs a url that starts with https://")
		}
		m.source = networkMirror{web: s.web, base: base}
	case "oci_mirror":
		m.source = unsupported(e.name)
	default:
		return e.fail("provider_installation has no method %s", e.name)
	}
	var err error
	for _, argument := range entries(e.node) {
		switch argument.name {
		case "include":
			m.include, err = parsePatterns(argument)
		case "exclude":
			m.exclude, err = parsePatterns(argument)
		}
		if err != nil {
			return err
		}
	}
	s.methods = append(s.methods, m)
	return nil
}

func (s *settings) parseOverrides(e entry) error {
	for _, override := range entries(e.node) {
		p, err := addr.ParseProvider(override.name)
		dir := lookup(override.node)
		if err != nil || dir == "" {
			return override.fail("each entry of dev_overrides must map NAMESPACE/TYPE to a folder")
		}
		s.overrides[p] = s.resolve(dir)
	}
	return nil
}

func parsePatterns(e entry) ([]pattern, error) {
	list, ok := e.node.(*ast.ListType)
	if !ok {
		return nil, e.fail("%s must be a list", e.name)
	}
	var patterns []pattern
	for _, item := range list.List {
		parts := strings.Split(strings.ToLower(lookup(item)), "/")
		if len(parts) == 2 {
			parts = append([]string{addr.DefaultRegistry}, parts...)
		}
		if len(parts) != 3 {
			return nil, e.fail("each entry of %s must be [HOST/]NAMESPACE/TYPE, with * for any", e.name)
		}
		patterns = append(patterns, pattern(parts))
	}
	return patterns, nil
}
