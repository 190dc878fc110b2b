package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"fleet.vms/internal/fault"
)

// generatedKeyID is the length from which a key's ID is masked. A shorter one is a user's name, such as terraform,
// and masking that would garble every message.
const generatedKeyID = 16

// s3Credentials returns the keys, from the first place in tofu's order that has any, and the texts that are secret.
func s3Credentials(args s3Arguments, profile awsProfile) (*credentials.Credentials, []string, error) {
	keys := credentials.Value{
		AccessKeyID: args.text("access_key"), SecretAccessKey: args.text("secret_key"), SessionToken: args.text("token"),
	}
	if (keys.AccessKeyID == "") != (keys.SecretAccessKey == "") {
		return nil, nil, args.missing("secret_key along with its access_key", "the backend block or vms_backend_config")
	}
	if keys.AccessKeyID == "" && args.text("profile") == "" {
		keys.AccessKeyID = firstVariable("AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY")
		keys.SecretAccessKey = firstVariable("AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY")
		keys.SessionToken = os.Getenv("AWS_SESSION_TOKEN")
	}
	var source keySource
	if keys.AccessKeyID == "" || keys.SecretAccessKey == "" {
		keys.AccessKeyID = profile.keys["aws_access_key_id"]
		keys.SecretAccessKey = profile.keys["aws_secret_access_key"]
		keys.SessionToken = profile.keys["aws_session_token"]
		source = profile.source(args)
	}
	if source == nil {
		source = func(*credentials.CredContext) (credentials.Value, error) { return keys, nil }
	}
	source, err := withRole(source, args, profile)
	secrets := []string{keys.SecretAccessKey, keys.SessionToken}
	if len(keys.AccessKeyID) >= generatedKeyID {
		secrets = append(secrets, keys.AccessKeyID)
	}
	return credentials.New(&keyProvider{source: source}), secrets, err
}

// keySource gets keys when a request first needs them, and again when they expire.
type keySource func(*credentials.CredContext) (credentials.Value, error)

// source returns nil if the profile holds its keys itself.
func (p awsProfile) source(args s3Arguments) keySource {
	refuse := func(f *fault.Fault) keySource {
		return func(*credentials.CredContext) (credentials.Value, error) {
			return credentials.Value{}, permanent(f.In(args.At))
		}
	}
	for _, name := range []string{"role_arn", "sso_session", "sso_start_url"} {
		if p.keys[name] != "" {
			return refuse(fault.New(fault.Environment, "Unsupported AWS profile",
				"fleet.vms can't honour %s of the profile %.100q.", name, p.name).
				Then("Use another profile with credential_process = aws configure export-credentials --profile NAME."))
		}
	}
	switch {
	case p.keys["aws_access_key_id"] != "" && p.keys["aws_secret_access_key"] != "":
		return nil
	case p.keys["credential_process"] != "":
		return p.runProcess
	}
	return refuse(fault.New(fault.Environment, "No keys for the s3 backend",
		"There are none in the backend, the environment or the profile %.100q. "+
			"The role of an instance or a container is not used.", p.name).
		Then("Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY where the run starts."))
}

// runProcess gives the command to a shell, as tofu does. Neither it nor its output is ever shown.
func (p awsProfile) runProcess(*credentials.CredContext) (credentials.Value, error) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, "/bin/sh", "-c", p.keys["credential_process"]) //nolint:gosec // The user's own.
	command.WaitDelay = time.Second
	output, err := command.Output()
	var keys credentials.Value // Its fields are named as the output's.
	if err == nil && (json.Unmarshal(output, &keys) != nil || keys.AccessKeyID == "" || keys.SecretAccessKey == "") {
		err = errors.New("it printed no AccessKeyId and SecretAccessKey in JSON")
	}
	if err != nil {
		return keys, permanent(fault.New(fault.Environment, "No keys for the s3 backend",
			"The credential_process of the profile %.100q failed: %w.", p.name, err).Then("Run it by hand to see why."))
	}
	return keys, nil
}

// withRole returns a source that trades the keys of base for those of assume_role, if that is set.
func withRole(base keySource, args s3Arguments, profile awsProfile) (keySource, error) {
	options := credentials.STSAssumeRoleOptions{
		RoleARN: args.text("assume_role.role_arn"), RoleSessionName: cmp.Or(args.text("assume_role.session_name"), ourName),
		ExternalID: args.text("assume_role.external_id"), Policy: strings.TrimSpace(args.text("assume_role.policy")),
		DurationSeconds: args.number("assume_role_duration_seconds"), Location: cmp.Or(args.text("sts_region"), args.region()),
	}
	if options.RoleARN == "" {
		for name := range args.values {
			if strings.HasPrefix(name, "assume_role") && name != "assume_role.role_arn" {
				return nil, args.missing("role_arn to assume a role", "assume_role")
			}
		}
		return base, nil
	}
	if args.has("assume_role.duration") {
		duration, err := time.ParseDuration(args.text("assume_role.duration"))
		if err != nil {
			return nil, args.invalid("assume_role.duration", "a duration such as 1h")
		}
		options.DurationSeconds = int(duration.Seconds())
	}
	server, err := awsEndpoint(args, profile, "sts")
	if err != nil {
		return nil, err
	}
	if server == nil {
		server = &url.URL{Scheme: "https", Host: "sts." + options.Location + ".amazonaws.com"}
	}
	return func(call *credentials.CredContext) (credentials.Value, error) {
		own, err := base(call)
		if err != nil {
			return own, err
		}
		role := credentials.STSAssumeRole{STSEndpoint: server.String(), Options: options}
		role.Options.AccessKey, role.Options.SecretKey = own.AccessKeyID, own.SecretAccessKey
		role.Options.SessionToken = own.SessionToken
		keys, err := role.RetrieveWithCredContext(call)
		if _, refused := errors.AsType[credentials.ErrorResponse](err); refused {
			return keys, permanent(fault.New(fault.State, "The role can't be assumed", "%s refused %.200s: %.300s.",
				server.Host, options.RoleARN, Printable(strings.TrimSuffix(err.Error(), "."))).
				In(args.At).Then("Check assume_role, and that the role trusts these keys."))
		}
		return keys, err
	}, nil
}

// keyProvider is a keySource as the client takes it. The client calls it from one goroutine at a time.
type keyProvider struct {
	source  keySource
	got     bool
	expires time.Time // zero for never
}

func (p *keyProvider) Retrieve() (credentials.Value, error) { return p.RetrieveWithCredContext(nil) }

func (p *keyProvider) RetrieveWithCredContext(call *credentials.CredContext) (credentials.Value, error) {
	keys, err := p.source(call)
	keys.SignerType = credentials.SignatureV4
	p.got, p.expires = err == nil, keys.Expiration
	return keys, err
}

func (p *keyProvider) IsExpired() bool {
	return !p.got || !p.expires.IsZero() && time.Until(p.expires) < time.Minute
}
