package seal_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"fleet.vms/internal/storage/seal"
	"fleet.vms/tests/kit/testkit"
)

const (
	secret = "hunter2_hunter2_hunter2"
	plain  = `{"version":4}`

	useMain = "state {\n method = method.aes_gcm.main\n}\n"
	inClear = "method \"unencrypted\" \"clear\" {}\n"
)

// method declares a cheap key provider and its method.
func method(name, passphrase string) string {
	return fmt.Sprintf(`key_provider "pbkdf2" %q {
  passphrase    = %q
  iterations    = 200000
  hash_function = "sha256"
}
method "aes_gcm" %[1]q {
  keys = key_provider.pbkdf2.%[1]s
}
`, name, passphrase)
}

func withFallback(first, second string) string {
	return fmt.Sprintf("state {\n method = method.%s\n fallback {\n method = method.%s\n }\n}\n", first, second)
}

func bodies(t testing.TB, texts ...string) (list []hcl.Body) {
	t.Helper()
	for _, text := range texts {
		file, diags := hclsyntax.ParseConfig([]byte(text), "main.tf", hcl.InitialPos)
		if diags.HasErrors() {
			t.Fatal(diags)
		}
		list = append(list, file.Body)
	}
	return list
}

func scope([]hcl.Traversal) (*hcl.EvalContext, error) {
	return &hcl.EvalContext{Variables: map[string]cty.Value{
		"var": cty.ObjectVal(map[string]cty.Value{"passphrase": cty.StringVal(secret).Mark("sensitive")}),
	}}, nil
}

func parse(t testing.TB, text string, config ...string) *seal.Seal {
	t.Helper()
	s, err := seal.Parse(bodies(t, config...), text, scope)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func sealed(t testing.TB, s *seal.Seal) []byte {
	t.Helper()
	data, err := s.Seal([]byte(plain), seal.Label{Serial: 3, Lineage: "l"})
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func open(t *testing.T, s *seal.Seal, data []byte) seal.Opened {
	t.Helper()
	opened, err := s.Open(data, "It")
	if err != nil || string(opened.Plain) != plain {
		t.Fatalf("got %q, %v", opened.Plain, err)
	}
	return opened
}

func wantFault(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v\nwant %q, and no passphrase", err, want)
	}
}

func TestEveryWayOfWritingTheSettingsGivesTheSameKey(t *testing.T) {
	testkit.OnlyComputes(t)
	t.Parallel()
	whole := method("main", secret) + useMain
	data := sealed(t, parse(t, whole))
	asJSON := func(keys, method string) string {
		return fmt.Sprintf(` {"key_provider":{"pbkdf2":{"main":{"passphrase":%q}}},"method":{"aes_gcm":{"main":{"keys":%q}}},"state":{"method":%q}}`, secret, keys, method)
	}
	for name, s := range map[string]*seal.Seal{
		"CRLF":                   parse(t, strings.ReplaceAll(whole, "\n", "\r\n")),
		"JSON, bare":             parse(t, asJSON("key_provider.pbkdf2.main", "method.aes_gcm.main")),
		"JSON, interpolated":     parse(t, asJSON("${key_provider.pbkdf2.main}", "${method.aes_gcm.main}")),
		"the configuration":      parse(t, "", strings.Replace(whole, `"`+secret+`"`, "var.passphrase", 1)),
		"enforced there":         parse(t, whole, "state {\n enforced = true\n}\nplan {\n enforced = true\n}"),
		"an override file":       parse(t, "", method("main", "another passphrase altogether")+useMain, method("main", secret)),
		"one argument laid over": parse(t, `key_provider "pbkdf2" "main" { passphrase = "`+secret+`" }`, method("main", "another passphrase altogether")+useMain),
		"an alias": parse(t, strings.Replace(method("new", secret), "iterations", "encrypted_metadata_alias = \"key_provider.pbkdf2.main\"\niterations", 1)+
			"state {\n method = method.aes_gcm.new\n}"),
	} {
		t.Run(name, func(t *testing.T) {
			if opened := open(t, s, data); opened.Serial != 3 || opened.Lineage != "l" || opened.Fallback {
				t.Errorf("got %+v", opened)
			}
		})
	}
}

func TestOneKeyOpensAndSealsWithANewNonceEachTime(t *testing.T) {
	testkit.OnlyComputes(t)
	t.Parallel()
	settings := method("main", secret) + useMain
	s := parse(t, settings)
	if s.Derivations() != 0 || !open(t, s, sealed(t, parse(t, settings))).Current {
		t.Fatal("want no derivation before the first use, and the stored key kept")
	}
	first, second := sealed(t, s), sealed(t, s)
	open(t, s, second)
	if s.Derivations() != 1 || string(first) == string(second) {
		t.Errorf("got %d derivations, and\n%s\n%s", s.Derivations(), first, second)
	}
	stronger := parse(t, strings.Replace(settings, "200000", "200001", 1))
	if open(t, stronger, first).Current || !open(t, stronger, sealed(t, stronger)).Current || stronger.Derivations() != 2 {
		t.Error("a key that is weaker than the settings was kept for sealing")
	}
}

func TestFallbacksOpenButNeverSeal(t *testing.T) {
	testkit.OnlyComputes(t)
	t.Parallel()
	old := parse(t, method("main", secret)+useMain)
	both := parse(t, method("main", secret)+method("new", secret+"2")+withFallback("aes_gcm.new", "aes_gcm.main"))
	if !open(t, both, sealed(t, old)).Fallback || open(t, both, sealed(t, both)).Fallback {
		t.Error("Fallback is wrong")
	}
	_, err := old.Open(sealed(t, both), "It")
	wantFault(t, err, `sealed by ["key_provider.pbkdf2.new"]`)
	swapped := parse(t, method("main", secret+"2")+method("old", secret)+withFallback("aes_gcm.main", "aes_gcm.old"))
	_, err = swapped.Open(sealed(t, old), "It")
	wantFault(t, err, `passphrase of "key_provider.pbkdf2.main" in TF_ENCRYPTION. To change it, leave the old one under that name`)
	_, err = both.Open([]byte(plain), "It")
	wantFault(t, err, "in clear text")

	if !open(t, parse(t, method("main", secret)+inClear+withFallback("aes_gcm.main", "unencrypted.clear")), []byte(plain)).Fallback {
		t.Error("clear text was not opened by the fallback")
	}
	leaving := parse(t, method("main", secret)+inClear+withFallback("unencrypted.clear", "aes_gcm.main"))
	if open(t, leaving, sealed(t, old)); string(sealed(t, leaving)) != plain {
		t.Error("the unencrypted method encrypted")
	}
}

func TestBadSettingsAreRefusedWithoutBeingQuoted(t *testing.T) {
	t.Parallel()
	good := method("main", secret) + useMain
	swap := func(old, with string) string { return strings.ReplaceAll(good, old, with) }
	for text, want := range map[string]string{
		secret:                                      "TF_ENCRYPTION line 1",
		secret + " = 1":                             "Unsupported argument",
		`{"` + secret + `": 1}`:                     "Extraneous JSON object property",
		`{"state": ` + secret + `}`:                 "Invalid JSON keyword",
		"encryption {\n" + good + "}":               "no encryption block around them",
		swap("\n", " "):                             "line breaks",
		swap(`"`+secret+`"`, secret):                "TF_ENCRYPTION line 2",
		swap(secret, "${"+secret+"}"):               "write $${",
		swap(secret, "hunter2"):                     "at least 16 bytes",
		swap("200000", `"`+secret+`"`):              "iterations has the wrong type",
		swap("200000", "1000"):                      "at least 200000",
		swap("sha256", secret):                      "sha256 or sha512",
		swap("iterations", secret):                  "takes these arguments alone",
		swap("iterations", "chain"):                 "chain argument of pbkdf2 is not supported",
		swap("pbkdf2", "aws_kms"):                   "A key_provider aws_kms is not supported",
		swap("pbkdf2", secret):                      "A key_provider of this type is not supported",
		swap("aes_gcm", "external"):                 "A method external is not supported",
		swap("pbkdf2.main", "pbkdf2."+secret):       "keys refers to no declared key_provider",
		swap("keys =", "aad = \"hunter2\"\nkeys ="): "aad has the wrong type",
		good + useMain:                              "repeats an earlier one",
		method("main", secret):                      "no method is named",
		method("main", secret) + inClear + withFallback("aes_gcm.main", "unencrypted.clear"): "Encryption is enforced",
	} {
		_, err := seal.Parse(bodies(t, "state {\n enforced = true\n}"), text, scope)
		wantFault(t, err, want)
	}
}

func TestAMissingVariableIsNamed(t *testing.T) {
	t.Setenv(seal.Variable, " \n")
	for config, needs := range map[string]bool{
		"state {\n enforced = true\n}": true,
		useMain:                        true,
		strings.Replace(method("main", secret), "passphrase", "#", 1) + useMain:                true,
		strings.Replace(method("main", secret), `"`+secret+`"`, "var.passphrase", 1) + useMain: false,
		"": false,
	} {
		_, err := seal.New(bodies(t, config), scope)
		if errors.Is(err, seal.ErrNotSet) != needs {
			t.Errorf("%s: got %v, want %t", config, err, needs)
		}
	}
	_, err := parse(t, "").Open([]byte(envelope(`{}`)), "It")
	wantFault(t, err, "TF_ENCRYPTION is not set")
}

func envelope(parameters string) string {
	return fmt.Sprintf(`{"meta":{"key_provider.pbkdf2.main":%q},"encrypted_data":"AAAA","encryption_version":"v0"}`, base64.StdEncoding.EncodeToString([]byte(parameters)))
}

const cheap = `{"salt":"AAAA","iterations":1,"hash_function":"sha256","key_length":32}`

func TestBadEnvelopesAreRefusedBeforeAnyDerivation(t *testing.T) {
	t.Parallel()
	s := parse(t, method("main", secret)+useMain)
	for data, want := range map[string]string{
		envelope(strings.Replace(cheap, ":1,", ":10000001,", 1)): "the limit is 10000000",
		envelope(strings.Replace(cheap, ":1,", ":-1,", 1)):       "must be positive",
		envelope(strings.Replace(cheap, ":32", ":3200000", 1)):   "key_length",
		envelope(strings.Replace(cheap, "AAAA", "", 1)):          "salt",
		envelope("[]"): "malformed",
		strings.Replace(envelope(cheap), "v0", "v1", 1):  `version "v1"`,
		strings.Replace(envelope(cheap), "AAAA", "!", 1): "malformed",
		envelope(cheap)[:40]:                             "stops being JSON",
	} {
		_, err := s.Open([]byte(data), "It")
		wantFault(t, err, want)
	}
	if s.Derivations() != 0 {
		t.Errorf("got %d derivations", s.Derivations())
	}
	_, err := s.Open(sealed(t, parse(t, method("main", secret+"2")+useMain)), "It")
	wantFault(t, err, "Wrong passphrase")
}

// FuzzOpen holds that nothing opens but what we sealed.
func FuzzOpen(f *testing.F) {
	s := parse(f, method("main", secret)+useMain)
	for _, seed := range []string{string(sealed(f, s)), envelope(cheap), envelope("null"), plain, "", "null", `{"encryption_version":"v0"}`, `{"encryption_version":1}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if opened, err := s.Open(data, "It"); err == nil && string(opened.Plain) != plain {
			t.Fatalf("opened %q", opened.Plain)
		}
	})
}
