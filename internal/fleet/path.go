package fleet

import (
	"strings"

	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/plain"
)

func formatPath(path cty.Path) string {
	var names []string
	for _, step := range path {
		name, _ := plain.StepName(step)
		names = append(names, name)
	}
	return strings.Join(names, ".")
}
