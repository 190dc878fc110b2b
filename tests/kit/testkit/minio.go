package testkit

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// The keys of every Bucket, so that a test can look for them in output.
const (
	S3AccessKey = "AN0ACCESS0KEY0FOR0TESTS"
	S3SecretKey = "an-s3-secret-key-for-tests"
	S3Region    = "us-east-1"
)

// minioServer is a real MinIO on loopback. It speaks TLS, without which it takes no customer's key.
type minioServer struct {
	dir, address string
	transport    *http.Transport
	client       *minio.Client
	stop         func()
	count, users int
}

// sharedMinIO serves all the tests of a process that want a bucket at the same time.
var sharedMinIO struct {
	sync.Mutex
	server *minioServer
}

// useMinIO returns the server, and a name for a bucket. It ends with the last test that uses it, or with the process.
func useMinIO(t testing.TB) (*minioServer, string) {
	t.Helper()
	program := Tool(t, "minio/bin/minio")
	sharedMinIO.Lock()
	defer sharedMinIO.Unlock()
	if sharedMinIO.server == nil {
		s := &minioServer{}
		if err := s.start(program); err != nil {
			s.remove()
			t.Fatal(err)
		}
		sharedMinIO.server = s
	}
	s := sharedMinIO.server
	s.users++
	t.Cleanup(func() {
		sharedMinIO.Lock()
		defer sharedMinIO.Unlock()
		if s.users--; s.users == 0 {
			s.remove()
			sharedMinIO.server = nil
		}
	})
	s.count++
	return s, fmt.Sprint("test", s.count)
}

func (s *minioServer) remove() {
	if s.stop != nil {
		s.stop()
	}
	_ = os.RemoveAll(s.dir)
}

func (s *minioServer) start(program string) (err error) {
	if s.dir, err = os.MkdirTemp("", "minio"); err != nil {
		return err
	}
	port, err := freePort()
	if err != nil {
		return err
	}
	s.address = fmt.Sprint("127.0.0.1:", port)
	authority, err := writeCertificate(s.dir)
	if err != nil {
		return err
	}
	s.transport = &http.Transport{
		TLSClientConfig:    &tls.Config{RootCAs: authority, MinVersion: tls.VersionTLS12},
		DisableCompression: true, MaxIdleConnsPerHost: 16,
	}
	s.client, err = minio.New(s.address, &minio.Options{
		Creds:  credentials.NewStaticV4(S3AccessKey, S3SecretKey, ""),
		Secure: true, Transport: s.transport, Region: S3Region, MaxRetries: 1,
	})
	if err != nil {
		return err
	}
	ended, err := s.run(program)
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); {
		select {
		case <-ended:
			deadline = time.Now()
		case <-time.After(20 * time.Millisecond):
		}
		if _, err = s.client.ListBuckets(context.Background()); err == nil {
			return nil
		}
	}
	log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	return fmt.Errorf("MinIO did not start: %w\n%s", err, log)
}

func (s *minioServer) run(program string) (ended chan struct{}, err error) {
	cmd := exec.CommandContext(context.Background(), "sh", "-c", keeper, "sh",
		program, "server", "--quiet", "--address", s.address, "--certs-dir", s.dir, filepath.Join(s.dir, "data"))
	cmd.Env = []string{
		"HOME=" + s.dir, "MINIO_ROOT_USER=" + S3AccessKey, "MINIO_ROOT_PASSWORD=" + S3SecretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CI_CD=on",
		"MINIO_KMS_SECRET_KEY=" + S3KMSKey + ":" + base64.StdEncoding.EncodeToString(make([]byte, 32)),
	}
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	signals, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	ended = make(chan struct{})
	go func() {
		_ = cmd.Wait() // A server that fails says why in its log.
		close(ended)
	}()
	s.stop = func() {
		_, _ = fmt.Fprintln(signals, "KILL")
		<-ended
	}
	return ended, nil
}

// S3KMSKey is the one kms_key_id that the server knows.
const S3KMSKey = "test-key"

func writeCertificate(dir string) (*x509.CertPool, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{NotAfter: time.Now().AddDate(0, 0, 1), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	public, publicErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, privateErr := x509.MarshalPKCS8PrivateKey(key)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: public})
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(certificate)
	return pool, errors.Join(publicErr, privateErr,
		os.WriteFile(filepath.Join(dir, "public.crt"), certificate, 0o600),
		os.WriteFile(filepath.Join(dir, "private.key"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
}
