package exchange

// ErrorCode classifies why an admitted exchange got no complete response. Package problem
// maps each to a status and a Proxy-Status error.
type ErrorCode uint8

// The error codes, grouped by the party responsible: the proxy, the client, the upstream.
const (
	Internal     ErrorCode = iota // A bug or an unexpected condition.
	OutOfSockets                  // No descriptor, port or buffer was left for a connection.

	ClientDisconnected // The client disconnected, or stopped reading.
	ClientTimeout      // The request header or body stalled.
	BadRequest         // The request is malformed or truncated.
	BodyTooLarge       // The request body exceeds a limit.

	NoServer        // The upstream has no servers.
	Unreachable     // Connecting failed.
	ConnectTimeout  // Connecting timed out.
	BadTLS          // The server's handshake or certificate failed.
	ResponseTimeout // The response timed out.
	BadResponse     // The response is malformed or exceeds a limit.
	Truncated       // The server closed the connection before the end of the response.
)

var errorCodeNames = [...]string{
	"internal error", "proxy out of sockets", "client left", "client too slow", "bad request", "body too large",
	"no server", "server unreachable", "connect timeout", "TLS to server failed",
	"response timeout", "bad response", "response cut short",
}

func (c ErrorCode) String() string { return errorCodeNames[c] }

// IsUpstreamError reports whether the code counts as an error of the service.
func (c ErrorCode) IsUpstreamError() bool { return c >= NoServer }

// A ProxyError is an ErrorCode with its cause, which is for logs and not for clients.
type ProxyError struct {
	Code ErrorCode
	Err  error
}

// Wrap returns an error with this code, caused by err, which may be nil.
func (c ErrorCode) Wrap(err error) *ProxyError { return &ProxyError{c, err} }

func (e *ProxyError) Error() string {
	if e.Err == nil {
		return e.Code.String()
	}
	return e.Code.String() + ": " + e.Err.Error()
}

func (e *ProxyError) Unwrap() error { return e.Err }
