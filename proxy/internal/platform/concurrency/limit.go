// Package concurrency has the value of a limit on concurrent requests, as the configuration and the API write it.
package concurrency

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// A Limit is a positive number of concurrent requests, or one of the constants
// below. The zero value means that no limit is set.
type Limit int

// The limits that are not numbers.
const (
	Adaptive Limit = -1 - iota
	Shadow
	Off
)

// FixedMode is the Mode of a limit that is a number.
const FixedMode = "fixed"

// MaxLimit is the largest fixed limit.
const MaxLimit = 1_000_000

var limitWords = map[Limit]string{Adaptive: "adaptive", Shadow: "shadow", Off: "off"}

// Mode returns the limit's word, or FixedMode for a number.
func (l Limit) Mode() string {
	if word, ok := limitWords[l]; ok {
		return word
	}
	return FixedMode
}

// UnmarshalText reads a number or a word, in any case.
func (l *Limit) UnmarshalText(text []byte) error {
	written := strings.ToLower(strings.TrimSpace(string(text)))
	for limit, word := range limitWords {
		if written == word {
			*l = limit
			return nil
		}
	}
	n, err := strconv.Atoi(strings.TrimSuffix(written, ".0"))
	if err != nil || n < 1 || n > MaxLimit {
		return fmt.Errorf(`expected "adaptive", "shadow", "off" or an integer from 1 to %d`, MaxLimit)
	}
	*l = Limit(n)
	return nil
}

// UnmarshalJSON reads a number, with or without quotes, or a word.
func (l *Limit) UnmarshalJSON(data []byte) error {
	return l.UnmarshalText([]byte(strings.Trim(string(data), `"`)))
}

// MarshalJSON writes a number or a word.
func (l Limit) MarshalJSON() ([]byte, error) {
	if l < 0 {
		return json.Marshal(l.Mode())
	}
	return json.Marshal(int(l))
}
