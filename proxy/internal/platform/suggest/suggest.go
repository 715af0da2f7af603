// Package suggest formats "did you mean" hints for error messages.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxListedCandidates is the largest number of candidates that a hint lists.
const maxListedCandidates = 12

// FormatHint returns a suffix for an error message about an unknown word. It
// names the candidate with the smallest edit distance, or lists all candidates
// if none is close. It is empty if there are too many to list.
func FormatHint(word string, candidates []string) string {
	closest, minDistance := "", len(word)/3+2
	for _, candidate := range candidates {
		if distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate)); distance < minDistance {
			closest, minDistance = candidate, distance
		}
	}
	switch {
	case closest != "":
		return fmt.Sprintf(" (did you mean %q?)", closest)
	case len(candidates) > 0 && len(candidates) <= maxListedCandidates:
		return " (expected one of " + strings.Join(candidates, ", ") + ")"
	}
	return ""
}
