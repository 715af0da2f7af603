package config

import (
	"encoding/base64"
	"net/mail"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/tidegate/tidegate/proxy/internal/config/decode"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/platform/suggest"
)

// Notifier is a [notifier.NAME] table.
type Notifier struct {
	// Type is the protocol and message format of the notifications.
	Type string `toml:"type" required:"" enum:"webhook,slack,alertmanager,mail"`
	// URL is the webhook URL, Alertmanager's base URL, or the smtp:// or smtps:// URL of a mail server.
	URL SecretURL `toml:"url" required:""`
	// Events are the event kinds to send. `*` is a wildcard.
	Events []string `toml:"events" default:"alert.*,gate.*,gauge.*,instance.status,plugin.failed,config.rejected,certificate.failed,certificate.expiring,certificate.expired"`
	// Subjects are the names of the gates, gauges or other subjects whose events are sent. `*` is a wildcard.
	Subjects []string `toml:"subjects" default:"*"`
	// Secret is the key that signs webhook requests, as specified by Standard Webhooks.
	Secret Secret `toml:"secret" only:"type=webhook"`
	// Labels are additional labels for each Alertmanager alert.
	Labels map[string]string `toml:"labels" only:"type=alertmanager"`

	HTTPAccess
	MailNotifier `only:"type=mail"`
}

var (
	eventPattern     = regexp.MustCompile(`^(\*|[a-z_*]+\.[a-z_.*]+)$`)
	labelNamePattern = regexp.MustCompile(`^[a-zA-Z_]\w*$`)
	eventKinds       = listEventKinds()
)

// listEventKinds returns every kind of event and every wildcard such as "gate.*", to detect misspellings.
func listEventKinds() (kinds []string) {
	for _, definition := range event.ListDefinitions() {
		group, _, _ := strings.Cut(string(definition.Kind), ".")
		if !slices.Contains(kinds, group+".*") {
			kinds = append(kinds, group+".*")
		}
		kinds = append(kinds, string(definition.Kind))
	}
	return kinds
}

func (n *Notifier) validate(s section) {
	schemes := []string{"https", "http"}
	if n.Type == "mail" {
		schemes = []string{"smtp", "smtps"}
	}
	if s.IsValid("type") && !slices.Contains(schemes, n.URL.Scheme) {
		s.Reject("url", "found %q; expected a URL that starts with %s:// or %s://", n.URL, schemes[0], schemes[1])
	}
	for _, kind := range n.Events {
		isSimilar := func(known string) bool { return levenshtein.ComputeDistance(kind, known) <= 2 }
		isMatch := func(known string) bool { ok, _ := path.Match(kind, known); return ok }
		if !eventPattern.MatchString(kind) || !slices.ContainsFunc(eventKinds, isMatch) && slices.ContainsFunc(eventKinds, isSimilar) {
			s.Reject("events", `found %q; expected an event kind, such as "alert.raised" or "gate.*"%s`,
				kind, suggest.FormatHint(kind, eventKinds))
		}
	}
	for name := range n.Labels {
		if !labelNamePattern.MatchString(name) {
			s.Reject(decode.JoinKey("labels", name), `expected a label name of letters, digits and "_", not starting with a digit`)
		}
	}
	if _, err := n.SigningKey(); err != nil {
		s.Reject("secret", `found invalid base64 after "whsec_"; check that the secret is complete`)
	}
}

// SigningKey returns the bytes of Secret, decoded from base64 if it has the prefix "whsec_".
func (n *Notifier) SigningKey() ([]byte, error) {
	if encoded, ok := strings.CutPrefix(n.Secret.Reveal(), "whsec_"); ok {
		return base64.StdEncoding.DecodeString(encoded)
	}
	return []byte(n.Secret.Reveal()), nil
}

// MailNotifier holds the keys of a notifier that sends mail.
type MailNotifier struct {
	// From is the sender's email address.
	From string `toml:"from" required:""`
	// To are the recipients' email addresses.
	To []string `toml:"to" required:""`
	// StartTLS requires STARTTLS from an smtp:// server. The default is true, unless the server is on this machine.
	StartTLS *bool `toml:"starttls"`
}

func (m *MailNotifier) validate(s section) {
	for key, addresses := range map[string][]string{"from": {m.From}, "to": m.To} {
		if len(addresses) == 0 {
			s.Reject(key, "found an empty list; expected at least one email address")
		}
		for _, address := range addresses {
			if _, err := mail.ParseAddress(address); err != nil {
				s.Reject(key, `found %q; expected one email address, such as "ops@example.com"`, address)
			}
		}
	}
	for _, key := range []string{"token", "headers"} {
		if s.Has(key) {
			s.Reject(key, "does not apply when type is mail; remove it")
		}
	}
}

// A SecretURL is a URL that is formatted without its path, which is the secret in a chat webhook.
type SecretURL struct {
	URL
}

// Reveal returns the unredacted URL.
func (u SecretURL) Reveal() string { return u.Unredacted() }

func (u SecretURL) String() string { return (&url.URL{Scheme: u.Scheme, Host: u.Host}).String() }

// MarshalText keeps the path out of JSON and logs.
func (u SecretURL) MarshalText() ([]byte, error) { return []byte(u.String()), nil }
