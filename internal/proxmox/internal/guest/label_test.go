package guest

import (
	"testing"

	"fleet.vms/internal/tofu/addr"
)

func TestOnlyANumberedLabelInTheRootModuleNamesAHost(t *testing.T) {
	for address, want := range map[string]string{
		VMType + ".web--105":                         "web-105",
		ContainerType + ".Web--105":                  "web-105",
		VMType + "." + Label("1.example.com--105"):   "1.example.com-105",
		VMType + "." + Label("xn--bcher-kva--12345"): "xn--bcher-kva-12345",
		VMType + ".web-105":                          "",
		VMType + ".web--1":                           "",
		VMType + ".web--105[0]":                      "",
		"module.a." + VMType + ".web--105":           "",
		"terraform_data.web--105":                    "",
	} {
		at, err := addr.ParseInstance(address)
		if got := LabelledHost(at); err != nil || got != want {
			t.Errorf("%s is the host %q, not %q: %v", address, got, want, err)
		}
	}
}
