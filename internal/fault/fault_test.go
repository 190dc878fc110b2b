package fault

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestAllKeepsEveryBranchAndTellsEachFaultOnce(t *testing.T) {
	first := New(Remote, "First", "because %w", io.EOF).In(Place{"a.tf", 3}).Then("Mend it.")
	twin := *first
	err := fmt.Errorf("while planning: %w", errors.Join(first, errors.Join(&twin, errors.New("plain"))))
	got := All(err).Err()
	const want = "First (a.tf line 3)\nbecause EOF\nMend it.\nplain"
	if got.Error() != want || !errors.Is(got, io.EOF) {
		t.Errorf("got %q, want %q with its cause", got, want)
	}
}

func TestNearest(t *testing.T) {
	names := []string{"memory_mb", "balloon_mb", "cores", "vlan_id", "vm_id", "db01", "web01"}
	for word, want := range map[string]string{
		"memory": "memory_mb", "memroy_mb": "memory_mb", "Cores": "cores",
		"vmid": "vm_id", "colour": "", "wbe01": "web01",
	} {
		if got := Nearest(word, names); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}
