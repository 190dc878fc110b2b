package guest

import (
	"testing"
	"time"

	"github.com/zclconf/go-cty/cty"
)

func TestGraceEndsBeforeTheProviderGivesUp(t *testing.T) {
	for _, c := range []struct {
		shutdown, stop int64
		want           time.Duration
	}{
		{1800, 300, 0}, // the provider's defaults
		{60, 300, 0},
		{300, 301, 0},
		{300, 360, 5 * time.Minute},
	} {
		vm := cty.ObjectVal(map[string]cty.Value{
			"timeout_shutdown_vm": cty.NumberIntVal(c.shutdown), "timeout_stop_vm": cty.NumberIntVal(c.stop),
		})
		if got := Grace(Of(vm)); got != c.want {
			t.Errorf("a shutdown of %d s and a stop of %d s give %s, want %s", c.shutdown, c.stop, got, c.want)
		}
	}
}
