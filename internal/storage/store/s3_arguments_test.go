package store_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"fleet.vms/internal/storage/store"
	"fleet.vms/tests/kit/testkit"
)

// awsHome clears the AWS variables, and gives the test a home with these files.
func awsHome(t *testing.T, files map[string]string) string {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	must(t, os.Mkdir(filepath.Join(dir, ".aws"), 0o700))
	for name, text := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

// locateBlock takes arguments as the inside of an object.
func locateBlock(t *testing.T, dir, workspace, arguments string) (store.Location, error) {
	t.Helper()
	expression, diags := hclsyntax.ParseExpression([]byte("{"+arguments+"}"), "", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	value, _ := expression.Value(nil)
	return store.Locate(store.Backend{Type: "s3", Arguments: value.AsValueMap(), Dir: dir, Workspace: workspace})
}

const s3Least = `bucket = "states", key = "a/b.tfstate", region = "main", `

// These are only located, which connects to nothing.
func TestS3Places(t *testing.T) {
	dir := awsHome(t, map[string]string{".aws/config": `
[profile plain]
endpoint_url = http://127.0.0.1:1
[profile served]
endpoint_url = http://127.0.0.1:1
services = own
[services own]
s3 =
  endpoint_url = http://127.0.0.1:2
`})
	for _, tc := range []struct{ arguments, variable, workspace, want string }{
		{"", "", "", "a/b.tfstate"},
		{"", "", "dev", "env:/dev/a/b.tfstate"},
		{`workspace_key_prefix = "w/x"`, "", "dev", "w/x/dev/a/b.tfstate"},
		{`workspace_key_prefix = ""`, "", "dev", "dev/a/b.tfstate"},
		{`workspace_key_prefix = "w"`, "", "default", "a/b.tfstate"},
		{`endpoint = "localhost:9000", force_path_style = true`, "", "", "a/b.tfstate at localhost:9000"},
		{`endpoints = {s3 = "http://[::1]:9/", iam = null}, endpoint = null`, "", "", "a/b.tfstate at [::1]:9"},
		{`endpoints = "{s3=\"localhost\"}", max_retries = "2"`, "AWS_S3_ENDPOINT", "", "a/b.tfstate at localhost"},
		{"", "AWS_S3_ENDPOINT", "", "a/b.tfstate at 127.0.0.1:3"},
		{"", "AWS_ENDPOINT_URL_S3", "", "a/b.tfstate at 127.0.0.1:3"},
		{`profile = "plain"`, "AWS_ENDPOINT_URL", "", "a/b.tfstate at 127.0.0.1:3"},
		{`profile = "plain"`, "", "", "a/b.tfstate at 127.0.0.1:1"},
		{`profile = "served"`, "", "", "a/b.tfstate at 127.0.0.1:2"},
	} {
		t.Run(tc.arguments+tc.variable+tc.workspace, func(t *testing.T) {
			if tc.variable != "" {
				t.Setenv(tc.variable, "http://127.0.0.1:3")
			}
			at, err := locateBlock(t, dir, tc.workspace, s3Least+tc.arguments)
			must(t, err)
			if at.String() != "s3://states/"+tc.want {
				t.Errorf("got %s, want %s", at, tc.want)
			}
		})
	}
}

func TestS3ArgumentsThatAreRefused(t *testing.T) {
	dir := awsHome(t, map[string]string{"broken": "[default\naws_secret_access_key = hunter2"})
	for arguments, want := range map[string]string{
		`key = null`:                                      "needs a key",
		`region = ""`:                                     "needs a region",
		`key = "/a"`:                                      "key is not a path",
		`bucket = "a/b"`:                                  "bucket is not the name",
		`use_lock_file = true`:                            `no argument "use_lock_file"`,
		`endpoints = {s4 = "x"}`:                          `no argument "endpoints.s4"`,
		`endpoints = "http://localhost"`:                  "endpoints is not an object",
		`endpoints = {s3 = "a"}, endpoint = "a"`:          "endpoint can't be set along with endpoints.s3",
		`endpoint = "http://me:hunter2@localhost"`:        "endpoint is not a URL",
		`endpoint = "http://localhost/storage"`:           "endpoint has a path",
		`use_lockfile = "yes"`:                            "use_lockfile is not a bool",
		`max_retries = 1.5`:                               "max_retries is not a whole number",
		`state_tags = {a = null}`:                         "state_tags is not a map",
		`allowed_account_ids = ["1"]`:                     "can't honour allowed_account_ids",
		`assume_role = {role_arn = "a", tags = {}}`:       "can't honour assume_role.tags",
		`assume_role = {session_name = "a"}`:              "needs a role_arn",
		`assume_role_with_web_identity = {}`:              "can't honour assume_role_with_web_identity",
		`secret_key = "hunter2"`:                          "along with its access_key",
		`sse_customer_key = "hunter2"`:                    "32 bytes in base64",
		`sse_customer_key = "hunter2", kms_key_id = "k"`:  "kms_key_id can't be set along with",
		`profile = "nobody"`:                              `no profile "nobody"`,
		`shared_credentials_file = "broken"`:              "is no INI file",
		`custom_ca_bundle = "broken"`:                     "holds no certificate",
		`http_proxy = "http://me:hunter2@localhost:port"`: "http_proxy is not a URL",
	} {
		_, err := locateBlock(t, dir, "", s3Least+arguments)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", arguments, err, want)
		}
	}
}

func TestS3KeysAreFoundInTofusOrder(t *testing.T) {
	b := testkit.MinIO(t)
	b.Put("k", "{}")
	right := fmt.Sprintf("aws_access_key_id = %s\naws_secret_access_key=%s # a comment\n", testkit.S3AccessKey, testkit.S3SecretKey)
	const wrong = "aws_access_key_id = wrong\naws_secret_access_key = wrong\n"
	dir := awsHome(t, map[string]string{
		".aws/credentials": "[right]\n" + right + "[wrong]\n" + wrong,
		"other":            "[default]\n" + right,
		".aws/config": "[profile right]\n" + wrong + "[profile own]\n" + right +
			"[profile sso]\nsso_session = s\n[profile fails]\ncredential_process = exit 3\n" +
			fmt.Sprintf("[profile process]\ncredential_process = echo '{\"Version\":1,\"AccessKeyId\":%q,\"SecretAccessKey\":%q}'\n",
				testkit.S3AccessKey, testkit.S3SecretKey),
	})
	rightKeys := []string{"AWS_ACCESS_KEY_ID", testkit.S3AccessKey, "AWS_SECRET_ACCESS_KEY", testkit.S3SecretKey}
	wrongKeys := []string{"AWS_ACCESS_KEY_ID", "wrong", "AWS_SECRET_ACCESS_KEY", "wrong"}
	for _, tc := range []struct {
		arguments string
		variables []string
		fails     string
	}{
		{fmt.Sprintf(`access_key = %q, secret_key = %q, profile = "wrong"`, testkit.S3AccessKey, testkit.S3SecretKey), wrongKeys, ""},
		{`profile = "right"`, wrongKeys, ""},
		{"", append([]string{"AWS_PROFILE", "wrong"}, rightKeys...), ""},
		{"", []string{"AWS_PROFILE", "own"}, ""},
		{"", []string{"AWS_SHARED_CREDENTIALS_FILE", filepath.Join(dir, "other")}, ""},
		{`shared_credentials_file = "other"`, nil, ""},
		{`shared_credentials_files = ["missing", "~/other"]`, nil, ""},
		{`profile = "process"`, nil, ""},
		{`profile = "fails"`, nil, "exit status 3"},
		{`profile = "sso"`, nil, "can't honour sso_session"},
		{"", nil, "Set AWS_ACCESS_KEY_ID"},
		{"", wrongKeys, "InvalidAccessKeyId"},
		{`bucket = "missing"`, rightKeys, "NoSuchBucket"},
		{`dynamodb_table = "locks", use_lockfile = true`, rightKeys, "lock in DynamoDB"},
	} {
		t.Run(tc.fails, func(t *testing.T) {
			for pair := range slices.Chunk(tc.variables, 2) {
				t.Setenv(pair[0], pair[1])
			}
			at, err := locateBlock(t, dir, "",
				fmt.Sprintf(`bucket = %q, key = "k", region = "auto", endpoint = %q, %s`, b.Name, b.Endpoint, tc.arguments))
			must(t, err)
			if tc.fails != "" {
				if _, err := at.Try(t.Context(), store.Access{}); err == nil || !strings.Contains(err.Error(), tc.fails) {
					t.Errorf("got %v", err)
				}
				return
			}
			if _, got := open(t, at, store.Access{}); got != "{}" {
				t.Errorf("got %q", got)
			}
			if !slices.Contains(at.Secrets(), testkit.S3SecretKey) && !strings.Contains(tc.arguments, "process") {
				t.Error("the key is no secret")
			}
		})
	}
}

func TestS3TrustAndProxies(t *testing.T) {
	b := newBucket(t)
	server := httptest.NewUnstartedServer(b)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	_, err := inBucket(t, b, "endpoint", server.URL).Try(t.Context(), store.Access{})
	if wantErr(t, err, store.ErrPermanent); !strings.Contains(err.Error(), "custom_ca_bundle") {
		t.Errorf("got %v", err)
	}
	for name, value := range map[string]string{"custom_ca_bundle": bundle, "insecure": "true"} {
		s, _ := open(t, inBucket(t, b, "endpoint", server.URL, name, value), store.Access{})
		s.Close(t.Context())
	}

	// A name under localhost is loopback too, and only the proxy hears of it.
	asked := make(chan string, 1)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.URL.String()
		w.WriteHeader(http.StatusNotFound)
	}))
	t.Cleanup(proxy.Close)
	for style, want := range map[string]string{"true": "http://s3.localhost/" + b.Name, "false": "http://" + b.Name + ".s3.localhost"} {
		at := inBucket(t, b, "endpoint", "http://s3.localhost", "http_proxy", proxy.URL, "no_proxy", "none.localhost", "use_path_style", style)
		open(t, at, store.Access{NoLock: true})
		if got := <-asked; got != want+"/"+testkit.S3Key {
			t.Errorf("got %s, want it under %s", got, want)
		}
	}
}
