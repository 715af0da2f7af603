package scrape

import (
	"errors"
	"fmt"
	"regexp"
)

// A Selector matches series as in PromQL: name{a="x", b!="y", c=~"z.*", d!~"w"}.
type Selector struct {
	Name string

	text     string
	matchers []matcher
}

type matcher struct {
	label, value string
	pattern      *regexp.Regexp // Nil for a comparison with value.
	isNegated    bool
}

// UnmarshalText parses a selector.
func (s *Selector) UnmarshalText(text []byte) error {
	*s = Selector{text: string(text)}
	c := cursor(s.text)
	name, hasBrace := c.readMetricName()
	labels, err := c.readLabels(nil, hasBrace)
	if err != nil || len(name) == 0 || len(c.readWord()) > 0 {
		return errors.New(`expected a metric name and optional label matchers, such as 'jvm_memory_used_bytes{area="heap"}'`)
	}
	s.Name = string(name)
	for _, l := range labels {
		m := matcher{label: string(l.name), value: string(l.value), isNegated: l.operator[0] == '!'}
		switch string(l.operator) {
		case "=", "!=":
		case "=~", "!~":
			m.pattern, err = regexp.Compile("^(?s:" + m.value + ")$")
			if err != nil {
				return fmt.Errorf("label %s: %w", m.label, err)
			}
		default:
			return fmt.Errorf("label %s: found operator %s, expected =, !=, =~ or !~", m.label, l.operator)
		}
		s.matchers = append(s.matchers, m)
	}
	return nil
}

func (s Selector) String() string { return s.text }

// legacyName matches the names that a server does not escape.
var legacyName = regexp.MustCompile(`^[a-zA-Z_:][\w:]*$`)

// Accept returns the Accept header that makes a server spell names as the selector does.
func (s *Selector) Accept() string {
	isLegacy := legacyName.MatchString(s.Name)
	for _, m := range s.matchers {
		isLegacy = isLegacy && legacyName.MatchString(m.label)
	}
	if isLegacy {
		return Accept
	}
	return AcceptUTF8
}

// GetEqualityMatcher returns the last matcher with the = operator, which is usually
// the most selective. label is "" if there is none.
func (s *Selector) GetEqualityMatcher() (label, value string) {
	for _, m := range s.matchers {
		if m.pattern == nil && !m.isNegated {
			label, value = m.label, m.value
		}
	}
	return label, value
}

// Matches reports whether the labels of series satisfy every matcher.
func (s *Selector) Matches(series *Series) bool {
	for _, m := range s.matchers {
		value := series.Label(m.label)
		isMatch := string(value) == m.value
		if m.pattern != nil {
			isMatch = m.pattern.Match(value)
		}
		if isMatch == m.isNegated {
			return false
		}
	}
	return true
}
