package store

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/encrypt"
	"github.com/minio/minio-go/v7/pkg/s3utils"
	"golang.org/x/net/http/httpproxy"

	"fleet.vms/internal/fault"
)

const defaultS3Retries = 5

// newS3Bucket returns the client that the arguments, the environment and the shared files describe, with the texts
// that must not be shown. It connects to nothing.
func newS3Bucket(args s3Arguments) (b *s3Bucket, secrets []string, err error) {
	b = &s3Bucket{name: args.text("bucket"), acl: args.text("acl")}
	if s3utils.CheckValidBucketName(b.name) != nil {
		return nil, nil, args.invalid("bucket", "the name of a bucket")
	}
	profile, err := readAWSProfile(args)
	if err != nil {
		return nil, nil, err
	}
	if b.server, err = awsEndpoint(args, profile, "s3"); err != nil {
		return nil, nil, err
	}
	if b.encryption, err = s3Encryption(args); err != nil {
		return nil, nil, err
	}
	transport, secrets, err := s3Transport(args, profile)
	if err != nil {
		return nil, nil, err
	}
	keys, keySecrets, err := s3Credentials(args, profile)
	if err != nil {
		return nil, nil, err
	}
	options := &minio.Options{
		Creds: keys, Transport: bareMatcher{transport}, Region: args.region(), MaxRetries: defaultS3Retries,
	}
	if args.has("max_retries") {
		options.MaxRetries = max(1, args.number("max_retries")) // Both count the first try.
	}
	if b.client, err = newS3Client(args, b.server, options); err != nil {
		return nil, nil, err
	}
	secrets = slices.Concat(secrets, keySecrets, []string{args.customerKey()})
	return b, slices.DeleteFunc(secrets, func(secret string) bool { return secret == "" }), nil
}

// hostLabels matches a bucket's name that can be a part of a host's.
var hostLabels = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*[a-z0-9]$`)

func newS3Client(args s3Arguments, server *url.URL, options *minio.Options) (*minio.Core, error) {
	fips := args.flag("use_fips_endpoint", "AWS_USE_FIPS_ENDPOINT")
	dualstack := args.flag("use_dualstack_endpoint", "AWS_USE_DUALSTACK_ENDPOINT")
	switch {
	case server != nil && (fips || dualstack):
		return nil, args.conflict("An endpoint", "use_fips_endpoint or use_dualstack_endpoint")
	case server != nil:
	case fips && dualstack:
		server = &url.URL{Scheme: "https", Host: "s3-fips.dualstack." + options.Region + ".amazonaws.com"}
	case fips:
		server = &url.URL{Scheme: "https", Host: "s3-fips." + options.Region + ".amazonaws.com"}
	default:
		server = &url.URL{Scheme: "https", Host: "s3.amazonaws.com"} // The client puts in the region's host.
	}
	options.Secure = server.Scheme == "https"
	options.BucketLookup = minio.BucketLookupDNS
	bucket := args.text("bucket")
	if args.flag("use_path_style") || net.ParseIP(server.Hostname()) != nil || !hostLabels.MatchString(bucket) ||
		options.Secure && strings.Contains(bucket, ".") {
		options.BucketLookup = minio.BucketLookupPath
	}
	client, err := minio.NewCore(server.Host, options)
	if err != nil {
		return nil, args.invalid("The endpoint", "the URL of a server")
	}
	client.SetS3EnableDualstack(dualstack)
	return client, nil
}

// awsEndpoint returns the server that is set for a service, or nil if that is AWS. A fault never quotes it, since it
// may hold a password.
func awsEndpoint(args s3Arguments, profile awsProfile, service string) (*url.URL, error) {
	name, upper := "endpoints."+service, strings.ToUpper(service)
	text := args.text(name, "AWS_ENDPOINT_URL_"+upper, "AWS_"+upper+"_ENDPOINT")
	ignored := cmp.Or(os.Getenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"), profile.keys["ignore_configured_endpoint_urls"])
	if !strings.EqualFold(ignored, "true") {
		text = cmp.Or(text, os.Getenv("AWS_ENDPOINT_URL"), profile.endpoints[service], profile.keys["endpoint_url"])
	}
	if text == "" {
		return nil, nil
	}
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	name = cmp.Or(args.given[name], "The "+service+" endpoint of the environment or the profile")
	server, err := url.Parse(text)
	if err != nil || server.Scheme != "http" && server.Scheme != "https" || server.Hostname() == "" ||
		server.User != nil || server.RawQuery != "" {
		return nil, args.invalid(name, "a URL such as https://HOST:PORT")
	}
	if strings.Trim(server.Path, "/") != "" {
		return nil, fault.New(fault.Configuration, "Unsupported backend argument",
			"%s has a path, and fleet.vms can reach S3 only at the top of a host.", name).In(args.At).
			Then("If the path is the bucket's name, take it out. Else give the server a host name of its own.")
	}
	return server, nil
}

// s3Encryption returns what the server is to encrypt with. As in tofu, a key counts only along with encrypt.
func s3Encryption(args s3Arguments) (encrypt.ServerSide, error) {
	key, err := base64.StdEncoding.DecodeString(args.customerKey())
	switch {
	case err != nil || len(key) != 0 && len(key) != 32:
		return nil, args.invalid("sse_customer_key or AWS_SSE_CUSTOMER_KEY", "32 bytes in base64")
	case !args.flag("encrypt"):
		return nil, nil
	case len(key) > 0:
		return encrypt.NewSSEC(key)
	case args.text("kms_key_id") != "":
		return encrypt.NewSSEKMS(args.text("kms_key_id"), nil)
	}
	return encrypt.NewSSE(), nil
}

func s3Transport(args s3Arguments, profile awsProfile) (transport *http.Transport, secrets []string, err error) {
	if transport, err = minio.DefaultTransport(false); err != nil {
		return nil, nil, err
	}
	transport.TLSClientConfig = &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: args.flag("insecure"), //nolint:gosec // The user's choice.
	}
	if bundle := cmp.Or(args.text("custom_ca_bundle", "AWS_CA_BUNDLE"), profile.keys["ca_bundle"]); bundle != "" {
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		text, err := readFile(args.path(bundle))
		if err != nil || !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(text) {
			return nil, nil, fault.New(fault.Configuration, "Invalid backend argument",
				"The CA bundle %.200s can't be read, or holds no certificate in PEM.", Printable(args.path(bundle))).
				In(args.At).Then("Correct custom_ca_bundle, AWS_CA_BUNDLE or the profile's ca_bundle.")
		}
	}
	proxies := httpproxy.FromEnvironment()
	proxies.NoProxy = cmp.Or(args.text("no_proxy"), proxies.NoProxy)
	for name, proxy := range map[string]*string{"http_proxy": &proxies.HTTPProxy, "https_proxy": &proxies.HTTPSProxy} {
		if !args.has(name) {
			continue
		}
		*proxy = args.text(name)
		address, err := url.Parse(*proxy)
		if err != nil {
			return nil, nil, args.invalid(name, "a URL")
		}
		password, _ := address.User.Password()
		secrets = append(secrets, password)
	}
	proxyFor := proxies.ProxyFunc()
	transport.Proxy = func(r *http.Request) (*url.URL, error) { return proxyFor(r.URL) }
	return transport, secrets, nil
}
