package tlsfile

import (
	"crypto/x509"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
)

func TestParseRoots_FollowsOpenSSLTrustSettings(t *testing.T) {
	root, other := testkit.NewKeyPair(t, nil, x509.Certificate{IsCA: true}), testkit.NewKeyPair(t, nil, x509.Certificate{IsCA: true})
	leaf := testkit.NewKeyPair(t, root, x509.Certificate{})
	for options, expected := range map[string]bool{
		"":               true,
		"-setalias root": true,
		"-addtrust serverAuth -addreject emailProtection -setalias root": true,
		"-addtrust anyExtendedKeyUsage":                                  true,
		"-addtrust emailProtection":                                      false,
		"-addreject serverAuth":                                          false,
		"-addtrust serverAuth -addreject anyExtendedKeyUsage":            false,
	} {
		command := exec.Command(testkit.RequireProgram(t, "openssl"), strings.Fields("x509 -trustout "+options)...)
		command.Stdin = strings.NewReader(root.CertPEM)
		block, err := command.Output()
		require.NoError(t, err, options)
		content, err := parseRoots("ca.pem", other.CertPEM+string(block))
		require.NoError(t, err, options)
		_, err = leaf.Verify(x509.VerifyOptions{Roots: content.Roots})
		assert.Equal(t, expected, err == nil, options)
		if !expected {
			_, err = parseRoots("ca.pem", string(block))
			assert.EqualError(t, err, "the trust settings in ca.pem allow none of its certificates for serverAuth", options)
		}
	}
}
