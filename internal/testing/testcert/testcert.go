// Package testcert issues throwaway certificates for tests.
package testcert

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
)

// Authority signs certificates.
type Authority struct {
	t           testing.TB
	certificate *x509.Certificate
	key         ed25519.PrivateKey
}

// NewAuthority returns an authority that no other trusts.
func NewAuthority(t testing.TB) *Authority {
	t.Helper()
	a := &Authority{t: t}
	a.certificate, a.key = a.sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "test authority"},
		NotAfter:              time.Now().Add(1000 * time.Hour),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
	return a
}

// Issue writes a certificate for loopback with the common name, which expires after lifetime, and
// returns the security that shows it and trusts a.
func (a *Authority) Issue(name string, lifetime time.Duration) transport.Security {
	a.t.Helper()
	folder := a.t.TempDir()
	files := transport.Security{
		CertFile: filepath.Join(folder, "tls.crt"), KeyFile: filepath.Join(folder, "tls.key"), CAFile: filepath.Join(folder, "ca.crt"),
	}
	a.Renew(files, name, lifetime)
	return files
}

// Renew is Issue into files that exist.
func (a *Authority) Renew(files transport.Security, name string, lifetime time.Duration) {
	a.t.Helper()
	certificate, key := a.sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: []string{"test"}},
		NotAfter:    time.Now().Add(lifetime),
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	})
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	a.check(err)
	a.write(files.KeyFile, "PRIVATE KEY", encoded)
	a.write(files.CertFile, "CERTIFICATE", certificate.Raw)
	a.write(files.CAFile, "CERTIFICATE", a.certificate.Raw)
}

func (a *Authority) sign(template *x509.Certificate) (*x509.Certificate, ed25519.PrivateKey) {
	public, key, err := ed25519.GenerateKey(nil)
	a.check(err)
	template.NotBefore = time.Now().Add(-24 * time.Hour)
	parent, signer := a.certificate, a.key
	if parent == nil {
		parent, signer = template, key
	}
	raw, err := x509.CreateCertificate(rand.Reader, template, parent, public, signer)
	a.check(err)
	certificate, err := x509.ParseCertificate(raw)
	a.check(err)
	return certificate, key
}

func (a *Authority) write(path, kind string, contents []byte) {
	a.check(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: contents}), 0o600))
}

func (a *Authority) check(err error) {
	if err != nil {
		a.t.Fatal(err)
	}
}
