package job

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

// Requests and responses are stored in the wire format of Protocol Buffers,
// whose readers skip members that a later release adds. Never reuse a number.
const (
	tagMethod protowire.Number = iota + 1
	tagTarget
	tagHost
	tagHeaderName
	tagHeaderValue // Belongs to the preceding tagHeaderName.
	tagBody
	tagClient
	tagTenant
	tagRequestID
	tagGate
	tagPriority
	tagTLS
	tagStatus
	tagRawPath
	tagPath
)

// ErrMalformed means that a stored request or response cannot be decoded.
var ErrMalformed = errors.New("the stored record is malformed")

// Encode returns the request as it is stored. Method and target come first, so
// that the start of a record is enough to describe it.
func (r *Request) Encode() []byte {
	const overheadEstimate = 160
	b := make([]byte, 0, len(r.Target)+getEncodedSize(r.Headers)+len(r.Body)+overheadEstimate)
	b = appendBytes(b, tagMethod, r.Method)
	b = appendBytes(b, tagTarget, r.Target)
	b = appendBytes(b, tagHost, r.Host)
	b = appendBytes(b, tagClient, r.Client)
	b = appendBytes(b, tagTenant, r.Tenant)
	b = appendBytes(b, tagRequestID, r.RequestID)
	b = appendBytes(b, tagGate, r.Gate)
	b = appendBytes(b, tagRawPath, r.RawPath)
	b = appendBytes(b, tagPath, r.Path)
	b = appendNumber(b, tagPriority, protowire.EncodeZigZag(int64(r.Priority)))
	b = appendNumber(b, tagTLS, protowire.EncodeBool(r.TLS))
	return appendBytes(appendHeaders(b, r.Headers), tagBody, r.Body)
}

// Decode parses the stored request b. The slices of r alias b. After an error, r
// holds the members that were complete.
func (r *Request) Decode(b []byte) error {
	return decodeRecord(b, &r.Headers, func(tag protowire.Number, text []byte, number uint64) {
		switch tag {
		case tagMethod:
			r.Method = text
		case tagTarget:
			r.Target = text
		case tagHost:
			r.Host = text
		case tagBody:
			r.Body = text
		case tagClient:
			r.Client = text
		case tagTenant:
			r.Tenant = text
		case tagRequestID:
			r.RequestID = text
		case tagGate:
			r.Gate = text
		case tagRawPath:
			r.RawPath = text
		case tagPath:
			r.Path = text
		case tagPriority:
			r.Priority = int8(protowire.DecodeZigZag(number))
		case tagTLS:
			r.TLS = protowire.DecodeBool(number)
		}
	})
}

// Encode returns the response as it is stored.
func (r *Response) Encode() []byte {
	const overheadEstimate = 16
	b := make([]byte, 0, getEncodedSize(r.Headers)+len(r.Body)+overheadEstimate)
	b = appendNumber(b, tagStatus, uint64(r.Status))
	return appendBytes(appendHeaders(b, r.Headers), tagBody, r.Body)
}

// Decode parses the stored response b. The slices of r alias b.
func (r *Response) Decode(b []byte) error {
	err := decodeRecord(b, &r.Headers, func(tag protowire.Number, text []byte, number uint64) {
		switch tag {
		case tagStatus:
			r.Status = int(number)
		case tagBody:
			r.Body = text
		}
	})
	if err == nil && !isValidStatus(r.Status) {
		return ErrMalformed
	}
	return err
}

func isValidStatus(status int) bool { return status >= 200 && status <= 999 }

func getEncodedSize(headers []Header) (size int) {
	const framing = 6
	for _, header := range headers {
		size += len(header.Name) + len(header.Value) + framing
	}
	return size
}

func appendHeaders(b []byte, headers []Header) []byte {
	for _, header := range headers {
		if len(header.Name) > 0 {
			b = appendBytes(appendBytes(b, tagHeaderName, header.Name), tagHeaderValue, header.Value)
		}
	}
	return b
}

func appendBytes(b []byte, tag protowire.Number, text []byte) []byte {
	if len(text) == 0 {
		return b
	}
	return protowire.AppendBytes(protowire.AppendTag(b, tag, protowire.BytesType), text)
}

func appendNumber(b []byte, tag protowire.Number, number uint64) []byte {
	if number == 0 {
		return b
	}
	return protowire.AppendVarint(protowire.AppendTag(b, tag, protowire.VarintType), number)
}

// decodeRecord appends the headers of the record b to headers, and calls visit for each other member.
func decodeRecord(b []byte, headers *[]Header, visit func(tag protowire.Number, text []byte, number uint64)) error {
	for len(b) > 0 {
		tag, kind, n := protowire.ConsumeTag(b)
		if n < 0 {
			return ErrMalformed
		}
		var text []byte
		var number uint64
		b = b[n:]
		switch kind {
		case protowire.BytesType:
			text, n = protowire.ConsumeBytes(b)
			text = text[:len(text):len(text)]
		case protowire.VarintType:
			number, n = protowire.ConsumeVarint(b)
		default:
			n = protowire.ConsumeFieldValue(tag, kind, b)
		}
		switch {
		case n < 0, tag == tagHeaderValue && len(*headers) == 0:
			return ErrMalformed
		case tag == tagHeaderName:
			*headers = append(*headers, Header{Name: text})
		case tag == tagHeaderValue:
			(*headers)[len(*headers)-1].Value = text
		default:
			visit(tag, text, number)
		}
		b = b[n:]
	}
	return nil
}
