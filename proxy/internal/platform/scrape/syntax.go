package scrape

import (
	"bytes"
	"errors"
)

var errSyntax = errors.New("the labels are malformed")

type label struct {
	name, operator, value []byte
}

// A cursor is the unread remainder of a series or a selector, which share their syntax.
// readQuoted modifies the underlying bytes.
type cursor []byte

// readMetricName reads the name, and reports whether it has consumed the opening brace.
// A UTF-8 name is quoted inside the braces.
func (c *cursor) readMetricName() (name []byte, hasBrace bool) {
	if !c.consume('{') {
		name = c.readBareName()
		return name, c.consume('{')
	}
	name, _ = c.readQuoted()
	c.consume(',')
	return name, true
}

// readLabels appends the labels up to the closing brace to dst. It reads nothing unless hasBrace is set.
func (c *cursor) readLabels(dst []label, hasBrace bool) ([]label, error) {
	for hasBrace && !c.consume('}') {
		l := label{name: c.readName()}
		var ok bool
		l.operator = c.readWhile(func(b byte) bool { return b == '=' || b == '!' || b == '~' })
		l.value, ok = c.readQuoted()
		if !ok || len(l.name) == 0 || len(l.operator) == 0 {
			return dst, errSyntax
		}
		dst = append(dst, l)
		c.consume(',')
	}
	return dst, nil
}

// readName reads a name with or without quotes.
func (c *cursor) readName() []byte {
	if name, ok := c.readQuoted(); ok {
		return name
	}
	return c.readBareName()
}

func (c *cursor) readBareName() []byte {
	return c.readWhile(func(b byte) bool {
		return 'a' <= b|0x20 && b|0x20 <= 'z' || '0' <= b && b <= ':' || b == '_' || b == '.'
	})
}

func (c *cursor) readWord() []byte { return c.readWhile(func(b byte) bool { return b > ' ' }) }

func (c *cursor) readWhile(accept func(byte) bool) []byte {
	c.skipBlanks()
	text, n := *c, 0
	for n < len(text) && accept(text[n]) {
		n++
	}
	*c = text[n:]
	return text[:n]
}

func (c *cursor) skipBlanks() {
	for len(*c) > 0 && (*c)[0] <= ' ' {
		*c = (*c)[1:]
	}
}

// consume skips blanks and then b, and reports whether b was present.
func (c *cursor) consume(b byte) bool {
	c.skipBlanks()
	if len(*c) == 0 || (*c)[0] != b {
		return false
	}
	*c = (*c)[1:]
	return true
}

// readQuoted reads a string in single or double quotes, and unescapes it in place. It keeps the
// backslash of an unknown escape, so that a regular expression needs no doubled backslashes.
func (c *cursor) readQuoted() ([]byte, bool) {
	c.skipBlanks()
	if len(*c) == 0 || (*c)[0] != '"' && (*c)[0] != '\'' {
		return nil, false
	}
	quote := (*c)[0]
	*c = (*c)[1:]
	text := *c
	if end := bytes.IndexByte(text, quote); end >= 0 && bytes.IndexByte(text[:end], '\\') < 0 {
		*c = text[end+1:]
		return text[:end], true
	}
	out := text[:0]
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == quote:
			*c = text[i+1:]
			return out, true
		case b == '\\' && i+1 < len(text) && text[i+1] == 'n':
			out = append(out, '\n')
			i++
		case b == '\\' && i+1 < len(text) && (text[i+1] == quote || text[i+1] == '\\'):
			out = append(out, text[i+1])
			i++
		default:
			out = append(out, b)
		}
	}
	*c = nil
	return nil, false
}
