package main

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// settings are the user's variables. settings.sh has checked their form, and explains each fault.
type settings struct {
	endpoint            *url.URL
	token               string
	insecure            bool
	node, store, bridge string
	first, last         int      // the range of VMIDs
	rows                []string // none means all
}

func readSettings(getenv func(string) string) (settings, error) {
	s := settings{
		token: getenv("PROXMOX_VE_API_TOKEN"), node: getenv("NODE"), store: getenv("STORE"), bridge: getenv("BRIDGE"),
		insecure: slices.Contains([]string{"true", "1"}, getenv("PROXMOX_VE_INSECURE")),
		rows:     strings.Fields(strings.ReplaceAll(getenv("ROWS"), ",", " ")),
	}
	endpoint, badURL := url.Parse(getenv("PROXMOX_VE_ENDPOINT"))
	_, badRange := fmt.Sscanf(getenv("VMIDS"), "%d-%d", &s.first, &s.last)
	if badURL != nil || badRange != nil || endpoint.Scheme != "https" || s.first >= s.last ||
		slices.Contains([]string{endpoint.Host, s.token, s.node, s.store, s.bridge}, "") {
		return s, errors.New("a setting is missing or malformed. Run `make test-proxmox`, which says which")
	}
	s.endpoint = &url.URL{Scheme: endpoint.Scheme, Host: endpoint.Host}
	return s, nil
}

func (s settings) vmids() []int {
	var ids []int
	for id := s.first; id <= s.last; id++ {
		ids = append(ids, id)
	}
	return ids
}

// addresses matches what a failed connection quotes: where the endpoint's name led, and the caller's own address.
var addresses = regexp.MustCompile(`\b\d{1,3}(\.\d{1,3}){3}:\d+|\[[0-9A-Fa-f:.]+(%\w+)?\]:\d+`)

// mask takes the token out of text.
func (s settings) mask(text string) string {
	split := strings.LastIndexByte(s.token, '=')
	for _, secret := range []string{s.token, s.token[split+1:], s.token[:max(split, 0)]} {
		if secret != "" {
			text = strings.NewReplacer(secret, "(token)", url.PathEscape(secret), "(token)").Replace(text)
		}
	}
	return text
}

// anonymous also takes out the endpoint's host, for text that is meant for a bug report.
func (s settings) anonymous(text string) string {
	text = addresses.ReplaceAllString(s.mask(text), "(address)")
	host := regexp.MustCompile(`(^|[^\w-])` + regexp.QuoteMeta(s.endpoint.Hostname()) + `($|[^\w-])`)
	return host.ReplaceAllString(text, "${1}(host)${2}")
}
