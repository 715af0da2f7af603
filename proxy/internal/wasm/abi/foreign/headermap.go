package foreign

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

// The pseudo-headers in which a HeaderMap stores the request line, the host and the status.
const (
	Method    = ":method"
	Path      = ":path"
	Authority = ":authority"
	Scheme    = ":scheme"
	Status    = ":status"
)

// MaxWrittenBytes bounds the total size of the names and values that a plugin writes to one HeaderMap.
const MaxWrittenBytes = 4 * http1.MaxHeaderSize

var errHeadersTooLarge = fmt.Errorf("plugin wrote more than %d bytes of headers", MaxWrittenBytes)

// An Arena copies bytes to memory that remains valid until the exchange finishes.
type Arena interface{ CopyToArena([]byte) []byte }

// A HeaderMap is a plugin's private copy of headers or trailers: pseudo-headers first, then Content-Length if known,
// then the end-to-end headers. Edits are validated and do not affect the message until they are applied, so a
// failed call or a dry run has no effect. The zero value is empty and copies written bytes to the heap.
type HeaderMap struct {
	Headers  httpmsg.Headers
	IsEdited bool

	arena        Arena
	writtenBytes int
}

// Reset empties h. Later writes are copied to arena, or to the heap if arena is nil.
func (h *HeaderMap) Reset(arena Arena) {
	clear(h.Headers)
	*h = HeaderMap{Headers: h.Headers[:0], arena: arena}
}

func (h *HeaderMap) copyBytes(b []byte) []byte {
	if h.arena == nil {
		return bytes.Clone(b)
	}
	return h.arena.CopyToArena(b)
}

// IsPseudo reports whether name is a pseudo-header name.
func IsPseudo(name []byte) bool { return len(name) > 0 && name[0] == ':' }

// CanonicalName maps "host" to ":authority" and returns any other name unchanged.
func CanonicalName(name []byte) []byte {
	if httpmsg.EqualFold(name, "host") {
		return authorityName
	}
	return name
}

// Get returns the value of the first header called name.
func (h *HeaderMap) Get(name []byte) (value []byte, found bool) {
	return h.Headers.Get(CanonicalName(name))
}

// Add appends a header. For a pseudo-header it replaces the value.
func (h *HeaderMap) Add(name, value []byte) error {
	if IsPseudo(CanonicalName(name)) {
		return h.Set(name, value)
	}
	err := h.checkWrite(name, value)
	if err == nil {
		h.Headers.Add(h.copyBytes(name), h.copyBytes(value))
	}
	return err
}

// Set replaces all headers called name with one that has value.
func (h *HeaderMap) Set(name, value []byte) error {
	name = CanonicalName(name)
	err := h.checkWrite(name, value)
	if err == nil {
		h.Headers.Set(h.copyBytes(name), h.copyBytes(value))
	}
	return err
}

// Remove deletes all headers called name. It ignores pseudo-headers, which are mandatory.
func (h *HeaderMap) Remove(name []byte) {
	if !IsPseudo(CanonicalName(name)) {
		h.IsEdited = true
		h.Headers.Remove(name)
	}
}

// Replace removes all regular headers and adds headers. On error h is unchanged.
func (h *HeaderMap) Replace(headers httpmsg.Headers) error {
	replacement := *h
	replacement.IsEdited = true
	replacement.Headers = slices.DeleteFunc(slices.Clone(h.Headers), func(f httpmsg.Header) bool { return !IsPseudo(f.Name) })
	for _, f := range headers {
		if err := replacement.Add(f.Name, f.Value); err != nil {
			return err
		}
	}
	*h = replacement
	return nil
}

// checkWrite validates a header that is about to be written, counts its size, and marks h
// as edited if it is valid. Errors omit value, which may be a secret.
func (h *HeaderMap) checkWrite(name, value []byte) error {
	const overheadPerHeader = len(": \r\n")
	h.writtenBytes += len(name) + len(value) + overheadPerHeader
	if h.writtenBytes > MaxWrittenBytes {
		return errHeadersTooLarge
	}
	var err error
	switch {
	case IsPseudo(name):
		err = h.checkPseudo(name, value)
	case !http1.IsValidName(name):
		err = errors.New("is not a valid header name")
	case !http1.IsValidValue(value):
		err = errors.New("has a control character in its value")
	}
	if err != nil {
		return fmt.Errorf("%.64q %w", string(name), err)
	}
	h.IsEdited = true
	return nil
}

func (h *HeaderMap) checkPseudo(name, value []byte) error {
	valid := false
	switch old, found := h.Get(name); {
	case found && bytes.Equal(old, value):
		return nil
	case string(name) == Method:
		// Responses to CONNECT and HEAD are framed differently from the response that the client expects.
		valid = http1.IsValidName(value) && string(value) != "CONNECT" && (string(value) != "HEAD" || !found)
	case string(name) == Path:
		valid = http1.IsValidTarget(value) && value[0] == '/' && !bytes.ContainsRune(value, '#')
	case string(name) == Authority:
		// An empty authority selects the upstream's default host.
		valid = len(value) == 0 || http1.IsValidTarget(value) && !bytes.ContainsAny(value, `/\?#@`)
	case string(name) == Scheme:
		valid = http1.IsValidName(value)
	case string(name) == Status:
		valid = len(value) == 3 && value[0] >= '2' && value[0] <= '5' && len(bytes.Trim(value, "0123456789")) == 0
	}
	if !valid {
		return errors.New("is an unknown pseudo-header or has an invalid value")
	}
	return nil
}

// AppendLower appends name in lower case, as both ABIs present header names.
func AppendLower(dst, name []byte) []byte {
	for _, c := range name {
		if c >= 'A' && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}
