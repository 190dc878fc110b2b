package request

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestProviderEnvStaysUnsetOrSet(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ given, want []string }{
		{nil, nil},
		{[]string{}, []string{}},
		{[]string{" "}, []string{}},
		{[]string{"PROXMOX_VE_*", " https_proxy", ""}, []string{"PROXMOX_VE_*", "https_proxy"}},
	} {
		req, err := resolved(t, func(r *Request) { r.ProviderEnv = tc.given })
		if diff := cmp.Diff(tc.want, req.ProviderEnv); err != nil || diff != "" {
			t.Errorf("%q: error %v (-want +got):\n%s", tc.given, err, diff)
		}
	}
}

func TestRefusedProviderEnv(t *testing.T) {
	t.Parallel()
	for entry, want := range map[string]string{
		"TOKEN=s3cret": "Entry 2 has a value",
		"AWS_[A-Z":     `"AWS_[A-Z" is not a variable's name`,
		"A B":          "with commas between",
		"$HTTPS_PROXY": "is not a variable's name",
	} {
		_, err := resolved(t, func(r *Request) { r.ProviderEnv = []string{"LANG", entry} })
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v, want %q and no secret", entry, err, want)
		}
	}
}
