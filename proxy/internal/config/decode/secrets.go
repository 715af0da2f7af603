package decode

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/proxy/internal/platform/redact"
)

// This file keeps the secrets in a plugin's config table out of its errors, which reach logs, events and notifiers.
// A secret is either a value under a name such as "token", or a member name of a table such as "api_keys".

// minMaskedLength is the length below which a secret is not searched for in messages, where it would match other text.
const minMaskedLength = 4

// hasSecretName reports whether the last name in key, ignoring list indices, is that of a secret.
func (s *Settings) hasSecretName(key string) bool {
	parent := s.parents[key]
	if _, isElement := s.values[parent].([]any); isElement && parent != "" {
		return s.hasSecretName(parent)
	}
	return redact.IsSecretName(s.getName(key))
}

func (s *Settings) getName(key string) string { return strings.TrimPrefix(key, s.parents[key]+".") }

// isSecretMember reports whether the last name in key is itself a secret. It is not if the
// plugin asked for key without listing its table, as it would for "token_bucket.rate".
func (s *Settings) isSecretMember(key string) bool {
	parent := s.parents[key]
	_, isMember := s.values[parent].(map[string]any)
	if !isMember || parent == "" || !s.hasSecretName(parent) {
		return false
	}
	return s.requestedKeys[parent] || !s.isRequestedAtOrBelow(key)
}

func (s *Settings) isRequestedAtOrBelow(key string) bool {
	return s.requestedKeys[key] || slices.ContainsFunc(s.children[key], func(name string) bool {
		return name != "" && s.isRequestedAtOrBelow(JoinKey(key, name))
	})
}

// maskKey replaces each secret member name in key, which need not exist, with redact.Placeholder.
func (s *Settings) maskKey(key string) string {
	parent, exists := s.parents[key]
	if !exists {
		parent = key[:max(strings.LastIndex(key, "."), 0)]
	}
	switch {
	case parent == "":
		return key
	case exists && s.isSecretMember(key):
		return JoinKey(s.maskKey(parent), redact.Placeholder)
	}
	return s.maskKey(parent) + key[len(parent):]
}

// newMessageMasker returns a replacer of all secrets, since a plugin's own message may quote any of them.
func (s *Settings) newMessageMasker() *strings.Replacer {
	var secrets []string
	for key, value := range s.values {
		if _, isNested := s.children[key]; !isNested && s.hasSecretName(key) {
			secrets = append(secrets, formatScalar(value))
		}
		if s.isSecretMember(key) {
			secrets = append(secrets, s.getName(key))
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) }) // One may start with another.
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= minMaskedLength {
			pairs = append(pairs, secret, redact.Placeholder)
		}
	}
	return strings.NewReplacer(pairs...)
}
