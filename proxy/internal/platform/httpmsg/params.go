package httpmsg

import (
	"bytes"
	"encoding/hex"
)

// GetAt returns the value of the header called name that has the given index among those, counted from 0.
func (hs Headers) GetAt[T string | []byte](name T, index int) (value []byte, found bool) {
	for _, header := range hs {
		if !EqualFold(header.Name, name) {
			continue
		}
		if index == 0 {
			return header.Value, true
		}
		index--
	}
	return nil, false
}

// GetCookie returns the value, without enclosing quotes, of the cookie called name that has the
// given index among those. It reads all Cookie headers, since HTTP/2 clients send several.
func (hs Headers) GetCookie(name []byte, index int) (value []byte, found bool) {
	for _, header := range hs {
		if !header.HasName("Cookie") {
			continue
		}
		for pair := range bytes.SplitSeq(header.Value, []byte(";")) {
			pairName, value, hasValue := bytes.Cut(pair, []byte("="))
			if !hasValue || !bytes.Equal(trimSpace(pairName), name) {
				continue
			}
			if index == 0 {
				return trimQuotes(trimSpace(value)), true
			}
			index--
		}
	}
	return nil, false
}

func trimSpace(text []byte) []byte { return bytes.Trim(text, " \t") }

func trimQuotes(text []byte) []byte {
	if len(text) >= 2 && text[0] == '"' && text[len(text)-1] == '"' {
		return text[1 : len(text)-1]
	}
	return text
}

// AppendQueryParam appends the decoded value of the parameter called name that has the given
// index among those. Invalid escapes and escaped control characters are not decoded, so the
// value is valid in a header.
func AppendQueryParam(dst, query, name []byte, index int) (extended []byte, found bool) {
	for pair := range bytes.SplitSeq(query, []byte("&")) {
		pairName, value, _ := bytes.Cut(pair, []byte("="))
		decoded := appendFormDecoded(dst, pairName)
		dst = decoded[:len(dst)] // Keeps the capacity.
		if len(pair) == 0 || !bytes.Equal(decoded[len(dst):], name) {
			continue
		}
		if index == 0 {
			return appendFormDecoded(dst, value), true
		}
		index--
	}
	return dst, false
}

func appendFormDecoded(dst, text []byte) []byte {
	const escapeLength, deleteCharacter = len("%00"), 0x7f
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == '+':
			c = ' '
		case c == '%' && i+escapeLength <= len(text):
			var decoded [1]byte
			_, err := hex.Decode(decoded[:], text[i+1:i+escapeLength])
			if err == nil && decoded[0] >= ' ' && decoded[0] != deleteCharacter {
				c = decoded[0]
				i += escapeLength - 1
			}
		}
		dst = append(dst, c)
	}
	return dst
}
