package transport

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// PeerName returns the common name in the verified certificate of a call's client. The second
// result is false on a plaintext link.
func PeerName(ctx context.Context) (name string, secured bool) {
	client, ok := peer.FromContext(ctx)
	if !ok {
		return "", false
	}
	return nameIn(client.AuthInfo)
}

func nameIn(auth credentials.AuthInfo) (name string, secured bool) {
	info, ok := auth.(credentials.TLSInfo)
	if !ok {
		return "", false
	}
	if len(info.State.VerifiedChains) == 0 {
		return "", true
	}
	return info.State.VerifiedChains[0][0].Subject.CommonName, true
}

// RequireName is an Authenticate function that refuses a certificate with no common name.
func RequireName(ctx context.Context) (context.Context, error) {
	if name, secured := PeerName(ctx); secured && name == "" {
		return nil, status.Error(codes.Unauthenticated, "the client's certificate has no common name to name its cluster")
	}
	return ctx, nil
}

func (s *Security) credentials() (credentials.TransportCredentials, error) {
	if !s.TLS() {
		return insecure.NewCredentials(), nil
	}
	if s.CertFile == "" || s.KeyFile == "" || s.CAFile == "" {
		return nil, fmt.Errorf("mutual TLS needs all of %s", s.fileFlags())
	}
	config, err := s.readFiles()
	if err != nil {
		return nil, err
	}
	r := &reloading{security: *s}
	r.lastGood.Store(config)
	if s.Reloader != nil {
		s.Reloader.add(r)
	}
	return r, nil
}

func (s *Security) readFiles() (*tls.Config, error) {
	own, err := tls.LoadX509KeyPair(s.CertFile, s.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("load the certificate %s with the key %s: %w", s.CertFile, s.KeyFile, err)
	}
	bundle, err := os.ReadFile(s.CAFile)
	if err != nil {
		return nil, fmt.Errorf("load the authorities: %w", err)
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(bundle) {
		return nil, fmt.Errorf("load the authorities: %s has no PEM certificate", s.CAFile)
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{own},
		RootCAs:      authorities,
		ClientCAs:    authorities,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}, nil
}

// reloading reads its files for every handshake. Links are long-lived, so that is cheap, and
// unlike a file watch it cannot miss a change.
type reloading struct {
	security Security
	// lastGood serves while the files are unreadable, as when a key is renewed before its certificate.
	lastGood atomic.Pointer[tls.Config]
}

func (r *reloading) reload() {
	config, err := r.security.readFiles()
	if err == nil {
		r.lastGood.Store(config)
	}
	if reloader := r.security.Reloader; reloader != nil {
		reloader.report(r.security, err)
	}
}

func (r *reloading) current() credentials.TransportCredentials {
	r.reload()
	return credentials.NewTLS(r.lastGood.Load())
}

func (r *reloading) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return closeAtExpiry(r.current().ClientHandshake(ctx, authority, raw))
}

func (r *reloading) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return closeAtExpiry(r.current().ServerHandshake(raw))
}

func (r *reloading) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: "tls"}
}

func (r *reloading) Clone() credentials.TransportCredentials { return r }

func (r *reloading) OverrideServerName(string) error { return errors.ErrUnsupported }

// closeAtExpiry keeps a connection from outliving the certificate that it was opened with.
func closeAtExpiry(conn net.Conn, auth credentials.AuthInfo, err error) (net.Conn, credentials.AuthInfo, error) {
	info, ok := auth.(credentials.TLSInfo)
	if err != nil || !ok {
		return conn, auth, err
	}
	expiry := time.AfterFunc(time.Until(info.State.PeerCertificates[0].NotAfter), func() { _ = conn.Close() })
	return &expiringConn{Conn: conn, expiry: expiry}, auth, nil
}

type expiringConn struct {
	net.Conn
	expiry *time.Timer
}

func (c *expiringConn) Close() error {
	c.expiry.Stop()
	return c.Conn.Close()
}
