package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/spf13/cobra"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/project"
	"fleet.vms/internal/tofu/schema"
)

func init() { register(schemaCommand) }

func schemaCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "schema [TYPE]",
		Short: "Print a resource type's attributes, or list the types",
		Long: `Print a resource type's attributes as the configuration's provider has them, or list
the types. A data source is data.TYPE. With no configuration named, the starter's provider
answers. No variable, secret or server is needed.`,
		Example: `  fleet-vms schema proxmox_virtual_environment_vm
  fleet-vms schema data.local_file --config-dir ../fleet-opentofu --json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	req := projectFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		types, err := project.Schemas(cmd.Context(), *req, a.progress)
		switch {
		case err != nil:
			return err
		case len(args) == 0 && a.json:
			return a.printJSON(types.Names())
		case len(args) == 0:
			a.say(types.Names()...)
			return nil
		}
		resource, err := types.Find(args[0])
		if err != nil {
			return err
		}
		rows := blockRows("", resource.Block)
		if a.json {
			return a.printJSON(map[string]any{"type": args[0], "version": resource.Version, "attributes": rows})
		}
		return a.printSchema(rows)
	}
	return cmd
}

// schemaRow is an attribute or a block. Its name is a path, such as disk.size.
type schemaRow struct {
	Name        string   `json:"name"`
	Type        string   `json:"type"`
	Flags       []string `json:"flags"`
	Description string   `json:"description,omitempty"`
}

func (a *app) printSchema(rows []schemaRow) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		summary, _, _ := strings.Cut(row.Description, "\n")
		if end := strings.Index(summary, ". "); end > 0 {
			summary = summary[:end+1]
		}
		flags := strings.Join(row.Flags, ", ")
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", row.Name, row.Type, flags, summary) // Flush returns the error.
	}
	err := table.Flush()
	for line := range strings.Lines(text.String()) {
		a.say(strings.TrimSpace(line))
	}
	return err
}

// setFlags returns the names that are true, with what says whether to write the attribute first.
func setFlags(flags map[string]bool) []string {
	order := []string{"required", "optional", "computed", "sensitive", "write-only", "deprecated"}
	return slices.DeleteFunc(order, func(name string) bool { return !flags[name] })
}

func blockRows(prefix string, b *schema.Block) []schemaRow {
	rows := []schemaRow{}
	for name, a := range b.Attributes {
		kind, fields := typeRows(prefix+name, a.Type)
		if a.Nested != nil {
			fields = blockRows(prefix+name+".", a.Nested.Block)
		}
		rows = append(append(rows, fields...), schemaRow{prefix + name, kind, setFlags(map[string]bool{
			"required": a.Required, "optional": a.Optional, "computed": a.Computed,
			"sensitive": a.Sensitive, "write-only": a.WriteOnly, "deprecated": a.Deprecated,
		}), a.Description})
	}
	for name, n := range b.Blocks {
		kind := "block"
		if n.Many() && n.MaxItems != 1 {
			kind = string(n.Nesting) + " of blocks"
		}
		flags := setFlags(map[string]bool{
			"required": n.MinItems > 0, "optional": n.MinItems == 0, "deprecated": n.Deprecated,
		})
		rows = append(rows, blockRows(prefix+name+".", n.Block)...)
		rows = append(rows, schemaRow{prefix + name, kind, flags, n.Description})
	}
	slices.SortFunc(rows, func(a, b schemaRow) int { return strings.Compare(a.Name, b.Name) })
	return rows
}

// typeRows names a type briefly, and gives the fields of an object in it rows of their own.
func typeRows(name string, t cty.Type) (kind string, fields []schemaRow) {
	switch {
	case t.IsCollectionType():
		collection, _, _ := strings.Cut(typeexpr.TypeString(t), "(")
		kind, fields = typeRows(name, t.ElementType())
		return collection + "(" + kind + ")", fields
	case !t.IsObjectType():
		return typeexpr.TypeString(t), nil
	}
	for _, field := range slices.Sorted(maps.Keys(t.AttributeTypes())) {
		kind, inner := typeRows(name+"."+field, t.AttributeType(field))
		fields = append(append(fields, inner...), schemaRow{Name: name + "." + field, Type: kind, Flags: []string{}})
	}
	return "object", fields
}
