package acmecert

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"
)

// An issuer places certmagic's orders through acmez, which is certmagic's own ACME
// client. It replaces certmagic.ACMEIssuer, which binds ports 80 and 443 itself and
// accepts neither a client certificate nor a server name for the CA.
type issuer struct {
	account    *Account
	challenges *challengeStore
}

var _ certmagic.RenewalInfoGetter = issuer{}

// IssuerKey implements certmagic.Issuer.
func (i issuer) IssuerKey() string { return i.account.caName }

// Issue implements certmagic.Issuer.
func (i issuer) Issue(ctx context.Context, csr *x509.CertificateRequest) (*certmagic.IssuedCertificate, error) {
	client := i.newClient()
	account, err := i.registerAccount(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("register the account: %w", err)
	}
	parameters, err := acmez.OrderParametersFromCSR(account, csr)
	if err != nil {
		return nil, err
	}
	chains, err := client.ObtainCertificate(ctx, parameters)
	if err != nil {
		return nil, err
	}
	if len(chains) == 0 {
		return nil, errors.New("the CA returned no certificate chain")
	}
	return &certmagic.IssuedCertificate{Certificate: chains[0].ChainPEM, Metadata: chains[0]}, nil
}

// GetRenewalInfo returns the CA's suggested renewal window for cert (RFC 9773).
func (i issuer) GetRenewalInfo(ctx context.Context, cert certmagic.Certificate) (acme.RenewalInfo, error) {
	return i.newClient().GetRenewalInfo(ctx, cert.Leaf)
}

// registerAccount returns the existing account if the CA knows the key (RFC 8555, section 7.3.1).
func (i issuer) registerAccount(ctx context.Context, client *acmez.Client) (acme.Account, error) {
	key, err := i.account.loadKey(ctx)
	if err != nil {
		return acme.Account{}, err
	}
	account := acme.Account{PrivateKey: key, TermsOfServiceAgreed: true}
	if email := i.account.options.Email; email != "" {
		account.Contact = []string{"mailto:" + email}
	}
	return client.NewAccount(ctx, account)
}

func (i issuer) newClient() *acmez.Client {
	solvers := map[string]acmez.Solver{acme.ChallengeTypeTLSALPN01: i.challenges}
	if i.account.options.HasHTTPListener {
		solvers[acme.ChallengeTypeHTTP01] = i.challenges
	}
	return &acmez.Client{
		Client:           &acme.Client{Directory: i.account.options.Directory.String(), HTTPClient: i.account.httpClient, UserAgent: "tidegate"},
		ChallengeSolvers: solvers,
	}
}
