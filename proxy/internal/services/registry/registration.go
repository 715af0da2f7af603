package registry

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/platform/redact"
)

const maxRegistrationBytes = 32 << 10

// A Registration is what a Spring Boot Admin client sends. It contains secrets, so
// show only the result of Masked.
type Registration struct {
	Name          string            `json:"name"`
	HealthURL     string            `json:"health_url"`
	ManagementURL string            `json:"management_url,omitempty"`
	ServiceURL    string            `json:"service_url,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
	// FirstSeenMicros is the Unix time of the first registration. Re-registering preserves it.
	FirstSeenMicros int64 `json:"first,omitempty"`
}

// ParseRegistration parses the request body of Spring Boot Admin clients 1.5 to 4.
func ParseRegistration(body []byte) (Registration, error) {
	if len(body) > maxRegistrationBytes {
		return Registration{}, fmt.Errorf("the registration has %d bytes, expected at most %d", len(body), maxRegistrationBytes)
	}
	doc := gjson.ParseBytes(body)
	if !json.Valid(body) || !doc.IsObject() {
		return Registration{}, errors.New("the body is not a JSON object")
	}
	getURL := func(name string) string {
		return strings.TrimSpace(cmp.Or(doc.Get(name+"Url").String(), doc.Get(name+"_url").String()))
	}
	reg := Registration{
		Name: strings.TrimSpace(doc.Get("name").String()), Metadata: map[string]string{},
		HealthURL: getURL("health"), ManagementURL: getURL("management"), ServiceURL: getURL("service"),
	}
	if legacy := strings.TrimRight(doc.Get("url").String(), "/"); legacy != "" && reg.HealthURL == "" {
		reg.ManagementURL, reg.HealthURL = legacy, legacy+"/health"
	}
	for key, value := range doc.Get("metadata").Map() {
		reg.Metadata[key] = value.String()
	}
	if reg.HealthURL == "" {
		return Registration{}, errors.New(`"healthUrl" is missing`)
	}
	return reg, validateApplicationName("name", reg.Name)
}

// validateURLs checks the syntax and addresses of reg's URLs. Its errors omit the URLs, which may contain secrets.
func (reg Registration) validateURLs(allowlist Allowlist) error {
	urls := map[string]string{"healthUrl": reg.HealthURL, "managementUrl": reg.ManagementURL, "serviceUrl": reg.ServiceURL}
	for member, rawURL := range urls {
		if rawURL == "" {
			continue
		}
		u, err := url.Parse(rawURL)
		if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
			return fmt.Errorf("%q must be an absolute http or https URL", member)
		}
		// The service URL may be public. Discovery checks it before using it.
		if err := allowlist.checkURL(u); err != nil && member != "serviceUrl" {
			return fmt.Errorf("%q: %w", member, err)
		}
	}
	return nil
}

// The metadata keys for an instance's credentials, in order of precedence.
var (
	userKeys     = []string{"user.name", "user-name", "username"}
	passwordKeys = []string{"user.password", "user-password", "userpassword"}
)

// Authorize adds the credentials in the metadata to a request for the instance.
func (reg Registration) Authorize(request *http.Request) {
	if user := reg.findMetadata(userKeys...); user != "" {
		request.SetBasicAuth(user, reg.findMetadata(passwordKeys...))
	}
}

// GetVersion returns the version in the metadata, or "".
func (reg Registration) GetVersion() string { return reg.findMetadata("build.version", "version") }

// findMetadata returns the first non-empty metadata value among keys.
func (reg Registration) findMetadata(keys ...string) (value string) {
	for _, key := range keys {
		value = cmp.Or(value, reg.Metadata[key])
	}
	return value
}

// maskForStorage masks the secrets in the metadata, except the credentials, which any
// node may need for polling.
func (reg Registration) maskForStorage() Registration {
	metadata := reg.Masked().Metadata
	for _, key := range slices.Concat(userKeys, passwordKeys) {
		if value, ok := reg.Metadata[key]; ok {
			metadata[key] = value
		}
	}
	reg.Metadata = metadata
	return reg
}

// Masked returns the registration without its secrets.
func (reg Registration) Masked() Registration {
	masked := Registration{
		Name: reg.Name, Metadata: make(map[string]string, len(reg.Metadata)),
		HealthURL: stripURLSecrets(reg.HealthURL), ManagementURL: stripURLSecrets(reg.ManagementURL),
		ServiceURL: stripURLSecrets(reg.ServiceURL),
	}
	for key, value := range reg.Metadata {
		masked.Metadata[key] = redact.MaskValue(key, value)
	}
	return masked
}

// stripURLSecrets returns rawURL without its credentials and query.
func stripURLSecrets(rawURL string) string {
	u, err := url.Parse(rawURL)
	if err != nil {
		return ""
	}
	u.User, u.RawQuery = nil, ""
	return u.String()
}

func describeRegistration(e store.Entry[Registration]) Instance {
	masked := e.Item.Masked()
	instance := Instance{
		ID: e.Key, Application: masked.Name, Kind: KindRegistration, Version: masked.GetVersion(), LastSeen: e.LocalTime, Registration: &masked,
	}
	if u, err := url.Parse(cmp.Or(masked.ServiceURL, masked.HealthURL)); err == nil {
		instance.Instance, instance.Host, instance.scheme = u.Host, u.Hostname(), u.Scheme
		instance.Port, _ = strconv.Atoi(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
	}
	return instance
}

// Register adds or refreshes an instance, and returns its ID.
func (r *Registry) Register(reg Registration) (string, error) {
	if err := reg.validateURLs(r.settings.Load().allowlist); err != nil {
		return "", err
	}
	id, reg := deriveID(reg.HealthURL), reg.maskForStorage()
	return id, admitInstance(r, r.registrations, id, func(previous Registration) {
		reg.FirstSeenMicros = cmp.Or(previous.FirstSeenMicros, time.Now().UnixMicro())
		r.registrations.Set(id, reg, store.Forever)
	})
}

// GetRegistration returns the registration of instance id, including its credentials.
func (r *Registry) GetRegistration(id string) (Registration, bool) {
	e, ok := r.registrations.Get(id)
	return e.Item, ok
}

// Deregister removes a registered instance, and reports whether it existed.
func (r *Registry) Deregister(id string) bool {
	r.admissionMu.Lock()
	defer r.admissionMu.Unlock()
	_, ok := r.registrations.Get(id)
	if ok {
		r.registrations.Delete(id, tombstoneTTL)
		r.pollResults.Delete(id, tombstoneTTL)
	}
	return ok
}
