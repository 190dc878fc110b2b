package describe

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/tofu/change"
	"fleet.vms/internal/tofu/schema"
)

// order is that in which people look for things, at any depth. What it does not name follows by the alphabet.
var order = strings.Fields(`name hostname node_name vm_id pool_id tags template unprivileged started on_boot
	start_on_boot protection migrate bios machine scsi_hardware boot_order description
	enabled device interface volume path datastore_id size bridge vlan_id address cores sockets type dedicated username
	operating_system cpu memory agent features efi_disk tpm_state disk mount_point cdrom network_device
	network_interface initialization ip_config dns user_account`)

// noise is what the provider works out by itself, though it may be written.
var noise = strings.Fields("id mac_addresses path_in_datastore file_format")

// stated is written even where it is the default, since nobody would guess it.
var stated = strings.Fields("interface datastore_id size bridge device dedicated")

func inOrder(a, b string) int {
	rank := func(name string) uint { return uint(slices.Index(order, name)) } // -1 becomes the largest
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
}

// Text returns the block, under a comment with what it leaves alone. provider is empty for the default one.
func (d *Draft) Text(label string, provider hcl.Traversal) []byte {
	file := hclwrite.NewEmptyFile()
	if len(d.notes) > 0 {
		file.Body().AppendUnstructuredTokens(comment("Left alone in Proxmox, and not managed by this block:"))
		for _, note := range d.notes {
			file.Body().AppendUnstructuredTokens(comment("- " + note))
		}
	}
	body := file.Body().AppendNewBlock("resource", []string{d.source.Type(), label}).Body()
	if len(provider) > 0 {
		body.SetAttributeTraversal("provider", provider)
		body.AppendNewline()
	}
	d.write(body, nil, d.schema, d.value, guest.Of(d.defaults))
	body.AppendNewline()
	lifecycle := body.AppendNewBlock("lifecycle", nil).Body()
	// tofu asks no consent to replace a guest, as for a container's new mount, and this block could only make a blank one.
	lifecycle.SetAttributeValue("prevent_destroy", cty.True)
	if len(d.ignored) > 0 {
		lifecycle.SetAttributeRaw("ignore_changes", d.ignoreList())
	}
	return file.Bytes()
}

// write fills in one block: its arguments, and then the blocks in it.
func (d *Draft) write(body *hclwrite.Body, at cty.Path, b *schema.Block, v cty.Value, defaults guest.Value) {
	if v.IsNull() {
		return
	}
	var blocks []string
	for _, name := range slices.SortedFunc(maps.Keys(v.Type().AttributeTypes()), inOrder) {
		switch a := b.Attributes[name]; {
		case d.omits(at.GetAttr(name)):
		case inner(b, name) != nil:
			blocks = append(blocks, name)
		case a == nil:
		case a.Required && v.GetAttr(name).IsNull() && a.Type == cty.String:
			body.SetAttributeValue(name, cty.StringVal(""))
		case isWritten(name, a, guest.Of(v), defaults.Get(name)):
			if name == "timeout_shutdown_vm" {
				body.AppendNewline()
				body.AppendUnstructuredTokens(comment("It has no agent. With these, fleet-vms shuts it down cleanly."))
			}
			body.SetAttributeRaw(name, tokensFor(name, v.GetAttr(name)))
		}
	}
	for _, name := range blocks {
		for i, block := range guest.Of(v).Get(name).List() {
			if len(at) == 0 {
				body.AppendNewline()
			}
			if name == "console" {
				body.AppendUnstructuredTokens(comment("The provider reads this block of every container."))
			}
			nested := body.AppendNewBlock(name, nil).Body()
			d.write(nested, at.GetAttr(name).IndexInt(i), inner(b, name), block.Cty(), defaults.Get(name))
		}
	}
}

func isWritten(name string, a *schema.Attribute, block, byDefault guest.Value) bool {
	v := block.Get(name).Cty()
	switch {
	case v.IsNull() || a.Sensitive || a.Deprecated || !a.Required && !a.Optional:
		return false
	case name == "path_in_datastore": // A disk of the node has nothing else to go by.
		return block.Get("datastore_id").Text() == ""
	case name == "upgrade": // Its default is Proxmox's, and so in no plan.
		return v.False()
	case slices.Contains(noise, name) && a.Computed:
		return false
	case a.Required || slices.Contains(stated, name) && !isZero(v):
		return true
	case byDefault.Set() && !v.CanIterateElements():
		return !v.Equals(byDefault.Cty()).True()
	}
	return !isZero(v)
}

func isZero(v cty.Value) bool {
	if v.IsNull() || v.CanIterateElements() {
		return v.IsNull() || v.LengthInt() == 0
	}
	return slices.ContainsFunc([]cty.Value{cty.StringVal(""), cty.Zero, cty.False}, func(zero cty.Value) bool {
		return v.Equals(zero).True()
	})
}

// longList is the width from which a list gets a line for each element, as ssh keys do.
const longList = 80

func tokensFor(name string, v cty.Value) hclwrite.Tokens {
	if name == "description" {
		return description(v.AsString())
	}
	tokens := hclwrite.TokensForValue(v)
	if !v.Type().IsListType() || len(tokens.Bytes()) < longList {
		return tokens
	}
	var lines []hclwrite.Tokens
	for _, element := range v.Elements() {
		lines = append(lines, hclwrite.TokensForValue(element))
	}
	return listOfLines(lines)
}

// sameText reports whether two texts differ at most in a last line end, which the provider adds or trims.
func sameText(a, b string) bool { return strings.TrimSuffix(a, "\n") == strings.TrimSuffix(b, "\n") }

var escapeTemplate = strings.NewReplacer("${", "$${", "%{", "%%{")

// description writes several lines as a heredoc, if that reads back as the same text.
func description(text string) hclwrite.Tokens {
	text = strings.TrimSuffix(text, "\n")
	invisible := func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsPrint(r) }
	if strings.Contains(text, "\n") && !strings.ContainsFunc(text, invisible) {
		var lines strings.Builder
		for line := range strings.Lines(escapeTemplate.Replace(text) + "\n") {
			if strings.TrimSpace(line) != "" { // HCL takes no indent off a blank line.
				lines.WriteString("    ")
			}
			lines.WriteString(line)
		}
		heredoc := hclwrite.Tokens{
			token(hclsyntax.TokenOHeredoc, "<<-EOT\n"), token(hclsyntax.TokenStringLit, lines.String()),
			token(hclsyntax.TokenCHeredoc, "  EOT"),
		}
		if readsAs(heredoc, text+"\n") {
			return heredoc
		}
	}
	return hclwrite.TokensForValue(cty.StringVal(text))
}

func readsAs(tokens hclwrite.Tokens, text string) bool {
	file, diags := hclsyntax.ParseConfig([]byte("text = "+string(tokens.Bytes())+"\n"), "", hcl.InitialPos)
	if diags.HasErrors() {
		return false
	}
	all, diags := file.Body.JustAttributes()
	if diags.HasErrors() || len(all) != 1 {
		return false
	}
	v, diags := all["text"].Expr.Value(nil)
	return !diags.HasErrors() && v.RawEquals(cty.StringVal(text))
}

func (d *Draft) ignoreList() hclwrite.Tokens {
	var lines []hclwrite.Tokens
	for i, entry := range d.ignored {
		var line hclwrite.Tokens
		if i == 0 || entry.why != d.ignored[i-1].why {
			line = comment(entry.why)
		}
		lines = append(lines, append(line, token(hclsyntax.TokenIdent, change.Format(entry.path))))
	}
	return listOfLines(lines)
}

func listOfLines(lines []hclwrite.Tokens) hclwrite.Tokens {
	tokens := hclwrite.Tokens{token(hclsyntax.TokenOBrack, "["), token(hclsyntax.TokenNewline, "\n")}
	for _, line := range lines {
		tokens = append(tokens, line...)
		tokens = append(tokens, token(hclsyntax.TokenComma, ","), token(hclsyntax.TokenNewline, "\n"))
	}
	return append(tokens, token(hclsyntax.TokenCBrack, "]"))
}

// comment keeps a text on one line, whatever Proxmox had in it.
func comment(text string) hclwrite.Tokens {
	return hclwrite.Tokens{token(hclsyntax.TokenComment, "# "+strings.Join(strings.Fields(text), " ")+"\n")}
}

func token(kind hclsyntax.TokenType, text string) *hclwrite.Token {
	return &hclwrite.Token{Type: kind, Bytes: []byte(text)}
}
