// Package redact masks the secrets in text that is shown to operators.
package redact

import (
	"regexp"
	"strings"
)

// Placeholder replaces a secret.
const Placeholder = "******"

var (
	// secretNamePattern matches the metadata keys, properties, HTTP headers and query
	// parameters that hold secrets.
	secretNamePattern = regexp.MustCompile(`(?i)password|passwd|secret|key$|token|credentials|authorization|vcap_services|` +
		`passphrase|cookie|sessionid|(^|[._-])(pass|pwd?|auth|dsn|sig|signature|salt|credential|keys)$|keys?\[\d+]$`)

	// urlPasswordPattern matches the password in scheme://user:password@host and in Oracle's
	// thin:user/password@host. Passwords are often unescaped, so the match extends to the
	// last @ before the next URL, unless it starts like a port followed by a path.
	urlPasswordPattern = regexp.MustCompile(`(://[^\s/:@]*:|jdbc:oracle:\w+:[^\s/@]+/)(?:\d*[^\d/\s](?:[^\s:]|:+[^\s/:])*|\d*)@`)
	// urlTokenPattern matches the token in https://token@host.
	urlTokenPattern = regexp.MustCompile(`(https?://)[^\s/:@?#]+@`)

	// assignmentPattern matches up to the value in name=value and "name": value.
	assignmentPattern = regexp.MustCompile(`([\w.\[\]-]+)(?:=|"\s*:\s*)`)
	// assignedValuePattern matches that value. It stops after a Placeholder, so that masking is idempotent.
	assignedValuePattern = regexp.MustCompile(`^(?:\*{6}\B|"(?:[^"\\]|\\.)*"?|'[^']*'?|\{[^}]*}?|[^\s&;]+)`)
)

// IsSecretName reports whether values under name are secrets.
func IsSecretName(name string) bool {
	// Uppercase PWD is the shell's working directory.
	return name != "PWD" && secretNamePattern.MatchString(name)
}

// MaskText replaces the secrets embedded in text, such as a URL, a connection string,
// a command line or JSON, with Placeholder.
func MaskText(text string) string {
	if strings.Contains(text, "@") {
		text = urlPasswordPattern.ReplaceAllString(text, "${1}"+Placeholder+"@")
		text = urlTokenPattern.ReplaceAllString(text, "${1}"+Placeholder+"@")
	}
	if !strings.ContainsAny(text, `="`) {
		return text
	}
	var masked strings.Builder
	copiedUntil := 0
	for _, match := range assignmentPattern.FindAllStringSubmatchIndex(text, -1) {
		// In a connection string, PWD is a password.
		if start := match[1]; match[0] >= copiedUntil && IsSecretName(strings.ToLower(text[match[2]:match[3]])) {
			if value := assignedValuePattern.FindString(text[start:]); value != "" {
				masked.WriteString(text[copiedUntil:start] + Placeholder)
				copiedUntil = start + len(value)
			}
		}
	}
	return masked.String() + text[copiedUntil:]
}

// MaskValue returns Placeholder if name is a secret's name, and otherwise MaskText(value).
func MaskValue(name, value string) string {
	if IsSecretName(name) {
		return Placeholder
	}
	return MaskText(value)
}
