package seal

import (
	"errors"
	"maps"
	"os"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"

	"fleet.vms/internal/fault"
)

// Variable is the environment variable that is laid over the configuration's encryption blocks.
const Variable = "TF_ENCRYPTION"

const byteOrderMark = "\ufeff"

// ErrNotSet is the cause of a fault that setting TF_ENCRYPTION would mend.
var ErrNotSet = errors.New(Variable + " is not set")

func notSet(detail string) error {
	return &fault.Fault{
		Blame: fault.Environment, Summary: ErrNotSet.Error(), Detail: detail, Cause: ErrNotSet,
		Next: "Export " + Variable + " with the key provider and method that seal this state.",
	}
}

func environment() string {
	text := strings.TrimPrefix(os.Getenv(Variable), byteOrderMark)
	if strings.TrimSpace(text) == "" {
		return ""
	}
	return text
}

var (
	encryptionSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		{Type: "key_provider", LabelNames: []string{"type", "name"}},
		{Type: "method", LabelNames: []string{"type", "name"}},
		{Type: "state"},
		{Type: "plan"}, // We write no plan file.
		{Type: "remote_state_data_sources"},
	}}
	remotesSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		{Type: "default"},
		{Type: "remote_state_data_source", LabelNames: []string{"name"}},
	}}
	fallbackBlock  = []hcl.BlockHeaderSchema{{Type: "fallback"}}
	stateSchema    = &hcl.BodySchema{Attributes: optional("method", "enforced"), Blocks: fallbackBlock}
	fallbackSchema = &hcl.BodySchema{Attributes: optional("method"), Blocks: fallbackBlock}
)

func optional(names ...string) []hcl.AttributeSchema {
	list := make([]hcl.AttributeSchema, len(names))
	for i, name := range names {
		list[i].Name = name
	}
	return list
}

// settings is the encryption blocks laid over one another, not yet evaluated.
type settings struct {
	declared map[string]*declaration // by address, such as method.aes_gcm.main
	state    *target                 // nil if no layer has a state block
	remotes  map[string]*target      // by the name of a terraform_remote_state; "" is the default
	enforced []*hcl.Attribute        // of every layer: none can turn it off
}

// declaration is a key provider or a method, with the block of each layer that has it.
type declaration struct {
	kind, typ, name string
	blocks          []*hcl.Block
}

// target is a block that names a method.
type target struct {
	at       hcl.Range
	method   *hcl.Attribute
	fallback *target
}

func readSettings(bodies []hcl.Body, text string) (*settings, error) {
	s := &settings{declared: map[string]*declaration{}, remotes: map[string]*target{}}
	for _, body := range bodies {
		if err := s.lay(body); err != nil {
			return nil, err
		}
	}
	if text == "" {
		return s, nil
	}
	file, diags := hclsyntax.ParseConfig([]byte(text), Variable, hcl.InitialPos)
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		file, diags = hcljson.Parse([]byte(text), Variable)
	}
	if diags.HasErrors() {
		return nil, fromHCL(diags,
			"It holds the inside of an encryption block, as HCL with its line breaks and quotes intact, or as JSON.")
	}
	return s, s.lay(file.Body)
}

func (s *settings) lay(body hcl.Body) error {
	content, diags := body.Content(encryptionSchema)
	if diags.HasErrors() {
		return fromHCL(diags,
			"Only key_provider, method, state, plan and remote_state_data_sources blocks belong here, "+
				"with no encryption block around them.")
	}
	seen := map[string]bool{}
	for _, block := range content.Blocks {
		address := strings.Join(append([]string{block.Type}, block.Labels...), ".")
		if seen[address] {
			return invalid(block.DefRange, "This %s block repeats an earlier one.", block.Type).
				Then("Remove or rename one of the two.")
		}
		seen[address] = true
		switch block.Type {
		case "key_provider", "method":
			if s.declared[address] == nil {
				s.declared[address] = &declaration{kind: block.Type, typ: block.Labels[0], name: block.Labels[1]}
			}
			s.declared[address].blocks = append(s.declared[address].blocks, block)
		case "state":
			if s.state == nil {
				s.state = &target{}
			}
			if err := s.layTarget(s.state, block, stateSchema); err != nil {
				return err
			}
		case "remote_state_data_sources":
			if err := s.layRemotes(block.Body); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *settings) layRemotes(body hcl.Body) error {
	content, diags := body.Content(remotesSchema)
	if diags.HasErrors() {
		return fromHCL(diags, "Only default and remote_state_data_source blocks belong here.")
	}
	for _, block := range content.Blocks {
		name := strings.Join(block.Labels, "")
		if s.remotes[name] == nil {
			s.remotes[name] = &target{}
		}
		if err := s.layTarget(s.remotes[name], block, fallbackSchema); err != nil {
			return err
		}
	}
	return nil
}

func (s *settings) layTarget(t *target, block *hcl.Block, schema *hcl.BodySchema) error {
	content, diags := block.Body.Content(schema)
	if diags.HasErrors() {
		return fromHCL(diags, "This block takes method and a fallback block. Only a state block also takes enforced.")
	}
	t.at = block.DefRange
	if method := content.Attributes["method"]; method != nil {
		t.method = method
	}
	if enforced := content.Attributes["enforced"]; enforced != nil {
		s.enforced = append(s.enforced, enforced)
	}
	switch len(content.Blocks) {
	case 0:
		return nil
	case 1:
		t.fallback = &target{}
		return s.layTarget(t.fallback, content.Blocks[0], fallbackSchema)
	}
	return invalid(content.Blocks[1].DefRange, "Only one fallback block is allowed here.").
		Then("Put the second fallback inside the first.")
}

// at returns the place of the block that has the last word.
func (d *declaration) at() hcl.Range { return d.blocks[len(d.blocks)-1].DefRange }

// arguments merges the blocks, argument by argument.
func (d *declaration) arguments(names ...string) (hcl.Attributes, error) {
	merged := hcl.Attributes{}
	for _, block := range d.blocks {
		content, diags := block.Body.Content(&hcl.BodySchema{Attributes: optional(names...)})
		if diags.HasErrors() {
			return nil, fromHCL(diags, "This block takes these arguments alone: ["+strings.Join(names, ", ")+"].")
		}
		maps.Copy(merged, content.Attributes)
	}
	return merged, nil
}

func invalid(at hcl.Range, format string, args ...any) *fault.Fault {
	f := fault.Config(at, "Invalid encryption settings", format, args...)
	if at.Filename == Variable {
		f.Blame = fault.Environment
	}
	return f
}

// fromHCL reports the first error by its summary alone: the details quote the source, where the passphrase is.
func fromHCL(diags hcl.Diagnostics, next string) error {
	var first *hcl.Diagnostic
	errors.As(diags.Errs()[0], &first)
	at := hcl.Range{Filename: Variable}
	if first.Subject != nil {
		at = *first.Subject
	}
	return invalid(at,
		"%s. The text is not shown, as it may hold a passphrase.", strings.TrimSuffix(first.Summary, ".")).
		Then("%s", next)
}
