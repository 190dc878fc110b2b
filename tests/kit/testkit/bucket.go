package testkit

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/signer"
	"github.com/zclconf/go-cty/cty"
)

// S3Key is where Arguments and Backend put the state.
const S3Key = "prod/terraform.tfstate"

// Bucket is a new, empty bucket on a real MinIO. Clients reach it through a proxy, in which a test may intervene.
type Bucket struct {
	Name     string
	Endpoint string // an http URL on loopback

	t      testing.TB
	server *minioServer
	hook   atomic.Pointer[http.HandlerFunc]
}

// MinIO returns a bucket that goes when the test ends.
func MinIO(t testing.TB) *Bucket {
	t.Helper()
	b := &Bucket{t: t}
	b.server, b.Name = useMinIO(t)
	check(t, b.server.client.MakeBucket(context.Background(), b.Name, minio.MakeBucketOptions{}))
	proxy := httptest.NewServer(b)
	t.Cleanup(proxy.Close)
	b.Endpoint = proxy.URL
	return b
}

// Env returns the variables that give a program the keys, and keep it from asking for an instance's metadata.
func (b *Bucket) Env() map[string]string {
	return map[string]string{
		"AWS_ACCESS_KEY_ID": S3AccessKey, "AWS_SECRET_ACCESS_KEY": S3SecretKey, "AWS_EC2_METADATA_DISABLED": "true",
	}
}

// Backend returns a terraform block that keeps the state here, with more lines in its backend. The keys are in Env.
func (b *Bucket) Backend(more ...string) string {
	return fmt.Sprintf(`terraform {
  backend "s3" {
    bucket                      = %q
    key                         = %q
    region                      = %q
    endpoints                   = { s3 = %q }
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
    skip_metadata_api_check     = true
    skip_region_validation      = true
    %s
  }
}
`, b.Name, S3Key, S3Region, b.Endpoint, strings.Join(more, "\n    "))
}

// Arguments returns those of a backend that keeps the state here under use_lockfile, with the keys.
func (b *Bucket) Arguments() map[string]cty.Value {
	arguments := map[string]cty.Value{}
	for name, text := range map[string]string{
		"bucket": b.Name, "key": S3Key, "region": S3Region, "endpoint": b.Endpoint, "use_path_style": "true",
		"use_lockfile": "true", "access_key": S3AccessKey, "secret_key": S3SecretKey, "skip_metadata_api_check": "true",
	} {
		arguments[name] = cty.StringVal(text)
	}
	return arguments
}

// Intercept gives each later request to hook, which may Forward it. nil lets all through again.
func (b *Bucket) Intercept(hook http.HandlerFunc) { b.hook.Store(&hook) }

// CutOff drops each later request's connection, until Intercept is called.
func (b *Bucket) CutOff() {
	b.Intercept(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
}

// ServeHTTP is the proxy.
func (b *Bucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if hook := b.hook.Load(); hook != nil && *hook != nil {
		(*hook)(w, r)
		return
	}
	b.Forward(w, r)
}

// Forward sends a request on to MinIO, without the named headers, as to a server that does not know them.
func (b *Bucket) Forward(w http.ResponseWriter, r *http.Request, without ...string) {
	// MinIO may answer before it has read the body, and net/http then closes what is still being sent on.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	proxy := httputil.ReverseProxy{
		Transport:    b.server.transport,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host = "https", b.server.address
			// MinIO may hang up after it has refused a write, which the next request on that connection would find.
			p.Out.Close = r.Header.Get("If-Match")+r.Header.Get("If-None-Match") != ""
			for _, name := range without {
				p.Out.Header.Del(name)
				p.Out.Header = signer.SignV4(*p.Out, S3AccessKey, S3SecretKey, "", S3Region).Header
			}
		},
	}
	proxy.ServeHTTP(w, r)
}

// Keys returns those of all objects, sorted. Like the methods below, it goes past the proxy.
func (b *Bucket) Keys() (keys []string) {
	b.t.Helper()
	for info := range b.server.client.ListObjectsIter(context.Background(), b.Name, minio.ListObjectsOptions{Recursive: true}) {
		check(b.t, info.Err)
		keys = append(keys, info.Key)
	}
	return keys
}

// Get returns an object's content, or "" if there is none.
func (b *Bucket) Get(key string) string {
	b.t.Helper()
	object, err := b.server.client.GetObject(context.Background(), b.Name, key, minio.GetObjectOptions{})
	check(b.t, err)
	defer object.Close()
	data, err := io.ReadAll(object)
	if minio.ToErrorResponse(err).Code != minio.NoSuchKey {
		check(b.t, err)
	}
	return string(data)
}

// Put writes an object.
func (b *Bucket) Put(key, text string) {
	b.t.Helper()
	_, err := b.server.client.PutObject(context.Background(), b.Name, key, strings.NewReader(text), int64(len(text)), minio.PutObjectOptions{})
	check(b.t, err)
}

// Remove removes an object.
func (b *Bucket) Remove(key string) {
	b.t.Helper()
	check(b.t, b.server.client.RemoveObject(context.Background(), b.Name, key, minio.RemoveObjectOptions{}))
}

// ShortenLease rewrites the lock that a run of ours left on S3Key, if any, as one whose holder had so short a lease.
func (b *Bucket) ShortenLease(lease time.Duration) {
	b.t.Helper()
	text := b.Get(S3Key + ".tflock")
	if text == "" {
		return
	}
	var lock Values
	check(b.t, json.Unmarshal([]byte(text), &lock))
	if lock["LeaseMillis"] != float64(time.Minute.Milliseconds()) {
		b.t.Fatalf("want a lease of 60 s in %s", text)
	}
	lock["LeaseMillis"] = lease.Milliseconds()
	shortened, err := json.Marshal(lock)
	check(b.t, err)
	b.Put(S3Key+".tflock", string(shortened))
}
