package gate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/proxy/internal/platform/suggest"
)

// Mode determines how a gate applies its policy's verdicts.
type Mode string

// The modes of a gate.
const (
	Enforce Mode = "enforce" // Apply the verdicts.
	Shadow  Mode = "shadow"  // Count rejections, but admit every request.
	Off     Mode = "off"     // Admit every request without calling the policy.
	Closed  Mode = "closed"  // Shed every request.
)

// UnmarshalText parses a case-insensitive mode.
func (m *Mode) UnmarshalText(text []byte) error {
	modes := []string{string(Enforce), string(Shadow), string(Off), string(Closed)}
	mode := strings.ToLower(string(text))
	if !slices.Contains(modes, mode) {
		return fmt.Errorf("unknown mode %q%s", text, suggest.FormatHint(mode, modes))
	}
	*m = Mode(mode)
	return nil
}
