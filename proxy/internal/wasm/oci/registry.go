package oci

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"
	"oras.land/oras-go/v2/registry/remote/retry"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpclient"
)

// callRepository calls operation with a client for the repository of reference, which uses Docker's credential
// configuration. As in Docker, only a registry on loopback may use plain HTTP; operation then runs a second time.
// shouldRetry enables retries after timeouts and responses with status 408, 429 or 5xx.
func callRepository(ctx context.Context, reference Reference, shouldRetry bool, operation func(*remote.Repository) error) error {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	client := &auth.Client{Client: &http.Client{Transport: transport}, Cache: auth.NewCache()}
	client.SetUserAgent(httpclient.UserAgent)
	if shouldRetry {
		client.Client.Transport = retry.NewTransport(transport)
	}
	// Public images need no credentials, and a service often has no readable home directory.
	store, storeErr := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if storeErr == nil {
		client.Credential = credentials.Credential(store)
	}

	repository := &remote.Repository{Client: client, Reference: reference.parts}
	err := operation(repository)
	if errors.Is(err, http.ErrSchemeMismatch) && reference.isLoopback() {
		repository.PlainHTTP = true
		err = operation(repository)
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case !isAuthenticationError(err):
		return err
	case storeErr != nil:
		return fmt.Errorf("%w; cannot read Docker's credential configuration: %w", err, storeErr)
	}
	return fmt.Errorf("%w; check the credentials for %s in %s, which `docker login` writes",
		err, reference.parts.Registry, store.ConfigPath())
}

func isAuthenticationError(err error) bool {
	if response, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden
	}
	return errors.Is(err, auth.ErrBasicCredentialNotFound)
}
