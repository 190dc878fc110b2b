package change

import (
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"
)

// Differing returns the innermost attributes at which two values of one type differ.
// It enters a list of blocks only if that has the same length on both sides.
func Differing(a, b cty.Value) []cty.Path { return differing(nil, a, b) }

func differing(at cty.Path, a, b cty.Value) (paths []cty.Path) {
	t := a.Type()
	switch {
	case a.RawEquals(b):
	case !present(a) || !present(b):
		paths = append(paths, at)
	case t.IsObjectType():
		for _, name := range slices.Sorted(maps.Keys(t.AttributeTypes())) {
			paths = append(paths, differing(at.GetAttr(name), a.GetAttr(name), b.GetAttr(name))...)
		}
	case t.IsListType() && t.ElementType().IsObjectType() && a.LengthInt() == b.LengthInt():
		for key, block := range a.Elements() {
			paths = append(paths, differing(at.Index(key), block, b.Index(key))...)
		}
	default:
		paths = append(paths, at)
	}
	return paths
}
