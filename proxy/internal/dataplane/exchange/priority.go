package exchange

import (
	"fmt"
	"strings"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// Priority orders requests under overload. Greater is more important, and the
// zero value is Normal.
type Priority int8

// The priorities, from the first to be shed to the last.
const (
	Low Priority = iota - 1
	Normal
	High
	Critical
)

var priorityNames = [...]string{"low", "normal", "high", "critical"}

func (p Priority) String() string { return priorityNames[p-Low] }

// MarshalText returns the priority's name.
func (p Priority) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText parses a priority's name, ignoring case.
func (p *Priority) UnmarshalText(text []byte) error {
	for i, name := range priorityNames {
		if httpmsg.EqualFold(text, name) {
			*p = Low + Priority(i)
			return nil
		}
	}
	return fmt.Errorf("use one of %s", strings.Join(priorityNames[:], ", "))
}
