package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/proxy/internal/admin/api"
	"github.com/tidegate/tidegate/proxy/internal/config"
)

// requestTimeout is long enough for a reload to compile its plugins.
const requestTimeout = time.Minute

// nodeFlags select the node that a command connects to.
type nodeFlags struct {
	Config string `short:"c" placeholder:"FILE" xor:"node" help:"The node's configuration file (default: proxy.toml, if it exists)."`
	Admin  string `placeholder:"URL" xor:"node" help:"The node's admin URL. The token is read from TIDEGATE_TOKEN."`
}

// findConfigFile returns the path of the node's configuration, or "" if there is none.
func (f nodeFlags) findConfigFile() string {
	if f.Config != "" || f.Admin != "" {
		return f.Config
	}
	if _, err := os.Stat(defaultConfigFile); errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return defaultConfigFile
}

// readAdminKey returns a key of [admin] in the node's configuration, or "" if there is no file.
func (f nodeFlags) readAdminKey(key string) (string, error) {
	if path := f.findConfigFile(); path != "" {
		return config.LoadAdminKey(path, key)
	}
	return "", nil
}

// resolveAddress returns the URL of the admin API, and the address that the node binds.
func (f nodeFlags) resolveAddress() (baseURL, bindAddress string, err error) {
	if f.Admin != "" {
		var adminURL config.URL
		if err := adminURL.UnmarshalText([]byte(f.Admin)); err != nil {
			return "", "", fmt.Errorf("--admin: %w", err)
		}
		return strings.TrimRight(adminURL.String(), "/"), adminURL.Host, nil
	}
	configured, err := f.readAdminKey("address")
	if err != nil {
		return "", "", err
	}
	var address config.Address
	if err := address.UnmarshalText([]byte(cmp.Or(strings.TrimSpace(configured), defaultAdminAddress))); err != nil {
		return "", "", fmt.Errorf("admin.address: %w", err)
	}
	host, port, _ := net.SplitHostPort(string(address))
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, port), string(address), nil
}

// findToken returns the admin token from the configuration, from TIDEGATE_TOKEN, or else
// from the file in which the node at bindAddress saved a generated one.
func (f nodeFlags) findToken(bindAddress string) (string, error) {
	token, err := f.readAdminKey("token")
	if err != nil {
		return "", err
	}
	// Without -c, the default file may not be the one that the node runs.
	if token == "" && f.Config == "" {
		token = os.Getenv("TIDEGATE_TOKEN")
	}
	if trimmed := strings.TrimSpace(token); trimmed != "" {
		return trimmed, nil
	}
	token, err = api.LoadToken(bindAddress)
	if port, ok := strings.CutPrefix(bindAddress, "localhost:"); ok && err != nil {
		token, err = api.LoadToken("127.0.0.1:" + port)
	}
	if err != nil {
		return "", fmt.Errorf("found no token for a node at %s; is one running as this user? "+
			"Otherwise pass -c FILE, or --admin URL with TIDEGATE_TOKEN", bindAddress)
	}
	return token, nil
}

func (f nodeFlags) newClient() (adminClient, error) {
	baseURL, bindAddress, err := f.resolveAddress()
	if err != nil {
		return adminClient{}, err
	}
	token, err := f.findToken(bindAddress)
	return adminClient{baseURL, token}, err
}

// sendRequest is adminClient.sendRequest for a command that sends only one request.
func (f nodeFlags) sendRequest(method, path string, body any) (gjson.Result, error) {
	client, err := f.newClient()
	if err != nil {
		return gjson.Result{}, err
	}
	return client.sendRequest(method, path, body)
}

// An adminClient calls the admin API of one node.
type adminClient struct{ baseURL, token string }

// sendRequest sends body as JSON, unless it is nil, and returns the parsed response
// body. A status other than 2xx is an error.
func (c adminClient) sendRequest(method, path string, body any) (result gjson.Result, err error) {
	var requestBody bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&requestBody).Encode(body); err != nil {
			return result, err
		}
	}
	request, err := http.NewRequest(method, c.baseURL+path, &requestBody)
	if err != nil {
		return result, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: requestTimeout}).Do(request)
	if err != nil {
		return result, fmt.Errorf("the node is unreachable: %w", err)
	}
	defer response.Body.Close()
	responseBody, err := io.ReadAll(response.Body)
	if err != nil {
		return result, fmt.Errorf("cannot read the node's response: %w", err)
	}
	result = gjson.ParseBytes(responseBody)
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		return result, fmt.Errorf("the node at %s rejected the token; if the token in its file has changed, send it SIGHUP", c.baseURL)
	case response.StatusCode >= http.StatusMultipleChoices:
		return result, errors.New(cmp.Or(result.Get("detail").String(), c.baseURL+" returned "+response.Status))
	case len(responseBody) > 0 && !json.Valid(responseBody):
		return result, fmt.Errorf("%s returned a body that is not JSON; is it the admin listener?", c.baseURL)
	}
	return result, nil
}

// expectStatus sends a request without a body, and checks the member "status" of the
// response, so that a service that returns 200 for any path is not taken for a node.
func (c adminClient) expectStatus(expected, method, path string) error {
	result, err := c.sendRequest(method, path, nil)
	if actual := result.Get("status").Str; err == nil && actual != expected {
		return fmt.Errorf("%s returned status %q, expected %q; is it the admin listener?", c.baseURL, actual, expected)
	}
	return err
}
