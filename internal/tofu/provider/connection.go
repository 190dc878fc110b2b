package provider

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math"
	"net"
	"path"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/types/known/emptypb"
)

// identity is the certificate by which a plugin knows us. Its key never leaves memory.
type identity struct {
	certificate tls.Certificate
	pem         string
}

// clientIdentity makes one elliptic-curve key for all of a run's plugins. The
// launcher of provider-client makes an RSA key for each, which takes several
// times as long as the plugin's start; that is why the handshake is made here.
var clientIdentity = sync.OnceValues(func() (*identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "localhost"}, DNSNames: []string{"localhost"},
		NotBefore: time.Now().AddDate(0, 0, -1), NotAfter: time.Now().AddDate(1, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		IsCA:        true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return &identity{
		certificate: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key},
		pem:         string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
	}, nil
})

// handshakeEnvironment tells a plugin to serve us alone, on a socket in tempDir.
func handshakeEnvironment(id *identity, tempDir string) []string {
	return []string{
		// The protocol's constant.
		"TF_PLUGIN_MAGIC_COOKIE=d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
		"PLUGIN_PROTOCOL_VERSIONS=6,5",
		"PLUGIN_CLIENT_CERT=" + id.pem,
		"PLUGIN_MIN_PORT=10000",
		"PLUGIN_MAX_PORT=25000",
		"TMPDIR=" + tempDir,
	}
}

// connection lets the client of protocol 6 talk to a plugin of either protocol.
// For the calls that we make, the two differ on the wire only in the names of
// methods and in one field of the schema, which isWriteOnly reads.
type connection struct {
	*grpc.ClientConn
	protocol5 bool
}

var protocol5Names = map[string]string{
	"GetProviderSchema":          "GetSchema",
	"ValidateProviderConfig":     "PrepareProviderConfig",
	"ValidateResourceConfig":     "ValidateResourceTypeConfig",
	"ValidateDataResourceConfig": "ValidateDataSourceConfig",
	"ConfigureProvider":          "Configure",
	"StopProvider":               "Stop",
}

func (c *connection) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	if c.protocol5 {
		name := path.Base(method)
		if older, ok := protocol5Names[name]; ok {
			name = older
		}
		method = "/tfplugin5.Provider/" + name
	}
	return c.ClientConn.Invoke(ctx, method, request, reply, options...)
}

// window is large enough that no call waits for flow control, and being fixed, it spares gRPC its pings.
const window = 4 << 20

// dial connects to the plugin that announced itself with
// 1|PROTOCOL|NETWORK|ADDRESS|grpc|CERTIFICATE.
func dial(handshake string, id *identity) (*connection, error) {
	parts := strings.Split(strings.TrimSpace(handshake), "|")
	if len(parts) < 5 || parts[0] != "1" {
		return nil, fmt.Errorf("it printed %.200q in place of a handshake", strings.TrimSpace(handshake))
	}
	protocol, network, address := parts[1], parts[2], parts[3]
	if protocol != "5" && protocol != "6" || parts[4] != "grpc" {
		return nil, fmt.Errorf("it speaks protocol %.20s over %.20s, and only 5 and 6 over grpc are supported",
			protocol, parts[4])
	}
	roots, err := serverRoots(strings.Join(parts[5:min(6, len(parts))], ""))
	if err != nil {
		return nil, fmt.Errorf("its handshake has no usable certificate: %w", err)
	}
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{
			Certificates: []tls.Certificate{id.certificate}, RootCAs: roots, ServerName: "localhost",
			MinVersion: tls.VersionTLS12,
		})),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithInitialWindowSize(window), grpc.WithInitialConnWindowSize(window),
		grpc.WithIdleTimeout(0), grpc.WithDisableRetry(),
	)
	if err != nil {
		return nil, err
	}
	return &connection{ClientConn: conn, protocol5: protocol == "5"}, nil
}

func serverRoots(encoded string) (*x509.CertPool, error) {
	der, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	return roots, nil
}

// discardOutput reads the stream to which a plugin diverts what it prints,
// until the connection ends. Unread, it would in time block the plugin.
func (c *connection) discardOutput(ctx context.Context) {
	stream, err := c.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/plugin.GRPCStdio/StreamStdio")
	if err == nil {
		err = stream.SendMsg(&emptypb.Empty{})
	}
	for err == nil {
		err = stream.RecvMsg(&emptypb.Empty{})
	}
}
