package impact

import (
	"testing"

	"fleet.vms/internal/proxmox/internal/guest"
	"fleet.vms/internal/proxmox/internal/guest/guesttest"
)

func TestMendsTakeNoRealEditForAnEcho(t *testing.T) {
	keys := func(list string) string { return `initialization = [{user_account = [{keys = [` + list + `]}]}]` }
	domain := func(name string) string { return `initialization = [{dns = [{domain = "` + name + `"}]}]` }
	mac := func(address string) string { return `network_device = [{mac_address = "` + address + `"}]` }
	const off, on = `watchdog = [{enabled = false, action = "none"}]`, `watchdog = [{enabled = true, action = "none"}]`
	for name, test := range map[string]struct {
		prior, config string
		same          bool
	}{
		"keys in one text":        {keys(`"a", "b"`), keys(`"a\r\nb\n"`), true},
		"a key fewer":             {keys(`"a", "b"`), keys(`"a\n"`), false},
		"keys in another order":   {keys(`"a", "b"`), keys(`"b", "a"`), false},
		"a key that is not known": {keys(`"a"`), keys(`"a", unknown`), false},
		"spaces around a domain":  {domain("a.org"), domain(" a.org "), true},
		"a domain of one space":   {domain(""), domain(" "), false},
		"an emptied domain":       {domain("a.org"), domain(""), false},
		"spaces around arguments": {`kvm_arguments = "-x"`, `kvm_arguments = "-x "`, true},
		"a MAC in lower case":     {mac("BC:24:11:00:00:0A"), mac("bc:24:11:00:00:0a"), true},
		"another MAC":             {mac("BC:24:11:00:00:0A"), mac("bc:24:11:00:00:0b"), false},
		"a watchdog that is off":  {off, `watchdog = [{enabled = false, action = "reset"}]`, true},
		"a watchdog switched off": {on, off, false},
		"a card switched off":     {`network_device = [{enabled = true}]`, `network_device = [{enabled = false}]`, false},
		"first in the order":      {`startup = []`, `startup = [{order = 0}]`, false},
		"a clone's own sound":     {`clone = [{vm_id = 9}], audio_device = []`, `audio_device = [{enabled = false}]`, false},
	} {
		prior, config := guesttest.Value(t, test.prior), guesttest.Value(t, test.config)
		want := config
		if test.same {
			want = prior
		}
		if got := Attainable(guest.VMType, prior, config, config); !got.RawEquals(want) {
			t.Errorf("%s: got %#v", name, got)
		}
	}
}
