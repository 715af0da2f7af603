package tlsfile

import (
	"crypto/x509"
	"encoding/binary"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/internal/testkit"
)

func TestParseKeyPair_AcceptsAnyOrderAndLayout(t *testing.T) {
	root := testkit.NewKeyPair(t, nil, x509.Certificate{IsCA: true})
	intermediate := testkit.NewKeyPair(t, root, x509.Certificate{IsCA: true})
	leaf := testkit.NewKeyPair(t, intermediate, x509.Certificate{})
	commentedOut := "# " + strings.ReplaceAll(testkit.NewKeyPair(t, nil, x509.Certificate{}).CertPEM, "\n", "\n# ") + "\n"
	rapid.Check(t, func(t *rapid.T) {
		blocks := rapid.Permutation([]string{leaf.CertPEM, leaf.CertPEM, intermediate.CertPEM, root.CertPEM, leaf.KeyPEM}).Draw(t, "blocks")
		separator := rapid.SampledFrom([]string{"", "\n", "\n\n", "\uFEFF", "\nBag Attributes\n  localKeyID: 01\n", "\n" + commentedOut}).Draw(t, "separator")
		lineBreak := rapid.SampledFrom([]string{"\n", "\r\n", "\r", " ", "", " \n    ", `\n`}).Draw(t, "lineBreak")
		content := rapid.SampledFrom([]string{"", "\uFEFF"}).Draw(t, "byteOrderMark")
		for _, block := range blocks {
			content += strings.ReplaceAll(strings.TrimSpace(block), "\n", lineBreak) + separator
		}
		if order := rapid.SampledFrom([]binary.ByteOrder{nil, binary.LittleEndian, binary.BigEndian}).Draw(t, "utf16"); order != nil {
			encoded, err := binary.Append(nil, order, utf16.Encode([]rune("\uFEFF"+content)))
			require.NoError(t, err)
			content = string(encoded)
		}
		pair, err := ParseKeyPair("a.pem", content, "a.pem", content)
		require.NoError(t, err)
		assert.Equal(t, [][]byte{leaf.Raw, intermediate.Raw, root.Raw}, pair.Certificate.Certificate)
		roots, err := parseRoots("a.pem", content)
		require.NoError(t, err)
		_, err = leaf.Verify(x509.VerifyOptions{Roots: roots.Roots})
		require.NoError(t, err)
	})
}

func TestParseKeyPair_RejectsTruncatedChain(t *testing.T) {
	issuer := testkit.NewKeyPair(t, nil, x509.Certificate{IsCA: true})
	leaf := testkit.NewKeyPair(t, issuer, x509.Certificate{})
	for length := len("-----BEGIN CERTIFICATE-----"); length < len(issuer.CertPEM)-1; length++ {
		_, err := ParseKeyPair("a.pem", leaf.CertPEM+issuer.CertPEM[:length], "a.key", leaf.KeyPEM)
		require.EqualError(t, err, "a.pem: PEM block 2 (CERTIFICATE) is truncated: it has no END line")
	}
}

func TestParseKeyPair_CountsIntermediateExpiry(t *testing.T) {
	root := testkit.NewKeyPair(t, nil, x509.Certificate{IsCA: true})
	expired := testkit.NewKeyPair(t, root, x509.Certificate{IsCA: true, NotAfter: time.Now().Add(-time.Minute)})
	leaf := testkit.NewKeyPair(t, expired, x509.Certificate{})
	pair, err := ParseKeyPair("a.pem", leaf.CertPEM+expired.CertPEM, "a.key", leaf.KeyPEM)
	require.NoError(t, err)
	assert.Equal(t, expired.NotAfter, pair.NotAfter)
}

func TestReadKeyPair_LoadsOrNamesEachOpenSSLFormat(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, arguments := range []string{
		"ecparam -name prime256v1 -genkey -out ec.key",
		"req -x509 -key ec.key -subj /CN=ec -out ec.pem",
		"req -x509 -newkey rsa:2048 -noenc -keyout rsa.key -subj /CN=rsa -out rsa.pem",
		"req -x509 -newkey ed25519 -noenc -keyout ed.key -subj /CN=ed -out ed.pem",
		"req -new -key ec.key -subj /CN=ec -out ec.csr",
		"rsa -in rsa.key -traditional -out pkcs1.key",
		"rsa -in rsa.key -traditional -aes128 -passout pass:secret -out encrypted1.key",
		"pkey -in ec.key -aes128 -passout pass:secret -out encrypted8.key",
		"pkcs8 -topk8 -in ec.key -passout pass:secret -outform DER -out encrypted.der",
		"pkey -in ec.key -outform DER -out key.der",
		"pkey -in ec.key -pubout -out public.key",
		"ecparam -name secp256k1 -genkey -out k1.key",
		"x509 -in ec.pem -outform DER -out cert.der",
		"x509 -in ec.pem -text -addtrust serverAuth -out trusted.pem",
		"crl2pkcs7 -nocrl -certfile ec.pem -out chain.p7b",
		"pkcs12 -export -in ec.pem -inkey ec.key -passout pass:secret -out both.pfx",
		"pkcs12 -in both.pfx -passin pass:secret -noenc -out exported.pem",
	} {
		output, err := exec.Command(testkit.RequireProgram(t, "openssl"), strings.Fields(arguments)...).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	require.NoError(t, os.WriteFile("empty.pem", nil, 0o600))
	for _, c := range []struct{ cert, key, expectedError string }{
		{"ec.pem", "ec.key", ""},
		{"rsa.pem", "rsa.key", ""},
		{"rsa.pem", "pkcs1.key", ""},
		{"ed.pem", "ed.key", ""},
		{"trusted.pem", "ec.key", ""},
		{"exported.pem", "", ""},
		{"rsa.pem", "encrypted1.key", "encrypted1.key: the private key is encrypted"},
		{"ec.pem", "encrypted8.key", "encrypted8.key: the private key is encrypted"},
		{"ec.pem", "encrypted.der", "it is DER, such as an encrypted key"},
		{"ec.pem", "key.der", "key.der holds no PEM private key: it is a DER private key"},
		{"cert.der", "ec.key", "cert.der holds no PEM certificate: it is a DER certificate"},
		{"both.pfx", "", "it is a PKCS#12"},
		{"chain.p7b", "ec.key", "it is a PKCS#7 bundle"},
		{"ec.csr", "ec.key", "it contains only CERTIFICATE REQUEST"},
		{"ec.pem", "public.key", "it contains only PUBLIC KEY"},
		{"ec.pem", "", "ec.pem holds no PEM private key: it contains only CERTIFICATE"},
		{"rsa.key", "rsa.pem", "rsa.key holds no PEM certificate: it contains only PRIVATE KEY"},
		{"ec.pem", "k1.key", "unsupported type"},
		{"ec.pem", "rsa.key", `the private key in rsa.key matches no certificate in ec.pem, whose first has subject "CN=ec"`},
		{"empty.pem", "ec.key", "it is empty"},
	} {
		if _, err := ReadKeyPair(c.cert, c.key); c.expectedError == "" {
			assert.NoError(t, err, c.cert)
		} else {
			assert.ErrorContains(t, err, c.expectedError)
		}
	}
}
