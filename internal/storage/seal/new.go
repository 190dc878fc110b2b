package seal

import (
	"cmp"
	"errors"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/gocty"

	"fleet.vms/internal/fault"
)

// Scope returns a context in which the given references, and functions, can be evaluated.
type Scope = func([]hcl.Traversal) (*hcl.EvalContext, error)

// otherTypes are OpenTofu's key providers and methods that we lack. A fault
// names no type beyond these, since a mistyped label could be anything.
var otherTypes = []string{"aws_kms", "azure_vault", "external", "gcp_kms", "openbao"}

// New reads the root module's encryption blocks, in override order, with
// TF_ENCRYPTION laid over them. It derives no key. scope may be nil if the
// settings refer to no variable, local or function. If they are incomplete and
// TF_ENCRYPTION is not set, the fault says so and its cause is ErrNotSet.
func New(bodies []hcl.Body, scope Scope) (*Seal, error) { return Parse(bodies, environment(), scope) }

// Parse is New with the text of TF_ENCRYPTION given.
func Parse(bodies []hcl.Body, text string, scope Scope) (*Seal, error) {
	settings, err := readSettings(bodies, text)
	if err != nil {
		return nil, err
	}
	b := builder{settings: settings, scope: scope, overlaid: text != ""}
	s, err := b.seal(settings.state)
	if err != nil {
		return nil, err
	}
	if b.overlaid {
		s.secrets = append(s.secrets, text)
	}
	if err := b.enforce(s.chain); err != nil {
		return nil, err
	}
	return s, nil
}

// Remote is New for the state that a terraform_remote_state reads. name is the
// label that its block in remote_state_data_sources has, if there is one.
func Remote(bodies []hcl.Body, name string, scope Scope) (*Seal, error) {
	text := environment()
	settings, err := readSettings(bodies, text)
	if err != nil {
		return nil, err
	}
	b := builder{settings: settings, scope: scope, overlaid: text != ""}
	return b.seal(cmp.Or(settings.remotes[name], settings.remotes[""]))
}

// builder evaluates the blocks that a chain of methods reaches, and no others.
type builder struct {
	*settings
	scope    Scope
	overlaid bool
}

func (b builder) seal(first *target) (*Seal, error) {
	s := &Seal{keys: map[keyID]*derived{}}
	for t := first; t != nil; t = t.fallback {
		m, err := b.method(t)
		if err != nil {
			return nil, err
		}
		s.chain = append(s.chain, m)
		if m != nil {
			s.secrets = append(s.secrets, m.passphrase)
		}
	}
	return s, nil
}

func (b builder) incomplete(at hcl.Range, what, next string) error {
	if !b.overlaid {
		return notSet("The configuration leaves a part of the state's encryption to it (" +
			fault.At(at).String() + "): " + what + ".")
	}
	return invalid(at, "Something is missing: %s.", what).Then("%s", next)
}

func unsupported(d *declaration, supported string) error {
	name := "of this type"
	if slices.Contains(otherTypes, d.typ) {
		name = d.typ
	}
	f := invalid(d.at(), "A %s %s is not supported; only %s.", d.kind, name, supported).
		Then("Use tofu to move the state to a pbkdf2 key provider and an aes_gcm method, " +
			"with the present method as its fallback.")
	f.Summary = "Unsupported encryption"
	return f
}

func (b builder) enforce(chain []*method) error {
	for _, attribute := range b.enforced {
		var enforced bool
		if err := b.decode(attribute, &enforced); err != nil {
			return err
		}
		if enforced && slices.Contains(chain, nil) {
			return invalid(attribute.Range,
				"Encryption is enforced, yet the state's method or a fallback is unencrypted.").
				Then("Remove the unencrypted method, or turn enforced off until the state is encrypted.")
		}
	}
	return nil
}

// method returns nil for the unencrypted method.
func (b builder) method(t *target) (*method, error) {
	if t.method == nil {
		return nil, b.incomplete(t.at, "no method is named", "Add method = method.aes_gcm.NAME to this block.")
	}
	d, err := b.follow(t.method, "method")
	if err != nil {
		return nil, err
	}
	if d.typ == "unencrypted" {
		_, err := d.arguments()
		return nil, err
	}
	if d.typ != "aes_gcm" {
		return nil, unsupported(d, "aes_gcm and unencrypted are")
	}
	arguments, err := d.arguments("keys", "aad")
	if err != nil {
		return nil, err
	}
	if arguments["keys"] == nil {
		return nil, b.incomplete(d.at(), "the method has no keys", "Add keys = key_provider.pbkdf2.NAME to this block.")
	}
	provider, err := b.follow(arguments["keys"], "key_provider")
	if err != nil {
		return nil, err
	}
	m, err := b.keyProvider(provider)
	if err != nil {
		return nil, err
	}
	return m, b.decode(arguments["aad"], &m.aad)
}

func (b builder) keyProvider(d *declaration) (*method, error) {
	if d.typ != "pbkdf2" {
		return nil, unsupported(d, "pbkdf2 is")
	}
	arguments, err := d.arguments("passphrase", "iterations", "hash_function", "salt_length", "key_length",
		"encrypted_metadata_alias", "chain")
	switch {
	case err != nil:
		return nil, err
	case arguments["chain"] != nil:
		return nil, invalid(arguments["chain"].Range, "The chain argument of pbkdf2 is not supported.").
			Then("Use tofu to move the state to a key provider with a passphrase.")
	case arguments["passphrase"] == nil:
		return nil, b.incomplete(d.at(), "the key provider has no passphrase", "Add a passphrase to this block.")
	}
	m := &method{
		metaKey: "key_provider.pbkdf2." + d.name, saltLength: 32,
		cost: cost{Iterations: 600_000, Hash: "sha512", KeyLength: 32},
	}
	if err := errors.Join(
		b.decode(arguments["passphrase"], &m.passphrase),
		b.decode(arguments["iterations"], &m.cost.Iterations),
		b.decode(arguments["hash_function"], &m.cost.Hash),
		b.decode(arguments["key_length"], &m.cost.KeyLength),
		b.decode(arguments["salt_length"], &m.saltLength),
		b.decode(arguments["encrypted_metadata_alias"], &m.metaKey),
	); err != nil {
		return nil, err
	}
	const asTofu = "Correct the key provider; tofu has the same rule."
	if len(m.passphrase) < minPassphrase {
		return nil, invalid(arguments["passphrase"].Range,
			"The passphrase must have at least %d bytes.", minPassphrase).
			Then(asTofu)
	}
	if m.cost.Iterations < minIterations {
		return nil, invalid(arguments["iterations"].Range, "There must be at least %d iterations.", minIterations).
			Then(asTofu)
	}
	if err := (parameters{cost: m.cost}).check(m.saltLength, m.cost.Iterations); err != nil {
		return nil, invalid(d.at(), "In this key provider, %w.", err).Then("Correct the key provider.")
	}
	return m, nil
}

// follow returns the declaration that an argument refers to. A reference
// evaluates to its own address, so in JSON it may be bare or interpolated.
func (b builder) follow(attribute *hcl.Attribute, kind string) (*declaration, error) {
	value, err := b.evaluate(attribute)
	if err != nil && len(outside(attribute.Expr)) > 0 {
		return nil, err
	}
	if err == nil && value.Type() == cty.String && !value.IsNull() {
		if d := b.declared[value.AsString()]; d != nil && d.kind == kind {
			return d, nil
		}
	}
	return nil, b.incomplete(attribute.Range, attribute.Name+" refers to no declared "+kind,
		"Declare the "+kind+" block, and refer to it as "+kind+".TYPE.NAME.")
}

// outside returns the references of expr to anything but key providers and methods.
func outside(expr hcl.Expression) []hcl.Traversal {
	return slices.DeleteFunc(expr.Variables(), func(t hcl.Traversal) bool {
		return t.RootName() == "key_provider" || t.RootName() == "method"
	})
}

func (b builder) evaluate(attribute *hcl.Attribute) (cty.Value, error) {
	ctx := &hcl.EvalContext{}
	if b.scope != nil {
		parent, err := b.scope(outside(attribute.Expr))
		if err != nil && attribute.Range.Filename == Variable {
			return cty.NilVal, invalid(attribute.Range, "%s refers to something that has no value.", attribute.Name).
				Then("Put text in quotes, and refer only to variables and locals that are known before planning.")
		}
		if err != nil {
			return cty.NilVal, err
		}
		ctx = parent.NewChild()
	}
	ctx.Variables = map[string]cty.Value{"key_provider": b.addresses("key_provider"), "method": b.addresses("method")}
	value, diags := attribute.Expr.Value(ctx)
	if diags.HasErrors() {
		return cty.NilVal, fromHCL(diags,
			"Correct the expression for "+attribute.Name+". In text, write $${ for a literal ${.")
	}
	value, _ = value.UnmarkDeep()
	if !value.IsWhollyKnown() {
		return cty.NilVal, invalid(attribute.Range, "%s is not known before planning.", attribute.Name).
			Then("Refer only to variables, and to locals made from them.")
	}
	return value, nil
}

// addresses returns an object in which TYPE.NAME is the address of that declaration.
func (b builder) addresses(kind string) cty.Value {
	names := map[string]map[string]cty.Value{}
	for address, d := range b.declared {
		if d.kind != kind {
			continue
		}
		if names[d.typ] == nil {
			names[d.typ] = map[string]cty.Value{}
		}
		names[d.typ][d.name] = cty.StringVal(address)
	}
	types := map[string]cty.Value{}
	for typ, values := range names {
		types[typ] = cty.ObjectVal(values)
	}
	return cty.ObjectVal(types)
}

// decode stores an argument in the Go value that into points to. One that is absent or null leaves it alone.
func (b builder) decode(attribute *hcl.Attribute, into any) error {
	if attribute == nil {
		return nil
	}
	value, err := b.evaluate(attribute)
	if err != nil || value.IsNull() {
		return err
	}
	want, err := gocty.ImpliedType(into)
	if err != nil {
		return err
	}
	if value, err = convert.Convert(value, want); err != nil || gocty.FromCtyValue(value, into) != nil {
		return invalid(attribute.Range, "%s has the wrong type, or is out of range.", attribute.Name).
			Then("Give it a %s.", want.FriendlyName())
	}
	return nil
}
