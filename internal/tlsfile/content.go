package tlsfile

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Content is a parsed key pair or CA bundle. It is immutable.
type Content struct {
	Certificate *tls.Certificate // Nil for a CA bundle.
	Roots       *x509.CertPool   // Nil for a key pair.
	// Validity is, for a key pair, the period in which both the leaf and its issuer
	// are valid. For a CA bundle it spans the periods of all its certificates.
	Validity
}

// Validity is the period in which a certificate is valid.
type Validity struct{ NotBefore, NotAfter time.Time }

// IsValidAt reports whether the period includes t.
func (v Validity) IsValidAt(t time.Time) bool { return !t.Before(v.NotBefore) && !t.After(v.NotAfter) }

// CheckValidity returns an error that names subject unless the period includes t.
func (v Validity) CheckValidity(subject string, t time.Time) error {
	switch {
	case t.After(v.NotAfter):
		return fmt.Errorf("the certificate in %s expired at %s", subject, v.NotAfter.UTC().Format(time.RFC3339))
	case t.Before(v.NotBefore):
		return fmt.Errorf("the certificate in %s is not valid before %s", subject, v.NotBefore.UTC().Format(time.RFC3339))
	}
	return nil
}

func getValidity(cert *x509.Certificate) Validity { return Validity{cert.NotBefore, cert.NotAfter} }

// parseRoots skips malformed certificates, as crypto/x509 does: system bundles contain some.
func parseRoots(path, content string) (*Content, error) {
	certs, err := parseCertificates(path, content)
	if len(certs) == 0 {
		return nil, err
	}
	for _, b := range decodeBlocks(content) {
		if b.isDistrusted() {
			certs = slices.DeleteFunc(certs, func(cert *x509.Certificate) bool { return bytes.HasPrefix(b.der, cert.Raw) })
		}
	}
	if len(certs) == 0 {
		return nil, fmt.Errorf("the trust settings in %s allow none of its certificates for serverAuth", path)
	}
	c := &Content{Roots: x509.NewCertPool(), Validity: getValidity(certs[0])}
	for _, cert := range certs {
		c.Roots.AddCert(cert)
		if cert.NotBefore.Before(c.NotBefore) {
			c.NotBefore = cert.NotBefore
		}
		if cert.NotAfter.After(c.NotAfter) {
			c.NotAfter = cert.NotAfter
		}
	}
	return c, nil
}

// ParseKeyPair parses a certificate chain, in any order, and its private key. The
// paths are used only in errors.
func ParseKeyPair(certPath, certPEM, keyPath, keyPEM string) (*Content, error) {
	certs, err := parseCertificates(certPath, certPEM)
	if err != nil {
		return nil, err
	}
	keys, err := ParsePrivateKeys(keyPath, keyPEM)
	if err != nil {
		return nil, err
	}
	findKey := func(cert *x509.Certificate) int {
		return slices.IndexFunc(keys, func(key crypto.Signer) bool {
			return key.Public().(interface{ Equal(crypto.PublicKey) bool }).Equal(cert.PublicKey)
		})
	}
	var leaves, others []*x509.Certificate
	for _, cert := range certs {
		if findKey(cert) >= 0 {
			leaves = append(leaves, cert)
		} else {
			others = append(others, cert)
		}
	}
	if len(leaves) == 0 {
		return nil, fmt.Errorf("the private key in %s matches no certificate in %s, whose first has subject %q and names %q",
			keyPath, certPath, certs[0].Subject, certs[0].DNSNames)
	}
	leaf := selectCurrent(leaves)
	chain := orderChain(leaf, others)
	c := &Content{Certificate: &tls.Certificate{Leaf: leaf, PrivateKey: keys[findKey(leaf)]}, Validity: getValidity(leaf)}
	for _, cert := range chain {
		c.Certificate.Certificate = append(c.Certificate.Certificate, cert.Raw)
	}
	// Clients take roots and cross-signed certificates from their own stores, so only
	// an intermediate that issued the leaf limits its validity.
	if len(chain) > 1 && isIssuedBy(leaf, chain[1]) && !isIssuedBy(chain[1], chain[1]) && chain[1].NotAfter.Before(c.NotAfter) {
		c.NotAfter = chain[1].NotAfter
	}
	return c, nil
}

// parseCertificates returns the distinct certificates that parse, and an error if
// one does not or if there is none.
func parseCertificates(path, content string) (certs []*x509.Certificate, firstErr error) {
	for _, b := range decodeBlocks(content) {
		if !b.isCertificate() {
			continue
		}
		cert, err := b.parseCertificate()
		if err == nil && !slices.ContainsFunc(certs, cert.Equal) {
			certs = append(certs, cert)
		}
		if err != nil && firstErr == nil {
			firstErr = fmt.Errorf("%s: %w", path, err)
		}
	}
	if len(certs) == 0 && firstErr == nil {
		return nil, fmt.Errorf("%s holds no PEM certificate: %s", path, describeContent(content))
	}
	return certs, firstErr
}

// ParsePrivateKeys returns the private keys in PEM content, of which there is at
// least one. The path is used only in errors.
func ParsePrivateKeys(path, content string) ([]crypto.Signer, error) {
	var keys []crypto.Signer
	lastErr := fmt.Errorf("%s holds no PEM private key: %s", path, describeContent(content))
	for _, b := range decodeBlocks(content) {
		if !b.isPrivateKey() {
			continue
		}
		key, err := parsePrivateKey(b.der)
		if err != nil {
			lastErr = fmt.Errorf("%s: %w", path, cmp.Or(b.err, err))
			continue
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, lastErr
	}
	return keys, nil
}

func parsePrivateKey(der []byte) (crypto.Signer, error) {
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	key, _ := x509.ParsePKCS8PrivateKey(der) // Its errors are ASN.1 dumps.
	if signer, ok := key.(crypto.Signer); ok {
		return signer, nil
	}
	return nil, errors.New("the private key is corrupt or of an unsupported type; expected RSA, ECDSA on a named NIST curve, or Ed25519")
}

// selectCurrent returns the first certificate that is valid now, or else the one that expires last.
func selectCurrent(certs []*x509.Certificate) *x509.Certificate {
	for _, cert := range certs {
		if getValidity(cert).IsValidAt(time.Now()) {
			return cert
		}
	}
	return slices.MaxFunc(certs, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
}

func isIssuedBy(cert, issuer *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, issuer.RawSubject)
}

// orderChain returns leaf, then each certificate's issuer, then the rest of others,
// which clients may need for an alternative path.
func orderChain(leaf *x509.Certificate, others []*x509.Certificate) []*x509.Certificate {
	chain := []*x509.Certificate{leaf}
	for {
		issuers := slices.DeleteFunc(slices.Clone(others), func(other *x509.Certificate) bool { return !isIssuedBy(chain[len(chain)-1], other) })
		if len(issuers) == 0 {
			return append(chain, others...)
		}
		issuer := selectCurrent(issuers)
		chain = append(chain, issuer)
		others = slices.DeleteFunc(others, issuer.Equal)
	}
}
