package store

import (
	"bytes"
	"context"
	"crypto/md5" //nolint:gosec // Content-MD5 is the one checksum that every server takes.
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/encrypt"

	"fleet.vms/internal/fault"
)

// errChanged means that a conditional write found another version, and wrote nothing.
var errChanged = errors.New("the object has changed")

// s3Bucket makes the calls to one bucket, and turns their errors into faults. It is safe for concurrent use.
type s3Bucket struct {
	client     *minio.Core
	name       string
	server     *url.URL           // nil for AWS
	encryption encrypt.ServerSide // may be nil
	acl        string

	// Some servers refuse a write for having a condition, even one that holds.
	refusesIfNoneMatch, refusesIfMatch atomic.Bool
	// Ceph honours If-Match only if the ETag has no quotes.
	refusesQuotes atomic.Bool
}

// s3Object is an object as it was read. Its etag is "" if there is none.
type s3Object struct {
	data []byte
	etag string
	age  time.Duration // at least, by the server's clock; 0 if it does not say
}

type s3Upload struct {
	key  string
	data []byte
	tags map[string]string
}

func (b *s3Bucket) describe(key string) string {
	if b.server == nil {
		return fmt.Sprintf("s3://%s/%s", b.name, key)
	}
	return fmt.Sprintf("s3://%s/%s at %s", b.name, key, b.server.Host)
}

func (b *s3Bucket) get(ctx context.Context, key string) (s3Object, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	options := minio.GetObjectOptions{ServerSideEncryption: b.encryption}
	body, info, header, err := b.client.GetObject(ctx, b.name, key, options)
	if err != nil {
		return s3Object{}, b.unlessAbsent("read", key, err)
	}
	defer body.Close()
	if info.Size > MaxSize {
		return s3Object{}, tooLarge(b.describe(key), info.Size)
	}
	found := s3Object{etag: strongETag(info.ETag)}
	if found.data, err = io.ReadAll(io.LimitReader(body, MaxSize+1)); err != nil {
		return s3Object{}, b.failure("read", key, err)
	}
	if len(found.data) > MaxSize {
		return s3Object{}, tooLarge(b.describe(key), int64(len(found.data)))
	}
	if found.etag == "" {
		return s3Object{}, permanent(fault.New(fault.State, "The state's server is no S3 server",
			"%s came with no ETag, so a newer version could not be told from it.", b.describe(key)).
			Then("Check that the endpoint is that of the S3 API, and that no proxy drops the header."))
	}
	if now, err := http.ParseTime(header.Get("Date")); err == nil {
		found.age = now.Sub(info.LastModified) - time.Second // Both are whole seconds.
	}
	return found, nil
}

// etag returns that of an object, or "" if there is none.
func (b *s3Bucket) etag(ctx context.Context, key string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	info, err := b.client.StatObject(ctx, b.name, key, minio.StatObjectOptions{ServerSideEncryption: b.encryption})
	if err != nil {
		return "", b.unlessAbsent("read", key, err)
	}
	return strongETag(info.ETag), nil
}

// strongETag undoes the mark that a proxy which compresses puts on an ETag.
func strongETag(etag string) string { return strings.Trim(strings.TrimPrefix(etag, "W/"), `"`) }

func (b *s3Bucket) put(ctx context.Context, u s3Upload) error {
	_, err := b.send(ctx, u, minio.PutObjectOptions{})
	return b.failure("write", u.key, err)
}

// swap writes an object that was just seen to have etag, or with "" to be absent, and returns its new one.
// It fails with errChanged if the server finds otherwise.
func (b *s3Bucket) swap(ctx context.Context, u s3Upload, etag string) (string, error) {
	var options minio.PutObjectOptions
	refuses, call := &b.refusesIfMatch, ctx
	if etag == "" {
		refuses = &b.refusesIfNoneMatch
	}
	inDoubt := refuses
	switch {
	case refuses.Load():
		written, err := b.send(ctx, u, options)
		return written, b.failure("write", u.key, err)
	case etag == "":
		options.SetMatchETagExcept("*")
	case b.refusesQuotes.Load():
		call = context.WithValue(ctx, bareETag{}, etag)
	default:
		options.SetMatchETag(etag)
		inDoubt = &b.refusesQuotes
	}
	written, err := b.send(call, u, options)
	switch answer := minio.ToErrorResponse(err); {
	case answer.StatusCode == http.StatusNotImplemented:
		// It may mean another header, such as that of encrypt, and then says so again.
		if written, err = b.send(ctx, u, minio.PutObjectOptions{}); err == nil {
			refuses.Store(true)
		}
	case answer.StatusCode == http.StatusPreconditionFailed:
		found, err := b.get(ctx, u.key)
		switch {
		case err != nil:
			return "", err
		case found.etag != "" && bytes.Equal(found.data, u.data): // An earlier try arrived, and its answer was lost.
			return found.etag, nil
		case etag == "" || found.etag != etag:
			return "", errChanged
		}
		inDoubt.Store(true)
		return b.swap(ctx, u, etag)
	case answer.Code == minio.NoSuchKey && etag != "", answer.Code == "ConditionalRequestConflict":
		return "", errChanged
	}
	return written, b.failure("write", u.key, err)
}

// bareETag is the key of a context's value that bareMatcher sends as If-Match. The client itself always adds quotes.
type bareETag struct{}

type bareMatcher struct{ http.RoundTripper }

func (m bareMatcher) RoundTrip(r *http.Request) (*http.Response, error) {
	if etag, isSet := r.Context().Value(bareETag{}).(string); isSet && r.Method == http.MethodPut {
		r = r.Clone(r.Context())
		r.Header.Set("If-Match", etag)
	}
	return m.RoundTripper.RoundTrip(r)
}

// send makes one plain request, signed with its content: not every server takes chunks or the newer checksums.
func (b *s3Bucket) send(ctx context.Context, u s3Upload, options minio.PutObjectOptions) (etag string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	options.ContentType = "application/json"
	options.DisableContentSha256 = true
	options.ServerSideEncryption = b.encryption
	options.UserTags = u.tags
	if b.acl != "" {
		options.UserMetadata = map[string]string{"x-amz-acl": b.acl}
	}
	sum := md5.Sum(u.data) //nolint:gosec // As above.
	info, err := b.client.PutObject(ctx, b.name, u.key, bytes.NewReader(u.data), int64(len(u.data)),
		base64.StdEncoding.EncodeToString(sum[:]), fmt.Sprintf("%x", sha256.Sum256(u.data)), options)
	return strongETag(info.ETag), err
}

// list returns the keys that start with prefix.
func (b *s3Bucket) list(ctx context.Context, prefix string) (keys []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for info := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if info.Err != nil {
			return nil, b.failure("list", prefix, info.Err)
		}
		keys = append(keys, info.Key)
	}
	return keys, b.failure("list", prefix, ctx.Err()) // The list may just end when its time is up.
}

// remove removes objects, up to a thousand with one request. One that is absent is no error.
func (b *s3Bucket) remove(ctx context.Context, keys ...string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	switch len(keys) {
	case 0:
		return nil
	case 1:
		err := b.client.RemoveObject(ctx, b.name, keys[0], minio.RemoveObjectOptions{})
		return b.unlessAbsent("remove", keys[0], err)
	}
	objects := make([]minio.ObjectInfo, len(keys))
	for i, key := range keys {
		objects[i].Key = key
	}
	results, err := b.client.RemoveObjectsWithIter(ctx, b.name, slices.Values(objects), minio.RemoveObjectsOptions{})
	if err != nil {
		return b.failure("remove", keys[0], err)
	}
	for result := range results {
		if err := b.unlessAbsent("remove", result.ObjectName, result.Err); err != nil {
			return err
		}
	}
	return b.failure("remove", keys[0], ctx.Err())
}

func (b *s3Bucket) unlessAbsent(verb, key string, err error) error {
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil
	}
	return b.failure(verb, key, err)
}

func isDenied(err error) bool {
	answer, answered := errors.AsType[minio.ErrorResponse](err)
	return answered && answer.Code == minio.AccessDenied
}

// failure tells a refusal, which is permanent, from an outage, which is ErrLost.
func (b *s3Bucket) failure(verb, key string, err error) error {
	if f := (*fault.Fault)(nil); err == nil || errors.As(err, &f) {
		return err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return permanent(fault.New(fault.State, "The state's server is not trusted", "%s: %w.", b.describe(key), err).
			Then("Name its authority's certificate in custom_ca_bundle or AWS_CA_BUNDLE."))
	}
	answer, answered := errors.AsType[minio.ErrorResponse](err)
	if !answered {
		f := fault.New(fault.State, "The state's server can't be reached",
			"Could not %s %s: %w.", verb, b.describe(key), err).
			Then("Check the endpoint and the network, and run again. Most servers but AWS need use_path_style = true.")
		f.Cause = errors.Join(ErrLost, err)
		return f
	}
	f := fault.New(fault.State, "The state's server refused", "Could not %s %s: %s: %.300s.",
		verb, b.describe(key), Printable(answer.Code), Printable(strings.TrimSuffix(answer.Message, "."))).
		Then("%s", s3Advice(answer))
	f.Cause = errors.Join(ErrPermanent, err)
	passing := answer.StatusCode == http.StatusTooManyRequests || answer.Code == "RequestTimeout" ||
		answer.StatusCode >= http.StatusInternalServerError && answer.StatusCode != http.StatusNotImplemented
	if passing {
		f.Cause = errors.Join(ErrLost, err)
	}
	return f
}

func s3Advice(answer minio.ErrorResponse) string {
	switch answer.Code {
	case minio.NoSuchBucket, minio.NoSuchKey:
		return "Check the bucket's name and the endpoint. Most servers but AWS need use_path_style = true."
	case minio.AccessDenied:
		return "Check the keys. They must list the bucket, and get, put and delete each object " +
			"whose key starts with the state's."
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken":
		return "Check access_key and secret_key, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile."
	case "AuthorizationHeaderMalformed", "PermanentRedirect", "InvalidRegion":
		return "Check the region and the endpoint."
	case "RequestTimeTooSkewed":
		return "Set this machine's clock, or the server's."
	}
	return "Check the backend's settings, and the server's log."
}
