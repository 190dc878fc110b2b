package config

import (
	"slices"

	"github.com/hashicorp/hcl/v2"

	"fleet.vms/internal/fault"
)

// Provisioner is a provisioner block of a resource, or of a removed block.
type Provisioner struct {
	Body      *Body
	OnDestroy bool // when = destroy
	Continues bool // on_failure = continue
	Range     hcl.Range
	// Unsupported, if set, refuses a run that would execute it. It is nil for local-exec.
	Unsupported error

	connection []*Body
}

var provisionerSchema = schemaOf([]string{"when", "on_failure"}, "connection")

// playsInstead says, for each provisioner that needs a connection, what does its work in a play.
var playsInstead = map[string]string{
	"remote-exec": "ansible.builtin.shell for inline, and ansible.builtin.script for script or scripts",
	"file":        "ansible.builtin.copy, with src or content, and dest",
}

func (d *decoder) provisioners(blocks hcl.Blocks) []*Provisioner {
	var all []*Provisioner
	for _, b := range blocks.OfType("provisioner") {
		content, body := d.split(b.Body, provisionerSchema)
		p := &Provisioner{
			Body: body, Range: b.DefRange, connection: d.connection(content.Blocks),
			OnDestroy: d.keyword(content.Attributes["when"], "create", "destroy") == "destroy",
			Continues: d.keyword(content.Attributes["on_failure"], "fail", "continue") == "continue",
		}
		switch name := b.Labels[0]; {
		case playsInstead[name] != "":
			p.Unsupported = remoteProvisioner(p, name)
		case name != "local-exec":
			p.Unsupported = unsupported(p.Range, "The provisioner "+name, "Use local-exec, or do that work in a play.")
		}
		if p.OnDestroy {
			d.checkDestroyRefs(slices.Concat(body.Refs, refsOf(p.connection)))
		}
		all = append(all, p)
	}
	return all
}

func remoteProvisioner(p *Provisioner, name string) error {
	when := "after this one, which begins with ansible.builtin.wait_for_connection"
	if p.OnDestroy {
		when = "before this one"
	}
	return fault.Config(p.Range, "Not supported",
		"This run would execute a %s provisioner, which is not supported by fleet.vms.", name).
		Then("Take the block out, and do its work in a play %s. Use %s.", when, playsInstead[name])
}

// connection returns the bodies of the connection blocks. No connection is ever made, but what they
// refer to is among the dependencies.
func (d *decoder) connection(blocks hcl.Blocks) []*Body {
	var bodies []*Body
	for i, b := range blocks.OfType("connection") {
		if i > 0 {
			d.fail(b.DefRange, "Duplicate connection block", "Merge it into the first.")
		}
		_, body := d.split(b.Body, schemaOf(nil))
		bodies = append(bodies, body)
	}
	return bodies
}

func refsOf(bodies []*Body) (refs []Ref) {
	for _, body := range bodies {
		refs = append(refs, body.Refs...)
	}
	return refs
}

// keyword returns which of two words an argument is, or "" if it is not set.
func (d *decoder) keyword(attr *hcl.Attribute, one, other string) string {
	if attr == nil {
		return ""
	}
	word := hcl.ExprAsKeyword(unquoted(attr.Expr))
	if word != one && word != other {
		d.fail(attr.Range, "Invalid "+attr.Name, "It must be %s or %s.", one, other)
	}
	return word
}

// checkDestroyRefs refuses what may be gone by the time that a destroy provisioner runs.
func (d *decoder) checkDestroyRefs(refs []Ref) {
	for _, ref := range refs {
		if slices.Contains([]RefKind{RefVariable, RefLocal, RefResource, RefCall}, ref.Kind) ||
			ref.Kind == RefEach && ref.Name == "value" {
			d.faults.Add(fault.Config(ref.Range, "Invalid reference from destroy provisioner",
				"It can use only self, count.index, each.key, path and the workspace.").
				Then("Keep the value in an argument of the resource, and read it from self."))
		}
	}
}

// CreateRefs returns what r's connection and the provisioners of its create mention, other than r itself.
func (r *Resource) CreateRefs() []Ref {
	refs := refsOf(r.connection)
	for _, p := range r.Provisioners {
		if !p.OnDestroy {
			refs = slices.Concat(refs, p.Body.Refs, refsOf(p.connection))
		}
	}
	return slices.DeleteFunc(refs, r.IsNamedBy)
}

// IsNamedBy reports whether a reference within r's module is to r.
func (r *Resource) IsNamedBy(ref Ref) bool { return ref.Kind == RefResource && ref.Resource == r.Addr }

func (l *linker) provisioners(r *Resource) {
	locals := append(r.locals(), RefSelf)
	l.refer(&r.Node, r.Module, r.CreateRefs(), locals)
	for _, p := range r.Provisioners {
		// What is left adds no edge: a provisioner may name its own resource.
		l.refer(&Node{}, r.Module, slices.DeleteFunc(slices.Clone(p.Body.Refs), func(ref Ref) bool {
			return !p.OnDestroy && !r.IsNamedBy(ref)
		}), locals)
	}
}
