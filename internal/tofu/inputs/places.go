package inputs

import (
	"strconv"

	"github.com/hashicorp/hcl/v2"

	"fleet.vms/internal/fault"
)

// places is where a value and its parts were written.
type places struct {
	place fault.Place
	parts map[string]*places
}

func at(source string) *places { return &places{place: fault.Place{File: source}} }

// placesOf indexes an expression. It warns of a key given twice, of which HCL silently keeps the last.
func placesOf(r hcl.Range, e hcl.Expression, warnings *fault.List) *places {
	p := &places{place: fault.At(r)}
	e = hcl.UnwrapExpression(e)
	if mapping, ok := e.(interface{ ExprMap() []hcl.KeyValuePair }); ok {
		for _, pair := range mapping.ExprMap() {
			value, _ := pair.Key.Value(nil)
			key := keyText(value)
			if first := p.parts[key]; first != nil && key != "" {
				*warnings = append(*warnings, fault.Config(pair.Key.Range(), "Key given twice",
					"%q is also at line %d. Only this last one counts.", key, first.place.Line).
					Then("Rename or remove one of them."))
			}
			p.put(key, placesOf(pair.Key.Range(), pair.Value, warnings))
		}
	}
	if list, ok := e.(interface{ ExprList() []hcl.Expression }); ok {
		for i, item := range list.ExprList() {
			p.put(strconv.Itoa(i), placesOf(item.StartRange(), item, warnings))
		}
	}
	return p
}

func (p *places) put(key string, part *places) {
	if p.parts == nil {
		p.parts = map[string]*places{}
	}
	p.parts[key] = part
}

// find follows keys as far as they were written out.
func (p *places) find(keys []string) fault.Place {
	for _, key := range keys {
		if p.parts[key] == nil {
			break
		}
		p = p.parts[key]
	}
	return p.place
}
