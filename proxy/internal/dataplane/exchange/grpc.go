package exchange

import "bytes"

// IsGRPC reports whether the request is gRPC. That excludes gRPC-Web, which has other
// content types and works over any HTTP version.
func (ex *Exchange) IsGRPC() bool {
	if ex.Protocol != HTTP2 {
		return false
	}
	contentType, _ := ex.Headers.Get("Content-Type")
	rest, ok := bytes.CutPrefix(contentType, []byte("application/grpc"))
	return ok && (len(rest) == 0 || rest[0] == '+' || rest[0] == ';')
}
