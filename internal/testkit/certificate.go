package testkit

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A KeyPair is a generated certificate and its private key.
type KeyPair struct {
	*x509.Certificate
	CertPEM, KeyPEM string

	key *ecdsa.PrivateKey
}

// NewKeyPair issues a certificate for 127.0.0.1 from template, self-signed if issuer is
// nil. By default it has a unique subject, and is valid from an hour ago for two hours.
func NewKeyPair(t testing.TB, issuer *KeyPair, template x509.Certificate) *KeyPair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template.Subject.CommonName = cmp.Or(template.Subject.CommonName, rand.Text())
	template.IPAddresses, template.BasicConstraintsValid = []net.IP{{127, 0, 0, 1}}, template.IsCA
	template.NotBefore = cmp.Or(template.NotBefore, time.Now().Add(-time.Hour))
	template.NotAfter = cmp.Or(template.NotAfter, template.NotBefore.Add(2*time.Hour))
	issuer = cmp.Or(issuer, &KeyPair{Certificate: &template, key: key})
	der, err := x509.CreateCertificate(rand.Reader, &template, issuer.Certificate, key.Public(), issuer.key)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	cert, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	encode := func(label string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
	}
	return &KeyPair{cert, encode("CERTIFICATE", der), encode("PRIVATE KEY", keyDER), key}
}

// WriteFile writes the key and then the certificate to one file.
func (p *KeyPair) WriteFile(t testing.TB, file string) {
	t.Helper()
	require.NoError(t, os.WriteFile(file, []byte(p.KeyPEM+p.CertPEM), 0o600))
}

// WriteSelfSigned writes a certificate for 127.0.0.1 and some names to a file, with its key.
func WriteSelfSigned(t testing.TB, file string, names ...string) *x509.Certificate {
	t.Helper()
	pair := NewKeyPair(t, nil, x509.Certificate{DNSNames: names})
	pair.WriteFile(t, file)
	return pair.Certificate
}
