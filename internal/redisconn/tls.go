package redisconn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tidegate/tidegate/internal/tlsfile"
)

// tlsFiles are the files that a URL names; either may be zero.
type tlsFiles struct{ roots, keyPair tlsfile.Snapshot }

// takeTLSFiles removes the parameters that go-redis lacks from query, and reads their files.
func takeTLSFiles(query url.Values, isTLS bool) (files tlsFiles, err error) {
	take := func(name string) string {
		defer query.Del(name)
		return query.Get(name)
	}
	ca, cert, key := take("ca"), take("cert"), take("key")
	switch {
	case !isTLS && ca+cert+key != "":
		return files, errors.New("found ca, cert or key with the scheme redis; expected the scheme rediss, which uses TLS")
	case cert == "" && key != "":
		return files, fmt.Errorf("found key %q without a certificate; add cert", key)
	}
	if ca != "" {
		files.roots, err = tlsfile.ReadRoots(ca)
		if err != nil {
			return files, fmt.Errorf("ca: %w", err)
		}
	}
	if cert != "" {
		files.keyPair, err = tlsfile.ReadKeyPair(cert, key)
		if err != nil {
			return files, fmt.Errorf("cert and key: %w", err)
		}
	}
	return files, nil
}

// newDialer returns a dialer that adds the files' current content to template, or nil,
// which selects the dialer of go-redis, if there are no files.
func (f tlsFiles) newDialer(template *tls.Config, timeout time.Duration) func(context.Context, string, string) (net.Conn, error) {
	if f == (tlsFiles{}) {
		return nil
	}
	client := tlsfile.NewClient(f.roots, f.keyPair, func(c *tls.Config) {
		c.ServerName, c.InsecureSkipVerify = template.ServerName, template.InsecureSkipVerify
		if len(c.Certificates) > 0 { // Presented whichever CAs the server lists.
			c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &c.Certificates[0], nil }
		}
	})
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		return redis.NewDialer(&redis.Options{DialTimeout: timeout, TLSConfig: client.Config()})(ctx, network, address)
	}
}

// ListTLSFiles returns the CA bundle and key pair that the URL names.
func (u URL) ListTLSFiles() []tlsfile.Snapshot {
	return slices.DeleteFunc([]tlsfile.Snapshot{u.files.roots, u.files.keyPair}, func(s tlsfile.Snapshot) bool { return s.Path == "" })
}
