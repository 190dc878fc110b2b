package config

import (
	"fmt"
	"strings"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/hcl/v2"

	"fleet.vms/internal/fault"
)

// This file decodes what a module says of the language that it needs.

const edition = "tofu2024"

var languageSchema = schemaOf([]string{"edition", "experiments"}, "compatible_with")

func (d *decoder) language(b *hcl.Block) {
	content := d.content(b.Body, languageSchema)
	if attr := content.Attributes["edition"]; attr != nil && hcl.ExprAsKeyword(attr.Expr) != edition {
		d.fail(attr.Range, "Unsupported language edition", "The only edition is %s, without quotes.", edition)
	}
	d.experiments(content.Attributes["experiments"])
	var constraint *hcl.Attribute
	for _, inner := range content.Blocks {
		if constraint != nil {
			d.fail(inner.DefRange, "Duplicate compatible_with block",
				"Merge it into the one at %s.", fault.At(constraint.Range))
		}
		constraint = peek(inner.Body, "opentofu") // Other arguments are for other programs.
		if f := d.unmetVersion(constraint); f != nil {
			d.faults.Add(f.Then("Widen the constraint, if the module allows it."))
		}
	}
}

func (d *decoder) experiments(attr *hcl.Attribute) {
	if len(d.list(attr)) > 0 {
		d.faults.Add(unsupported(attr.Range, "A language experiment", "Remove the experiments argument."))
	}
}

// requiredVersion follows OpenTofu 1.12: in a .tf file the constraint may be meant for Terraform, and refuses nothing.
func (d *decoder) requiredVersion(attr *hcl.Attribute) {
	switch f := d.unmetVersion(attr); {
	case f == nil:
	case strings.HasSuffix(strings.TrimSuffix(attr.Range.Filename, ".json"), ".tofu"):
		d.faults.Add(f.Then("Widen required_version, if the module allows it."))
	default:
		f.Summary = "required_version is not met"
		d.module.Warnings.Add(f.Then("It is taken to be meant for Terraform, and is passed over."))
	}
}

// unmetVersion returns a fault if no OpenTofu of our language, 1.6 to 1.12, meets a constraint.
func (d *decoder) unmetVersion(attr *hcl.Attribute) *fault.Fault {
	text := d.text(attr)
	if text == "" {
		return nil
	}
	constraint, err := version.NewConstraint(text)
	if err != nil {
		d.fail(attr.Range, "Invalid "+attr.Name, "%q is not a version constraint, such as \">= 1.9\".", text)
		return nil
	}
	for minor := 12; minor >= 6; minor-- {
		for patch := range 20 {
			if constraint.Check(version.Must(version.NewVersion(fmt.Sprintf("1.%d.%d", minor, patch)))) {
				return nil
			}
		}
	}
	return fault.Config(attr.Range, "Unsupported OpenTofu version",
		"The module asks for %q, and fleet.vms stands in for 1.6 to 1.12.", text)
}
