package request

import "regexp"

// BackendConfig is what tofu init gets by -backend-config. Of two entries that set one name, the later wins.
// An entry is a map[string]any as encoding/json decodes it, or a string: NAME=VALUE, a JSON object or a file's path.
type BackendConfig []any

var secretSetting = regexp.MustCompile(`(?i)password|secret|token$|private_key|customer_key|^authorization$|^conn_str$`)

// IsSecretSetting reports whether a backend's setting of this name, or such a part of one, holds a secret.
func IsSecretSetting(name string) bool { return secretSetting.MatchString(name) }
