package api

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"golang.org/x/net/http/httpguts"
)

// headersVariable holds NAME=VALUE pairs, with commas between them.
const headersVariable = "PROXMOX_VE_API_HEADERS"

// readHeaders returns what a proxy in front of Proxmox asks of each request. As in the provider,
// api_headers hides the variable even if it is empty. No error quotes them: they are credentials.
func readHeaders(block cty.Value, variable string) (map[string]string, error) {
	headers := map[string]string{}
	if given := attribute(block, "api_headers"); !given.IsNull() && given.CanIterateElements() {
		given, _ = given.UnmarkDeep()
		for name, value := range given.AsValueMap() {
			if value.IsKnown() && !value.IsNull() {
				headers[name] = value.AsString()
			}
		}
		return headers, checkHeaders(headers, "api_headers")
	}
	var err error
	for i, pair := range strings.Split(variable, ",") {
		name, value, found := strings.Cut(pair, "=")
		switch {
		case found:
			headers[strings.TrimSpace(name)] = strings.TrimSpace(value)
		case strings.TrimSpace(pair) != "":
			err = fmt.Errorf("entry %d of %s is not of the form NAME=VALUE", i+1, headersVariable)
		}
	}
	if err != nil {
		return headers, err
	}
	return headers, checkHeaders(headers, headersVariable)
}

func checkHeaders(headers map[string]string, source string) error {
	for name, value := range headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("a name or a value in %s has a character that HTTP does not allow there", source)
		}
	}
	return nil
}

// headerSecrets returns the headers' values, those of the variable too if the block hides it.
func headerSecrets(block cty.Value) []string {
	own, _ := readHeaders(block, "")
	inherited, _ := readHeaders(cty.NilVal, os.Getenv(headersVariable))
	return slices.AppendSeq(slices.Collect(maps.Values(own)), maps.Values(inherited))
}
